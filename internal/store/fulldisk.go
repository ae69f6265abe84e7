package store

import (
	"bufio"
	"errors"
	"io/fs"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/sys/wait"
)

const (
	// retryDelay and compactionRetryDelay slow down Pebble's retries, which have no
	// back-off of their own.
	retryDelay           = 100 * time.Millisecond
	compactionRetryDelay = time.Second
	// openRetries bounds the wait for space while a store opens.
	openRetries = 20
	// spaceCheckBytes is how much a compaction writes between checks of the free space.
	spaceCheckBytes = 128 << 10

	compactionCategory vfs.DiskWriteCategory = "pebble-compaction"
	rewriteCategory    vfs.DiskWriteCategory = "pebble-blob-file-rewrite"
)

// fullDiskFS lets a store survive a full disk:
//
//   - A compaction fails before it uses the last of the space.
//   - A flush fails, and Pebble deletes its output and tries again.
//   - A write to the manifest, the write-ahead log or a blob file waits for space, because
//     Pebble cannot survive its failure.
type fullDiskFS struct {
	vfs.FS
	db *DB
}

func (f fullDiskFS) Unwrap() vfs.FS { return f.FS }

func (f fullDiskFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if f.PathDir(path) != f.PathDir(f.PathJoin(f.db.dir, "x")) {
		return f.FS.Create(path, category) // A checkpoint may simply fail.
	}
	file := &fullDiskFile{db: f.db, path: path, table: strings.HasSuffix(path, tableSuffix)}
	file.compaction = file.table && category == compactionCategory
	blobs := strings.HasSuffix(path, blobSuffix)
	if blobs {
		if err := f.db.beforeBlobFile(category); err != nil {
			return nil, err
		}
	}
	err := file.retryOnFullDisk(func() (err error) {
		file.File, err = f.FS.Create(path, category)
		return err
	})
	if err != nil {
		return nil, err
	}
	if blobs {
		return blobFile{fatalFile{file, f.db.mustWriteBlob}, bufio.NewWriterSize(file, blobBufferBytes)}, nil
	}
	return file, nil
}

// ReuseForWrite is how Pebble gets most of its write-ahead log files.
func (f fullDiskFS) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file := &fullDiskFile{db: f.db, path: path}
	err := file.retryOnFullDisk(func() (err error) {
		file.File, err = f.FS.ReuseForWrite(old, path, category)
		return err
	})
	return file, err
}

// OpenDir makes a failed sync of the store's directory fatal to the store. Pebble would panic on one
// of its own goroutines, if the sync was for a new manifest.
func (f fullDiskFS) OpenDir(path string) (vfs.File, error) {
	dir, err := f.FS.OpenDir(path)
	if err != nil || f.PathJoin(path, "x") != f.PathJoin(f.db.dir, "x") {
		return dir, err
	}
	return fatalFile{dir, func(err error) error {
		if err != nil {
			pebbleLogger{f.db}.Fatalf("sync the directory: %w", err)
		}
		return nil
	}}, nil
}

func (f fullDiskFS) Remove(path string) error {
	return f.db.changeFiles(func() error { return f.FS.Remove(path) })
}

func (f fullDiskFS) Rename(from, to string) error {
	return f.db.changeFiles(func() error { return f.FS.Rename(from, to) })
}

// changeFiles runs change, or blocks forever if the store has been fenced.
func (db *DB) changeFiles(change func() error) error {
	db.fence.RLock()
	defer db.fence.RUnlock()
	return change()
}

type fullDiskFile struct {
	vfs.File
	db                *DB
	path              string
	table, compaction bool
	// uncheckedBytes is how much a compaction may still write before the next check.
	uncheckedBytes int
}

func (f *fullDiskFile) Write(p []byte) (written int, err error) {
	err = f.retryOnFullDisk(func() error {
		if f.uncheckedBytes -= len(p); f.compaction && f.uncheckedBytes < 0 {
			f.uncheckedBytes = spaceCheckBytes
			if err := f.db.checkRoomToCompact(int64(len(p))); err != nil {
				return err
			}
		}
		n, err := f.File.Write(p[written:])
		written += n
		return err
	})
	return written, err
}

func (db *DB) checkRoomToCompact(bytes int64) error {
	if free, _, _ := DiskSpace(db.opts.FS, db.dir); free < db.opts.KeepFreeBytes+bytes {
		return &fs.PathError{Op: "compact in", Path: db.dir, Err: syscall.ENOSPC}
	}
	return nil
}

// Preallocate does nothing. Pebble would reserve a memtable's worth of space for the
// write-ahead log, which it creates even when that log is disabled.
func (*fullDiskFile) Preallocate(int64, int64) error { return nil }

// retryOnFullDisk repeats write while the disk is full: never for a compaction, once for
// a flush's table, and otherwise until the store closes.
func (f *fullDiskFile) retryOnFullDisk(write func() error) error {
	for try := 0; ; try++ {
		err := f.db.changeFiles(write)
		switch {
		case !errors.Is(err, syscall.ENOSPC):
			return err
		case f.compaction:
			f.db.pause(compactionRetryDelay)
			return err
		case f.table && try > 0, !f.db.opened.Load() && try > openRetries:
			return err
		}
		if f.db.opts.OnDiskFull != nil {
			f.db.opts.OnDiskFull()
		}
		if !f.db.pause(retryDelay) {
			return f.db.changeFiles(write)
		}
	}
}

// pause waits for d. It returns false, at once, if the store is closing.
func (db *DB) pause(d time.Duration) bool { return wait.For(db.closing, d) == nil }
