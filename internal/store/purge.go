package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/logd/logd/internal/sys/wait"
)

// Deleting or overwriting a row only hides it. A purge removes it from the files:
//
//  1. It waits until no snapshot can see the row, because compactions keep such rows.
//  2. It compacts the row's range down to the last level, which drops the hidden row.
//  3. It has Pebble rewrite the blob files that hold values which no table refers to.
//  4. It replaces the manifest, which records the first and last key of past tables.

const (
	lastLevel = 6
	// pieceTables is how many tables of the last level are compacted at a time. It bounds
	// the extra space that a purge takes, and how long other compactions wait for it.
	pieceTables = 4
	// maxRewrites bounds the attempts on one piece. One is enough, unless another
	// compaction moves the newly flushed table first.
	maxRewrites = 4
	// purgePollInterval paces the waits for which Pebble has no signal.
	purgePollInterval = 10 * time.Millisecond
)

// Purge marks and the scratch row are in the Replication span, where replicas need not
// agree.
var (
	marksPrefix = append(Replication.Key(), 'm')
	scratchKey  = append(Replication.Key(), 's')
)

// markedBytes is the length of a marked prefix: a span, and the ID of a topic or a
// consumer. It holds nothing that a user wrote.
const markedBytes = 1 + 8

// Purge marks the rows that share key's span and first number. Whatever this batch and
// earlier ones deleted or overwrote among them is in no later backup, and is removed from
// the node's files within an hour, together with the Raft log up to this batch. Without a
// mark, that takes up to a day.
func (b *Batch) Purge(key []byte) {
	if b.marks == nil {
		b.marks = map[string]bool{}
	}
	b.marks[string(key[:min(len(key), markedBytes)])] = true
}

func (b *Batch) writeMarks(index uint64) {
	for prefix := range b.marks {
		b.Set(append(slices.Clip(marksPrefix), prefix...), binary.BigEndian.AppendUint64(nil, index))
	}
}

// Marked reports whether any mark of [Batch.Purge] is waiting.
func (db *DB) Marked() (marked bool, err error) {
	defer Catch(&err)
	rows := NewReader(db)
	defer rows.Close()
	_, _, marked = rows.First(marksPrefix, PrefixEnd(marksPrefix))
	return marked, nil
}

// keyRange is the keys from lo through hi.
type keyRange struct{ lo, hi []byte }

// Purger removes deleted data from the files of a store that is in use.
type Purger struct {
	DB *DB
	// BetweenBatches runs write between two of the state machine's batches, and then makes
	// the machine replace its Pebble snapshot.
	BetweenBatches func(write func() error) error
}

// Rows purges the tables and blob files of the marked rows or, if all is set, of every
// span that can hold user data. It takes about as long as rewriting them.
func (p Purger) Rows(ctx context.Context, all bool) (err error) {
	defer Catch(&err)
	// The mutable state can contain record keys, so every purge includes it.
	ranges := []keyRange{{DeadLetters.Key(), KeyReceipts.Key()}, {RequestReceipts.Key(), PrefixEnd(RequestReceipts.Key())}}
	if all {
		ranges[0].lo = Chunks.Key()
	} else {
		ranges = append(ranges, p.markedRanges()...)
	}
	if err := p.rewriteRows(ctx, nil); err != nil {
		return err
	}
	for _, r := range ranges {
		for _, piece := range p.DB.splitRange(r) {
			if err := p.purgePiece(ctx, piece); err != nil {
				return err
			}
		}
	}
	return p.DB.purgeBlobFiles(ctx)
}

func (p Purger) markedRanges() (ranges []keyRange) {
	rows := NewReader(p.DB)
	defer rows.Close()
	for key := range rows.Prefixed(marksPrefix) {
		prefix := bytes.Clone(key[len(marksPrefix):])
		ranges = append(ranges, keyRange{prefix, PrefixEnd(prefix)})
	}
	return ranges
}

// Unmark removes the marks that were made up to the log entry through. It leaves them for
// another purge if a request result is still stored whose deadline is before expired, in
// Unix milliseconds. A jump of the clock has then kept that result, and it may contain a
// record's key.
func (p Purger) Unmark(through uint64, expired int64) error {
	return p.BetweenBatches(func() (err error) {
		defer Catch(&err)
		b := NewBatch(p.DB)
		defer b.Close()
		if _, _, kept := b.First(RequestReceipts.Key(), RequestReceipts.Key(uint64(expired))); kept {
			return nil
		}
		for key, value := range b.Prefixed(marksPrefix) {
			if LastNumber(value) <= through {
				b.Delete(key)
			}
		}
		return b.batch.Commit(pebble.NoSync)
	})
}

// rewriteRows writes these rows again unchanged, or deletes them again. It returns once
// that is flushed to a table, and no snapshot is older.
func (p Purger) rewriteRows(ctx context.Context, keys [][]byte) error {
	var written pebble.SeqNum
	err := p.BetweenBatches(func() (err error) {
		defer Catch(&err)
		b := NewBatch(p.DB)
		defer b.Close()
		b.Set(scratchKey, nil)
		for _, key := range keys {
			if value, ok := b.Get(key); ok {
				b.Set(key, value)
			} else {
				Must(b.batch.Delete(key, nil))
			}
		}
		err = b.batch.Commit(pebble.NoSync)
		written = b.batch.SeqNum()
		return err
	})
	if err != nil {
		return err
	}
	for s := p.DB.Metrics().Snapshots; s.Count > 0 && s.EarliestSeqNum <= written; s = p.DB.Metrics().Snapshots {
		if err := wait.For(ctx, purgePollInterval); err != nil {
			return fmt.Errorf("wait for earlier reads to end: %w", err)
		}
	}
	return p.DB.Persist(ctx)
}

