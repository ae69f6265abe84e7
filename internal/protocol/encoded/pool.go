package encoded

import (
	"cmp"
	"sync"
)

// maxPooledBytes is the largest buffer that is pooled. A larger one is rarely needed, and would
// stay allocated while it served small requests.
const maxPooledBytes = 2 << 20

// BufferPool reuses the buffers for records on their way into the log, which would
// otherwise be most of the garbage on that path. The zero value is ready.
type BufferPool struct {
	// MaxBytes is the largest buffer that it keeps. The default is maxPooledBytes.
	MaxBytes int
	pool     sync.Pool
}

// Get returns an empty buffer, which may be nil.
func (p *BufferPool) Get() []byte {
	if b, ok := p.pool.Get().(*[]byte); ok {
		return (*b)[:0]
	}
	return nil
}

// Put returns to the pool a buffer that nothing refers to any more.
func (p *BufferPool) Put(b []byte) {
	if cap(b) > 0 && cap(b) <= cmp.Or(p.MaxBytes, maxPooledBytes) {
		p.pool.Put(new(b))
	}
}
