package logstore

// head describes everything that a log must hold after some number of writes.
type head struct {
	writes, first, last uint64
	state               []byte
}

// without returns the head after a prefix or a suffix is deleted. A Store deletes nothing
// else.
func (h head) without(first, last uint64) head {
	switch {
	case first > h.first:
		h.last = first - 1
	case last < h.last:
		h.first = last + 1
	default:
		h.first, h.last = 0, 0
	}
	return h
}
