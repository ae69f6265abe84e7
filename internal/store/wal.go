package store

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// CommitSynced makes batch durable with one sync, and closes it. The store must
// have been opened with [Options.WriteAheadLog].
//
// Pebble cannot go on after a failed write to that log. So a batch that the disk
// has no room for is refused with ENOSPC before any of it is written, and if the
// room goes meanwhile, the write waits for it until ctx ends. After any other
// error the batch may or may not be durable, and nothing more may be written.
func (db *DB) CommitSynced(ctx context.Context, batch *pebble.Batch) error {
	if usage, err := db.opts.FS.GetDiskUsage(db.dir); err == nil && usage.TotalBytes > 0 && usage.AvailBytes < uint64(batch.Len()) {
		_ = batch.Close()
		return &fs.PathError{Op: "write to", Path: db.dir, Err: syscall.ENOSPC}
	}
	err := db.interruptibly(ctx, func() error {
		err := batch.Commit(pebble.Sync)
		_ = batch.Close()
		return err
	})
	if err != nil {
		// Neither its type nor the end of its text may pass for the refusal above.
		return fmt.Errorf("a write was left unfinished (%s)", err.Error())
	}
	return nil
}

// loggedFS never lets Pebble see a failure of its write-ahead log. One that comes
// while it moves on to the next file ends the process, in a way that cannot be
// recovered from. So the failure is reported here, and its goroutine stops for good.
type loggedFS struct {
	vfs.FS
	db *DB
}

func (f loggedFS) Unwrap() vfs.FS { return f.FS }

func (f loggedFS) must(err error) error {
	if err != nil && f.db.opened.Load() {
		pebbleLogger{f.db}.Fatalf("write-ahead log: %w", err)
	}
	return err
}

func (f loggedFS) guard(file vfs.File, err error) (vfs.File, error) {
	if f.must(err) != nil {
		return nil, err
	}
	return loggedFile{file, f}, nil
}

func (f loggedFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if !strings.HasSuffix(path, ".log") {
		return f.FS.Create(path, category)
	}
	return f.guard(f.FS.Create(path, category))
}

func (f loggedFS) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.guard(f.FS.ReuseForWrite(old, path, category))
}

// OpenDir is guarded because the directory is synced for each new file.
func (f loggedFS) OpenDir(path string) (vfs.File, error) { return f.guard(f.FS.OpenDir(path)) }

type loggedFile struct {
	vfs.File
	fs loggedFS
}

func (f loggedFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	return n, f.fs.must(err)
}

func (f loggedFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	return info, f.fs.must(err)
}

func (f loggedFile) Sync() error     { return f.fs.must(f.File.Sync()) }
func (f loggedFile) SyncData() error { return f.fs.must(f.File.SyncData()) }
func (f loggedFile) Close() error    { return f.fs.must(f.File.Close()) }
