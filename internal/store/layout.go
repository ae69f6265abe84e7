package store

import (
	"math"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// minBlobBytes is the smallest chunk that is worth a read of its own.
	minBlobBytes = 2 << 10
	// maxBlobGarbage is the share of the blob files' bytes that may be deleted
	// chunks, which lie among those of other topics, before files are rewritten.
	maxBlobGarbage = 0.1
	// maxBlobDepth is high because chunks are too large to gain from lying together.
	maxBlobDepth = 1000
	// l0Flushes are merged at once, as they leave level 0.
	l0Flushes = 8
)

// layOut decides which files a node's state is written to. None of it shows in any
// answer, and replicas need not agree on it.
//
// Under a heavy load, chunks go to blob files, and compactions move only their
// keys. Keeping chunks in tables of their own is not enough: Pebble merges
// neighbouring tables as they leave level 0, and several topics' tables overlap.
//
// Under a light one, a flush comes every minute with little in it. Nothing would
// ever merge such blob files, nor such tables of chunks. So these chunks share a
// table with the mutable state, which the next flush overlaps.
func (db *DB) layOut(o *pebble.Options) {
	memTable := db.opts.MemTableBytes
	o.EventListener.FlushBegin = func(info pebble.FlushInfo) { db.bulk.Store(info.InputBytes >= uint64(memTable/8)) }
	o.Experimental.SpanPolicyFunc = db.spanPolicy
	o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		// Were it ever disabled, compactions would copy the blobs back into tables.
		p := pebble.ValueSeparationPolicy{Enabled: true, MinimumSize: math.MaxInt32, MaxBlobReferenceDepth: maxBlobDepth, TargetGarbageRatio: maxBlobGarbage}
		p.RewriteMinimumAge = math.MinInt64 // With 0, a file from a clock that was ahead would have to wait.
		if db.bulk.Load() {
			p.MinimumSize = minBlobBytes
		}
		if db.purging.Load() > 0 {
			p.TargetGarbageRatio = 0
		}
		return p
	}
	db.watchRewrites(o.EventListener)

	// A flush adds little to the indexes, but all over them. So several flushes are
	// merged at once, into a small level.
	o.L0CompactionThreshold = 2 * l0Flushes // Pebble counts two for each flush.
	o.L0CompactionFileThreshold = 48
	o.LBaseMaxBytes = 2 * memTable
	o.FlushSplitBytes = math.MaxInt32 // A split would make more blob files.
}

func (db *DB) spanPolicy(start []byte) (policy pebble.SpanPolicy, end []byte, _ error) {
	// A term's later rows are not older versions of its first.
	policy = pebble.SpanPolicy{DisableValueSeparationBySuffix: true, ValueStoragePolicy: pebble.ValueStorageLowReadLatency}
	switch {
	case len(start) == 0 || Span(start[0]) < Chunks:
		end = Chunks.Key()
	case Span(start[0]) == Chunks:
		if policy.ValueStoragePolicy = pebble.ValueStorageDefault; db.bulk.Load() {
			end = States.Key()
		}
	case Span(start[0]) == States && db.bulk.Load():
		end = (States + 1).Key()
	}
	return policy, end, nil
}

// separateChunks is for a Raft log, whose entries lie in the Chunks span. It ends
// table files at both edges of that, so that compactions of other rows leave them alone.
func separateChunks(start []byte) (policy pebble.SpanPolicy, end []byte, _ error) {
	switch {
	case len(start) == 0 || Span(start[0]) < Chunks:
		end = Chunks.Key()
	case Span(start[0]) == Chunks:
		end = (Chunks + 1).Key()
	}
	return policy, end, nil
}

// Reclaiming reports whether space is on its way back: files wait to be deleted, or
// blob files to be rewritten.
func (db *DB) Reclaiming() bool {
	m := db.Metrics()
	blobs := m.BlobFiles
	return m.Table.ObsoleteCount+m.Table.ZombieCount > 0 || blobs.ObsoleteCount+blobs.ZombieCount > 0 ||
		float64(blobs.ValueSize-blobs.ReferencedValueSize) > maxBlobGarbage*float64(blobs.ValueSize)
}
