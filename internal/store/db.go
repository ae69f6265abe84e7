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
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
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
	minMemTableBytes     = 1 << 20
	defaultCacheBytes    = 128 << 20
	// maxMemTables is how many memtables may wait for a flush before writes do.
	maxMemTables = 4
)

// Options configure a store. The zero value is usable. Sizes are upper bounds:
// memory is taken as it is needed.
type Options struct {
	// FS is the file system. The default is the disk.
	FS vfs.FS
	// Logger receives Pebble's errors. The default discards them.
	Logger *slog.Logger
	// MemTableBytes is the size of one memtable, on which the sizes of files and
	// compactions depend. The default is 32 MiB, or less on a disk under 2 GiB.
	MemTableBytes int64
	// CacheBytes is the size of the block cache. The default is 128 MiB.
	CacheBytes int64
	// MustExist refuses to create an empty store.
	MustExist bool
	// ReadOnly opens an existing store without changing its contents.
	ReadOnly bool
	// WriteAheadLog is for a store that holds a Raft log, and not a node's state.
	// Write to it with [DB.CommitSynced]. It is not compressed, since entries are.
	WriteAheadLog bool

	// OnFailure is told of corruption, and of I/O errors other than a full disk.
	// It must not block or use the store. Where Pebble cannot go on, the
	// goroutine that met the failure then stops for good; without OnFailure it
	// panics.
	OnFailure func(error)
	// OnDiskFull may free some space before a write is tried again.
	OnDiskFull func()
	// KeepFreeBytes of the disk are left alone by compactions, for other writes.
	KeepFreeBytes int64
	// InUse, if set, counts the store from Open until it can no longer change its files.
	// That may be after its opener's Release, since others can hold references.
	InUse *sync.WaitGroup

	// still leaves out the compactions that nobody asks for.
	still bool
}

// DB is a reference-counted Pebble database. Use it only while holding a
// reference: a closed Pebble panics.
type DB struct {
	*pebble.DB

	dir      string
	opts     Options
	refs     atomic.Int64
	replaced atomic.Bool

	// bulk says that the latest flush was a large one: see layOut.
	bulk atomic.Bool
	// rewriting is the blob file that Pebble last set out to rewrite.
	rewriting atomic.Pointer[pebble.BlobFileInfo]
	// refusedRewrite is the error of the latest rewrite that found no room.
	refusedRewrite atomic.Pointer[error]
	// purging counts the purges that wait for blob files to be rewritten.
	purging atomic.Int32
	// manifest is the number of the latest one begun since the store was opened.
	manifest atomic.Uint64
	// copying is held by checkpoints, to keep the manifest that they copy.
	copying sync.RWMutex

	opened  atomic.Bool
	closing chan struct{}
	// wedged ends once a goroutine has stopped inside Pebble, with the reason.
	wedged context.Context
	wedge  context.CancelCauseFunc
	// fence is read-locked during each change to a file. A store that is wedged cannot be
	// closed, so it locks fence for good, which stops Pebble's other goroutines too.
	fence sync.RWMutex
	// finish is called when Pebble is closed or fenced.
	finish func()
}

