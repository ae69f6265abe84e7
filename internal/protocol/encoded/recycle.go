package encoded

import "sync"

// minPooledBytes is the size from which a new buffer costs more to clear and collect than to fill.
const minPooledBytes = 1 << 20

// recycled holds the buffers, as *[]byte, that [Records.Recycle] was given.
var recycled sync.Pool

// Reserve is [Records.Grow] for a list that may later be given to [Records.Recycle].
func (l *Records) Reserve(n int) {
	need := len(l.data) + n
	if need < minPooledBytes {
		l.Grow(n)
		return
	}
	buffer, _ := recycled.Get().(*[]byte)
	if buffer == nil || cap(*buffer) < need || cap(*buffer) > 2*need {
		buffer = new(make([]byte, 0, need+need/16)) // The spare room lets a similar list reuse it.
	}
	l.data, l.reserved = append((*buffer)[:0], l.data...), true
}

// Recycle empties the list, and lets a later [Records.Reserve] reuse its buffer. Nothing may use
// the list's records or bytes afterwards, through any copy of it.
func (l *Records) Recycle() {
	if l.reserved {
		recycled.Put(new(l.data))
	}
	*l = Records{}
}
