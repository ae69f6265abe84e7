package replica

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

// propose runs in the background.
func (n *node) propose(ctx context.Context, command []byte) <-chan error {
	done := make(chan error, 1)
	r := n.Replica
	go func() { done <- n.cluster.try(ctx, r, command) }()
	return done
}

// fillPipeline blocks the leader's applies and puts the most entries in flight, so that
// further proposals stay in the queue.
func (n *node) fillPipeline() (release func()) {
	_, release = n.hold()
	for i := range maxEntriesInFlight {
		n.propose(n.cluster.ctx, randomCommand(0))
		testkit.Eventually(n.cluster.t, "an entry is in flight", func() bool { _, inFlight := n.queued(); return inFlight > i })
	}
	return release
}

func (n *node) queued() (waiting, inFlight int) {
	n.queue.mu.Lock()
	defer n.queue.mu.Unlock()
	for _, l := range n.queue.lines {
		waiting += len(l.waiting)
	}
	return waiting, n.queue.inFlight
}

func (n *node) awaitQueued(count int) {
	testkit.Eventually(n.cluster.t, "the proposals are queued", func() bool { waiting, _ := n.queued(); return waiting == count })
}

func TestWaitingCommandsShareAnEntry(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	leader := c.leader()
	release := leader.fillPipeline()
	var outcomes []<-chan error
	for i := range 30 {
		outcomes = append(outcomes, c.nodes[i%3].propose(c.ctx, randomCommand(1<<10)))
	}
	leader.awaitQueued(30)
	before := leader.raft.LastIndex()
	release()
	for _, outcome := range outcomes {
		testkit.Check(t, testkit.Receive(t, outcome))
	}
	if entries := leader.raft.LastIndex() - before; entries > maxEntriesInFlight+1 {
		t.Fatalf("30 waiting commands took %d entries", entries)
	}
	c.verify()
}

func TestCommandsOfEverySizeArriveWhole(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	n := c.follower()
	for _, command := range [][]byte{{}, {0}, bytes.Repeat([]byte("compressible"), 100_000), randomCommand(MaxCommandBytes)} {
		testkit.Check(t, c.try(c.ctx, n.Replica, command))
		clear(command) // Propose keeps no reference.
	}
	testkit.WantCode(t, c.try(c.ctx, n.Replica, make([]byte, MaxCommandBytes+1)), api.ErrTooLarge)
	c.verify()
}

func TestAForwardedWriteIsAnsweredBeforeTheFollowerAppliesIt(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	n := c.follower()
	_, release := n.hold()
	result, index, err := n.Propose(c.ctx, []byte("a"))
	if err != nil || binary.BigEndian.Uint64(result) != 1 || n.ledger.size() != 0 {
		t.Fatalf("got %v, %v, with %d commands applied here", result, err, n.ledger.size())
	}
	release()
	testkit.Check(t, n.WaitApplied(c.ctx, index))
	if n.ledger.size() != 1 {
		t.Fatal("WaitApplied returned before the apply")
	}
}

func TestAWriteWithoutALeaderDidNotHappen(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, func(cfg *Config) { cfg.LeaderWait = time.Second })
	n := c.follower()
	others := c.except(n)
	for _, other := range others {
		other.kill()
	}
	testkit.Eventually(t, "the node loses contact", func() bool { return !n.InContact() })
	testkit.WantCode(t, c.try(c.ctx, n.Replica, []byte("refused")), api.ErrUnavailable)
	testkit.WantCode(t, n.Sync(c.ctx), api.ErrUnavailable)
	if s := n.Status(c.ctx); s.Leader != "" || len(s.Members) != 3 || s.Problem == "" {
		t.Fatalf("status without a quorum is %+v", s)
	}
	others[0].start().sync()
	if size := others[0].ledger.size(); size != 0 {
		t.Fatalf("%d commands were applied", size)
	}
}

func TestAWriteCancelledAfterHandOffIsUnknown(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	n := c.nodes[0]
	ctx, cancel := context.WithCancel(c.ctx)
	held, _ := n.hold()
	handedOff := n.propose(ctx, []byte("handed off"))
	testkit.Receive(t, held)
	cancel()
	testkit.WantCode(t, testkit.Receive(t, handedOff), api.ErrOutcomeUnknown)
}

func TestAFrozenLeaderHoldsNoCaller(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	leader, n := c.leader(), c.follower()
	held, release := leader.hold()
	outcome := n.propose(c.ctx, []byte("in flight"))
	testkit.Receive(t, held)
	c.isolate(leader)
	err := testkit.Receive(t, outcome)
	testkit.WantCode(t, err, api.ErrOutcomeUnknown)
	testkit.WantText(t, err, "no longer leads")
	n.write(1, 0)
	release()
	c.heal()
	c.verify()
}

func TestQueuedWritesMoveOnToTheNextLeader(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	old, next := c.leader(), c.follower()
	before := old.raft.LastIndex()
	old.fillPipeline()
	outcome := old.propose(c.ctx, randomCommand(0))
	old.awaitQueued(1)
	testkit.Eventually(t, "the successor holds the log", func() bool { return next.raft.LastIndex() == before+maxEntriesInFlight })
	testkit.Check(t, next.transport.Campaign(c.ctx))
	testkit.Check(t, testkit.Receive(t, outcome))
}

