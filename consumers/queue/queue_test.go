package queue_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/consumertest"
)

type consumer = consumers.Consumer

// fixture adds a worker's operations to the shared test state.
type fixture struct {
	*consumertest.State
	// receipts holds the receipt of each position's latest delivery.
	receipts map[api.Position]string
}

func newFixture(t *testing.T, settings api.ConsumerSettings) fixture {
	return fixture{consumertest.New(t, api.Queue, 1, settings), map[api.Position]string{}}
}

// receive asks for ten records, and checks the deliveries, each written position/attempt.
func (x fixture) receive(want string) {
	x.T.Helper()
	x.receiveWith(command.Receive{Limit: 10}, want)
}

func (x fixture) receiveWith(req command.Receive, want string) {
	x.T.Helper()
	hasWork := queue.HasWork(x.Env, x.Consumer, &req)
	var deliveries []queue.Delivery
	x.Do(func(c *consumer) { deliveries = queue.Receive(x.Env, x.Batch, c, &req) })
	var got []string
	for _, d := range queue.Fetch(x.Env, x.Consumer, deliveries) {
		got = append(got, fmt.Sprintf("%d/%d", d.Record.Position, d.Attempt))
		x.receipts[d.Record.Position] = d.Receipt
	}
	if x.Want(strings.Join(got, " "), want); got != nil && !hasWork {
		x.T.Fatal("HasWork said that there was nothing to deliver")
	}
}

func (x fixture) ack(receipt string) *api.Error {
	return x.Try(func(c *consumer) *api.Error {
		positions, err := queue.ResolveReceipts(x.Env, c, []string{receipt})
		queue.Ack(x.Env, c, positions)
		return err
	})
}

func (x fixture) nack(req command.Nack, positions ...api.Position) {
	x.T.Helper()
	x.OK(x.Try(func(c *consumer) *api.Error { return queue.Nack(x.Env, c, positions, &req) }))
}

func (x fixture) wantDeadLetters(want string) {
	x.T.Helper()
	var positions []api.Position
	list := queue.DeadLetters(x.Env, x.Consumer, 0, 10)
	for _, d := range list.DeadLetters {
		positions = append(positions, d.Record.Position)
	}
	x.Want(positions, want)
	x.Want(list.Total, fmt.Sprint(len(positions)))
}

func TestTheCheckpointStaysBelowTheOldestUnfinishedJob(t *testing.T) {
	x := newFixture(t, api.ConsumerSettings{MaxInFlight: 2})
	x.Append("a", "b", "c")
	x.receive("1/1 2/1")
	x.receive("")
	x.OK(x.ack(x.receipts[2]))
	x.Refused(x.ack(x.receipts[2]), api.ErrFenced)
	x.Want(x.Consumer.Slots[0].Checkpoint, "0")
	x.receive("3/1")
	x.OK(x.ack(x.receipts[1]))
	x.Want(x.Consumer.Slots[0].Checkpoint, "2")
}

func TestATimeoutRedeliversAndFencesTheOldReceipt(t *testing.T) {
	x := newFixture(t, api.ConsumerSettings{AckTimeout: time.Second})
	x.Append("a", "b")
	x.receive("1/1 2/1")
	old := x.receipts[1]
	x.Do(func(c *consumer) { queue.Extend(x.Env, c, []api.Position{2}, time.Minute) })
	x.Elapse(time.Second)
	x.receive("1/2")
	x.Refused(x.ack(old), api.ErrFenced)
	x.OK(x.ack(x.receipts[2]))
}

func TestRetriesWaitInTheStoreAndFreeTheirPlace(t *testing.T) {
	x := newFixture(t, api.ConsumerSettings{MaxInFlight: 2})
	x.Append("a", "b", "c")
	x.receive("1/1 2/1")
	x.nack(command.Nack{Delay: new(time.Minute)}, 1)
	x.nack(command.Nack{}, 2)
	x.Want([]int{x.Consumer.Jobs.Len(), x.Report().Queue.Waiting}, "[0 2]")
	x.receive("3/1")
	x.Elapse(time.Second)
	x.receive("2/2")
	x.nack(command.Nack{Unstarted: true}, 2)
	x.receive("2/2")
}

func TestAKeysRecordsAreDeliveredOneAtATimeInOrder(t *testing.T) {
	x := newFixture(t, api.ConsumerSettings{OrderedByKey: new(true), MaxAttempts: 2})
	x.Append("a", "a", "b")
	x.receive("1/1 3/1")
	x.nack(command.Nack{}, 1)
	x.Append("a")
	x.receive("")
	x.Elapse(time.Second)
	x.receive("1/2")
	x.nack(command.Nack{}, 1) // A dead letter does not block its key.
	x.receive("2/1")
	x.OK(x.ack(x.receipts[2]))
	x.receive("4/1")
}

