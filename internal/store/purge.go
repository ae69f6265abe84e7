package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Deleting or overwriting a row only hides it. A purge takes it out of the files:
//
//  1. It waits until no snapshot can see the row, since compactions keep what one can.
//  2. It compacts the row's range down to the last level, where the row meets what hides it.
//  3. It has the blob files rewritten that hold values which no table refers to.
//  4. It replaces the manifest, which remembers the first and last key of past tables.

const (
	lastLevel = 6
	// pieceTables of the last level are compacted at a time, which bounds the extra
	// space that a purge takes, and how long other compactions wait for it.
	pieceTables = 4
	// maxTouches bounds the rewrites of one piece. One is enough, unless another
	// compaction takes the touched table away first.
	maxTouches = 4
	// purgePause paces the waits for which Pebble has no signal.
	purgePause = 10 * time.Millisecond
)

// Marks and the scratch row lie beside Applied, where replicas need not agree.
var (
	marksPrefix = append(Replication.Key(), 'm')
	scratchKey  = append(Replication.Key(), 's')
)

// markedBytes of a key name a topic or a consumer within a span, and hold nothing
// that a user wrote.
const markedBytes = 1 + 8

// Purge marks the rows that share key's span and first number. What this batch and
// earlier ones deleted or overwrote among them is in no later backup, and leaves the
// node's files within the hour, with the Raft log up to this batch. Without a mark,
// that takes up to a day.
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

// Purger takes what was deleted out of the files of a store that is in use.
type Purger struct {
	DB *DB
	// Interject runs write between two of the state machine's batches, and then has
	// the machine replace its snapshot.
	Interject func(write func() error) error
}

// Rows purges the tables and blob files of the marked rows or, if all is set, of all
// that can hold what users wrote. It takes about as long as rewriting them.
func (p Purger) Rows(ctx context.Context, all bool) (err error) {
	defer Catch(&err)
	// The mutable state quotes keys, so it is purged with anything.
	ranges := []keyRange{{DeadLetters.Key(), KeyReceipts.Key()}, {RequestReceipts.Key(), PrefixEnd(RequestReceipts.Key())}}
	if all {
		ranges[0].lo = Chunks.Key()
	} else {
		ranges = append(ranges, p.markedRanges()...)
	}
	if err := p.touch(ctx, nil); err != nil {
		return err
	}
	for _, r := range ranges {
		for _, piece := range p.DB.cut(r) {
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

// Unmark removes the marks that were made up to an entry of the log. It leaves them for
// another purge while an answer is remembered whose deadline, in Unix milliseconds, lies
// before expired: a jump of the clock has kept it, and it may quote a key.
func (p Purger) Unmark(through uint64, expired int64) error {
	return p.Interject(func() (err error) {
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

// touch writes these rows again as they are, present or absent. It returns once that
// is in a table, and no snapshot is older.
func (p Purger) touch(ctx context.Context, keys [][]byte) error {
	var written pebble.SeqNum
	err := p.Interject(func() (err error) {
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
		if err := pauseUnlessDone(ctx); err != nil {
			return fmt.Errorf("wait for earlier reads to end: %w", err)
		}
	}
	return p.DB.Persist(ctx)
}

// purgePiece compacts a range until its tables hide nothing from before the purge. They
// may never be clean, since readers keep what is deleted meanwhile. Pebble compacts a
// table of the last level only with one above it, so such a table is first touched.
func (p Purger) purgePiece(ctx context.Context, r keyRange) error {
	reach := r
	for range maxTouches {
		if err := p.DB.sink(ctx, reach); err != nil {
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
		if bytes.Compare(keys[0], reach.lo) < 0 {
			reach.lo = keys[0]
		}
		if err := p.touch(ctx, keys); err != nil {
			return err
		}
	}
	return p.DB.sink(ctx, reach)
}

// tables lists the tables that overlap a range, by level.
func (db *DB) tables(r keyRange, options ...pebble.SSTablesOption) [][]pebble.SSTableInfo {
	levels, err := db.SSTables(append(options, pebble.WithKeyRangeFilter(r.lo, append(slices.Clip(r.hi), 0)))...)
	Must(err)
	return levels
}

func (db *DB) cut(r keyRange) (pieces []keyRange) {
	for i, table := range db.tables(r)[lastLevel] {
		if next := table.Smallest.UserKey; i > 0 && i%pieceTables == 0 && bytes.Compare(next, r.hi) < 0 {
			pieces, r.lo = append(pieces, keyRange{r.lo, next}), next
		}
	}
	return append(pieces, r)
}

// sink compacts a range into the last level. Pebble's own call stops one level
// beneath the lowest that holds some of it.
func (db *DB) sink(ctx context.Context, r keyRange) error {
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

// purgeBlobFiles returns once the values that no table refers to now are gone.
func (db *DB) purgeBlobFiles(ctx context.Context) error {
	db.purging.Add(1)
	defer db.purging.Add(-1)
	waiting, refused := db.blobFiles(), db.refusedRewrite.Load()
	if err := db.Persist(ctx); err != nil { // A flush makes Pebble look for work.
		return err
	}
	// A rewrite that was under way may have copied such values. The next one has not.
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
		err := errors.Join(db.roomToCompact(uint64(db.opts.MemTableBytes)), pauseUnlessDone(ctx))
		if latest := db.refusedRewrite.Load(); latest != refused {
			err = *latest
		}
		if err != nil {
			return fmt.Errorf("rewrite %d blob files: %w", len(waiting), err)
		}
	}
}

// PurgeCopy prepares a checkpoint of a purged store to leave the node as a backup. It
// replaces the manifest, and takes out the remembered answers, which may quote keys,
// and which a restore would void.
func PurgeCopy(ctx context.Context, dir string, opts Options) (err error) {
	opts.MustExist, opts.still = true, true
	db, err := Open(dir, opts)
	if err != nil {
		return err
	}
	defer db.Release()
	defer Catch(&err)
	answers := keyRange{RequestReceipts.Key(), PrefixEnd(RequestReceipts.Key())}
	Must(db.DeleteRange(answers.lo, answers.hi, pebble.NoSync))
	Must(db.Persist(ctx)) // The first change after opening begins a manifest.
	Must(db.sink(ctx, answers))
	return db.removeOldManifests()
}

func pauseUnlessDone(ctx context.Context) error {
	select {
	case <-time.After(purgePause):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
