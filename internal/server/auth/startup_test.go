package auth_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
)

type deposited struct{ Cents int64 }

func (deposited) EventType() string { return "deposited" }

// This is the README's program, under the token of the deployment guide.
func TestAnApplicationsTokenRunsItsStartUpCode(t *testing.T) {
	n := startNode(t)
	c := n.connect(api.Rights{Append: only("a.*"), Consume: only("a.*")})
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()

	_, err := c.DeclareTopic(ctx, "a.events", api.TopicSettings{})
	testkit.Check(t, err)
	table := client.NewTable[int64](c, "a.balances")
	balances := client.Project(c, "balances", client.Tables(table), client.ConsumerConfig{Topics: only("a.events")},
		client.On(func(ctx context.Context, tx *client.Tx, e client.Event[deposited]) error {
			return table.In(tx).Update(ctx, e.Key, func(cents int64) int64 { return cents + e.Data.Cents })
		}))
	running.Go(func() { n.want("run", client.Run(ctx, balances), nil) })
	position, err := c.Append(ctx, "a.events", client.NewEvent("account-7", deposited{500}))
	testkit.Check(t, err)
	testkit.Check(t, balances.Wait(ctx, position))
	if cents, _, err := table.Get(ctx, "account-7"); cents != 500 || err != nil {
		t.Errorf("got %d, %v", cents, err)
	}
}

func TestWithoutAdminATopicIsDeclaredOnlyAsItIs(t *testing.T) {
	n := startNode(t)
	day := api.Retention{MaxAge: new(24 * time.Hour)}
	asItIs := api.TopicSettings{Partitions: 1, Kind: api.Events, Retention: day}
	_, err := n.embedded.DeclareTopic(t.Context(), "a.events", asItIs)
	testkit.Check(t, err)

	reader, writer := n.connect(api.Rights{Read: only("a.*")}), n.connect(api.Rights{Append: only("a.*")})
	for c, records := range map[*client.Client]int64{reader: 1, writer: 0} {
		for topic, changes := range map[string][]api.TopicSettings{
			"a.events": {{Partitions: 2}, {Kind: api.ReadModel}, {Retention: api.Retention{MaxAge: new(time.Hour)}}, {Retention: api.Retention{MaxAge: new(time.Duration)}}},
			"a.new":    {{}},
			"b.events": {{}},
		} {
			for _, s := range changes {
				_, err := c.DeclareTopic(t.Context(), topic, s)
				n.want("a change to "+topic, err, api.ErrForbidden)
			}
		}
		got, err := c.DeclareTopic(t.Context(), "a.events", asItIs)
		if err != nil || got.Partitions != 1 || *got.Retention.MaxAge != *day.MaxAge || got.Records != records {
			t.Errorf("got %+v, %v; want %d records shown", got, err, records)
		}
	}
	_, err = n.embedded.Topic(t.Context(), "a.new")
	n.want("the topic that was refused", err, api.ErrTopicNotFound)
}
