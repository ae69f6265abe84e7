package simdisk

import (
	"maps"
	"math/rand/v2"
	"slices"
)

const (
	sectorBytes = 512
	pageBytes   = 4096
)

// entries are a directory's names, or a change to them, in which nil removes a name.
type entries map[string]*inode

func (e entries) apply(change entries) {
	for name, n := range change {
		if e[name] = n; n == nil {
			delete(e, name)
		}
	}
}

// inode is a file or, if it has entries, a directory.
type inode struct {
	links int

	// data is what a read gets, and durable what the medium holds.
	data, durable []byte
	// dirty are the pages that the next sync writes.
	dirty []span

	entries, durableEntries entries
	// changes lead from durableEntries to entries.
	changes []entries
}

type span struct{ from, to int }

func newDirectory() *inode { return &inode{entries: entries{}, durableEntries: entries{}} }

func resized(b []byte, size int) []byte {
	if size <= len(b) {
		return b[:size]
	}
	return append(b, make([]byte, size-len(b))...)
}

func (n *inode) markDirty(from, to int) {
	s := span{from / pageBytes * pageBytes, (to + pageBytes - 1) / pageBytes * pageBytes}
	if last := len(n.dirty) - 1; last >= 0 && n.dirty[last].from <= s.from && s.from <= n.dirty[last].to {
		n.dirty[last].to = max(n.dirty[last].to, s.to)
		return
	}
	n.dirty = append(n.dirty, s)
}

// writeBack copies a part of data to medium, as far as both reach.
func (n *inode) writeBack(medium []byte, s span) {
	if to := min(s.to, len(n.data), len(medium)); s.from < to {
		copy(medium[s.from:to], n.data[s.from:to])
	}
}

func (n *inode) sync() {
	n.durable = resized(n.durable, len(n.data))
	for _, s := range n.dirty {
		n.writeBack(n.durable, s)
	}
	for _, change := range n.changes {
		n.durableEntries.apply(change)
	}
	n.dirty, n.changes = n.dirty[:0], nil
}

// copy and afterPowerLoss return an inode without links, whose entries still point into the old tree.
func (n *inode) copy() *inode {
	c := &inode{
		data: slices.Clone(n.data), durable: slices.Clone(n.durable), dirty: slices.Clone(n.dirty),
		entries: maps.Clone(n.entries), durableEntries: maps.Clone(n.durableEntries),
	}
	for _, change := range n.changes {
		c.changes = append(c.changes, maps.Clone(change))
	}
	return c
}

func (n *inode) afterPowerLoss(random *rand.Rand, keep float64) *inode {
	// between returns synced if nothing is kept, and current if everything is.
	between := func(synced, current int) int {
		switch {
		case synced == current || random.Float64() < keep:
			return current
		case keep == 0 || current < synced:
			return synced
		}
		return synced + random.IntN(current-synced)
	}
	names := maps.Clone(n.durableEntries)
	for _, change := range n.changes[:between(0, len(n.changes))] {
		names.apply(change)
	}
	medium := resized(slices.Clone(n.durable), between(len(n.durable), len(n.data)))
	for _, s := range n.dirty {
		for at := s.from; at < s.to; at += sectorBytes {
			if random.Float64() < keep {
				n.writeBack(medium, span{at, at + sectorBytes})
			}
		}
	}
	return &inode{data: medium, durable: slices.Clone(medium), entries: names, durableEntries: maps.Clone(names)}
}
