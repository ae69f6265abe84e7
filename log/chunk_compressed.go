package log

import (
	"bytes"
	"sync"

	"github.com/logd/logd/internal/protocol/encoded"
)

// A compressed chunk holds exactly the records of one [encoded.Block], and stores that block as
// it came in the Raft entry. It starts with its version byte and the block. The rest is as in a
// plain chunk, without the bodies.
const compressedChunkVersion = 2

// value returns the chunk's row. The builder takes no more records until it is reset.
func (b *chunkBuilder) value() []byte {
	if b.block == nil || b.records != b.block.Records { // Some of the block's commits were refused.
		return b.data
	}
	b.data = encoded.AppendBytes(append(b.data[:0], compressedChunkVersion), b.block.Compressed)
	b.data = append(b.data, b.heads...)
	return b.data
}

// blockBuffer holds the block that it last decompressed. Look-ups of neighbouring records, and
// readers that follow one topic, ask for the same block in turn.
type blockBuffer struct{ compressed, bodies []byte }

var blockBuffers = sync.Pool{New: func() any { return new(blockBuffer) }}

// decompress returns a block's bodies, which are valid until the next call.
func (b *blockBuffer) decompress(compressed []byte) (bodies []byte, ok bool) {
	if !bytes.Equal(compressed, b.compressed) {
		var err error
		if b.bodies, err = encoded.DecompressBlock(b.bodies, compressed); err != nil {
			*b = blockBuffer{}
			return nil, false
		}
		b.compressed = append(b.compressed[:0], compressed...)
	}
	return b.bodies, true
}
