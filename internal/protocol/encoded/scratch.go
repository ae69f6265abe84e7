package encoded

import "sync"

// maxScratchBytes is the largest buffer that is kept. Larger ones are rare, and would
// end up held for small uses.
const maxScratchBytes = 2 << 20

// Scratch is a pool of buffers for records on their way into the log, which would
// otherwise be most of the garbage on that path. The zero value is ready.
type Scratch struct{ pool sync.Pool }

// Take returns an empty buffer, which may be nil.
func (s *Scratch) Take() []byte {
	if b, ok := s.pool.Get().(*[]byte); ok {
		return (*b)[:0]
	}
	return nil
}

// Give takes back a buffer that nothing refers to any more.
func (s *Scratch) Give(b []byte) {
	if cap(b) > 0 && cap(b) <= maxScratchBytes {
		s.pool.Put(new(b))
	}
}
