// Package store opens and closes the Pebble database that holds a node's state. It owns
// the table of key prefixes ([Span]), the [Reader] and [Batch] through which the state
// machine uses the database, and the [Purger] that removes deleted data from its files.
//
// The store has no write-ahead log, because the Raft log serves as one. So write with
// [pebble.NoSync], use ordinary batches only (an ingested file can become durable before
// earlier writes), and put an [Applied] in each batch. After a crash the store then holds
// exactly the batches up to some point.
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
	// format is Pebble's file format. It is pinned because an upgrade cannot be undone,
	// and would reach older binaries inside snapshots.
	format = pebble.FormatValueSeparation

	defaultMemTableBytes = 32 << 20
	minMemTableBytes     = 1 << 20
	defaultCacheBytes    = 128 << 20
	// maxMemTables is how many memtables may wait for a flush before writes stall.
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
	// WriteAheadLog is for a store that holds a Raft log instead of a node's state. Write
	// to it with [DB.CommitSynced]. Its files are not compressed, because the entries
	// already are.
	WriteAheadLog bool

	// OnFailure is called on corruption, and on I/O errors other than a full disk. It must
	// not block or use the store. If Pebble cannot continue after the error, the goroutine
	// that met it then blocks forever or, without OnFailure, panics.
	OnFailure func(error)
	// OnDiskFull may free some space before a write is tried again.
	OnDiskFull func()
	// KeepFreeBytes is the disk space that compactions leave free for other writes.
	KeepFreeBytes int64
	// InUse, if set, counts the store from Open until it can no longer change its files.
	// That may be after its opener's Release, since others can hold references.
	InUse *sync.WaitGroup

	// noAutoCompactions allows only manual compactions.
	noAutoCompactions bool
}

// DB is a reference-counted Pebble database. Use it only while holding a
// reference: a closed Pebble panics.
type DB struct {
	*pebble.DB

	dir      string
	opts     Options
	refs     atomic.Int64
	replaced atomic.Bool

	// largeFlush says that the latest flush was large: see configureLayout.
	largeFlush atomic.Bool
	// rewriting is the blob file that Pebble last started to rewrite.
	rewriting atomic.Pointer[pebble.BlobFileInfo]
	// refusedRewrite is the error of the latest rewrite that found no room.
	refusedRewrite atomic.Pointer[error]
	// purging counts the purges that wait for blob files to be rewritten.
	purging atomic.Int32
	// manifest is the file number of the latest manifest created since Open.
	manifest atomic.Uint64
	// checkpointMu is read-locked during a checkpoint, so that the manifest it copies is
	// not deleted.
	checkpointMu sync.RWMutex

	opened atomic.Bool
	// closing ends at the last Release, and cuts short the waits for disk space.
	closing    context.Context
	beginClose context.CancelFunc
	// halted ends, with the error as its cause, when a fatal error has blocked one of
	// Pebble's goroutines forever.
	halted context.Context
	halt   context.CancelCauseFunc
	// fence is read-locked during each change to a file. A halted store cannot be closed,
	// so it locks fence forever, which stops Pebble's other goroutines too.
	fence sync.RWMutex
	// finish is called when Pebble is closed or fenced.
	finish func()
}

// Open opens or creates the store in dir. The caller holds its one reference.
func Open(dir string, opts Options) (*DB, error) {
	if opts.FS == nil {
		opts.FS = vfs.Default
	}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.MemTableBytes == 0 {
		_, total, _ := DiskSpace(opts.FS, opts.FS.PathDir(dir))
		opts.MemTableBytes = min(max(total/64, minMemTableBytes), defaultMemTableBytes)
	}
	db := &DB{dir: dir, opts: opts}
	db.closing, db.beginClose = context.WithCancel(context.Background())
	db.halted, db.halt = context.WithCancelCause(context.Background())
	inUse := cmp.Or(opts.InUse, new(sync.WaitGroup))
	inUse.Add(1)
	db.finish = sync.OnceFunc(func() {
		defer inUse.Done()
		if db.replaced.Load() {
			db.logCloseError(opts.FS.RemoveAll(dir))
		}
	})
	err := db.runUnlessHalted(context.Background(), func() (err error) {
		defer func() {
			if p := recover(); p != nil { // Some damage makes Pebble panic.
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

// runUnlessHalted runs do on a goroutine, and returns its error. It stops waiting if ctx ends
// or the store fails fatally, since do may then never return.
func (db *DB) runUnlessHalted(ctx context.Context, do func() error) error {
	done := make(chan error, 1)
	go func() { done <- do() }()
	select {
	case err := <-done:
		return err
	case <-db.halted.Done():
		return context.Cause(db.halted)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// runInterruptibly is runUnlessHalted for an open store. The goroutine holds a reference,
// which it releases before the caller gets do's result.
func (db *DB) runInterruptibly(ctx context.Context, do func() error) error {
	db.Retain()
	return db.runUnlessHalted(ctx, func() error {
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
		// Tables of chunks do not overlap, so only their count triggers a compaction out
		// of level 0. While they are there, a range deletion cannot simply drop them.
		L0CompactionFileThreshold: 12,
		L0StopWritesThreshold:     100,
		LBaseMaxBytes:             8 * memTable,
		FlushDelayDeleteRange:     5 * time.Second,
		MaxManifestFileSize:       8 << 20,

		DisableAutomaticCompactions: db.opts.noAutoCompactions,
	}
	o.TargetFileSizes[0] = max(memTable/2, 512<<10)
	for i := 1; i < len(o.TargetFileSizes); i++ {
		o.TargetFileSizes[i] = min(2*o.TargetFileSizes[i-1], 4*o.TargetFileSizes[0])
	}
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // The other levels inherit it.
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	if db.opts.WriteAheadLog {
		o.FS = walFS{o.FS, db}
		o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
		o.Experimental.SpanPolicyFunc = separateChunks
	} else {
		db.configureLayout(o)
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
	db.beginClose()
	db.logCloseError(db.runUnlessHalted(context.Background(), func() error {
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

// Discard is MarkReplaced and then Release.
func (db *DB) Discard() {
	db.MarkReplaced()
	db.Release()
}

// Persist makes every batch committed so far durable. On a full disk it waits
// for space, until ctx ends.
func (db *DB) Persist(ctx context.Context) error {
	var flushed <-chan struct{}
	err := db.runInterruptibly(ctx, func() (err error) { // It blocks while writes are stalled.
		flushed, err = db.AsyncFlush()
		return err
	})
	if err == nil {
		select {
		case <-flushed:
			return nil
		case <-db.halted.Done():
			err = context.Cause(db.halted)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return fmt.Errorf("flush store %s: %w", db.dir, err)
}
