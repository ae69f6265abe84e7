package replica

import (
	"io"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/entrycodec"
	"github.com/logd/logd/internal/cluster/membership"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

func (n *node) installs() int { return inspect(n.ledger, func(l *ledger) int { return l.loads - 1 }) }

// stopFollowerAndCompact stops a follower, and writes until it can catch up only by
// snapshot.
func (c *cluster) stopFollowerAndCompact() *node {
	n := c.follower()
	last := n.raft.LastIndex()
	n.kill()
	c.writeAndCompact(last + maxEntriesInFlight)
	return n
}

// diverge leaves the leader stopped with entries that the others never get.
func (c *cluster) diverge(entries int) (old *node, last uint64) {
	old = c.leader()
	next := c.except(old)[0]
	c.isolate(old)
	before := old.raft.LastIndex()
	for range entries {
		var e entrycodec.Encoder
		e.Start(old.self().Cluster)
		e.Add(randomCommand(0))
		old.raft.Apply(e.Finish(0, 0), 0)
	}
	testkit.Eventually(c.t, "the entries are appended", func() bool { return old.raft.LastIndex() >= before+uint64(entries) })
	old.kill()
	testkit.Check(c.t, next.transport.Campaign(c.ctx))
	c.leader()
	c.heal()
	return old, before
}

func TestAFollowerSurvivesAKillAtEachStepOfAnInstall(t *testing.T) {
	t.Parallel()
	for _, step := range []string{
		"install-receiving", "install-staged", "install-marked", "install-loaded", "install-finished", "snapshot-flushed", "snapshot-marked",
	} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 3, smallLog, noSpontaneousElections)
			n, common := c.diverge(100) // A stale log makes every step matter.
			c.writeAndCompact(common)

			image, taken := t.TempDir(), make(chan error, 1)
			var reads atomic.Int32
			started := make(chan *Replica, 1)
			take := sync.OnceFunc(func() {
				// The node must acknowledge nothing that the image lacks. No append
				// arrives during an install. At the other steps one may be in progress,
				// and be answered before its connection ends.
				network := (<-started).network
				if network.Close(); strings.HasPrefix(step, "snapshot") {
					network.Wait()
				}
				taken <- copyDir(n.cfg.Dir, image)
			})
			n.cfg.OnStep = func(at string) {
				if at == step && (at != "install-receiving" || reads.Add(1) > 4) {
					take()
				}
			}
			leader := c.leader()
			if started <- n.start().Replica; strings.HasPrefix(step, "snapshot") {
				testkit.Eventually(t, "it takes a snapshot", func() bool { leader.write(1, 8<<10); return len(taken) > 0 })
			}
			testkit.Check(t, testkit.Receive(t, taken))
			n.kill()
			c.makeLead(c.except(leader)[0])

			replacePath(t, n.cfg.Dir, image)
			n.cfg.OnStep = nil
			n.start()
			c.verify()
			c.makeLead(n)
			c.verify()
			testkit.Eventually(t, "one store is left", func() bool {
				stores, _ := filepath.Glob(n.path("store-*"))
				return len(stores) == 1
			})
		})
	}
}

func TestASnapshotReplacesALongerStaleLogOnce(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, smallLog, noSpontaneousElections)
	n, common := c.diverge(1000)
	c.writeAndCompact(common)
	n.start()
	c.verify()
	if got := n.installs(); got != 1 {
		t.Fatalf("it took %d snapshots", got)
	}
	n.kill()
	n.start()
	c.verify()
}

