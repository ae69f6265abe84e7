package engine

import (
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func TestAnOpenPollKeepsItsLeaseAndWakesForARecord(t *testing.T) {
	n := open(t, api.ConsumerSettings{MaxPollInterval: 2 * time.Second})
	first := do(n, wire.Poll, polling("a", 0))
	answer := startLongPoll(n, wire.Poll, polling("a", maxWait))
	n.idle(4 * time.Second)
	n.append("")
	if page, err := answer(); err != nil || page.Records.Len() != 1 || page.Leases[0].Epoch != first.Leases[0].Epoch {
		t.Fatalf("%+v, %v", page, err)
	}
}

func TestAnOpenPollHandsOverAtOnce(t *testing.T) {
	n := open(t, api.ConsumerSettings{HandoverTimeout: time.Hour})
	old := startLongPoll(n, wire.Poll, polling("a", maxWait))
	for page := do(n, wire.Poll, polling("b", 0)); len(page.Leases) == 0; {
		page = do(n, wire.Poll, polling("b", time.Second))
	}
	if page, err := old(); err != nil || len(page.Leases) != 1 {
		t.Fatalf("%+v, %v", page, err)
	}
}

func TestANewerPollOrALeaveEndsAnOpenPoll(t *testing.T) {
	n := open(t, api.ConsumerSettings{})
	for _, end := range []func(){
		func() { do(n, wire.Poll, polling("a", 0)) },
		func() { do(n, wire.Leave, wire.LeaveRequest{ConsumerKey: groupKey, Instance: "a"}) },
	} {
		answer := startLongPoll(n, wire.Poll, polling("a", maxWait))
		end()
		if page, err := answer(); err != nil || len(page.Leases) != 0 {
			t.Fatalf("%+v, %v", page, err)
		}
	}
	if list := do(n, wire.ListInstances, wire.Empty{}).Instances; len(list) != 0 {
		t.Fatalf("the open poll joined again: %+v", list)
	}
}

func TestAPollWakesWhenABackoffEnds(t *testing.T) {
	n := open(t, api.ConsumerSettings{Backoff: api.Backoff{Initial: 50 * time.Millisecond}})
	n.append("")
	lease := do(n, wire.Poll, polling("a", 0)).Leases[0]
	do(n, wire.Fail, wire.FailRequest{ConsumerKey: groupKey, Lease: lease.Token, Position: 1, Error: "bad \xff byte"})
	if page := do(n, wire.Poll, polling("a", maxWait)); page.Records.Len() != 1 || page.Leases[0].Attempts != 1 {
		t.Fatalf("%+v", page)
	}
	if got := do(n, wire.GetConsumer, groupKey).LastError; got != "bad \uFFFD byte" {
		t.Errorf("the last error is %q", got)
	}
}

func TestProgressOverFilteredRecordsIsOfferedOnceASecond(t *testing.T) {
	n := open(t, api.ConsumerSettings{Types: []string{"wanted"}})
	n.append("other")
	began := time.Now()
	page := do(n, wire.Poll, polling("a", maxWait))
	if waited := time.Since(began); page.Records.Len() != 0 || page.Leases[0].To != 1 || waited < progressInterval || waited >= maxWait {
		t.Fatalf("after %v: %+v", waited, page)
	}
}

func TestPauseWaitsForThePagesInProgress(t *testing.T) {
	n := open(t, api.ConsumerSettings{})
	n.append("")
	page := do(n, wire.Poll, polling("a", 0))
	beat := startLongPoll(n, wire.Heartbeat, wire.HeartbeatRequest{ConsumerKey: groupKey, Instance: "a", Stamp: page.Stamp, Wait: maxWait})
	_, err := wire.Pause.Call(t.Context(), n, &wire.PauseRequest{ConsumerKey: groupKey, Wait: time.Millisecond})
	if !errors.Is(err, api.ErrWaitTimeout) {
		t.Fatalf("with a page in progress: %v", err)
	}
	if a, err := beat(); err != nil || a.State != api.Paused {
		t.Fatalf("the heartbeat got %+v, %v", a, err)
	}

	paused := startLongPoll(n, wire.Pause, wire.PauseRequest{ConsumerKey: groupKey, Wait: maxWait})
	n.commit(api.Commit{Checkpoints: page.Leases})
	do(n, wire.Poll, polling("a", 0))
	if r, err := paused(); err != nil || *r.Topics[0].Lag != 0 {
		t.Fatalf("%+v, %v", r, err)
	}
}

func TestWaitReturnsOnceAppliedAndFailsAtOnceWhenPaused(t *testing.T) {
	n := open(t, api.ConsumerSettings{})
	n.append("")
	read := startLongPoll(n, wire.Read, wire.ReadRequest{Topic: "t", Selection: wire.Selection{Freshness: wire.Freshness{WaitFor: "group/g", MinPosition: 1, Wait: maxWait}}})
	n.commit(api.Commit{Checkpoints: do(n, wire.Poll, polling("a", 0)).Leases})
	if _, err := read(); err != nil {
		t.Fatal(err)
	}

	n.append("")
	waiting := startLongPoll(n, wire.Wait, wire.WaitRequest{ConsumerKey: groupKey, Wait: maxWait})
	do(n, wire.Pause, wire.PauseRequest{ConsumerKey: groupKey})
	if _, err := waiting(); !errors.Is(err, api.ErrWrongState) {
		t.Fatalf("paused short of it: %v", err)
	}
	do(n, wire.Wait, wire.WaitRequest{ConsumerKey: groupKey, Position: new(api.Position(1))})
}

func TestAnIdleClusterWritesNothing(t *testing.T) {
	n := open(t, api.ConsumerSettings{})
	queue := api.ConsumerKey{Type: api.Queue, Name: "q"}
	do(n, wire.Declare, wire.DeclareRequest{ConsumerKey: queue, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}}})
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t", TopicSettings: api.TopicSettings{Retention: api.Retention{MaxAge: new(time.Hour)}}})
	worker := startLongPoll(n, wire.Receive, wire.ReceiveRequest{ConsumerKey: queue, Wait: maxWait})

	before := n.index()
	idle := wire.Selection{Freshness: wire.Freshness{Consistency: api.Local, Wait: 2 * upkeepInterval}}
	if do(n, wire.Read, wire.ReadRequest{Topic: "t", Selection: idle}); n.index() != before {
		t.Errorf("it wrote %d entries", n.index()-before)
	}
	n.append("")
	if reply, err := worker(); err != nil || len(reply.Deliveries) != 1 {
		t.Fatalf("%+v, %v", reply, err)
	}
}

