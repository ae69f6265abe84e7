// Package store opens and closes the Pebble database that holds a node's
// state, and owns the table of its key prefixes.
//
// The store has no write-ahead log: the Raft log is that. So write with
// [pebble.NoSync], use ordinary batches only (an ingest can become durable
// before earlier writes), and put an [Applied] in each. After a crash the store
// then holds exactly the batches up to some point.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// format is pinned because an upgrade cannot be undone, and would travel to
	// older binaries inside snapshots.
	format = pebble.FormatValueSeparation

	defaultMemTableBytes = 32 << 20
	defaultCacheBytes    = 128 << 20
	// maxMemTables is how many memtables may wait for a flush before writes do.
	maxMemTables = 4
	// diskFullPause slows Pebble's retries, which have no back-off of their own.
	diskFullPause = 100 * time.Millisecond
)

// Options configure a store. The zero value is usable. Sizes are upper bounds:
// memory is taken as it is needed.
type Options struct {
	// FS is the file system. The default is the disk.
	FS vfs.FS
	// Logger receives Pebble's errors. The default discards them.
	Logger *slog.Logger
	// MemTableBytes is the size of one memtable. The default is 32 MiB.
	MemTableBytes int64
	// CacheBytes is the size of the block cache. The default is 128 MiB.
	CacheBytes int64
	// MustExist refuses to create an empty store.
	MustExist bool
	// ReadOnly opens an existing store without changing its contents.
	ReadOnly bool

	// OnFailure is told of corruption, and of I/O errors other than a full disk.
	// It must not block or use the store. Where Pebble cannot go on, the
	// goroutine that met the failure then stops for good; without OnFailure it
	// panics.
	OnFailure func(error)
	// OnDiskFull may free some space before a write is tried again.
	OnDiskFull func()
}

// DB is a reference-counted Pebble database. Use it only while holding a
// reference: a closed Pebble panics.
type DB struct {
	*pebble.DB

	dir      string
	opts     Options
	refs     atomic.Int64
	replaced atomic.Bool

	opened atomic.Bool
	wedged chan struct{} // Closed once a goroutine has stopped inside Pebble.
	wedge  sync.Once
}

// Open opens or creates the store in dir. The caller holds its one reference.
func Open(dir string, opts Options) (_ *DB, err error) {
	if opts.FS == nil {
		opts.FS = vfs.Default
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	db := &DB{dir: dir, opts: opts, wedged: make(chan struct{})}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("open store %s: %v", dir, p)
		}
	}()
	if db.DB, err = pebble.Open(dir, db.pebbleOptions()); err != nil {
		return nil, fmt.Errorf("open store %s: %w", dir, err)
	}
	db.opened.Store(true)
	db.refs.Store(1)
	return db, nil
}

func (db *DB) pebbleOptions() *pebble.Options {
	memTable := cmp.Or(db.opts.MemTableBytes, defaultMemTableBytes)
	o := &pebble.Options{
		FS:                 vfs.OnDiskFull(db.opts.FS, db.diskFull),
		Comparer:           comparer,
		FormatMajorVersion: format,
		DisableWAL:         true,
		ErrorIfNotExists:   db.opts.MustExist,
		ReadOnly:           db.opts.ReadOnly,
		Logger:             pebbleLogger{db},
		EventListener: &pebble.EventListener{
			BackgroundError: db.backgroundError,
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				db.fail(fmt.Errorf("%s is corrupt: %w", info.Path, info.Details))
			},
		},

		MemTableSize:                uint64(memTable),
		MemTableStopWritesThreshold: maxMemTables,
		// Pebble charges memtables to the cache, and usually holds two.
		CacheSize: cmp.Or(db.opts.CacheBytes, defaultCacheBytes) + 2*memTable,

		CompactionConcurrencyRange: func() (int, int) { return 1, 2 },
		L0StopWritesThreshold:      48,
		LBaseMaxBytes:              8 * memTable,
		FlushDelayDeleteRange:      10 * time.Second,
		MaxManifestFileSize:        8 << 20, // Each checkpoint copies it.
	}
	o.TargetFileSizes[0] = max(memTable/2, 1<<20)
	for i := 1; i < len(o.TargetFileSizes); i++ {
		o.TargetFileSizes[i] = min(2*o.TargetFileSizes[i-1], 64<<20)
	}
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // The other levels inherit it.
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	o.Experimental.SpanPolicyFunc = separateChunks
	return o
}

