package log

import "github.com/logd/logd/api"

const (
	// removedBlockPositions is how many positions share a block of a [removedSet].
	removedBlockPositions = 4096
	// maxRemovedBlocks bounds a [removedSet] to about 4 MiB.
	maxRemovedBlocks = 8192
)

// removedSet holds positions that compaction has recently removed from read models. A sweep would
// otherwise look for them in the store, and pass over every deleted row once for each partition.
// Each writer passes it to the next, and readers never use it. It does not affect results.
type removedSet map[api.Position]*[removedBlockPositions / 64]uint64

func (s removedSet) add(p api.Position) {
	block := s[p/removedBlockPositions]
	if block == nil {
		if len(s) == maxRemovedBlocks {
			clear(s)
		}
		block = new([removedBlockPositions / 64]uint64)
		s[p/removedBlockPositions] = block
	}
	block[p%removedBlockPositions/64] |= 1 << (p % 64)
}

func (s removedSet) has(p api.Position) bool {
	block := s[p/removedBlockPositions]
	return block != nil && block[p%removedBlockPositions/64]&(1<<(p%64)) != 0
}

// recallHeld reports whether a topic still holds an indexed record, if memory alone can tell.
func (w *Writer) recallHeld(t *Topic, p api.Position) (held, known bool) {
	switch {
	case !t.IsReadModel():
		return p > t.RemovedThrough, true
	case p > max(t.CompactedThrough, t.TombstonesThrough):
		return true, true
	}
	return false, w.removed.has(p)
}