func TestAWaitingReadEndsWhenItsTopicOrItsNodeGoes(t *testing.T) {
	n := open(t, api.ConsumerSettings{})
	wait := wire.Selection{Freshness: wire.Freshness{Wait: maxWait}}
	topic, all := startLongPoll(n, wire.Read, wire.ReadRequest{Topic: "t", Selection: wait}), startLongPoll(n, wire.ReadAll, wire.ReadAllRequest{Selection: wait})
	do(n, wire.DeleteTopic, wire.DeleteTopicRequest{Topic: "t"})
	if _, err := topic(); !errors.Is(err, api.ErrTopicNotFound) {
		t.Errorf("the topic was deleted: %v", err)
	}
	if err := n.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := all(); !errors.Is(err, api.ErrUnavailable) {
		t.Errorf("the node was closed: %v", err)
	}
}

func TestCompactReturnsOnlyWhenNothingIsLeftToRemove(t *testing.T) {
	n := open(t, api.ConsumerSettings{})
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "big", TopicSettings: api.TopicSettings{Partitions: 1}})
	records := slices.Repeat([]api.Draft{{Topic: "big"}}, api.MaxCommitRecords)
	for range 25 {
		n.commit(api.Commit{Records: records})
	}
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "big", TopicSettings: api.TopicSettings{Retention: api.Retention{MaxBytes: new(int64(10))}}})
	if got := do(n, wire.CompactTopic, wire.TopicRequest{Topic: "big"}); got.Records != 10 {
		t.Fatalf("%d records are left, want 10", got.Records)
	}
}

