package replica

import (
	"crypto/tls"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

func (n *node) path(name string) string { return filepath.Join(n.cfg.Dir, name) }

// copyDir copies what a crash at this moment would leave of a quiet directory.
func copyDir(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		target := filepath.Join(to, strings.TrimPrefix(path, from))
		switch {
		case err != nil:
		case entry.IsDir():
			err = os.MkdirAll(target, 0o700)
		case entry.Name() != "LOCK": // Closing it would unlock it.
			var content []byte
			if content, err = os.ReadFile(path); err == nil {
				err = os.WriteFile(target, content, 0o600)
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

func replacePath(t *testing.T, path, with string) {
	testkit.Check(t, os.RemoveAll(path))
	testkit.Check(t, os.Rename(with, path))
}

func largestTable(t *testing.T, n *node) (path string) {
	paths, err := filepath.Glob(n.path("store-*/*"))
	testkit.Check(t, err)
	size := int64(0)
	for _, p := range paths {
		if info, err := os.Stat(p); err == nil && store.IsDataFile(p) && info.Size() > size {
			path, size = p, info.Size()
		}
	}
	return path
}

// startCorrupted returns a lone node with a flipped bit in the middle of a file
// with the suffix. A small flush leaves its chunks in a table, and a large one in a
// blob file.
func startCorrupted(t *testing.T, suffix string) (n *node, table string) {
	n = startCluster(t, 1).nodes[0]
	n.write(map[string]int{".sst": 10, ".blob": 20}[suffix], 8<<10)
	n.closeCleanly()
	table = largestTable(t, n)
	if !strings.HasSuffix(table, suffix) {
		t.Fatalf("the records are in %s", table)
	}
	content, err := os.ReadFile(table)
	testkit.Check(t, err)
	content[len(content)/2] ^= 1
	testkit.Check(t, os.WriteFile(table, content, 0o600))
	return n.start(), table
}

func TestARestartReplaysOnlyWhatTheStoreLacks(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	n := c.nodes[0]
	replayed := func() int { return inspect(n.start().ledger, func(l *ledger) int { return l.applied }) }
	n.write(5, 0)
	n.closeCleanly()
	if got := replayed(); got != 0 {
		t.Fatalf("%d commands were replayed after a clean stop", got)
	}
	n.write(3, 0)
	n.kill()
	if got := replayed(); got != 3 {
		t.Fatalf("%d commands were replayed, not the last 3", got)
	}
	c.verify()
}

func TestASnapshotIsDurableBeforeTheLogIsCompacted(t *testing.T) {
	t.Parallel()
	disk := vfs.NewCrashableMem()
	c := startCluster(t, 1, smallLog, func(cfg *Config) { cfg.Store.FS = disk })
	n := c.nodes[0]
	for range 3 {
		c.writeAndCompact(n.raft.LastIndex())
		n.kill()
		disk = disk.CrashClone(vfs.CrashCloneCfg{}) // Power loss.
		n.cfg.Store.FS = disk
		n.start()
		c.verify()
	}
}

func TestTheLogIsBoundedByBytes(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, func(cfg *Config) { cfg.SnapshotBytes = 1 << 20 })
	c.follower().kill() // A dead follower holds nothing back.
	c.leader().write(20, 256<<10)
	for _, n := range c.except() {
		testkit.Eventually(t, "the log shrinks", func() bool { return n.ownStatus().LogBytes < 2<<20 })
		if paths, _ := filepath.Glob(n.path("checkpoint-*")); len(paths) > 0 {
			t.Fatalf("a checkpoint is kept for a dead follower: %v", paths)
		}
	}
}

func TestADamagedDirectoryNeverRunsUnderItsOldID(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, smallLog)
	n := c.nodes[0]
	n.write(2, 0)
	n.closeCleanly()
	early, whole := t.TempDir(), t.TempDir()
	testkit.Check(t, copyDir(n.cfg.Dir, early))
	n.start()
	c.writeAndCompact(n.raft.LastIndex())
	last := randomCommand(64)
	testkit.Check(t, c.try(c.ctx, n.Replica, last))
	n.closeCleanly()
	testkit.Check(t, copyDir(n.cfg.Dir, whole))
	stranger := startCluster(t, 1).nodes[0]
	stranger.closeCleanly()

	log, storeDir, id := n.path("raft-1.db"), n.path("store-1"), n.path("node.json")
	for name, damage := range map[string]struct {
		do    func()
		names string
	}{
		"log missing":      {func() { testkit.Check(t, os.RemoveAll(log)) }, log},
		"log emptied":      {func() { testkit.Check(t, os.Truncate(n.logFile(), 0)) }, log},
		"log cut short":    {func() { testkit.Check(t, os.Truncate(n.logFile(), 20<<10)) }, log},
		"log older":        {func() { replacePath(t, log, filepath.Join(early, "raft-1.db")) }, log},
		"log foreign":      {func() { replacePath(t, log, stranger.path("raft-1.db")) }, log},
		"log bit flip":     {func() { n.damageLog(last) }, log},
		"store missing":    {func() { testkit.Check(t, os.RemoveAll(storeDir)) }, storeDir},
		"store older":      {func() { replacePath(t, storeDir, filepath.Join(early, "store-1")) }, storeDir},
		"table missing":    {func() { testkit.Check(t, os.Remove(largestTable(t, n))) }, storeDir},
		"identity missing": {func() { testkit.Check(t, os.Remove(id)) }, id},
		"identity emptied": {func() { testkit.Check(t, os.Truncate(id, 0)) }, id},
	} {
		damage.do()
		if err := n.open(); err == nil || !strings.Contains(err.Error(), damage.names) || !strings.Contains(err.Error(), "logd cluster replace") {
			t.Errorf("%s: got %v, want the file and the way out", name, err)
		}
		n.wipe()
		testkit.Check(t, copyDir(whole, n.cfg.Dir))
	}
	n.start()
	c.verify()
}

func TestADirectoryIsRefusedToASecondNodeAndToAnOlderBinary(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	n := c.nodes[0]
	link := filepath.Join(t.TempDir(), "link")
	testkit.Check(t, os.Symlink(n.cfg.Dir, link))
	_, err := Open(c.ctx, Config{Dir: link}, new(ledger))
	testkit.WantText(t, err, "in use")

	testkit.Check(t, n.dir.UpdateIdentity(func(id *datadir.Identity) { id.Format++ }))
	n.closeCleanly()
	testkit.WantText(t, n.open(), "newer")
}

func TestACrashWhileADirectoryIsMadeIsHarmless(t *testing.T) {
	t.Parallel()
	c := planCluster(t, 2)
	n := c.nodes[0]
	n.start().kill()
	testkit.Check(t, os.Remove(n.path("node.json"))) // It is written last.
	n.start().kill()
	testkit.Check(t, errors.Join(os.Remove(n.path("node.json")), os.Truncate(n.logFile(), 20)))
	if n.cfg.RaftLog != logstore.Bolt { // The counter is created first, and may be torn too.
		testkit.Check(t, errors.Join(os.Remove(n.logFile()), os.Truncate(logstore.SyncCounterPath(n.path("raft-1.db")), 0)))
	}
	n.start()
}

func TestEveryFaultOfAConfigIsNamed(t *testing.T) {
	t.Parallel()
	_, err := Open(t.Context(), Config{Name: "a b", Peers: []string{"nowhere"}, SnapshotBytes: -1}, new(ledger))
	testkit.WantText(t, err, "data directory", `"a b"`, "listen", `"nowhere"`, "negative")
	_, err = Open(t.Context(), Config{Dir: t.TempDir(), PeerListen: "127.0.0.1:0", PeerAdvertise: "0.0.0.0:7500"}, new(ledger))
	testkit.WantText(t, err, "advertise")
	_, err = Open(t.Context(), Config{Dir: t.TempDir(), PeerListen: "127.0.0.1:0", PeerTLS: new(tls.Config)}, new(ledger))
	testkit.WantText(t, err, "certificate authority")
}

func TestAFailedApplyStopsOnlyThatNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	n := c.leader()
	n.ledger.before.Store(new(func([]store.Entry) error { return errors.New("unknown command") }))
	testkit.WantCode(t, c.try(c.ctx, n.Replica, randomCommand(0)), api.ErrOutcomeUnknown)
	testkit.Receive(t, n.Done())
	n.ledger.before.Store(nil)
	testkit.WantText(t, n.Err(), "unknown command")
	testkit.WantCode(t, n.Sync(c.ctx), api.ErrUnavailable)
	testkit.WantCode(t, n.WaitApplied(c.ctx, 0), api.ErrUnavailable)
	testkit.WantCode(t, n.Backup(c.ctx, io.Discard), api.ErrUnavailable)
	c.leader(n).write(3, 0)
	if n.ledger.size() != 0 {
		t.Fatal("the node went on applying")
	}
	n.kill()
	n.start()
	c.verify()
}

// failWrites makes writes to the files that match fail while it is on.
func failWrites(on *atomic.Bool, match string, err error) vfs.FS {
	return errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if on.Load() && (op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFileWriteAt) && strings.Contains(filepath.Base(op.Path), match) {
			return &fs.PathError{Op: "write", Path: op.Path, Err: err}
		}
		return nil
	}))
}

