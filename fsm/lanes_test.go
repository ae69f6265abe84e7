package fsm_test

import (
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/log"
)

func TestAnUpgradeJoinsLanesWhoseCheckpointsDiffer(t *testing.T) {
	l := newFormat1Leader(t, 5)
	key := api.ConsumerKey{Type: api.Group, Name: "g"}
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "a", TopicSettings: api.TopicSettings{Partitions: 1}})
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "b", TopicSettings: api.TopicSettings{Partitions: 2}})
	mustRun(l, fsm.Declare, command.Declare{ConsumerKey: key, ConsumerSettings: api.ConsumerSettings{Topics: []string{"a", "b"}}})
	poll := func(instance string, limit int) reads.PollReply {
		reply, err := l.poll(command.Poll{ConsumerKey: key, Instance: instance, Limit: limit})
		testkit.Check(t, err)
		return reply
	}
	commit := func(c api.Commit) {
		if _, err := l.commit(c); err != nil {
			t.Fatal(err)
		}
	}
	var applied []api.Position
	apply := func(page reads.PollReply) {
		if len(page.Leases) > 0 {
			commit(api.Commit{Checkpoints: page.Leases})
		}
		applied = append(applied, positions(page.Records.Decode())...)
	}
	for _, instance := range []string{"A", "B", "A", "B"} {
		poll(instance, 0)
	}
	for range 4 {
		commit(api.Commit{Records: []api.Draft{{Topic: "a"}, {Topic: "b", Partition: new(1)}}})
	}

	// The owner of b is ahead of the owner of a, and each has an uncommitted page.
	apply(poll("B", 2))
	pages := []reads.PollReply{poll("A", 1), poll("B", 1)}
	mustRun(l, fsm.Upgrade, fsm.Features)
	for _, page := range pages {
		apply(page)
	}
	for _, instance := range []string{"A", "B", "A", "B"} {
		apply(poll(instance, 0))
	}
	if want := []api.Position{2, 4, 1, 6, 3, 5, 7, 8}; !slices.Equal(applied, want) {
		t.Fatalf("applied %v, want %v", applied, want)
	}
}

func TestASingleOwnersCommitReadsABoundedNumberOfRecords(t *testing.T) {
	l := newLeader(t, 0)
	key := api.ConsumerKey{Type: api.Group, Name: "g"}
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "a", TopicSettings: api.TopicSettings{Partitions: 2}})
	mustRun(l, fsm.Declare, command.Declare{ConsumerKey: key, ConsumerSettings: api.ConsumerSettings{
		Topics: []string{"a"}, Types: []string{"x"}, Distribution: api.SingleOwner,
	}})
	var last api.Committed
	// The partitions alternate, so the type index does not help.
	pairs := slices.Repeat([]api.Draft{{Topic: "a", Partition: new(0)}, {Topic: "a", Partition: new(1), Type: "x"}}, 5000)
	for _, records := range append(
		slices.Repeat([][]api.Draft{pairs}, int(log.NewBudget())/5000+1),
		[]api.Draft{{Topic: "a", Partition: new(0), Type: "x"}, {Topic: "a", Partition: new(1), Type: "x"}},
	) {
		var refusal *api.Error
		if last, refusal = l.commit(api.Commit{Records: records}); refusal != nil {
			t.Fatal(refusal)
		}
	}
	page, err := l.poll(command.Poll{ConsumerKey: key, Instance: "A"})
	testkit.Check(t, err)
	page.Leases[1].To = last.Last
	if _, err := l.commit(api.Commit{Checkpoints: page.Leases[1:]}); err != nil {
		t.Fatalf("it read as far as the record that was left behind: %v", err)
	}
	if left := l.report(key).Topics[0].Partitions[0]; left.Checkpoint != 0 {
		t.Fatalf("the partition that was left behind moved to %d", left.Checkpoint)
	}
}
