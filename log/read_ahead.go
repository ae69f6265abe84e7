package log

import (
	"sync"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

const (
	// minReadAheadBytes is the page size from which a reader is assumed to be replaying the topic.
	minReadAheadBytes = 1 << 20
	// maxReadAheadBytes bounds what is decompressed for one page, and maxPreloadedBytes what is
	// kept for all readers.
	maxReadAheadBytes = 4 << 20
	maxPreloadedBytes = 16 << 20
)

// ReadAhead names the records that a reader is likely to ask for next.
type ReadAhead struct {
	topic TopicID
	after api.Position
	bytes int
}

// Preload brings those records into the store's cache, and decompresses their blocks.
func (r *Reader) Preload(s ReadAhead) {
	t := r.Topic(s.topic)
	if t == nil {
		return
	}
	left := min(s.bytes, maxReadAheadBytes)
	for key, chunk := range r.Rows.Rows(t.key(t.chunkSpan(), s.after+1), t.end(t.chunkSpan())) {
		if left -= max(len(chunk), r.preloaded.add(key, chunk)); left <= 0 {
			return
		}
	}
}

// preloadedBlocks holds decompressed blocks, by their chunks' keys, until a reader takes them. A
// stale one does no harm, since [blockBuffer.decompress] compares it with the stored block.
type preloadedBlocks struct {
	mu     sync.Mutex
	blocks map[string]*blockBuffer
	bytes  int
}

// add decompresses a chunk's block, if it has one, and returns its size. It leaves damage for the
// reader to report.
func (p *preloadedBlocks) add(key, chunk []byte) int {
	if len(chunk) == 0 || chunk[0] != compressedChunkVersion {
		return 0
	}
	b := p.take(key)
	if b == nil {
		b = blockBuffers.Get().(*blockBuffer)
	}
	d := encoded.Decoder{Rest: chunk[1:]}
	bodies, _ := b.decompress(d.Bytes())

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bytes += b.size(); p.blocks == nil || p.bytes > maxPreloadedBytes { // Most were left by readers that stopped.
		p.blocks, p.bytes = map[string]*blockBuffer{}, b.size()
	}
	p.blocks[string(key)] = b
	return len(bodies)
}

// take removes and returns the block of the chunk with this key, or nil.
func (p *preloadedBlocks) take(key []byte) *blockBuffer {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.blocks[string(key)]
	if b != nil {
		delete(p.blocks, string(key))
		p.bytes -= b.size()
	}
	return b
}

func (b *blockBuffer) size() int { return cap(b.compressed) + cap(b.bodies) }
