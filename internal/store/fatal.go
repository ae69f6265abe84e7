package store

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
)

func (db *DB) backgroundError(err error) {
	switch {
	case errors.Is(err, pebble.ErrCancelledCompaction):
	case errors.Is(err, syscall.ENOSPC):
		db.opts.Logger.Debug("the store waits for disk space", "dir", db.dir, "error", err)
	default:
		db.fail(err)
		db.pause(retryPause)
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
	if l.db.opened.Load() { // Or else Open returns it.
		if l.db.opts.OnFailure == nil {
			panic(err)
		}
		l.db.fail(err)
	}
	l.db.wedge(err)
	l.db.fence.Lock()
	l.db.finish()
	select {}
}
