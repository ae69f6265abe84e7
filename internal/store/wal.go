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

// CommitSynced makes batch durable with one sync, and closes it. The store must have been
// opened with [Options.WriteAheadLog].
//
// Pebble cannot continue after a failed write to that log. So a batch that does not fit on
// the disk is refused with ENOSPC before any of it is written. If the disk fills during
// the write, CommitSynced waits for space until ctx ends. After any other error the batch
// may or may not be durable, and nothing more may be written.
func (db *DB) CommitSynced(ctx context.Context, batch *pebble.Batch) error {
	if free, _, _ := DiskSpace(db.opts.FS, db.dir); free < int64(batch.Len()) {
		_ = batch.Close()
		return &fs.PathError{Op: "write to", Path: db.dir, Err: syscall.ENOSPC}
	}
	err := db.runInterruptibly(ctx, func() error {
		err := batch.Commit(pebble.Sync)
		_ = batch.Close()
		return err
	})
	if err != nil {
		// Not wrapped, and in parentheses, so that IsDiskFull cannot take it for a
		// refusal.
		return fmt.Errorf("a write was left unfinished (%s)", err.Error())
	}
	return nil
}

// walFS hides the failures of the write-ahead log from Pebble, and makes them fatal to the
// store. If Pebble saw one while it switches to the next file, it would end the process in
// a way that cannot be recovered from.
type walFS struct {
	vfs.FS
	db *DB
}

func (f walFS) Unwrap() vfs.FS { return f.FS }

func (f walFS) must(err error) error {
	if err != nil && f.db.opened.Load() {
		pebbleLogger{f.db}.Fatalf("write-ahead log: %w", err)
	}
	return err
}

func (f walFS) guard(file vfs.File, err error) (vfs.File, error) {
	if f.must(err) != nil {
		return nil, err
	}
	return fatalFile{file, f.must}, nil
}

func (f walFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if !strings.HasSuffix(path, ".log") {
		return f.FS.Create(path, category)
	}
	return f.guard(f.FS.Create(path, category))
}

func (f walFS) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.guard(f.FS.ReuseForWrite(old, path, category))
}

// OpenDir is guarded because the directory is synced for each new file.
func (f walFS) OpenDir(path string) (vfs.File, error) { return f.guard(f.FS.OpenDir(path)) }