func TestASlowSnapshotOutlastsTheLogUnderSteadyWrites(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, smallLog, noSpontaneousElections)
	n := c.stopFollowerAndCompact()
	leader := c.leader()
	stalled, proceed := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() { close(stalled); <-proceed })
	finish := sync.OnceFunc(func() { close(proceed) })
	defer finish()
	n.cfg.OnStep = func(string) { stall() }
	stop := c.load(1<<10, leader)
	n.start()
	testkit.Receive(t, stalled)

	// Many times what the log usually keeps is written, and covered by snapshots.
	goal := leader.raft.LastIndex() + 200
	testkit.Eventually(t, "the leader's snapshot has moved on", func() bool { return leader.ownStatus().SnapshotIndex > goal })
	testkit.Eventually(t, "status shows the transfer", func() bool {
		for _, m := range leader.Status(c.ctx).Members {
			if m.ID == n.id {
				return m.SnapshotReceivedBytes > 0 && m.SnapshotReceivedBytes < m.SnapshotTotalBytes && m.Lag > 200
			}
		}
		return false
	})
	finish()
	n.sync()
	stop()
	c.verify()
	if got := n.installs(); got != 1 {
		t.Fatalf("it took %d snapshots", got)
	}
	testkit.Eventually(t, "the log shrinks again", func() bool { return leader.ownStatus().LogBytes < 64<<10 })
}

func TestANewLeadersSnapshotSupersedesAStalledOne(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, smallLog, noSpontaneousElections)
	n := c.stopFollowerAndCompact()
	old := c.leader()
	next := c.except(old)[0]
	old.write(8, 1<<20) // More than the sockets hold.
	cut := make(chan struct{})
	cutOnce := sync.OnceFunc(func() { c.cut(old, n); close(cut) })
	n.cfg.OnStep = func(string) { cutOnce() }
	n.start()
	testkit.Receive(t, cut)
	c.makeLead(next)
	n.sync()
	if log := n.log.String(); strings.Contains(log, "timeout") || !strings.Contains(log, "could not receive") {
		t.Fatalf("the first transfer was not broken off:\n%s", log)
	}
	c.heal()
	c.verify()
}

func TestAReaderKeepsItsStoreThroughAnInstall(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, smallLog, noSpontaneousElections)
	c.leader().write(1, 0)
	n := c.stopFollowerAndCompact()
	c.isolate(n)
	n.start()
	db := inspect(n.ledger, func(l *ledger) *store.DB { l.db.Retain(); return l.db })
	c.heal()
	c.verify()
	_, err := store.ReadApplied(db)
	stores, _ := filepath.Glob(n.path("store-*"))
	if err != nil || n.installs() == 0 || len(stores) != 2 {
		t.Fatalf("after %d installs the old store gives %v, and there are %v", n.installs(), err, stores)
	}
	db.Release()
	if stores, _ = filepath.Glob(n.path("store-*")); len(stores) != 1 {
		t.Fatalf("the last release left %v", stores)
	}
}

func TestASnapshotNeverRollsBackOrDropsAcknowledgedEntries(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	leader, n := c.leader(), c.follower()
	leader.write(3, 0)
	meta, body, err := snapshotStore{leader.Replica}.Open(markerID)
	testkit.Check(t, err)
	defer body.Close()
	leader.write(3, 0)
	n.sync()

	var resp raft.InstallSnapshotResponse
	testkit.Check(t, leader.transport.InstallSnapshot(raft.ServerID(n.id), membership.RaftAddress(n.self()), &raft.InstallSnapshotRequest{
		RPCHeader:       raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(leader.id), Addr: []byte(leader.id)},
		SnapshotVersion: meta.Version, Term: leader.raft.CurrentTerm(), LastLogIndex: meta.Index, LastLogTerm: meta.Term,
		Configuration: raft.EncodeConfiguration(meta.Configuration), ConfigurationIndex: meta.ConfigurationIndex, Size: meta.Size,
	}, &resp, body))
	if _, last := n.dir.Log.Bounds(); !resp.Success || n.installs() != 0 || last != leader.raft.LastIndex() {
		t.Fatalf("a late snapshot gave %+v, %d installs, and a log up to %d", resp, n.installs(), last)
	}
	c.verify()
}

func TestACheckpointIsLabelledFromItsContents(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	n := c.nodes[0]
	n.write(3, 0) // They are in the memtable, and past the marker.
	meta, body, err := snapshotStore{n.Replica}.Open(markerID)
	testkit.Check(t, err)
	defer body.Close()
	size, err := io.Copy(io.Discard, body)
	if err != nil || size != meta.Size || meta.Index != n.raft.LastIndex() || len(meta.Configuration.Servers) != 1 {
		t.Fatalf("%+v came with %d bytes and %v, at entry %d", meta, size, err, n.raft.LastIndex())
	}
}