// separateChunks ends table files at both edges of the Chunks span, so that a
// file of chunks can move down the levels without being rewritten.
func separateChunks(start []byte) (policy pebble.SpanPolicy, end []byte, _ error) {
	switch {
	case len(start) == 0 || Span(start[0]) < Chunks:
		end = Chunks.Key()
	case Span(start[0]) == Chunks:
		end = (Chunks + 1).Key()
	}
	return policy, end, nil
}

// Dir returns the store's directory.
func (db *DB) Dir() string { return db.dir }

// Retain adds a reference. The caller must already hold one.
func (db *DB) Retain() {
	if n := db.refs.Add(1); n < 2 {
		panic(fmt.Sprintf("store %s retained after it was closed", db.dir))
	}
}

// Release drops a reference. The last one closes the store, without flushing
// it; all its iterators and snapshots must be closed by then.
func (db *DB) Release() {
	switch n := db.refs.Add(-1); {
	case n > 0:
		return
	case n < 0:
		panic(fmt.Sprintf("store %s released too often", db.dir))
	}
	closed := make(chan error, 1)
	go func() { closed <- db.Close() }()
	select {
	case err := <-closed:
		if db.replaced.Load() {
			err = errors.Join(err, db.opts.FS.RemoveAll(db.dir))
		}
		if err != nil {
			db.opts.Logger.Error("could not close the store", "dir", db.dir, "error", err)
		}
	case <-db.wedged:
	}
}

// MarkReplaced makes the last Release delete the store's directory.
func (db *DB) MarkReplaced() { db.replaced.Store(true) }

// Persist makes every batch committed so far durable. On a full disk it waits
// for space, until ctx ends.
func (db *DB) Persist(ctx context.Context) error {
	flushed := make(chan error, 1)
	db.Retain()
	go func() {
		defer db.Release()
		done, err := db.AsyncFlush()
		if err != nil {
			flushed <- err
			return
		}
		select {
		case <-done:
			flushed <- nil
		case <-ctx.Done():
		}
	}()
	select {
	case err := <-flushed:
		return err
	case <-ctx.Done():
		return fmt.Errorf("flush store %s: %w", db.dir, context.Cause(ctx))
	}
}

func (db *DB) diskFull() {
	if db.opts.OnDiskFull != nil {
		db.opts.OnDiskFull()
	}
	time.Sleep(diskFullPause)
}

func (db *DB) backgroundError(err error) {
	switch {
	case errors.Is(err, pebble.ErrCancelledCompaction):
	case errors.Is(err, syscall.ENOSPC):
		db.opts.Logger.Debug("the store waits for disk space", "dir", db.dir, "error", err)
	default:
		db.fail(err)
		time.Sleep(diskFullPause)
	}
}

func (db *DB) fail(err error) {
	if db.opts.OnFailure == nil {
		db.opts.Logger.Error("the store failed", "dir", db.dir, "error", err)
		return
	}
	db.opts.OnFailure(fmt.Errorf("store %s: %w", db.dir, err))
}

type pebbleLogger struct{ db *DB }

func (pebbleLogger) Infof(string, ...any) {}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.db.opts.Logger.Error(fmt.Sprintf(format, args...), "dir", l.db.dir)
}

// Fatalf never returns: Pebble would go on to report a failed write as done.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if l.db.opts.OnFailure == nil || !l.db.opened.Load() {
		panic(err)
	}
	l.db.fail(err)
	l.db.wedge.Do(func() { close(l.db.wedged) })
	select {}
}
