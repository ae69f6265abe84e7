package engine

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/access"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

// lasting has no limit that ends within a test.
var lasting = api.ConsumerSettings{LeaseTTL: time.Hour, MaxPollInterval: time.Hour, HandoverTimeout: time.Hour}

func keeping(instance string) wire.KeepAliveRequest {
	return wire.KeepAliveRequest{Instances: []wire.KeptInstance{{ConsumerKey: groupKey, Instance: instance}}}
}

func numbered(instance string, sequence uint64) wire.PollRequest {
	return wire.PollRequest{ConsumerKey: groupKey, Instance: instance, Sequence: sequence}
}

// holdKeepAlive returns once the node is holding a keep-alive. Cut closes its connection.
func (n node) holdKeepAlive(instance string) (cut func()) {
	ctx, cancel := context.WithCancel(n.t.Context())
	before := n.waiting.Load()
	go func() { _, _ = wire.KeepAlive.Call(ctx, n, new(keeping(instance))) }()
	testkit.Eventually(n.t, "the keep-alive is held open", func() bool { return n.waiting.Load() > before })
	return func() {
		held := n.waiting.Load()
		cancel()
		testkit.Eventually(n.t, "the keep-alive ends", func() bool { return n.waiting.Load() < held })
	}
}

func (n node) members() int { return len(do(n, wire.ListInstances, wire.Empty{}).Instances) }

func (n node) wantEntries(count uint64, of string, work func()) {
	n.t.Helper()
	before := n.index()
	if work(); n.index()-before != count {
		n.t.Fatalf("%s wrote %d entries, want %d", of, n.index()-before, count)
	}
}

func TestUnchangedPollsAndHeartbeatsAreNotLogged(t *testing.T) {
	n := open(t, lasting)
	n.append("")
	n.wantEntries(1, "a join", func() { do(n, wire.Poll, polling("a", 0)) })
	n.wantEntries(1, "a poll, a heartbeat and a commit", func() {
		page := do(n, wire.Poll, polling("a", 0))
		do(n, wire.Heartbeat, wire.HeartbeatRequest{ConsumerKey: groupKey, Instance: "a", Leases: page.Leases})
		n.commit(api.Commit{Checkpoints: page.Leases})
	})
	startLongPoll(n, wire.Poll, polling("a", maxWait))
	n.holdKeepAlive("a")
	n.wantEntries(0, "an idle instance", func() { n.idle(2 * time.Second) })
}

func TestAClosedKeepAliveDropsItsInstance(t *testing.T) {
	n := open(t, lasting)
	n.append("")
	old := do(n, wire.Poll, polling("a", 0))
	cut := n.holdKeepAlive("a")
	next := startLongPoll(n, wire.Poll, polling("b", maxWait))
	cut()
	if page, err := next(); err != nil || len(page.Leases) != 2 || page.Records.Len() != 1 || !page.Suspect {
		t.Fatalf("%+v, %v", page, err)
	}
	_, err := n.try(api.Commit{Checkpoints: old.Leases})
	testkit.WantCode(t, err, api.ErrFenced)
	if got := do(n, wire.KeepAlive, keeping("a")).Changed; len(got) != 1 {
		t.Fatalf("the dropped instance is not listed: %v", got)
	}
}

func TestAClosedKeepAliveDropsNobodyWhileAnotherIsOpen(t *testing.T) {
	n := open(t, lasting)
	do(n, wire.Poll, polling("a", 0))
	earlier, _ := n.holdKeepAlive("a"), n.holdKeepAlive("a")
	n.wantEntries(0, "closing an earlier one", func() {
		earlier()
		n.idle(time.Second)
	})
	n.holdKeepAlive("a")()
	if n.idle(2 * time.Second); n.members() != 1 {
		t.Fatal("it was dropped")
	}
}

func TestAFrozenInstanceWaitsForItsTTL(t *testing.T) {
	const ttl = 2 * time.Second
	n := open(t, api.ConsumerSettings{LeaseTTL: ttl})
	do(n, wire.Poll, polling("a", 0))
	began := time.Now()
	do(n, wire.KeepAlive, keeping("a"))
	testkit.Eventually(t, "it is dropped", func() bool { return n.members() == 0 })
	if took := time.Since(began); took < ttl {
		t.Fatalf("it was dropped after %v", took)
	}
}

func TestAnInstanceThatOnlyRenewsIsDropped(t *testing.T) {
	n := open(t, api.ConsumerSettings{LeaseTTL: time.Hour, MaxPollInterval: 300 * time.Millisecond})
	do(n, wire.Poll, polling("a", 0))
	testkit.Eventually(t, "it is fenced", func() bool {
		return api.CodeOf(errorOf(n, wire.Heartbeat, wire.HeartbeatRequest{ConsumerKey: groupKey, Instance: "a"})) == api.ErrFenced
	})
}

