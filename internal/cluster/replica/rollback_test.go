package replica

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

func TestACopyOfARunningMemberStops(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, steady)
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
	if m, _ := findMember(c.leader().members(), byID(original.id)); m.Address != original.cfg.PeerAdvertise {
		t.Fatalf("the member is now %+v", m)
	}
	c.verify()
}

func TestAnOlderCopyPutBackInPlaceStops(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, steady)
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

// putBack replaces a stopped node's directory with a copy. With asSnapshot it is like a
// volume's snapshot, in which files keep their times of birth.
func (n *node) putBack(t *testing.T, older string, asSnapshot bool) {
	replacePath(t, n.cfg.Dir, older)
	s, err := lockStorage(n.cfg, func(error) {})
	testkit.Check(t, err)
	defer s.close()
	born := s.logBorn(s.identity().Log)
	if asSnapshot {
		testkit.Check(t, s.update(func(id *identity) { id.LogBorn = born }))
	} else if born == 0 {
		t.Skip("this file system has no times of birth")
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
	witness, held := c.except(n, leader)[0], leader.applier.position().Index
	testkit.Eventually(t, "the third node knows what it holds", func() bool { return witness.storage.logs.State().Acknowledged[n.id] >= held })
	witness.kill()
	leader.write(3, 0) // Only these two have them.
	leader.kill()
	n.kill()

	n.putBack(t, older, true)
	witness.start()
	n.wantStop()
	if witness.Leading() {
		t.Fatal("it elected a leader that lacks acknowledged entries")
	}
	leader.start()
	c.verify()
	n.wantStop()
}

// A member may match an entry, lose it to the next leader, and be away when a third commits
// it. The first leader then applies it, and must not take that member for an older copy.
func TestAFormerLeaderVouchesForNoOtherMember(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, steady)
	former, next := c.leader(), c.follower()
	former.write(1, 0)
	testkit.Eventually(t, "it vouches for both", func() bool {
		held, applied := former.seenHeld(former.members()), former.applier.position().Index
		return !slices.ContainsFunc(c.nodes, func(n *node) bool { return held[n.id] != applied })
	})
	testkit.Check(t, next.transport.Campaign(c.ctx))
	testkit.Eventually(t, "its term is over", func() bool { return former.reign.Load().leader == next.id })
	if held := former.seenHeld(former.members()); len(held) != 1 {
		t.Fatalf("it says that the members have held %v", held)
	}
}

func TestACopiedDirectoryVotesNothingAway(t *testing.T) {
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

			n.putBack(t, older, false)
			n.start().kill()                   // The doubt outlasts a restart.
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
		n.putBack(t, moved, false)
		n.start()
	}
	c.verify()
	for _, n := range c.nodes {
		testkit.Eventually(t, "the doubt is over", func() bool { return !n.storage.identity().Copied })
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
