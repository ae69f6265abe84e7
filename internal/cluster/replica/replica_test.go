package replica

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/internal/testkit"
)

func TestALoneNodeLeadsAtOnce(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1, func(cfg *Config) { cfg.ElectionTimeout = 10 * testkit.Patience })
	n := c.nodes[0]
	n.write(5, 100)
	before := n.Status(c.ctx)
	n.kill()
	n.start()
	if !n.Leading() || !n.InContact() || n.ledger.size() != 5 {
		t.Fatalf("after a restart: leading %v, %d of 5 commands", n.Leading(), n.ledger.size())
	}
	if after := n.Status(c.ctx); after.ClusterID != before.ClusterID || after.ID != before.ID || after.Leader != "n1" {
		t.Fatalf("status went from %+v to %+v", before, after)
	}
	c.verify()
}

func TestKillsUnderLoadLoseAndDoubleNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, smallLog)
	for _, victims := range []func() []*node{
		func() []*node { return []*node{c.leader()} },
		func() []*node { return []*node{c.follower()} },
		func() []*node { return c.nodes },
	} {
		stop := c.load(2<<10, append(c.except(), c.except()...)...)
		c.awaitWrites(100)
		killed := victims()
		for _, n := range killed {
			n.kill()
		}
		if len(killed) == 1 {
			c.awaitWrites(200)
		}
		for _, n := range killed {
			n.start()
		}
		stop()
		c.verify()
	}
}

func TestAHealthyClusterLogsOnlyItsLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, smallLog, noSpontaneousElections)
	c.writeAndCompact(0)
	for _, n := range c.nodes {
		testkit.Eventually(t, "the leader is logged", func() bool { return n.log.String() != "" })
		for line := range strings.Lines(n.log.String()) {
			testkit.WantText(t, line, "level=INFO", "the cluster has a leader")
		}
	}
}

func TestAStuckLeaderGivesWay(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, func(cfg *Config) { cfg.StuckTimeout = 4 * time.Second })
	n := c.leader()
	held, release := n.hold()
	n.propose(c.ctx, randomCommand(0))
	testkit.Receive(t, held)
	c.leader(n).write(1, 0)
	testkit.Eventually(t, "it has tried to hand over", func() bool { return strings.Contains(n.log.String(), "gives up leadership: it is stuck") })
	testkit.Eventually(t, "its streams would end", func() bool { return !n.InContact() })
	release()
	if n.Err() != nil { // It was too slow to hand over.
		n.kill()
		n.start()
	}
	c.verify()
}

func TestAStuckLeaderThatCannotHandOverStops(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections, func(cfg *Config) { cfg.StuckTimeout = 2 * time.Second })
	n := c.leader()
	testkit.Check(t, n.reconfig.changing.Acquire(c.ctx, 1))
	defer n.reconfig.changing.Release(1)
	n.hold()
	n.propose(c.ctx, randomCommand(0))
	testkit.Receive(t, n.Done())
	testkit.WantText(t, n.Err(), "applying entries", n.cfg.Dir)
	for _, other := range c.except(n) {
		testkit.Eventually(t, "its heartbeats end", func() bool { return time.Since(other.raft.LastContact()) > 2500*time.Millisecond })
	}
}

func TestALeaderThatWasFrozenInAnApplyIsNotStuck(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 2, noSpontaneousElections).leader()
	n.applier.lastProgress.Store(&progress{seen: time.Now().Add(-time.Hour)})
	if n.checkStuck(checkInterval); n.Err() != nil {
		t.Fatal(n.Err())
	}
}

func TestALeaderThatMakesProgressInALongApplyIsNotStuck(t *testing.T) {
	t.Parallel()
	n := startCluster(t, 2, noSpontaneousElections).leader()
	n.applier.lastProgress.Store(&progress{seen: time.Now().Add(-time.Hour), count: n.applier.machine.Steps() - 1})
	if n.checkStuck(time.Hour); n.Err() != nil || n.reasonToStepDown() != "" {
		t.Fatal(n.Err(), n.reasonToStepDown())
	}
}

func TestATransferThatNeverEndsCountsAsStuck(t *testing.T) {
	var m reconfigState
	m.recordTransferRefusal(true)
	m.transferFirst = m.transferFirst.Add(-time.Second)
	m.recordTransferRefusal(true)
	stuck := m.transferringFor()
	m.recordTransferRefusal(false)
	if stuck < time.Second || m.transferringFor() != 0 {
		t.Fatalf("refusals counted for %v, and for %v after a success", stuck, m.transferringFor())
	}
}

func TestAFollowerHoldsBackEntriesThatItCannotApply(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	leader, n := c.leader(), c.follower()
	held, release := n.hold()
	leader.write(1, 0)
	testkit.Receive(t, held)
	for {
		leader.write(1, 4<<20)
		last := leader.raft.LastIndex()
		testkit.Eventually(t, "it is committed there", func() bool { return n.raft.AppliedIndex() == last })
		if n.ownStatus().LogBytes > maxUnappliedBytes {
			break
		}
	}
	full := n.raft.LastIndex()
	leader.write(10, 0)
	if last := n.raft.LastIndex(); last != full {
		t.Fatalf("it took the entries up to %d, with those up to %d unapplied", last, full)
	}
	release()
	c.verify()
}

func TestEveryMemberAnswersAQuestion(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, func(cfg *Config) { cfg.Features = int(cfg.Name[1] - '0') })
	for _, n := range c.nodes {
		n.OnAsk(func(_ context.Context, question []byte) ([]byte, error) {
			if n.cfg.Name == "n2" {
				return nil, errors.New("no comment")
			}
			return append([]byte(n.cfg.Name), question...), nil
		})
	}
	a := c.nodes[2].Ask(c.ctx, []byte("?"))
	if len(a) != 3 || string(a[0].Body) != "n1?" || a[1].Err == nil || string(a[2].Body) != "n3?" {
		t.Fatalf("the answers are %+v", a)
	}
	if version, known := c.nodes[2].Features(); version != 1 || !known {
		t.Fatalf("the common feature version is %d, %v", version, known)
	}
}