func TestLatePollsAndLeavesAreKnownWithoutTheLog(t *testing.T) {
	n := open(t, lasting)
	do(n, wire.Poll, numbered("a", 1))
	do(n, wire.Poll, numbered("a", 5))
	do(n, wire.Leave, wire.LeaveRequest{ConsumerKey: groupKey, Instance: "a", Sequence: 3})
	if page := do(n, wire.Poll, numbered("a", 4)); len(page.Leases) != 0 || n.members() != 1 {
		t.Fatalf("%d members, and a late poll got %+v", n.members(), page.Leases)
	}
	do(n, wire.Leave, wire.LeaveRequest{ConsumerKey: groupKey, Instance: "a"})
	if do(n, wire.Poll, numbered("a", 4)); n.members() != 0 {
		t.Fatal("a late poll joined again")
	}
}

// pausing is a pause that waits for nothing.
var pausing = wire.PauseRequest{ConsumerKey: groupKey, Wait: time.Millisecond}

// afterAnElection returns a new leader. Under the one before, instance "a" joined with its first
// poll, and was given a page by its poll number latest.
func afterAnElection(t *testing.T, latest uint64) node {
	t.Parallel()
	cfg, settings := replica.Config{Dir: t.TempDir()}, lasting
	n := start(t, cfg)
	settings.Topics = []string{"t"}
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t", TopicSettings: api.TopicSettings{Partitions: 2}})
	do(n, wire.Declare, wire.DeclareRequest{ConsumerKey: groupKey, ConsumerSettings: settings})
	do(n, wire.Poll, numbered("a", 1))
	n.append("")
	if page := do(n, wire.Poll, numbered("a", latest)); page.Records.Len() != 1 {
		t.Fatalf("%+v", page)
	}
	testkit.Check(t, n.Close())
	return start(t, cfg)
}

func TestLatePollsToANewLeaderEndNoPauseAndReleaseNoLease(t *testing.T) {
	for _, latest := range []uint64{5, consumers.SequenceWindow, consumers.SequenceWindow + 1, 100} {
		t.Run(fmt.Sprint(latest), func(t *testing.T) {
			n := afterAnElection(t, latest)
			do(n, wire.Poll, polling("b", 0))
			testkit.WantCode(t, errorOf(n, wire.Pause, pausing), api.ErrWaitTimeout)
			for late := range uint64(3) {
				do(n, wire.Poll, numbered("a", latest-3+late))
			}
			if page := do(n, wire.Poll, polling("b", 0)); len(page.Leases) != 0 {
				t.Fatalf("a late poll released %+v", page.Leases)
			}
			testkit.WantCode(t, errorOf(n, wire.Pause, pausing), api.ErrWaitTimeout)

			for next := range uint64(consumers.SequenceWindow) {
				do(n, wire.Poll, numbered("a", latest+1+next))
			}
			do(n, wire.Pause, pausing)
			if page := do(n, wire.Poll, polling("b", 0)); len(page.Leases) != 1 {
				t.Fatalf("the other instance has %+v", page.Leases)
			}
		})
	}
}

func TestAnInstanceThatRepeatsItsSequenceGoesOnAfterAnElection(t *testing.T) {
	n := afterAnElection(t, 1)
	testkit.WantCode(t, errorOf(n, wire.Pause, pausing), api.ErrWaitTimeout)
	do(n, wire.Resume, groupKey)
	for range consumers.SequenceWindow + 1 {
		if do(n, wire.Poll, numbered("a", 1)).Records.Len() == 1 {
			return
		}
	}
	t.Fatal("it gets only empty pages")
}

func TestOnlyAPageWithRecordsLogsItsSequence(t *testing.T) {
	n := open(t, lasting)
	do(n, wire.Poll, numbered("a", 1))
	n.wantEntries(0, "an empty page", func() { do(n, wire.Poll, numbered("a", 100)) })
	n.append("")
	n.wantEntries(1, "a window of pages", func() {
		for next := range uint64(consumers.SequenceWindow) {
			do(n, wire.Poll, numbered("a", 101+next))
		}
	})
}

