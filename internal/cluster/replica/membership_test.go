package replica

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/membership"
	"github.com/logd/logd/internal/cluster/peer"
	"github.com/logd/logd/internal/testkit"
)

func (n *node) awaitProblem(parts ...string) {
	n.cluster.t.Helper()
	testkit.Eventually(n.cluster.t, n.cfg.Name+" learns why it is left out", func() bool {
		problem := n.reconfig.problem.Load()
		return problem != nil && *problem != ""
	})
	testkit.WantText(n.cluster.t, n.Status(n.cluster.ctx).Problem, parts...)
}

func TestNodesWithPeersWaitForInitAndInitWaitsForThem(t *testing.T) {
	t.Parallel()
	c := planCluster(t, 3, func(cfg *Config) { cfg.LeaderWait = retryDelay })
	first, second, late := c.nodes[0].start(), c.nodes[1].start(), c.nodes[2]
	testkit.WantText(t, c.try(c.ctx, first.Replica, nil), "unavailable", "logd cluster init")
	testkit.WantCode(t, first.Init(c.shortContext()), api.ErrUnavailable)
	if first.self().Cluster != "" || second.self().Cluster != "" {
		t.Fatal("a cluster was founded without every peer")
	}
	for _, n := range c.except() {
		n.closeCleanly()
		n.cfg.LeaderWait = 0
		n.start()
	}
	done := make(chan error)
	go func() { done <- first.Init(c.ctx) }()
	late.start()
	testkit.Check(t, testkit.Receive(t, done))
	c.awaitVoters(3)
}

func TestInitIsHarmlessAtOnceAndRepeated(t *testing.T) {
	t.Parallel()
	c := planCluster(t, 3)
	done := make(chan error)
	for _, n := range c.nodes {
		n.start()
	}
	for _, n := range append(c.except(), c.nodes...) {
		go func() { done <- n.Init(c.ctx) }()
	}
	for range 6 {
		testkit.Check(t, testkit.Receive(t, done))
	}
	c.nodes[0].write(3, 0)
	c.nodes[2].kill()
	testkit.Check(t, c.nodes[1].Init(c.ctx))
	c.nodes[2].start()
	c.verify()
}

func TestInitFinishesAfterACrashHalfWay(t *testing.T) {
	t.Parallel()
	c := planCluster(t, 2)
	a, b := c.nodes[0].start(), c.nodes[1].start()
	testkit.Check(t, a.adopt(membership.ClusterID(membership.Initial(a.self(), b.self()))))
	a.kill()
	testkit.Check(t, a.start().Init(c.ctx))
	c.verify()
}

func TestInitRefusesAPeerOfAnotherCluster(t *testing.T) {
	t.Parallel()
	c := planCluster(t, 3)
	for _, n := range c.nodes[:2] {
		n.cfg.Peers = nil
		testkit.Check(t, n.start().Init(c.ctx)) // Each creates its own.
		n.closeCleanly()
		n.cfg.Peers = c.addresses()
	}
	for _, n := range c.nodes {
		n.start()
	}
	for _, n := range c.nodes {
		// A node that has a cluster does not wait for a peer that is slow to answer.
		var err error
		testkit.Eventually(t, n.cfg.Name+" reaches its peers", func() bool { err = n.Init(c.ctx); return err != nil })
		testkit.WantCode(t, err, api.ErrWrongState)
		testkit.WantText(t, err, "belongs to cluster")
	}
	c.nodes[2].awaitProblem("belongs to cluster")
}

func TestInitRefusesTwoPeersOfOneName(t *testing.T) {
	t.Parallel()
	c := planCluster(t, 2, func(cfg *Config) { cfg.Name = "twin" })
	c.nodes[1].start()
	testkit.WantText(t, c.nodes[0].start().Init(c.ctx), "invalid", "twin")
}

func TestAnEmbeddedNodeGrowsToThreeAndFive(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, smallLog, func(cfg *Config) {
		if cfg.Name == "n1" {
			cfg.Name = ""
		}
	})
	first := c.nodes[0]
	c.writeAndCompact(1)
	first.closeCleanly()
	c.plan()
	c.plan()
	first.cfg.Name, first.cfg.Peers, first.cfg.PeerAdvertise = "n1", c.addresses(), first.proxy.Addr().String()
	for _, n := range c.nodes {
		n.start()
	}
	stop := c.load(100, first)
	c.awaitVoters(3)
	c.plan().start()
	c.plan().start()
	c.awaitVoters(5)
	stop()
	for i, m := range c.nodes[4].Status(c.ctx).Members {
		if m.Name != fmt.Sprint("n", i+1) || m.Address != c.nodes[i].cfg.PeerAdvertise {
			t.Errorf("member %d is %+v", i, m.Member)
		}
	}
	first.kill()
	c.verify()

	first.cfg.Peers, first.cfg.PeerAdvertise = nil, ""
	testkit.WantText(t, first.open(), "has other nodes", "logd cluster recover")
}

