package store

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func (db *DB) backgroundError(err error) {
	switch {
	case errors.Is(err, pebble.ErrCancelledCompaction):
	case errors.Is(err, syscall.ENOSPC):
		db.opts.Logger.Debug("the store waits for disk space", "dir", db.dir, "error", err)
	default:
		db.fail(err)
		db.pause(retryDelay)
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

// Fatalf never returns, because Pebble would go on and report the failed write as done. It
// halts the store and fences off its files.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if l.db.opened.Load() { // Otherwise Open returns the error.
		if l.db.opts.OnFailure == nil {
			panic(err)
		}
		l.db.fail(err)
	}
	l.db.halt(err)
	l.db.fence.Lock()
	l.db.finish()
	select {}
}

// fatalFile passes every error of its file to must, which does not return. It is for the
// files whose failure would make Pebble panic or exit the process.
type fatalFile struct {
	vfs.File
	must func(error) error
}

func (f fatalFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	return n, f.must(err)
}

func (f fatalFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	return info, f.must(err)
}

func (f fatalFile) Sync() error     { return f.must(f.File.Sync()) }
func (f fatalFile) SyncData() error { return f.must(f.File.SyncData()) }
func (f fatalFile) Close() error    { return f.must(f.File.Close()) }