func TestAFailingStoreStopsTheNodeAndNotTheProcess(t *testing.T) {
	t.Parallel()
	for _, file := range []string{".sst", "MANIFEST"} { // Pebble retries the one, and finds the other fatal.
		var failing atomic.Bool
		c := startCluster(t, 1, smallLog, func(cfg *Config) { cfg.Store.FS = failWrites(&failing, file, syscall.EIO) })
		n := c.nodes[0]
		failing.Store(true)
		c.load(4<<10, n)
		testkit.Receive(t, n.Done())
		testkit.WantText(t, n.Err(), file, n.cfg.Dir, "input/output error", "logd restore")
		testkit.Check(t, n.Close())
	}
}

func TestACorruptTableStopsTheNodeThatReadsIt(t *testing.T) {
	t.Parallel()
	n, table := startCorrupted(t, ".sst")
	_ = n.applier.withStore(func(db *store.DB) error {
		iter, _ := db.NewIter(nil)
		for iter.First(); iter.Valid(); iter.Next() {
		}
		return iter.Close()
	})
	testkit.Receive(t, n.Done())
	testkit.WantText(t, n.Err(), table, "logd cluster replace")
}

func TestCorruptionNeverSpreadsInASnapshot(t *testing.T) {
	t.Parallel()
	for _, suffix := range []string{".sst", ".blob"} {
		n, file := startCorrupted(t, suffix)
		testkit.WantText(t, n.Backup(t.Context(), io.Discard), filepath.Base(file))
		testkit.WantText(t, n.Err(), file, "logd cluster replace")
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