// purgePiece compacts a range until its tables hold nothing that was deleted before the
// purge. It cannot wait for tables without any deletion, because readers pin what is
// deleted meanwhile. Pebble compacts a table of the last level only together with one
// above it, so a row of each such table is rewritten first.
func (p Purger) purgePiece(ctx context.Context, r keyRange) error {
	compacted := r
	for range maxRewrites {
		if err := p.DB.compactToLastLevel(ctx, compacted); err != nil {
			return err
		}
		var keys [][]byte
		for _, table := range p.DB.tables(r, pebble.WithProperties())[lastLevel] {
			if table.Properties.NumDeletions+table.Properties.SnapshotPinnedKeys > 0 {
				keys = append(keys, table.Smallest.UserKey)
			}
		}
		if keys == nil {
			return nil
		}
		if bytes.Compare(keys[0], compacted.lo) < 0 {
			compacted.lo = keys[0]
		}
		if err := p.rewriteRows(ctx, keys); err != nil {
			return err
		}
	}
	return p.DB.compactToLastLevel(ctx, compacted)
}

// tables lists the tables that overlap a range, by level.
func (db *DB) tables(r keyRange, options ...pebble.SSTablesOption) [][]pebble.SSTableInfo {
	levels, err := db.SSTables(append(options, pebble.WithKeyRangeFilter(r.lo, append(slices.Clip(r.hi), 0)))...)
	Must(err)
	return levels
}

func (db *DB) splitRange(r keyRange) (pieces []keyRange) {
	for i, table := range db.tables(r)[lastLevel] {
		if next := table.Smallest.UserKey; i > 0 && i%pieceTables == 0 && bytes.Compare(next, r.hi) < 0 {
			pieces, r.lo = append(pieces, keyRange{r.lo, next}), next
		}
	}
	return append(pieces, r)
}

// compactToLastLevel compacts a range into the last level. One call of Pebble's Compact
// goes only one level below the lowest that holds part of the range.
func (db *DB) compactToLastLevel(ctx context.Context, r keyRange) error {
	for {
		lowest := -1
		for level, tables := range db.tables(r) {
			if len(tables) > 0 {
				lowest = level
			}
		}
		if lowest < 0 {
			return nil
		}
		if err := db.Compact(ctx, r.lo, r.hi, false); err != nil || lowest >= lastLevel-1 {
			return err
		}
	}
}

// purgeBlobFiles returns once the blob values that are unreferenced at the call are gone.
func (db *DB) purgeBlobFiles(ctx context.Context) error {
	db.purging.Add(1)
	defer db.purging.Add(-1)
	waiting, refused := db.blobFiles(), db.refusedRewrite.Load()
	if err := db.Persist(ctx); err != nil { // A flush makes Pebble look for work.
		return err
	}
	// A rewrite that was already running may have copied such values. A second one has
	// not.
	rewrites := map[uint64]int{}
	for {
		now := db.blobFiles()
		for id, before := range waiting {
			file := now[id]
			if file.name != before.name {
				waiting[id], rewrites[id] = file, rewrites[id]+1
			}
			if !file.hasGarbage || rewrites[id] > 1 {
				delete(waiting, id)
			}
		}
		if len(waiting) == 0 {
			return nil
		}
		err := errors.Join(db.checkRoomToCompact(db.opts.MemTableBytes), wait.For(ctx, purgePollInterval))
		if latest := db.refusedRewrite.Load(); latest != refused {
			err = *latest
		}
		if err != nil {
			return fmt.Errorf("rewrite %d blob files: %w", len(waiting), err)
		}
	}
}

// AwaitDeletions returns once the tables and blob files that are out of use at the call have been
// deleted. Pebble does that in the background, when their last reader is done.
func (db *DB) AwaitDeletions(ctx context.Context) (err error) {
	defer Catch(&err)
	waiting, err := db.opts.FS.List(db.dir)
	for err == nil {
		inUse := map[string]bool{} // A file that is still being written joins these, or is deleted.
		for _, file := range db.blobFiles() {
			inUse[file.name] = true
		}
		levels, failure := db.SSTables()
		Must(failure)
		for _, table := range slices.Concat(levels...) {
			inUse[table.BackingSSTNum.String()+".sst"] = true
		}
		waiting = slices.DeleteFunc(waiting, func(name string) bool {
			if inUse[name] || !strings.HasSuffix(name, ".sst") && !strings.HasSuffix(name, blobSuffix) {
				return true
			}
			_, failure := db.opts.FS.Stat(db.opts.FS.PathJoin(db.dir, name))
			return errors.Is(failure, fs.ErrNotExist)
		})
		if len(waiting) == 0 {
			return nil
		}
		err = wait.For(ctx, purgePollInterval)
	}
	return err
}

// PurgeCopy prepares a checkpoint of a purged store to leave the node as a backup. It
// replaces the manifest, and removes the request results, which may contain record keys
// and which a restore would invalidate anyway.
//
// The copy is closed when it returns, even if ctx has ended, so the caller may remove it.
func PurgeCopy(ctx context.Context, dir string, opts Options) (err error) {
	opts.MustExist, opts.noAutoCompactions, opts.InUse = true, true, new(sync.WaitGroup)
	db, err := Open(dir, opts)
	if err != nil {
		return err
	}
	defer opts.InUse.Wait() // An interrupted Persist may hold the last reference.
	defer db.Release()
	defer Catch(&err)
	results := keyRange{RequestReceipts.Key(), PrefixEnd(RequestReceipts.Key())}
	Must(db.DeleteRange(results.lo, results.hi, pebble.NoSync))
	Must(db.Persist(ctx)) // The first change after opening begins a manifest.
	Must(db.compactToLastLevel(ctx, results))
	return db.removeOldManifests()
}
