package replica

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json/v1"

	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/testkit"
)

// restartWithPebbleLog gives a node the Pebble log that a directory of format 1 may have.
func (n *node) restartWithPebbleLog() {
	t, id := n.cluster.t, n.dir.Identity()
	n.kill()
	log := testkit.Must(logstore.Open(n.path("raft-1.db"), logstore.Options{Kind: id.RaftLog, OnFailure: func(error) {}}))
	testkit.Check(t, log.MoveTo(t.Context(), n.path("raft-2.db"), logstore.Pebble, func() error {
		id.Format, id.RaftLog, id.Log, id.LogCreated = datadir.Format, logstore.Pebble, 2, 0
		return os.WriteFile(n.path("node.json"), testkit.Must(json.Marshal(id)), 0o600)
	}))
	testkit.Check(t, log.Close())
	n.start()
}

func (n *node) awaitLogKind(kind string) {
	n.cluster.t.Helper()
	testkit.Eventually(n.cluster.t, n.cfg.Name+" has one log, in "+kind, func() bool {
		logs, _ := filepath.Glob(n.path("raft-*"))
		return n.dir.Identity().RaftLog == kind && len(logs) == 1
	})
	if id := n.dir.Identity(); id.Copied || id.Format == datadir.Format && kind == logstore.Segments {
		n.cluster.t.Fatalf("the identity is %+v", id)
	}
}

func TestLogsAreConvertedUnderLoadOnceTheFormatIsAdopted(t *testing.T) {
	t.Parallel()
	var adopted, asked atomic.Int64
	c := startCluster(t, 3, uniqueTick, func(cfg *Config) {
		cfg.RaftLog = logstore.Bolt
		cfg.AdoptedFeatures = func() int { asked.Add(1); return int(adopted.Load()) }
	})
	c.leader().write(40, 64<<10) // The log is copied in several pieces.
	pebble, converted, kept := c.nodes[0], c.nodes[1], c.nodes[2]
	pebble.cfg.RaftLog, converted.cfg.RaftLog, kept.cfg.RaftLog = logstore.Pebble, logstore.Segments, ""
	pebble.restartWithPebbleLog()
	for _, n := range c.nodes[1:] {
		n.kill()
		n.start()
	}

	// Until then the old release must be able to open them, even after a purge.
	c.verify()
	pebble.purgeNow(1)
	testkit.Eventually(t, "the nodes have asked several times", func() bool { return asked.Load() >= 4 })
	pebble.awaitLogKind(logstore.Pebble)
	converted.awaitLogKind(logstore.Bolt)
	c.wantFormat(1)

	stop := c.load(8<<10, c.nodes...)
	adopted.Store(convertFeatures)
	pebble.awaitLogKind(logstore.Segments)
	converted.awaitLogKind(logstore.Segments)
	c.awaitWrites(10)
	stop()
	for _, n := range c.nodes {
		n.kill()
		n.start()
	}
	c.verify()
	kept.awaitLogKind(logstore.Bolt)
	c.wantFormat(2)
}

func (c *cluster) wantFormat(format int) {
	c.t.Helper()
	for _, n := range c.nodes {
		if got := n.dir.Identity().Format; got != format {
			c.t.Fatalf("the directory of %s has format %d, not %d", n.cfg.Name, got, format)
		}
	}
}

func TestEvenAShortRunRaisesTheFormatForGood(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, func(cfg *Config) { cfg.RaftLog, cfg.Features = logstore.Bolt, convertFeatures })
	n := c.nodes[0]
	testkit.Check(t, n.Close())
	c.wantFormat(2)
	n.start().purgeNow(1) // It moves the log.
	c.wantFormat(2)
}

func TestACrashAtAnyStepOfAConversionLosesNothing(t *testing.T) {
	t.Parallel()
	for from, to := range map[string]string{logstore.Pebble: logstore.Segments, logstore.Bolt: logstore.Segments, logstore.Segments: logstore.Bolt} {
		t.Run(from, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 1, func(cfg *Config) { cfg.RaftLog = from })
			n := c.nodes[0]
			if n.write(5, 1<<10); from == logstore.Pebble {
				n.restartWithPebbleLog()
			}
			n.write(5, 1<<10)
			n.kill() // The store has never been flushed, so only the log has the writes.

			// A copy of the directory at a step is what a kill there leaves. At the first, the
			// new log may be unfinished too, and at the second the old one partly deleted.
			root, dir := t.TempDir(), n.cfg.Dir
			n.cfg.RaftLog, n.cfg.Features = to, convertFeatures
			n.cfg.OnStep = func(step string) {
				for _, name := range []string{step, step + "-partly"} {
					if err := copyDir(dir, filepath.Join(root, name)); err != nil {
						t.Error(err)
					}
				}
			}
			n.start().awaitLogKind(to)
			for step, unused := range map[string]int{"log-copied": 1, "log-switched": 0} {
				path := testkit.Must(filepath.Glob(filepath.Join(root, step+"-partly", "raft-*")))[unused]
				if files, _ := filepath.Glob(filepath.Join(path, "*")); files != nil {
					path = files[0]
				}
				testkit.Check(t, os.Truncate(path, 50))
			}
			for _, left := range testkit.Must(os.ReadDir(root)) {
				fresh := planCluster(t, 1)
				n := fresh.nodes[0]
				fresh.acked, n.cfg.Dir, n.cfg.RaftLog, n.cfg.Features = maps.Clone(c.acked), filepath.Join(root, left.Name()), to, convertFeatures
				n.start()
				testkit.Eventually(t, "it forgets that it was copied", func() bool { return !n.dir.Identity().Copied })
				n.awaitLogKind(to)
				fresh.verify()
			}
		})
	}
}

func TestANewDirectoryGetsTheKindOfLogThatIsAskedFor(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	n := c.nodes[0]
	n.write(3, 0)
	n.awaitLogKind(logstore.Segments)
	var backup bytes.Buffer
	testkit.Check(t, n.Backup(c.ctx, &backup))
	backedUp := c.acked
	for asked, want := range map[string]string{logstore.Bolt: logstore.Bolt, logstore.Pebble: logstore.Segments} {
		n.wipe()
		c.acked = maps.Clone(backedUp)
		testkit.Must(Restore(c.ctx, bytes.NewReader(backup.Bytes()), Config{Dir: n.cfg.Dir, RaftLog: asked}, newHistory))
		n.start().awaitLogKind(want)
		c.verify()
	}
	n.kill()
	n.cfg.RaftLog = "Bolt"
	testkit.WantText(t, n.open(), `"Bolt"`, "segments or bolt")
}
