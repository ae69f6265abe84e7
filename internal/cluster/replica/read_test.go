package replica

import (
	"context"
	"encoding/binary"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

// shortContext returns a context for a call that is expected never to succeed.
func (c *cluster) shortContext() context.Context {
	ctx, cancel := context.WithTimeout(c.ctx, 300*time.Millisecond)
	c.t.Cleanup(cancel)
	return ctx
}

func TestSyncSeesEveryAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	for i := range 90 {
		result, _, err := c.nodes[i%3].Propose(c.ctx, randomCommand(0))
		testkit.Check(t, err)
		reader := c.nodes[i/3%3]
		testkit.Check(t, reader.Sync(c.ctx))
		if got, want := reader.ledger.size(), binary.BigEndian.Uint64(result); got < want {
			t.Fatalf("%s read %d commands after number %d was acknowledged", reader.cfg.Name, got, want)
		}
	}
}

func TestSyncWaitsForTheMachineAndNotForRaftsQueue(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	n := c.follower()
	held, release := n.hold()
	n.write(1, 0)
	testkit.Receive(t, held)
	testkit.WantCode(t, n.Sync(c.shortContext()), api.ErrUnavailable)
	release()
	testkit.Check(t, n.Sync(c.ctx))
}

func TestADeposedLeaderServesNoRead(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections) // So the old leader goes on believing.
	old, next := c.leader(), c.follower()
	c.isolate(old)
	testkit.Check(t, next.transport.Campaign(c.ctx))
	c.leader(old).write(1, 0)
	testkit.WantCode(t, old.Sync(c.shortContext()), api.ErrUnavailable)

	// Now replies from before the election reach it, late.
	done := make(chan error)
	go func() { done <- old.Sync(c.ctx) }()
	c.heal()
	if err := testkit.Receive(t, done); err == nil && old.ledger.size() != 1 {
		t.Fatal("the old leader served a read without the new leader's write")
	}
}

func TestNodesWithoutAVoteConfirmNoRead(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	leader, voters := c.leader(), c.except(c.leader())
	leader.write(1, 0)
	for range 3 { // With the leader they would be a majority.
		learner := c.plan()
		learner.startHeld() // It never catches up.
		testkit.Eventually(t, "the leader hears from it", func() bool { return leader.isResponsive(learner.id) })
	}
	c.cut(leader, voters...)
	testkit.WantCode(t, leader.Sync(c.shortContext()), api.ErrUnavailable)
	if len(leader.members().Voters()) != 3 {
		t.Fatalf("members are %v", leader.members())
	}
}

func TestANewLeaderServesEarlierWritesOnAnIdleCluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.nodes[0].write(3, 0)
	for _, n := range c.nodes {
		n.kill() // The stores rewind.
	}
	for _, n := range c.nodes[1:] {
		n.start()
	}
	for _, n := range c.nodes[1:] {
		if n.sync(); n.ledger.size() < 3 {
			t.Fatalf("%s read %d of 3 commands", n.cfg.Name, n.ledger.size())
		}
	}
}

func TestReadsWriteNothing(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	leader := c.leader()
	before := leader.raft.LastIndex()
	for i := range 30 {
		testkit.Check(t, c.nodes[i%3].Sync(c.ctx))
	}
	if after := leader.raft.LastIndex(); after != before {
		t.Fatalf("the log grew from %d to %d", before, after)
	}
}

func TestALateReaderWaitsForTheNextRound(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	began, answers := make(chan struct{}), make(chan uint64)
	s := readBatcher{r: c.nodes[0].Replica, run: func() (uint64, error) { began <- struct{}{}; return <-answers, nil }}
	got := make(chan uint64)
	join := func() { index, _ := s.join(c.ctx); got <- index }
	go join()
	testkit.Receive(t, began)
	go join()
	answers <- 1
	first := testkit.Receive(t, got)
	testkit.Receive(t, began)
	answers <- 2
	if second := testkit.Receive(t, got); first != 1 || second != 2 {
		t.Fatalf("the readers got rounds %d and %d", first, second)
	}
}

func TestACutOffNodeLosesContact(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	leader := c.leader()
	c.isolate(leader)
	testkit.Eventually(t, "the leader loses contact", func() bool { return !leader.InContact() })
	next := c.leader(leader)
	term := next.raft.CurrentTerm()
	if own := leader.raft.CurrentTerm(); own >= term {
		t.Fatalf("the cut-off node raised its term to %d, so pre-vote is off", own)
	}
	c.heal()
	testkit.Eventually(t, "it has contact again", leader.InContact)
}