func TestANewcomerGetsItsVoteOnlyWhenItHasCaughtUp(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.leader().write(1, 0)
	slow := c.plan()
	release := slow.startHeld()
	testkit.Eventually(t, "it is listed", func() bool { return len(c.leader(slow).members()) == 4 })
	// One that comes later and does catch up shows that promotions have run.
	c.plan().start()
	testkit.Eventually(t, "the later one votes", func() bool { return len(c.leader(slow).members().Voters()) >= 4 })
	if m, _ := c.leader(slow).members().ByID(slow.id); m.Voter {
		t.Fatal("a node that has applied nothing has a vote")
	}
	release()
	c.awaitVoters(5)
}

func TestAVoterWithAStaleMembershipVotesForNewcomers(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.nodes[2].kill()
	c.plan().start()
	c.plan().start()
	c.awaitVoters(5)
	c.nodes[0].write(3, 0)
	c.nodes[0].kill()
	c.nodes[1].kill()
	c.nodes[2].start()
	c.verify()
}

func TestAWipedNodeNeverVotesUnderItsOldIdentity(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	leader := c.leader()
	wiped, stale := c.except(leader)[0], c.except(leader)[1]
	stale.kill()
	leader.write(3, 0) // Only the leader and the node to be wiped hold these.
	leader.kill()
	wiped.wipe()
	wiped.start()
	stale.start()

	testkit.WantCode(t, wiped.Init(c.shortContext()), api.ErrUnavailable)
	old, _ := stale.members().ByName(wiped.cfg.Name)
	testkit.Check(t, stale.transport.Campaign(c.ctx))
	testkit.Eventually(t, "the vote is refused", func() bool {
		_, refused := errors.AsType[*peer.RefusedError](stale.transport.Progress(old.ID).Err)
		return refused
	})
	if stale.Leading() || wiped.self().Cluster != "" {
		t.Fatal("the wiped node took part")
	}

	leader.start()
	wiped.awaitProblem("logd cluster replace " + wiped.cfg.Name)
	testkit.WantCode(t, wiped.Init(c.ctx), api.ErrWrongState)
	testkit.WantCode(t, leader.Replace(c.ctx, stale.cfg.Name), api.ErrWrongState)
	testkit.Check(t, stale.Replace(c.ctx, wiped.cfg.Name))
	c.awaitVoters(3)
	testkit.Check(t, wiped.Replace(c.ctx, wiped.cfg.Name)) // Repeated, it changes nothing.
	if m, _ := leader.members().ByName(wiped.cfg.Name); m.ID != wiped.id || m.ID == old.ID {
		t.Fatalf("the member is %+v, and was %+v", m, old)
	}
	c.verify()
}

func TestAnEmptyNodeBesideALostMajorityDoesNotAskForInit(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.leader().write(1, 0)
	c.nodes[1].kill()
	empty := c.nodes[2]
	empty.wipe()
	testkit.Eventually(t, "the survivor has no leader", func() bool { return c.nodes[0].leaderView.Load().leader == "" })
	empty.start()
	testkit.Eventually(t, "it points to the way out", func() bool { return strings.Contains(empty.explainNoLeader(), "logd cluster recover") })
}

func TestAForeignNodeAtAMembersAddressIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	n := c.follower()
	old := n.id
	n.wipe()
	peers := n.cfg.Peers
	n.cfg.Peers = nil
	testkit.Check(t, n.start().Init(c.ctx))
	n.closeCleanly()
	n.cfg.Peers = peers
	n.start()
	leader := c.leader(n)
	leader.write(3, 0)
	testkit.Eventually(t, "the leader is refused", func() bool {
		_, refused := errors.AsType[*peer.RefusedError](leader.transport.Progress(old).Err)
		return refused
	})
	if n.ledger.size() != 0 || len(n.members()) != 1 {
		t.Fatalf("the foreign node holds %d commands, with members %v", n.ledger.size(), n.members())
	}
}