func TestADeadLetterOutlivesRetentionAndCanBeRedriven(t *testing.T) {
	x := newFixture(t, api.ConsumerSettings{MaxAttempts: 1})
	x.Append("a")
	x.receive("1/1")
	x.nack(command.Nack{Transient: true, Delay: new(time.Duration)}, 1)
	x.receive("1/2")
	x.nack(command.Nack{}, 1)
	x.Trim(1)
	x.wantDeadLetters("[1]")

	x.Do(func(c *consumer) { x.Want(queue.Redrive(x.Env, c, &command.DeadLetters{}), "1") })
	x.wantDeadLetters("[]")
	x.receive("1/1")
	x.OK(x.ack(x.receipts[1]))
	_, copied := x.Consumer.Copy(x.Env.Rows, 1)
	x.Want(copied, "false")
}

func TestAPurgeSparesDeadLettersNewerThanItsListing(t *testing.T) {
	x := newFixture(t, api.ConsumerSettings{MaxAttempts: 1, MaxDeadLetters: 2})
	x.Append("a", "b")
	x.receive("1/1 2/1")
	x.nack(command.Nack{}, 2)
	asOf := queue.DeadLetters(x.Env, x.Consumer, 0, 10).AsOf
	x.nack(command.Nack{}, 1)
	x.Want(x.Report().Halt.Reason, string(api.HaltDeadLetters))

	x.Do(func(c *consumer) { queue.Purge(x.Env, c, &command.DeadLetters{AsOf: asOf}) })
	x.wantDeadLetters("[1]")
	x.Want(x.Report().State, string(api.Running))
}

func TestDeletingTheTopicErasesDeadLettersAndRedrivenJobs(t *testing.T) {
	x := newFixture(t, api.ConsumerSettings{MaxAttempts: 1})
	x.Append("a", "b")
	x.receive("1/1 2/1")
	x.nack(command.Nack{Error: "quotes the record"}, 1, 2)
	x.Do(func(c *consumer) { queue.Redrive(x.Env, c, &command.DeadLetters{Positions: []api.Position{2}}) })
	x.Want(x.Consumer.PreviewErasure(x.Env, consumertest.Topic).DeadLetters, "2")

	x.DeleteTopic()
	x.wantDeadLetters("[]")
	_, copied := x.Consumer.Copy(x.Env.Rows, 2)
	x.Want([]any{copied, x.Consumer.Jobs.Len(), x.Consumer.LastError}, "[false 0 ]")
}

func TestAWorkerHoldsOneSuspectAtATime(t *testing.T) {
	x := newFixture(t, api.ConsumerSettings{AckTimeout: time.Second, MaxAttempts: 1})
	x.Append("a", "b")
	worker := command.Receive{Instance: "w", Limit: 10, Isolate: true}
	for _, want := range []string{"1/1 2/1", "1/2 2/2", "1/3"} {
		x.wantDeadLetters("[]")
		x.receiveWith(worker, want)
		x.receiveWith(worker, "")
		x.Elapse(time.Second)
	}
	x.wantDeadLetters("[1]")
	x.receiveWith(worker, "2/3")
}

func TestAResetDropsJobsAndRetries(t *testing.T) {
	x := newFixture(t, api.ConsumerSettings{})
	x.Append("a", "b", "c")
	x.receive("1/1 2/1 3/1")
	x.nack(command.Nack{}, 1)
	req := &command.Reset{To: api.Start{Kind: api.StartAfter, Position: 2}}
	x.Want(testkit.Must(x.Consumer.PreviewReset(t.Context(), x.Env, req)).DroppedJobs, "2")

	x.OK(x.Try(func(c *consumer) *api.Error { return c.Reset(x.Env, req) }))
	x.Refused(x.ack(x.receipts[3]), api.ErrFenced)
	x.Elapse(time.Second)
	x.receive("3/1")
}

func TestAHoldFencesDeliveriesInTheStoreAndNotInEarlierStates(t *testing.T) {
	x := newFixture(t, api.ConsumerSettings{})
	x.Append("a", "b")
	x.receive("1/1 2/1")
	before := x.Consumer
	x.OK(x.Try(func(c *consumer) *api.Error {
		_, err := c.HoldForReset(x.Env, &command.Reset{To: api.Latest()}, command.ResetBounds{})
		x.Want(c.Jobs.Totals().InFlight, "0")
		return err
	}))
	x.Want(before.Job(1).Receipt != 0, "true")
	x.Refused(x.ack(x.receipts[1]), api.ErrFenced)
	x.Elapse(consumers.HoldTTL)
	x.receive("1/2 2/2")
}
