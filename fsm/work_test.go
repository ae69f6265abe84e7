package fsm_test

import (
	"slices"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/log"
)

func TestABatchClonesALargeConsumerABoundedNumberOfTimes(t *testing.T) {
	l := newLeader(t, 0)
	key := api.ConsumerKey{Type: api.Group, Name: "g"}
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t", TopicSettings: api.TopicSettings{Partitions: api.MaxPartitions}})
	mustRun(l, fsm.Declare, command.Declare{ConsumerKey: key, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}}})
	page, err := l.poll(command.Poll{ConsumerKey: key, Instance: "a"})
	testkit.Check(t, err)

	moves := slices.Repeat([]api.Commit{{Checkpoints: page.Leases[:1]}}, validate.MaxBatchCommits-1)
	for range 2 {
		got := codes(mustRun(l, fsm.Commit, *batchOf(t, append(moves, one("plain"))...)).Outcomes)
		if want := []api.Code{"", api.ErrOverloaded, ""}; !slices.Equal(slices.Compact(got), want) {
			t.Fatalf("the outcomes are not runs of %q", want)
		}
	}
}

func TestAnAcknowledgementsSearchForTheNextJobIsBounded(t *testing.T) {
	l := newLeader(t, 0)
	q := newWorkQueue(l, api.ConsumerSettings{Types: []string{"job"}, OrderedByKey: new(true)})
	job := func() api.Position {
		done, _ := l.commit(api.Commit{Records: []api.Draft{{Topic: "t", Key: "k", Type: "job"}}})
		return done.Last
	}
	first := job()
	// The key's records alternate with jobs of another key, so the type index does not help.
	pairs := slices.Repeat([]api.Draft{{Topic: "t", Key: "k"}, {Topic: "t", Key: "other", Type: "job"}}, api.MaxCommitRecords/2)
	for range 2 * (3 * log.NewBudget() / log.LookupCost / api.MaxCommitRecords) { // Between two and three budgets' worth.
		_, _ = l.commit(api.Commit{Records: pairs})
	}
	second, third := job(), job()

	q.ack(q.take(10, first, first+2)[:1])
	l.consumer(q.key, func(_ *fsm.View, c *consumers.Consumer) {
		if slices.Collect(c.Jobs.All())[0].Position >= second {
			t.Fatal("one acknowledgement read all the records of other types")
		}
	})
	l.restart()
	q.takeNone() // Each receive continues the search, and the node repeats it.
	q.takeNone()
	q.ack(q.take(10, second))
	q.ack(q.take(10, third))
	q.takeNone()
}

func TestANackCopiesABoundedAmountToTheDeadLetters(t *testing.T) {
	l := newLeader(t, 0)
	q := newWorkQueue(l, api.ConsumerSettings{MaxAttempts: 1})
	var receipts []string
	for range 2*api.MaxPageBytes/api.MaxValueBytes + 1 {
		_, _ = l.commit(api.Commit{Records: []api.Draft{{Topic: "t", Value: make([]byte, api.MaxValueBytes)}}})
		receipts = append(receipts, q.take(1)...)
	}
	if _, err := run(l, fsm.Nack, command.Nack{ConsumerKey: q.key, Receipts: receipts}); api.CodeOf(err) != api.ErrTooLarge {
		t.Fatalf("got %v", err)
	}
	q.nack(receipts[:len(receipts)/2], 0)
	q.nack(receipts[len(receipts)/2:], 0)
	if got := q.report(q.key).Queue.DeadLetters; got != len(receipts) {
		t.Fatalf("%d dead letters", got)
	}
}

func TestACommandThatChangesManyConsumersShowsItsProgress(t *testing.T) {
	l := withTopic(t, api.TopicSettings{})
	const readers = 20
	for _, name := range numberedKeys(readers) {
		mustRun(l, fsm.Declare, command.Declare{ConsumerKey: api.ConsumerKey{Type: api.Group, Name: name}, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}}})
	}
	before := l.m.Steps()
	mustRun(l, fsm.DeleteTopic, command.DeleteTopic{Topic: "t"})
	if steps := l.m.Steps() - before; steps < readers {
		t.Fatalf("%d steps, so a leader would count as stuck", steps)
	}
}

func TestAReceiveChargesItsLookupsOfRetriesInOtherPartitions(t *testing.T) {
	const partitions = 256
	l := newLeader(t, 0)
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t", TopicSettings: api.TopicSettings{Partitions: partitions}})
	q := newWorkQueue(l, api.ConsumerSettings{OrderedByKey: new(true)})
	var failing api.Commit
	for p, key := range numberedKeys(partitions) {
		failing.Records = append(failing.Records, api.Draft{Topic: "t", Key: "failing " + key, Partition: &p})
	}
	_, _ = l.commit(failing)
	q.nack(q.take(partitions), time.Hour)

	q.add("t", numberedKeys(1000)...)
	first := len(q.take(1000))
	if first > int(log.NewBudget())/partitions+1 {
		t.Fatalf("one receive looked in %d partitions for each of %d keys", partitions, first)
	}
	if rest := len(q.take(1000)); first+rest != 1000 {
		t.Fatalf("two receives got %d and %d records", first, rest)
	}
}
