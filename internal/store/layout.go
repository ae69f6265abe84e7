package store

import (
	"math"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// minBlobBytes is the smallest chunk that goes to a blob file. A smaller one is not
	// worth a separate read.
	minBlobBytes = 2 << 10
	// maxBlobGarbage is the share of the blob files' bytes that may be deleted chunks
	// before files are rewritten. A blob file mixes the chunks of several topics.
	maxBlobGarbage = 0.1
	// maxBlobDepth is high because chunks are too large to benefit from being adjacent.
	maxBlobDepth = 1000
	// l0Flushes is how many flushes are compacted out of level 0 together.
	l0Flushes = 8
)

// configureLayout decides which files a node's state is written to. It affects no result,
// so replicas need not agree on it.
//
// Under a heavy load, chunks go to blob files, and compactions move only their keys.
// Separate tables for chunks would not be enough: Pebble merges neighbouring tables as
// they leave level 0, and the tables of several topics overlap.
//
// Under a light load, a small flush comes every minute. Nothing would ever merge such
// small blob files, or such tables of chunks. So these chunks share a table with the
// mutable state, which the next flush overlaps.
func (db *DB) configureLayout(o *pebble.Options) {
	memTable := db.opts.MemTableBytes
	o.EventListener.FlushBegin = func(info pebble.FlushInfo) { db.largeFlush.Store(info.InputBytes >= uint64(memTable/8)) }
	o.Experimental.SpanPolicyFunc = db.spanPolicy
	o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		// Were it ever disabled, compactions would copy the blobs back into tables.
		p := pebble.ValueSeparationPolicy{Enabled: true, MinimumSize: math.MaxInt32, MaxBlobReferenceDepth: maxBlobDepth, TargetGarbageRatio: maxBlobGarbage}
		p.RewriteMinimumAge = math.MinInt64 // With 0, a file written while the clock was ahead would have to wait.
		if db.largeFlush.Load() {
			p.MinimumSize = minBlobBytes
		}
		if db.purging.Load() > 0 {
			p.TargetGarbageRatio = 0
		}
		return p
	}
	db.watchRewrites(o.EventListener)

	// A flush adds few index rows, but spread over the whole index. So several flushes are
	// compacted together, into a small base level.
	o.L0CompactionThreshold = 2 * l0Flushes // Pebble counts two for each flush.
	o.L0CompactionFileThreshold = 48
	o.LBaseMaxBytes = 2 * memTable
	o.FlushSplitBytes = math.MaxInt32 // A split would make more blob files.
}

func (db *DB) spanPolicy(start []byte) (policy pebble.SpanPolicy, end []byte, _ error) {
	// Keys that differ only in their suffix are separate rows here, not versions of one.
	policy = pebble.SpanPolicy{DisableValueSeparationBySuffix: true, ValueStoragePolicy: pebble.ValueStorageLowReadLatency}
	switch {
	case len(start) == 0 || Span(start[0]) < Chunks:
		end = Chunks.Key()
	case Span(start[0]) == Chunks:
		if policy.ValueStoragePolicy = pebble.ValueStorageDefault; db.largeFlush.Load() {
			end = States.Key()
		}
	case Span(start[0]) == States && db.largeFlush.Load():
		end = (States + 1).Key()
	}
	return policy, end, nil
}

// separateChunks is the span policy of a Raft log, whose entries are in the Chunks span.
// It ends tables at both edges of that span, so that compactions of other rows do not
// rewrite entries.
func separateChunks(start []byte) (policy pebble.SpanPolicy, end []byte, _ error) {
	switch {
	case len(start) == 0 || Span(start[0]) < Chunks:
		end = Chunks.Key()
	case Span(start[0]) == Chunks:
		end = (Chunks + 1).Key()
	}
	return policy, end, nil
}

// Reclaiming reports whether Pebble is still freeing space: files are waiting to be
// deleted, or blob files to be rewritten.
func (db *DB) Reclaiming() bool {
	m := db.Metrics()
	blobs := m.BlobFiles
	return m.Table.ObsoleteCount+m.Table.ZombieCount > 0 || blobs.ObsoleteCount+blobs.ZombieCount > 0 ||
		float64(blobs.ValueSize-blobs.ReferencedValueSize) > maxBlobGarbage*float64(blobs.ValueSize)
}