func TestAPollMayHoldAPageThatTheLeaderHasYetToApply(t *testing.T) {
	t.Parallel()
	members, settings := openCluster(t, 2, "").members, lasting
	leader, follower := members[0].node, members[1].node
	settings.Topics = []string{"t"}
	do(leader, wire.PutTopic, wire.PutTopicRequest{Topic: "t", TopicSettings: api.TopicSettings{Partitions: 1}})
	do(leader, wire.Declare, wire.DeclareRequest{ConsumerKey: groupKey, ConsumerSettings: settings})
	if !leader.replica.Leading() {
		leader, follower = follower, leader
	}
	lease := do(follower, wire.Poll, polling("a", 0)).Leases[0].Token
	for range 200_000 { // Waking these makes the leader slow to apply.
		leader.machine.Watch(fsm.Topic("t"))
	}

	head := func(v *fsm.View) api.Position { return v.Head }
	applied, stop := follower.machine.Watch(fsm.Topic("t"))
	defer stop()
	var writers sync.WaitGroup
	defer writers.Wait()
	for range 8 {
		writers.Go(func() {
			for range 30 {
				_, _ = leader.try(api.Commit{Records: []api.Draft{{Topic: "t"}}})
			}
		})
	}
	for after := api.Position(0); after < 8*30; {
		testkit.Receive(t, applied)
		if after = peek(follower.Engine, head); after > peek(leader.Engine, head) {
			do(leader, wire.Poll, wire.PollRequest{ConsumerKey: groupKey, Instance: "a", Held: []wire.Held{{Lease: lease, After: after}}})
		}
	}
}

func TestADeadlineFromAnotherTermOrBeforeARenewalIsVoid(t *testing.T) {
	n := open(t, lasting)
	do(n, wire.Poll, polling("a", 0))
	d := peek(n.Engine, func(v *fsm.View) command.Deadline {
		con, in := findInstance(v, groupKey, "a")
		return command.Deadline{Member: con.MemberOf(in), Count: in.Renewals, Left: time.Minute}
	})
	term, _ := n.replica.LeaderTerm()
	set := func(term uint64) (bool, error) {
		out, _, err := propose(t.Context(), n.Engine, fsm.SetDeadlines, &command.SetDeadlines{Term: term, Deadlines: []command.Deadline{d}}, command.RequestID{})
		return err == nil && out.Set[0], err
	}
	_, err := set(term - 1)
	testkit.WantCode(t, err, api.ErrUnavailable)
	if !testkit.Must(set(term)) {
		t.Fatal("a current deadline was not set")
	}
	if do(n, wire.Heartbeat, wire.HeartbeatRequest{ConsumerKey: groupKey, Instance: "a"}); testkit.Must(set(term)) {
		t.Fatal("a deadline was set after a later renewal")
	}
}

func TestAnAppendAndItsCommitWakeOnlyTheOwner(t *testing.T) {
	n := open(t, lasting)
	for _, name := range []string{"a", "b", "a", "b"} {
		do(n, wire.Poll, polling(name, 0))
	}
	watch := func(name string) <-chan struct{} {
		changed, stop := n.machine.Watch(peek(n.Engine, func(v *fsm.View) []fsm.Subject {
			con, in := findInstance(v, groupKey, name)
			return []fsm.Subject{fsm.Assignments(con.ID), fsm.Instance(in.ID)}
		})...)
		t.Cleanup(stop)
		return changed
	}
	owner, other := watch("a"), watch("b")
	n.append("")
	testkit.Receive(t, owner)
	n.commit(api.Commit{Checkpoints: do(n, wire.Poll, polling("a", 0)).Leases})
	if testkit.Receive(t, owner); len(other) > 0 {
		t.Fatal("the other instance was woken")
	}
}

func TestFormat1StillLogsRenewals(t *testing.T) {
	t.Parallel()
	n := start(t, replica.Config{Dir: t.TempDir(), Features: 1})
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	do(n, wire.Declare, wire.DeclareRequest{ConsumerKey: groupKey, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}, LeaseTTL: 2 * time.Second}})
	first := do(n, wire.Poll, polling("a", 0))
	testkit.WantCode(t, errorOf(n, wire.KeepAlive, keeping("a")), api.ErrWrongState)
	answer := startLongPoll(n, wire.Poll, polling("a", maxWait))
	n.idle(3 * time.Second)
	n.append("")
	if page, err := answer(); err != nil || page.Records.Len() != 1 || page.Leases[0].Epoch != first.Leases[0].Epoch {
		t.Fatalf("%+v, %v", page, err)
	}
	testkit.Eventually(t, "it is dropped", func() bool { return n.members() == 0 })
}

func TestAKeepAliveIsHeldToItsCallersScope(t *testing.T) {
	n := open(t, lasting)
	do(n, wire.Poll, polling("a", 0))
	within := func(topic string) error {
		req := keeping("a")
		req.Wait = time.Millisecond
		_, err := n.Call(t.Context(), wire.Request{Op: wire.KeepAlive.Op, In: &req, Scope: &access.Scope{Topics: []string{topic}}})
		return err
	}
	testkit.Check(t, within("t"))
	testkit.WantCode(t, within("other"), api.ErrForbidden)
}
