package queue_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/consumertest"
	"github.com/logd/logd/log"
)

const scatteredPartitions = 64

func newScattered(t *testing.T) fixture {
	return fixture{consumertest.New(t, api.Queue, scatteredPartitions, api.ConsumerSettings{OrderedByKey: new(true)}), map[api.Position]string{}}
}

// scatter appends count records to the partitions in turn.
func (x fixture) scatter(count int, key func(i int) string) {
	var batch encoded.Batch
	for i := range count {
		batch.Add(&api.Commit{Records: []api.Draft{{Topic: consumertest.Topic, Key: key(i), Partition: new(i % scatteredPartitions)}}})
	}
	x.Do(func(*consumer) {
		testkit.Check(x.T, batch.Each(func(c *encoded.ParsedCommit) error {
			x.Log.Append(x.Log.Named(consumertest.Topic).ID, x.Env.Time, c.Records)
			return nil
		}))
	})
}

// take returns the positions that one receive delivers.
func (x fixture) take() (positions []api.Position) {
	x.Do(func(c *consumer) {
		for _, d := range queue.Receive(x.Env, x.Batch, c, &command.Receive{Limit: 1000}) {
			positions = append(positions, d.Position)
		}
	})
	return positions
}

func TestReadyJobsOfAScatteredTopicCostBoundedWork(t *testing.T) {
	const ready, budget = 300, 10 * scatteredPartitions
	x := newScattered(t)
	x.scatter(scatteredPartitions+ready, func(i int) string { return fmt.Sprint("key", i) })
	jobs := x.take()
	x.nack(command.Nack{Delay: new(time.Hour)}, jobs[:scatteredPartitions]...)
	x.nack(command.Nack{Unstarted: true}, jobs[scatteredPartitions:]...)

	// Each look-up allocates its key.
	if allocs := testing.AllocsPerRun(1, func() { queue.StoreRetries(x.Env, x.Batch, x.Consumer.Clone()) }); allocs >= ready {
		t.Errorf("every command makes %v allocations for %d ready jobs", allocs, ready)
	}
	for left := ready; left > 0; {
		x.Env.Work = new(log.Budget(budget))
		got := len(x.take())
		if left -= got; got == 0 || got > budget/(scatteredPartitions-1)+1 {
			t.Fatalf("a receive with a budget of %d look-ups delivered %d jobs", budget, got)
		}
	}
}

func TestAKeyWaitsBehindItsRetryInAnotherPartition(t *testing.T) {
	x := newScattered(t)
	x.scatter(3, func(int) string { return "k" })
	x.receive("1/1")
	x.nack(command.Nack{Delay: new(time.Millisecond)}, 1)
	x.receive("")
	x.receive("")
	x.Want(queue.HasWork(x.Env, x.Consumer, &command.Receive{}), "false")
	x.Elapse(time.Millisecond)
	for i, want := range []string{"1/2", "2/1", "3/1"} {
		x.receive(want)
		x.OK(x.ack(x.receipts[api.Position(i+1)]))
	}
}
