package fsm_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

// workQueue is a queue on a leader, as a worker and an operator see it.
type workQueue struct {
	*leader
	key api.ConsumerKey
}

// newWorkQueue also creates the topics, which default to "t".
func newWorkQueue(l *leader, s api.ConsumerSettings) *workQueue {
	q := &workQueue{l, api.ConsumerKey{Type: api.Queue, Name: "q"}}
	if s.Topics == nil {
		s.Topics = []string{"t"}
	}
	for _, name := range s.Topics {
		mustRun(l, fsm.PutTopic, command.PutTopic{Topic: name})
	}
	mustRun(l, fsm.Declare, command.Declare{ConsumerKey: q.key, ConsumerSettings: s})
	return q
}

func (q *workQueue) add(topic string, keys ...string) {
	var commit api.Commit
	for _, key := range keys {
		commit.Records = append(commit.Records, api.Draft{Topic: topic, Key: key})
	}
	if _, err := q.commit(commit); err != nil {
		q.t.Fatal(err)
	}
}

func numberedKeys(n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint("key-", i))
	}
	return keys
}

// take receives. If any positions are given, it must get exactly those.
func (q *workQueue) take(limit int, want ...api.Position) (receipts []string) {
	q.t.Helper()
	deliveries, err := q.receive(command.Receive{ConsumerKey: q.key, Limit: limit})
	testkit.Check(q.t, err)
	var got []api.Position
	for _, d := range deliveries {
		got, receipts = append(got, d.Record.Position), append(receipts, d.Receipt)
	}
	if want != nil && !slices.Equal(got, want) {
		q.t.Fatalf("received %v, and not %v", got, want)
	}
	return receipts
}

func (q *workQueue) takeNone() {
	q.t.Helper()
	q.take(100, []api.Position{}...)
}

func (q *workQueue) ack(receipts []string) {
	mustRun(q.leader, fsm.Ack, command.Ack{ConsumerKey: q.key, Receipts: receipts})
}

func (q *workQueue) nack(receipts []string, delay time.Duration) {
	mustRun(q.leader, fsm.Nack, command.Nack{ConsumerKey: q.key, Receipts: receipts, Delay: &delay, Error: "it broke"})
}

func (q *workQueue) want(counts api.QueueCounts, pending int64) {
	q.t.Helper()
	r := q.report(q.key)
	for _, t := range r.Topics {
		pending -= orZero(t.Pending)
	}
	if *r.Queue != counts || pending != 0 {
		q.t.Fatalf("the counts are %+v, and should be %+v; %d too few are pending", *r.Queue, counts, pending)
	}
}

func orZero(n *int64) int64 {
	if n == nil {
		return 0
	}
	return *n
}

func (q *workQueue) wantInMemory(n int) {
	q.t.Helper()
	q.consumer(q.key, func(_ *fsm.View, c *consumers.Consumer) {
		if c.Jobs.Len() != n {
			q.t.Fatalf("%d jobs are in memory, and not %d", c.Jobs.Len(), n)
		}
	})
}

func (r *replica) rowsIn(span store.Span) (n int) {
	r.read(func(v *fsm.View) {
		for range v.Rows.Prefixed(span.Key()) {
			n++
		}
	})
	return n
}

func TestRecordsThatWaitForARetryHoldUpNoOthers(t *testing.T) {
	for _, ordered := range []bool{false, true} {
		q := newWorkQueue(newLeader(t, 0), api.ConsumerSettings{OrderedByKey: &ordered})
		q.add("t", numberedKeys(1001)...)
		q.nack(q.take(1000), time.Minute)
		q.ack(q.take(1000, 1001))
		q.restart()
		q.wantInMemory(0)
		q.want(api.QueueCounts{Waiting: 1000}, 1000)

		q.pass(time.Minute - time.Second)
		q.takeNone()
		q.pass(time.Second)
		q.wantInMemory(0) // They take no memory while they wait for a worker, either.
		q.ack(q.take(3, 1, 2, 3))
		q.ack(q.take(1000))
		q.want(api.QueueCounts{}, 0)
		if n := q.rowsIn(store.Retries); n != 0 {
			t.Errorf("%d rows are left", n)
		}
		replay(t, q.leader, 1, nil)
	}
}

