package replica

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

// These tests run in a synctest bubble, where datadir.CloseTimeout passes only once every
// goroutine is blocked. So they see exactly what a call waits for.

func isLocked(dir string) bool {
	lock, err := vfs.Default.Lock(filepath.Join(testkit.Must(filepath.EvalSymlinks(dir)), "LOCK"))
	if err == nil {
		_ = lock.Close()
	}
	return err != nil
}

// wantLockedUntilReleased checks the error of a call that ended while db had a reader.
func wantLockedUntilReleased(t *testing.T, err error, dir string, db *store.DB) {
	t.Helper()
	locked := isLocked(dir)
	db.Release()
	synctest.Wait()
	testkit.WantText(t, err, "did not stop")
	if !locked || isLocked(dir) {
		t.Fatalf("the directory is locked: %v while the store was open, %v afterwards", locked, isLocked(dir))
	}
}

// leakyLedger has a reader that keeps the store open after Close.
type leakyLedger struct {
	ledger
	read    *store.DB
	loadErr error
}

func (l *leakyLedger) Load(db *store.DB) error {
	db.Retain()
	l.read = db
	return errors.Join(l.ledger.Load(db), l.loadErr)
}

func TestTheDirectoryStaysLockedWhileAStoreIsOpen(t *testing.T) {
	t.Parallel()
	config := func(t *testing.T) Config {
		return Config{Dir: t.TempDir(), ReserveBytes: -1, Store: store.Options{MemTableBytes: 1 << 20}}
	}
	for name, test := range map[string]func(*testing.T, Config, *leakyLedger) error{
		"close": func(t *testing.T, cfg Config, l *leakyLedger) error {
			return testkit.Must(Open(t.Context(), cfg, l)).Close()
		},
		"failed open": func(t *testing.T, cfg Config, l *leakyLedger) error {
			l.loadErr = errors.New("unreadable")
			_, err := Open(t.Context(), cfg, l)
			return err
		},
		"recover": func(t *testing.T, cfg Config, l *leakyLedger) error {
			testkit.Check(t, testkit.Must(Open(t.Context(), cfg, new(ledger))).Close())
			_, err := Recover(t.Context(), cfg, l, newHistory)
			return err
		},
		"restore": func(t *testing.T, cfg Config, l *leakyLedger) error {
			source := &node{Replica: testkit.Must(Open(t.Context(), config(t), new(ledger)))}
			var backup bytes.Buffer
			testkit.Check(t, errors.Join(source.Backup(t.Context(), &backup), source.Close()))
			_, err := Restore(t.Context(), &backup, cfg, func(db *store.DB) error {
				defer l.Close()
				return l.Load(db)
			})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cfg, l := config(t), new(leakyLedger)
				err := test(t, cfg, l)
				wantLockedUntilReleased(t, err, cfg.Dir, l.read)
			})
		})
	}
}

// lockCountingFS counts the Pebble databases that are open, by their locks.
type lockCountingFS struct {
	vfs.FS
	open *atomic.Int32
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

func (fs lockCountingFS) Lock(name string) (io.Closer, error) {
	lock, err := fs.FS.Lock(name)
	if err != nil {
		return nil, err
	}
	fs.open.Add(1)
	return closerFunc(func() error { fs.open.Add(-1); return lock.Close() }), nil
}

func TestCloseLeavesNoStoreOpenAndNoBackupBehind(t *testing.T) {
	t.Parallel()
	disk := lockCountingFS{vfs.Default, new(atomic.Int32)}
	c := startCluster(t, 1, func(cfg *Config) { cfg.Store.FS = disk })
	n := c.nodes[0]
	n.write(3, 0)
	unfinished := testkit.Must(n.OpenBackup(c.ctx))
	n.closeCleanly()
	if left, _ := filepath.Glob(n.path("checkpoint-*")); len(left) > 0 || disk.open.Load() != 0 {
		t.Fatalf("Close left %d stores open, and %s", disk.open.Load(), strings.Join(left, ", "))
	}

	// The next node numbers its checkpoints from 1 again.
	next := testkit.Must(n.start().OpenBackup(c.ctx))
	testkit.Check(t, unfinished.Close())
	_, err := next.WriteTo(io.Discard)
	testkit.Check(t, errors.Join(err, next.Close()))
}
