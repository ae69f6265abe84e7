package replica

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/testkit"
)

func TestACopyOfARunningMemberStops(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	original := c.follower()
	original.kill()
	twin := c.plan()
	testkit.Check(t, copyDir(original.cfg.Dir, twin.cfg.Dir))
	original.start().write(3, 0)

	twin.cfg.Name, twin.cfg.Peers = "", nil
	err := twin.open()
	if err == nil {
		testkit.Receive(t, twin.Done())
		err = twin.Err()
	}
	testkit.WantText(t, err, "copy", original.cfg.PeerAdvertise)
	twin.kill()
	if m, _ := c.leader().members().ByID(original.id); m.Address != original.cfg.PeerAdvertise {
		t.Fatalf("the member is now %+v", m)
	}
	c.verify()
}

func TestAnOlderCopyPutBackInPlaceStops(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	n, older := c.follower(), t.TempDir()
	n.kill()
	testkit.Check(t, copyDir(n.cfg.Dir, older))
	n.start().write(3, 0)
	leader := c.leader()
	testkit.Eventually(t, "it has acknowledged them", func() bool { return leader.transport.Progress(n.id).Match == leader.raft.LastIndex() })
	n.kill()
	replacePath(t, n.cfg.Dir, older)
	n.wantStop()
}

// restoreCopy replaces a stopped node's directory with a copy. With asSnapshot it acts
// like a volume snapshot, in which files keep their creation times.
func (n *node) restoreCopy(t *testing.T, older string, asSnapshot bool) {
	replacePath(t, n.cfg.Dir, older)
	cfg := testkit.Must(n.cfg.forOffline())
	dir := testkit.Must(datadir.Lock(cfg.dirOptions(nil)))
	defer dir.Close(func() error { return nil })
	if asSnapshot { // Without a recorded time, the node notices no change.
		testkit.Check(t, dir.UpdateIdentity(func(id *datadir.Identity) { id.LogCreated = 0 }))
	} else if dir.Identity().LogCreated == 0 {
		t.Skip("this file system has no creation times")
	}
}

// wantStop starts a node, which must stop as an older copy.
func (n *node) wantStop() {
	n.cluster.t.Helper()
	err := n.open()
	if err == nil {
		testkit.Receive(n.cluster.t, n.Done())
		err = n.Err()
	}
	testkit.WantText(n.cluster.t, err, "had acknowledged", "logd cluster replace")
	n.kill()
}

func TestAnOlderSnapshotOfADiskStopsThoughItsLeaderIsGone(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	n, older := c.follower(), t.TempDir()
	n.kill()
	testkit.Check(t, copyDir(n.cfg.Dir, older))
	n.start().write(3, 0)
	leader := c.leader()
	if leader == n {
		c.makeLead(c.except(n)[0])
		leader = c.leader()
	}
	third, held := c.except(n, leader)[0], leader.applier.position().Index
	testkit.Eventually(t, "the third node knows what it holds", func() bool { return third.dir.Log.State().Acknowledged[n.id] >= held })
	third.kill()
	leader.write(3, 0) // Only these two have them.
	leader.kill()
	n.kill()

	n.restoreCopy(t, older, true)
	third.start()
	n.wantStop()
	if third.Leading() {
		t.Fatal("it elected a leader that lacks acknowledged entries")
	}
	leader.start()
	c.verify()
	n.wantStop()
}

// A member may match an entry, lose it to the next leader, and be away when a third commits
// it. The first leader then applies it, and must not take that member for an older copy.
func TestAFormerLeaderReportsNoOtherMembersAcknowledgements(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	former, next := c.leader(), c.follower()
	former.write(1, 0)
	testkit.Eventually(t, "it reports both followers", func() bool {
		held, applied := former.observedAcknowledgements(former.members()), former.applier.position().Index
		return !slices.ContainsFunc(c.nodes, func(n *node) bool { return held[n.id] != applied })
	})
	testkit.Check(t, next.transport.Campaign(c.ctx))
	testkit.Eventually(t, "its term is over", func() bool { return former.leaderView.Load().leader == next.id })
	if held := former.observedAcknowledgements(former.members()); len(held) != 1 {
		t.Fatalf("it says that the members have held %v", held)
	}
}

func TestACopiedDirectoryNeverElectsALeaderThatLacksEntries(t *testing.T) {
	for _, kind := range []string{"Bolt", "Pebble"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, 3)
			behind, older := c.follower(), t.TempDir()
			behind.kill() // So it knows of nothing that the copy lacks.
			n := c.follower()
			n.kill()
			testkit.Check(t, copyDir(n.cfg.Dir, older))
			n.start().write(3, 0)
			holder := c.except(n)[0]
			holder.kill()
			n.kill()

			n.restoreCopy(t, older, false)
			n.start().kill()                   // The node is still marked as copied after a restart.
			n.cfg.LeaderWait = 3 * time.Second // Several elections would fit.
			n.start()
			behind.start()
			err := n.Sync(c.ctx)
			testkit.WantCode(t, err, api.ErrUnavailable)
			testkit.Eventually(t, "it says what it waits for", func() bool { return strings.Contains(n.Status(c.ctx).Problem, holder.cfg.Name+" answers") })
			n.kill()
			holder.start()
			c.verify()
		})
	}
}

func TestMembersThatWereAllMovedElectALeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.follower().kill()
	c.leader().write(3, 0)
	for _, n := range c.nodes {
		n.kill()
	}
	for _, n := range c.nodes {
		moved := t.TempDir()
		testkit.Check(t, copyDir(n.cfg.Dir, moved))
		n.restoreCopy(t, moved, false)
		n.start()
	}
	c.verify()
	for _, n := range c.nodes {
		testkit.Eventually(t, "it is no longer marked as copied", func() bool { return !n.dir.Identity().Copied })
	}
	c.leader().kill()
	c.verify()
}

func TestInitRefusesCopiesOfOneDirectory(t *testing.T) {
	t.Parallel()
	c := planCluster(t, 3)
	c.nodes[0].start().kill()
	testkit.Check(t, copyDir(c.nodes[0].cfg.Dir, c.nodes[1].cfg.Dir))
	for _, n := range c.nodes {
		n.start()
	}
	for _, n := range c.nodes {
		err := n.Init(c.ctx)
		testkit.WantCode(t, err, api.ErrWrongState)
		testkit.WantText(t, err, "cop")
	}
}