func TestRetriesThatAreAlwaysDueLeaveRoomForNewRecords(t *testing.T) {
	q := newWorkQueue(newLeader(t, 0), api.ConsumerSettings{MaxAttempts: 100})
	q.pass(time.Second)
	q.add("t", "a", "b")
	q.nack(q.take(1, 1), 0)
	q.nack(q.take(1, 1), 0)
	q.ack(q.take(1, 2))
	q.take(1, 1)
}

func TestAnUpgradeFreesAQueueThatItsRetriesHadStopped(t *testing.T) {
	q := newWorkQueue(newFormat1Leader(t, 0), api.ConsumerSettings{OrderedByKey: new(true), MaxInFlight: 2})
	q.add("t", "a", "b", "a", "c")
	q.nack(q.take(10, 1, 2), time.Minute)
	q.takeNone()
	q.want(api.QueueCounts{Waiting: 2, Stalled: api.StallMaxInFlight}, 4)

	mustRun(q.leader, fsm.Upgrade, 2)
	q.wantInMemory(0)
	q.ack(q.take(10, 4))
	q.pass(time.Minute)
	q.ack(q.take(10, 1, 2))
	q.ack(q.take(10, 3))
	q.want(api.QueueCounts{}, 0)
	replay(t, q.leader, 1, nil)
}

func TestAKeyStaysInOrderAcrossAQueuesTopics(t *testing.T) {
	q := newWorkQueue(newLeader(t, 0), api.ConsumerSettings{Topics: []string{"t", "u"}, OrderedByKey: new(true)})
	q.add("t", "a")
	q.add("u", "a")
	q.pass(time.Second)
	q.add("t", "a", "b")
	first := q.take(10, 1, 4)
	q.ack(first[1:])
	q.nack(first[:1], time.Minute)
	q.takeNone()
	q.wantInMemory(0)
	q.pass(time.Minute)
	for position := range api.Position(3) {
		q.ack(q.take(10, position+1))
	}
}

func TestRetentionAndResetsSeeRecordsThatWaitForARetry(t *testing.T) {
	q := newWorkQueue(newLeader(t, 0), api.ConsumerSettings{OrderedByKey: new(true)})
	q.add("t", "a", "b", "c", "a")
	all := q.take(10, 1, 2, 3)
	q.nack(all[:2], time.Hour)
	q.ack(all[2:])
	q.consumer(q.key, func(v *fsm.View, c *consumers.Consumer) {
		if c.Applied(v.Env, 1) {
			t.Error("a record that waits counts as applied")
		}
	})
	retain := func(r api.Retention) {
		mustRun(q.leader, fsm.PutTopic, command.PutTopic{Topic: "t", TopicSettings: api.TopicSettings{Retention: r}})
		for q.compact("t", true, 1) {
		}
	}
	retain(api.Retention{UntilConsumed: new(true)})
	mustRun(q.leader, fsm.Reset, command.Reset{ConsumerKey: q.key, To: api.Earliest()})
	if n := q.rowsIn(store.Retries); n != 0 {
		t.Errorf("the reset left %d rows", n)
	}
	all = q.take(10, 1, 2, 3)
	q.nack(all[:2], time.Hour)
	q.ack(all[2:])

	q.jump(time.Minute)
	retain(api.Retention{MaxAge: new(time.Second)})
	if r := q.report(q.key); r.State != api.Halted || r.Undelivered.Gap != 3 {
		t.Errorf("three records were lost, but: %s", showReport(r))
	}
}