func TestARemovedNodeStaysOut(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	gone, asker := c.leader(), c.follower()
	testkit.Eventually(t, "it knows that it has joined", func() bool { return gone.dir.Identity().Joined })
	testkit.WantCode(t, asker.Remove(c.ctx, "nobody"), api.ErrInvalid)
	testkit.Check(t, asker.Remove(c.ctx, gone.cfg.Name))
	for _, n := range c.except(gone) {
		testkit.Check(t, n.Remove(c.ctx, gone.cfg.Name))
	}
	gone.awaitProblem("removed")
	gone.kill()
	gone.start().awaitProblem("removed")
	gone.kill()
	c.awaitVoters(2)
	c.verify()

	testkit.Check(t, asker.Remove(c.ctx, c.except(asker)[0].cfg.Name))
	testkit.WantText(t, asker.Remove(c.ctx, asker.cfg.Name), "wrong_state", "last voter")
	asker.write(1, 0)
}

func TestARemovalThatWouldCostTheQuorumIsRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	dead := c.follower()
	id := dead.id
	dead.kill()
	leader := c.leader()
	testkit.Eventually(t, "the leader misses it", func() bool { return !leader.isResponsive(id) })
	testkit.WantCode(t, leader.Remove(c.ctx, c.except(leader)[0].cfg.Name), api.ErrWrongState)
	testkit.WantCode(t, leader.Transfer(c.ctx, dead.cfg.Name), api.ErrWrongState)
	testkit.Check(t, leader.Remove(c.ctx, dead.cfg.Name))
	c.awaitVoters(2)
}

func TestARemovalWaitsForAVoterThatIsBehind(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, smallLog)
	behind := c.stopFollowerAndCompact()
	leader := c.leader()
	other := c.except(leader)[0]
	stalled, proceed := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() { close(stalled); <-proceed })
	finish := sync.OnceFunc(func() { close(proceed) })
	defer finish()
	behind.cfg.OnStep = func(string) { stall() }
	behind.start()
	testkit.Receive(t, stalled)
	testkit.Eventually(t, "it answers", func() bool { return c.leader(behind).isResponsive(behind.id) })

	testkit.WantCode(t, leader.Remove(c.ctx, other.cfg.Name), api.ErrWrongState)
	testkit.WantCode(t, leader.Remove(c.ctx, leader.cfg.Name), api.ErrWrongState)
	leader.write(1, 0)
	finish()
	behind.sync()
	testkit.Check(t, leader.Remove(c.ctx, other.cfg.Name))
	behind.write(1, 0)
}

func TestTransfersAndRollingRestartsRefuseNoWrite(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections) // No election by timeout could save the writes.
	wantNoRefusal := func(failures []error) {
		t.Helper()
		for _, err := range failures {
			testkit.WantCode(t, err, api.ErrOutcomeUnknown) // A forward was under way: the caller retries it.
		}
	}
	stop := c.load(1<<10, c.nodes...)
	for _, n := range c.nodes {
		c.awaitWrites(20)
		c.makeLead(n)
	}
	before := c.leader()
	testkit.Eventually(t, "another node leads", func() bool { return c.follower().Transfer(c.ctx, "") == nil })
	if c.leader() == before {
		t.Fatal("the leader is the same")
	}
	wantNoRefusal(stop())

	for range 3 {
		n := c.leader()
		stop := c.load(1<<10, c.except(n)...)
		c.awaitWrites(20)
		n.closeCleanly()
		c.awaitWrites(20)
		n.start().sync()
		wantNoRefusal(stop())
	}
	c.verify()
}

func TestAnEmptyNodeWithAPeerAddressFoundsNoClusterUnasked(t *testing.T) {
	t.Parallel()
	c := planCluster(t, 1)
	n := c.nodes[0]
	n.cfg.Peers = nil
	if n.start(); n.self().Cluster != "" || len(n.members()) != 0 {
		t.Fatalf("it founded cluster %q", n.self().Cluster)
	}
	testkit.Check(t, n.Init(c.ctx))
	n.write(1, 0)

	_, err := Open(t.Context(), Config{Dir: t.TempDir(), PeerTLS: &tls.Config{
		ClientAuth: tls.RequireAnyClientCert, VerifyConnection: func(tls.ConnectionState) error { return nil },
	}}, new(ledger))
	testkit.WantText(t, err, "no peer address")
}