// Open opens or creates the store in dir. The caller holds its one reference.
func Open(dir string, opts Options) (*DB, error) {
	if opts.FS == nil {
		opts.FS = vfs.Default
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	if opts.MemTableBytes == 0 {
		opts.MemTableBytes = defaultMemTableBytes
		if usage, err := opts.FS.GetDiskUsage(opts.FS.PathDir(dir)); err == nil && usage.TotalBytes > 0 {
			opts.MemTableBytes = int64(min(max(usage.TotalBytes/64, minMemTableBytes), defaultMemTableBytes))
		}
	}
	db := &DB{dir: dir, opts: opts, closing: make(chan struct{})}
	db.wedged, db.wedge = context.WithCancelCause(context.Background())
	inUse := cmp.Or(opts.InUse, new(sync.WaitGroup))
	inUse.Add(1)
	db.finish = sync.OnceFunc(func() {
		defer inUse.Done()
		if db.replaced.Load() {
			db.logCloseError(opts.FS.RemoveAll(dir))
		}
	})
	err := db.unlessWedged(context.Background(), func() (err error) {
		defer func() {
			if p := recover(); p != nil { // Some damage trips an assertion.
				err = fmt.Errorf("%v", p)
			}
			if err != nil {
				db.finish()
			}
		}()
		db.DB, err = pebble.Open(dir, db.pebbleOptions())
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open store %s: %w", dir, err)
	}
	db.opened.Store(true)
	db.refs.Store(1)
	if err := db.checkBlobFiles(); err != nil {
		db.Release()
		return nil, fmt.Errorf("open store %s: %w", dir, err)
	}
	return db, nil
}

// unlessWedged runs do on a goroutine, and returns its error. It stops waiting if ctx ends
// or the store fails fatally, since do may then never return.
func (db *DB) unlessWedged(ctx context.Context, do func() error) error {
	done := make(chan error, 1)
	go func() { done <- do() }()
	select {
	case err := <-done:
		return err
	case <-db.wedged.Done():
		return context.Cause(db.wedged)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// interruptibly is unlessWedged for an open store. The goroutine holds a reference, which
// it releases before the caller gets do's result.
func (db *DB) interruptibly(ctx context.Context, do func() error) error {
	db.Retain()
	return db.unlessWedged(ctx, func() error {
		defer db.Release()
		return do()
	})
}

func (db *DB) pebbleOptions() *pebble.Options {
	memTable := db.opts.MemTableBytes
	o := &pebble.Options{
		FS:                 fullDiskFS{db.opts.FS, db},
		Comparer:           comparer,
		FormatMajorVersion: format,
		DisableWAL:         !db.opts.WriteAheadLog,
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
		// Files of chunks do not overlap, so only their number moves them out of
		// level 0, where a deletion cannot simply drop them.
		L0CompactionFileThreshold: 12,
		L0StopWritesThreshold:     100,
		LBaseMaxBytes:             8 * memTable,
		FlushDelayDeleteRange:     5 * time.Second,
		MaxManifestFileSize:       8 << 20,

		DisableAutomaticCompactions: db.opts.still,
	}
	o.TargetFileSizes[0] = max(memTable/2, 512<<10)
	for i := 1; i < len(o.TargetFileSizes); i++ {
		o.TargetFileSizes[i] = min(2*o.TargetFileSizes[i-1], 4*o.TargetFileSizes[0])
	}
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // The other levels inherit it.
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	if db.opts.WriteAheadLog {
		o.FS = loggedFS{o.FS, db}
		o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
		o.Experimental.SpanPolicyFunc = separateChunks
	} else {
		db.layOut(o)
		db.watchManifests(o)
	}
	return o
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
	close(db.closing)
	db.logCloseError(db.unlessWedged(context.Background(), func() error {
		defer db.finish()
		return db.Close()
	}))
}

func (db *DB) logCloseError(err error) {
	if err != nil {
		db.opts.Logger.Error("could not close the store", "dir", db.dir, "error", err)
	}
}

// MarkReplaced makes the last Release delete the store's directory.
func (db *DB) MarkReplaced() { db.replaced.Store(true) }

// Persist makes every batch committed so far durable. On a full disk it waits
// for space, until ctx ends.
func (db *DB) Persist(ctx context.Context) error {
	var flushed <-chan struct{}
	err := db.interruptibly(ctx, func() (err error) { // It blocks while writes are stalled.
		flushed, err = db.AsyncFlush()
		return err
	})
	if err == nil {
		select {
		case <-flushed:
			return nil
		case <-db.wedged.Done():
			err = context.Cause(db.wedged)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return fmt.Errorf("flush store %s: %w", db.dir, err)
}