func TestTheReportSaysWhatStopsAQueue(t *testing.T) {
	q := newWorkQueue(newLeader(t, 0), api.ConsumerSettings{MaxInFlight: 2, MaxAttempts: 2})
	q.pass(10 * time.Second)
	q.want(api.QueueCounts{}, 0)
	q.add("t", "a", "b", "c")
	q.want(api.QueueCounts{}, 3) // A worker may be about to take them.
	q.pass(10 * time.Second)
	q.want(api.QueueCounts{Stalled: api.StallNoWorker}, 3)
	out := q.take(10, 1, 2)
	q.want(api.QueueCounts{InFlight: 2, Stalled: api.StallMaxInFlight}, 3)
	q.ack(out)
	q.want(api.QueueCounts{}, 1)

	q.nack(q.take(10, 3), 20*time.Second)
	q.pass(20 * time.Second)
	q.want(api.QueueCounts{Waiting: 1}, 1)
	q.pass(10 * time.Second)
	q.want(api.QueueCounts{Waiting: 1, Stalled: api.StallNoWorker}, 1)

	q.nack(q.take(10, 3), 0)
	q.want(api.QueueCounts{DeadLetters: 1}, 0)
	mustRun(q.leader, fsm.Redrive, command.DeadLetters{ConsumerKey: q.key})
	wantBehind := func(age time.Duration) {
		t.Helper()
		topic := q.report(q.key).Topics[0]
		if !slices.ContainsFunc(topic.Partitions, func(p api.PartitionProgress) bool { return *p.Behind == age }) {
			t.Errorf("the redriven job should be %v behind: %s", age, showReport(q.report(q.key)))
		}
	}
	q.pass(10 * time.Second)
	q.want(api.QueueCounts{Waiting: 1, Stalled: api.StallNoWorker}, 1)
	wantBehind(50 * time.Second)
	q.nack(q.take(10, 3), time.Hour)
	q.want(api.QueueCounts{Waiting: 1}, 1)
	wantBehind(50 * time.Second)
}

func TestARedriveOrPurgeTakesOnlyTheLettersThatWereListed(t *testing.T) {
	for _, take := range []fsm.Command[command.DeadLetters, command.CountResult]{fsm.Redrive, fsm.PurgeDeadLetters} {
		q := newWorkQueue(newFormat1Leader(t, 0), api.ConsumerSettings{MaxAttempts: 1})
		q.add("t", numberedKeys(35)...)
		out := q.take(35)
		q.nack(out[30:], 0)
		mustRun(q.leader, fsm.Upgrade, 2)
		q.nack(out[5:30], 0)
		var shown reads.DeadLetterList
		q.consumer(q.key, func(v *fsm.View, c *consumers.Consumer) { shown = queue.DeadLetters(v.Env, c, 0, 10) })

		// Five more die at lower positions, and one that was listed fails again.
		q.nack(out[:5], 0)
		mustRun(q.leader, fsm.Redrive, command.DeadLetters{ConsumerKey: q.key, Positions: []api.Position{35}})
		q.nack(q.take(1, 35), 0)
		taken := mustRun(q.leader, take, command.DeadLetters{ConsumerKey: q.key, AsOf: shown.AsOf})
		if left := q.report(q.key).Queue.DeadLetters; shown.Total != 30 || taken.Count != 29 || left != 6 {
			t.Errorf("%d were shown, %d taken and %d left", shown.Total, taken.Count, left)
		}
	}
}

func TestAQueueOrdersAKeyThatIsInSeveralPartitions(t *testing.T) {
	for _, key := range []string{"k", "\xff", api.EmptyKey} {
		q := newWorkQueue(newLeader(t, 0), api.ConsumerSettings{OrderedByKey: new(true), MaxAttempts: 2})
		for _, p := range []int{0, 1, 0, 2, 1} {
			_, _ = q.commit(api.Commit{Records: []api.Draft{{Topic: "t", Key: key, Partition: &p}}})
		}
		q.nack(q.take(10, 1), time.Minute)
		q.takeNone()
		q.restart()
		q.pass(time.Minute + time.Second)
		q.nack(q.take(10, 1), 0) // It is now a dead letter.
		q.want(api.QueueCounts{Waiting: 3, DeadLetters: 1}, 4)
		for p := range api.Position(4) {
			q.pass(time.Second)
			q.ack(q.take(10, p+2))
		}
		mustRun(q.leader, fsm.Redrive, command.DeadLetters{ConsumerKey: q.key})
		q.ack(q.take(10, 1))
		q.want(api.QueueCounts{}, 0)
		replay(t, q.leader, 1, nil)
	}
}
