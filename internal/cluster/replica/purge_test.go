package replica

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/testkit"
)

// purgeNow makes a full purge through an entry due at once, and waits for it to finish.
func (n *node) purgeNow(through uint64) {
	n.cluster.t.Helper()
	logs := n.dir.Log
	testkit.Check(n.cluster.t, logs.Update(func(s *logstore.State) { s.Purge = logstore.Purge{Through: through} }))
	testkit.Eventually(n.cluster.t, n.cfg.Name+" has purged", func() bool {
		testkit.Check(n.cluster.t, n.Err())
		return logs.State().Purge.Through != through
	})
	if first, _ := logs.Bounds(); first <= through {
		n.cluster.t.Fatalf("the log of %s still begins at %d", n.cfg.Name, first)
	}
}

// uniqueTick gives each node its own tick command, since verify allows no command twice.
func uniqueTick(cfg *Config) { cfg.Tick = randomCommand(0) }

func TestPurgesUnderLoadFailNoWriteAndLoseNone(t *testing.T) {
	for _, kind := range []string{"Bolt", "Segments"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 3, noSpontaneousElections, uniqueTick)
			through := c.leader().applier.position().Index
			c.leader().write(60, 64<<10) // The log is copied in several pieces.
			stop := c.load(8<<10, c.nodes...)
			for _, n := range c.nodes {
				n.purgeNow(through)
				if logs, _ := filepath.Glob(n.path("raft-*")); len(logs) != 1 || logs[0] != n.path("raft-2.db") {
					t.Fatalf("%s has the logs %v", n.cfg.Name, logs)
				}
			}
			c.awaitWrites(10)
			if failures := stop(); len(failures) > 0 {
				t.Fatal(failures)
			}
			for _, n := range c.nodes {
				n.kill()
				// A crash before or after the switch leaves one of these.
				testkit.Check(t, os.WriteFile(n.path("raft-1.db"), nil, 0o600))
				testkit.Check(t, os.WriteFile(n.path("raft-3.db"), nil, 0o600))
				n.cfg.ElectionTimeout = 0
			}
			for _, n := range c.nodes {
				if n.start(); exists(n.path("raft-1.db")) || exists(n.path("raft-3.db")) {
					t.Error("a log that is not in use was left")
				}
			}
			c.verify()
		})
	}
}

func TestAPurgeLeavesNoAbsentFollowerBehind(t *testing.T) {
	t.Parallel()
	for _, missed := range []bool{false, true} {
		var installed atomic.Bool
		c := startCluster(t, 3, noSpontaneousElections, uniqueTick, func(cfg *Config) {
			cfg.OnStep = func(step string) { installed.CompareAndSwap(false, step == "install-finished") }
		})
		leader, away := c.leader(), c.follower()
		leader.write(3, 0)
		away.sync()
		through := away.applier.position().Index - 1
		away.kill()
		if leader.write(3, 0); missed {
			through = leader.applier.position().Index
		}
		leader.purgeNow(through)
		away.start()
		c.verify()
		if missed {
			testkit.Eventually(t, "its old log is due for a purge", func() bool { return installed.Load() && away.dir.Log.State().Purge.Through > 0 })
		} else if installed.Load() {
			t.Error("it was sent a snapshot, though it had the entries that were purged")
		}
	}
}

func TestAClockThatGoesBackPutsNoPurgeOff(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 1, uniqueTick).nodes[0]
	n.write(1, 0)
	future := time.Now().AddDate(1, 0, 0).UnixMilli()
	testkit.Check(t, n.dir.Log.Update(func(s *logstore.State) { s.Purge = logstore.Purge{Through: 1, Scheduled: future, LastFull: future} }))
	testkit.Eventually(t, "the log is replaced", func() bool { return n.dir.Identity().Log > 1 })
}