func TestTooManyWaitingBytesAreOverloaded(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	n := c.nodes[0]
	release := n.fillPipeline()
	ctx, cancel := context.WithCancel(c.ctx)
	command := make([]byte, MaxCommandBytes)
	fit := maxQueuedBytes / MaxCommandBytes
	var outcomes []<-chan error
	for range fit {
		outcomes = append(outcomes, n.propose(ctx, command))
	}
	n.awaitQueued(fit)
	testkit.WantCode(t, c.try(c.ctx, n.Replica, command), api.ErrOverloaded)

	cancel()
	for _, outcome := range outcomes {
		testkit.WantCode(t, testkit.Receive(t, outcome), api.ErrUnavailable) // They never left the queue.
	}
	release()
	c.verify()
	if size := n.ledger.size(); size != maxEntriesInFlight+1 {
		t.Fatalf("%d commands were applied, so a refused one was", size)
	}
}

func TestRaftErrorsTellNeverFromMaybe(t *testing.T) {
	for _, err := range []error{raft.ErrNotLeader, raft.ErrEnqueueTimeout, raft.ErrLeadershipTransferInProgress} {
		if got := classifyRaftError(err); !errors.Is(got, errRetry) {
			t.Errorf("%v became %v", err, got)
		}
	}
	for _, err := range []error{raft.ErrLeadershipLost, raft.ErrRaftShutdown, errors.New("disk")} {
		testkit.WantCode(t, classifyRaftError(err), api.ErrOutcomeUnknown)
	}
}

func TestCloseAnswersWritesThatRaftNeverWould(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	leader := c.leader()
	c.isolate(leader)
	before := leader.raft.LastIndex()
	outcome := leader.propose(c.ctx, []byte("never committed"))
	testkit.Eventually(t, "the entry is appended", func() bool { return leader.raft.LastIndex() > before })
	r := leader.Replica
	leader.closeCleanly() // Its calls to the others hang.
	testkit.WantCode(t, testkit.Receive(t, outcome), api.ErrOutcomeUnknown)
	testkit.WantCode(t, c.try(c.ctx, r, nil), api.ErrUnavailable)
	testkit.WantCode(t, r.Sync(c.ctx), api.ErrUnavailable)
	if r.Err() != nil || r.InContact() || r.Close() != nil {
		t.Fatalf("a closed node has error %v, contact %v", r.Err(), r.InContact())
	}
}

func TestEveryReplicaSeesTheSameStamps(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3, noSpontaneousElections)
	start := time.Now()
	c.nodes[0].write(3, 0)
	const pause = 600 * time.Millisecond // Longer than a machine might cap it at.
	paused := time.Now()
	testkit.Eventually(t, "the log has been idle", func() bool { return time.Since(paused) > pause })
	c.nodes[1].write(1, 0)
	c.verify()
	entriesOf := func(n *node) []store.Entry {
		return inspect(n.ledger, func(l *ledger) []store.Entry { return l.entries })
	}
	entries := entriesOf(c.nodes[0])
	for _, n := range c.nodes {
		if !slices.EqualFunc(entries, entriesOf(n), func(a, b store.Entry) bool { return a.Time == b.Time && a.Elapsed == b.Elapsed }) {
			t.Fatalf("%s saw %v, not %v", n.cfg.Name, entriesOf(n), entries)
		}
	}
	for _, e := range entries {
		if e.Cluster != c.nodes[0].self().Cluster || e.Time < start.UnixMilli() || e.Time > time.Now().UnixMilli() || e.Elapsed <= 0 {
			t.Errorf("stamp %+v is wrong", e)
		}
	}
	if got := entries[3].Elapsed; got <= pause {
		t.Errorf("a long pause counted as %v", got)
	}
}

func TestALeaderWithAWrongClockStepsDownBeforeItStamps(t *testing.T) {
	t.Parallel()
	var wrong atomic.Pointer[string]
	c := startCluster(t, 3, func(cfg *Config) {
		name := cfg.Name
		cfg.Now = func() time.Time {
			if victim := wrong.Load(); victim != nil && *victim == name {
				return time.Now().AddDate(1, 0, 0)
			}
			return time.Now()
		}
	})
	leader := c.leader()
	testkit.Eventually(t, "the leader knows every clock", func() bool { return len(leader.voterClocks().readings) == 3 })
	wrong.Store(&leader.cfg.Name)
	leader.write(3, 0)
	c.leader(leader)
	// The new leader can refuse only once it has read that clock. Until then it may hand
	// back, and the node must then step down again without stamping.
	testkit.Eventually(t, "a transfer to the wrong clock is refused", func() bool {
		return errors.Is(leader.Transfer(c.ctx, leader.cfg.Name), api.ErrWrongState)
	})
	c.verify()
	for _, e := range inspect(leader.ledger, func(l *ledger) []store.Entry { return l.entries }) {
		if e.Time > time.Now().UnixMilli() {
			t.Fatalf("an entry was stamped %v", time.UnixMilli(e.Time))
		}
	}
}

func TestWithoutAMajorityOfClocksTheEarlierWins(t *testing.T) {
	const now, late = 1_000_000, 9_000_000
	for _, own := range []int64{now, late} {
		if got, trusted := (clocks{readings: []int64{late, now}, voters: 3}).choose(own); got != now || !trusted {
			t.Errorf("with own clock %d: got %d, %v", own, got, trusted)
		}
	}
}

func TestConcurrentCallersEachGetTheirOwnResult(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	var wg sync.WaitGroup
	for i := range 48 {
		wg.Go(func() {
			for range 10 {
				_ = c.try(c.ctx, c.nodes[i%3].Replica, randomCommand(i<<9))
				_ = c.nodes[i%3].Sync(c.ctx) // Its round may share an entry with commands.
			}
		})
	}
	wg.Wait()
	c.verify()
}