func TestAReadUntilAPastTimeEndsOnAnIdleCluster(t *testing.T) {
	n := open(t, api.ConsumerSettings{})
	n.append("")
	until := time.Now().Add(2 * time.Millisecond)
	testkit.Eventually(t, "that time has passed", func() bool { return time.Since(until) > 2*time.Millisecond })
	if page := do(n, wire.Read, wire.ReadRequest{Topic: "t", Selection: wire.Selection{UntilTime: until}}); !page.Ended || page.Records.Len() != 1 {
		t.Fatalf("%+v", page)
	}
}

func TestAFullDiskStillAnswersTheRetryOfACommitThatHappened(t *testing.T) {
	t.Parallel()
	cfg := replica.Config{Dir: t.TempDir()}
	send := func(e *Engine, key string, id wire.RequestID) (api.Position, error) {
		var b encoded.Batch
		b.Add(&api.Commit{Records: []api.Draft{{Topic: "t"}}, IdempotencyKey: key})
		out, err := e.Call(t.Context(), wire.Request{Op: wire.Commit.Op, In: &b, ID: id})
		if err != nil {
			return 0, err
		}
		return out.(*encoded.Outcomes).Outcomes[0].First, nil
	}
	id := wire.NewRequestID(time.Now().Add(5 * time.Minute))
	for _, cfg.MinFreeBytes = range []int64{0, 1 << 62} {
		e, err := Open(t.Context(), cfg)
		testkit.Check(t, err)
		do(node{e, t}, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
		byKey, keyErr := send(e, "key", wire.RequestID{})
		byID, idErr := send(e, "", id)
		_, freshErr := send(e, "", wire.RequestID{})
		if err := errors.Join(keyErr, idErr, e.Close()); err != nil || byKey != 1 || byID != 2 || errors.Is(freshErr, api.ErrDiskFull) != (cfg.MinFreeBytes > 0) {
			t.Fatalf("with a floor of %d bytes: positions %d and %d, %v; a new commit: %v", cfg.MinFreeBytes, byKey, byID, err, freshErr)
		}
	}
}

func TestARepeatedReceiveGetsWhatItsFirstAttemptTook(t *testing.T) {
	n := open(t, api.ConsumerSettings{})
	queue := api.ConsumerKey{Type: api.Queue, Name: "q"}
	do(n, wire.Declare, wire.DeclareRequest{ConsumerKey: queue, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}, Types: []string{"job"}}})
	req := wire.Request{Op: wire.Receive.Op, In: &wire.ReceiveRequest{ConsumerKey: queue}, ID: wire.NewRequestID(time.Now().Add(5 * time.Minute))}
	attempt := func() []wire.Delivery {
		out, err := n.Call(t.Context(), req)
		testkit.Check(t, err)
		return out.(*wire.ReceiveReply).Deliveries
	}
	n.append("other")
	empty := attempt()
	n.append("job")
	if first, again := attempt(), attempt(); len(empty) != 0 || len(first) != 1 || !reflect.DeepEqual(first, again) {
		t.Fatalf("%+v, then %+v, then %+v", empty, first, again)
	}
}

// Requests that each held one slot while waiting for a second could block all reads for good.
func TestPreviewingADeletionNeedsOnlyOnePageSlot(t *testing.T) {
	n := open(t, api.ConsumerSettings{})
	for range maxPageSlots - 1 {
		defer n.acquirePageSlot()()
	}
	previewed := make(chan error, 1)
	go func() { previewed <- errorOf(n, wire.PreviewTopicDeletion, wire.TopicRequest{Topic: "t"}) }()
	testkit.Check(t, testkit.Receive(t, previewed))
}
