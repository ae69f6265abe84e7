package auth_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func (n *node) poll(key api.ConsumerKey) []api.Lease {
	n.t.Helper()
	reply, err := wire.Poll.Call(n.t.Context(), n.root, &wire.PollRequest{ConsumerKey: key, Instance: "i"})
	testkit.Check(n.t, err)
	return reply.Leases
}

func (n *node) receive(queue string) []string {
	n.t.Helper()
	reply, err := wire.Receive.Call(n.t.Context(), n.root, &wire.ReceiveRequest{ConsumerKey: key(api.Queue, queue)})
	testkit.Check(n.t, err)
	return []string{reply.Deliveries[0].Receipt}
}

func TestEachPartOfACommitIsCheckedAndOtherCommitsProceed(t *testing.T) {
	n := startNode(t)
	b := n.as(api.Rights{Append: only("a.*"), Consume: only("a.*")})
	embedded := []api.Draft{{Topic: "a.events", Value: []byte("1")}}
	forbidden := []api.Commit{
		{Records: append(embedded[:1:1], api.Draft{Topic: "b.events", Value: []byte("1")})},
		{Records: embedded, Conditions: []api.Condition{{Topic: "a.events", Key: "x"}, {Topic: "b.events", Key: "x"}}},
		{Records: embedded, Checkpoints: n.poll(key(api.Group, "b.events"))},
		{Records: embedded, Acks: n.receive("b.events")},
	}
	var mixed encoded.Batch
	for i, c := range forbidden {
		var alone encoded.Batch
		alone.Add(&c)
		_, err := wire.Commit.Call(t.Context(), b, &alone)
		n.want(fmt.Sprint("commit ", i), err, api.ErrForbidden)
		mixed.Add(&c)
		mixed.Add(&api.Commit{Records: embedded, IdempotencyKey: fmt.Sprint(i)})
	}
	mixed.Add(&api.Commit{
		Records: embedded, Conditions: []api.Condition{{Topic: "a.events", Key: "x"}},
		Checkpoints: n.poll(key(api.Group, "a.events")), Acks: n.receive("a.events"),
	})
	reply, err := wire.Commit.Call(t.Context(), b, &mixed)
	testkit.Check(t, err)
	var got []string
	for _, o := range reply.Outcomes {
		if o.Error != nil {
			got = append(got, string(o.Error.Code))
		} else {
			got = append(got, fmt.Sprint(o.First))
		}
	}
	if want := "[forbidden 3 forbidden 4 forbidden 5 forbidden 6 7]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
	if receipt, err := wire.GetReceipt.Call(t.Context(), b, &wire.ReceiptRequest{Key: "1"}); err != nil || receipt.First != 4 {
		t.Errorf("a neighbour's idempotency key gives %v, %v", receipt, err)
	}
	for _, kind := range []api.ConsumerType{api.Group, api.Queue} {
		if r, err := n.embedded.Consumer(kind, "b.events").Report(t.Context()); err != nil || *r.Topics[0].Pending != 1 {
			t.Errorf("the other %s was moved: %+v, %v", kind, r, err)
		}
	}
}

func TestADeclarationNeedsRightsOnWhatItWasAndWillBe(t *testing.T) {
	n := startNode(t)
	b := n.as(api.Rights{Consume: only("a.*"), Append: only("a.table")})
	mine := key(api.Projection, "mine")
	n.declare(b, mine, api.ConsumerSettings{Topics: only("a.events", "b.events")}, api.ErrForbidden)
	n.declare(b, mine, api.ConsumerSettings{Topics: only("a.events"), Tables: only("b.table")}, api.ErrForbidden)
	n.declare(b, mine, api.ConsumerSettings{Topics: only("a.events"), Tables: only("a.table")}, nil)
	n.declare(b, mine, api.ConsumerSettings{Topics: only("b.events"), Version: 2}, api.ErrForbidden)
	n.declare(b, key(api.Group, "b.events"), api.ConsumerSettings{Topics: only("a.events"), Version: 2}, api.ErrForbidden)

	reader := n.as(api.Rights{Consume: only("a.*")})
	_, err := wire.Poll.Call(t.Context(), reader, &wire.PollRequest{ConsumerKey: mine, Instance: "i"})
	n.want("poll without append on the tables", err, api.ErrForbidden)
	_, err = wire.Reset.Call(t.Context(), b, &wire.ResetRequest{ConsumerKey: mine, Reset: api.Reset{To: api.Latest()}})
	n.want("reset a projection without admin", err, api.ErrForbidden)
	_, err = wire.Reset.Call(t.Context(), b, &wire.ResetRequest{ConsumerKey: key(api.Group, "b.events"), Reset: api.Reset{To: api.Latest()}})
	n.want("seek in another's group", err, api.ErrForbidden)

	moved := key(api.Projection, "moved")
	n.declare(n.root, moved, api.ConsumerSettings{Topics: only("b.events"), Tables: only("b.table")}, nil)
	n.declare(n.root, moved, api.ConsumerSettings{Topics: only("a.events"), Tables: only("a.other"), Version: 2, ResetHook: new(true)}, nil)
	admin := n.as(api.Rights{Admin: only("a.*")})
	_, err = wire.Rebuild.Call(t.Context(), admin, &wire.RebuildRequest{ConsumerKey: moved, Rebuild: api.Rebuild{Version: 1}})
	n.want("roll back to another's topics", err, api.ErrForbidden)
	_, err = wire.Rebuild.Call(t.Context(), admin, &wire.RebuildRequest{ConsumerKey: moved})
	n.want("rebuild", err, nil)
}

func TestEachVersionOfAProjectionIsRunByThoseWithItsRights(t *testing.T) {
	n := startNode(t)
	p := key(api.Projection, "p")
	n.declare(n.root, p, api.ConsumerSettings{Topics: only("a.events"), Tables: only("table"), Version: 1}, nil)
	n.declare(n.root, p, api.ConsumerSettings{Topics: only("b.events"), Version: 2}, nil)
	for version, topic := range map[int]string{1: "a.events", 2: "b.events"} {
		b := n.as(api.Rights{Admin: only(topic, "table")})
		_, err := wire.Poll.Call(t.Context(), b, &wire.PollRequest{ConsumerKey: p, Instance: topic, Version: version})
		n.want("poll its own version", err, nil)
		_, err = wire.Heartbeat.Call(t.Context(), b, &wire.HeartbeatRequest{ConsumerKey: p, Instance: topic})
		n.want("its heartbeat", err, nil)
		_, err = wire.Poll.Call(t.Context(), b, &wire.PollRequest{ConsumerKey: p, Instance: "stranger", Version: 3 - version})
		n.want("poll the other version", err, api.ErrForbidden)
		_, err = wire.DeleteConsumer.Call(t.Context(), b, &p)
		n.want("delete both", err, api.ErrForbidden)
	}
}

func TestAReadIsCheckedForTheConsumersThatItNames(t *testing.T) {
	n := startNode(t)
	p := key(api.Projection, "p")
	n.declare(n.root, p, api.ConsumerSettings{Topics: only("b.events"), Tables: only("a.table")}, nil)
	lease := n.poll(p)[0].Token
	read := func(b wire.Backend, f wire.Freshness) error {
		_, err := wire.State.Call(t.Context(), b, &wire.StateRequest{Topic: "a.table", Freshness: f})
		return err
	}
	reader := n.as(api.Rights{Read: only("a.*"), Consume: only("c")})
	n.want("another's lease", read(reader, wire.Freshness{Lease: lease}), api.ErrForbidden)
	n.want("another's group", read(reader, wire.Freshness{WaitFor: "group/b.events"}), api.ErrForbidden)
	n.want("the table's projection", read(reader, wire.Freshness{WaitFor: "projection/p", MinPosition: 1}), nil)
	owner := n.as(api.Rights{Read: only("a.table"), Append: only("a.table"), Consume: only("b.events")})
	n.want("its own lease", read(owner, wire.Freshness{Lease: lease}), nil)
}

func TestDeadLettersOfAFormerTopicStayWithItsReaders(t *testing.T) {
	n := startNode(t)
	queue := key(api.Queue, "b.events")
	n.declare(n.root, queue, api.ConsumerSettings{MaxAttempts: 1}, nil)
	_, err := wire.Nack.Call(t.Context(), n.root, &wire.NackRequest{ConsumerKey: queue, Receipts: n.receive(queue.Name)})
	testkit.Check(t, err)
	n.declare(n.root, queue, api.ConsumerSettings{Topics: only("a.events"), Version: 2}, nil)
	_, err = wire.DeadLetters.Call(t.Context(), n.as(api.Rights{Consume: only("a.*")}), &wire.ListRequest{ConsumerKey: queue})
	n.want("dead letters", err, api.ErrForbidden)

	all := &wire.DeadLettersRequest{ConsumerKey: queue}
	for _, op := range []wire.Typed[wire.DeadLettersRequest, wire.Count]{wire.Redrive, wire.PurgeDeadLetters} {
		_, err = op.Call(t.Context(), n.as(api.Rights{Admin: only("a.*")}), all)
		n.want(op.Name, err, api.ErrForbidden)
	}
	if purged, err := wire.PurgeDeadLetters.Call(t.Context(), n.as(api.Rights{Admin: only("a.*", "b.*")}), all); err != nil || purged.Count != 1 {
		t.Errorf("with the rights on both: %+v, %v", purged, err)
	}
}

func TestListingsShowOnlyWhatTheTokenCovers(t *testing.T) {
	n := startNode(t)
	n.declare(n.root, key(api.Group, "both"), api.ConsumerSettings{Topics: only("a.events", "b.events")}, nil)
	for _, name := range []string{"a.events", "b.events", "both"} {
		n.poll(key(api.Group, name))
	}
	c := n.connect(api.Rights{Consume: only("a.*")})
	topics, err := c.Topics(t.Context())
	if err != nil || len(topics) != 1 || topics[0].Name != "a.events" || len(topics[0].SlowestConsumers) != 2 {
		t.Errorf("topics: %+v, %v", topics, err)
	}
	if topic, err := c.Topic(t.Context(), "a.events"); err != nil || len(topic.SlowestConsumers) != 2 {
		t.Errorf("topic: %+v, %v", topic, err)
	}
	reports, err := c.Consumers(t.Context())
	if err != nil || len(reports) != 2 || reports[0].Name != "a.events" || reports[1].Name != "a.events" {
		t.Errorf("consumers: %+v, %v", reports, err)
	}
	instances, err := c.Instances(t.Context())
	if err != nil || len(instances) != 1 || fmt.Sprint(instances[0].Consumers) != "[group/a.events]" || len(instances[0].Partitions) != 1 {
		t.Errorf("instances: %+v, %v", instances, err)
	}
	if instances, err := n.connect(api.Rights{Consume: only("c")}).Instances(t.Context()); err != nil || len(instances) != 0 {
		t.Errorf("a stranger's instances: %+v, %v", instances, err)
	}
}

func (n *node) connect(rights api.Rights) *client.Client {
	c, err := client.Connect(client.Config{Addrs: only(n.url), Token: n.secret(rights), Logger: slog.New(slog.NewTextHandler(n.t.Output(), nil))})
	testkit.Check(n.t, err)
	n.t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestAnApplicationRunsEveryKindOfConsumerWithoutAdmin(t *testing.T) {
	n := startNode(t)
	c := n.connect(api.Rights{Append: only("a.*"), Consume: only("a.*")})
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()

	done, err := c.TransactOnce(ctx, "once", func(tx *client.Tx) error {
		for _, err := range tx.Read(ctx, client.Query{Topic: "a.events", Key: "k"}) {
			if err != nil {
				return err
			}
		}
		return tx.Append("a.events", api.Draft{Key: "k", Value: []byte("2")})
	})
	testkit.Check(t, err)

	cfg := client.ConsumerConfig{Topics: only("a.events"), Start: api.Earliest(), Backoff: api.Backoff{Initial: time.Millisecond}}
	failsOnce := func() client.Handler[*client.Tx] {
		first := make(chan error, 1)
		first <- fmt.Errorf("the first try")
		close(first)
		return client.OnRecord(func(context.Context, *client.Tx, client.Message) error { return <-first })
	}
	table := client.NewTable[int](c, "a.counts")
	view := client.NewView(func() *int { return new(int) })
	consumers := []*client.Consumer{
		client.Project(c, "counts", client.Tables(table), cfg, client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
			return table.In(tx).Update(ctx, m.Key, func(n int) int { return n + 1 })
		})),
		client.Project(c, "view", client.InMemory(view), cfg, client.OnRecord(func(context.Context, *int, client.Message) error { return nil })),
		client.Project(c, "own", client.OwnWrites(func(context.Context) error { return nil }), cfg, failsOnce()),
		client.Route(c, "route", cfg, failsOnce()),
		client.Work(c, "work", cfg, failsOnce()),
	}
	running.Go(func() { n.want("run", client.Run(ctx, consumers...), nil) })
	for _, consumer := range consumers {
		testkit.Check(t, consumer.Wait(ctx, done.Last))
	}
	if count, _, err := table.Get(ctx, "k"); count != 2 || err != nil {
		t.Errorf("the table has %d, %v", count, err)
	}

	group, err := c.Join(ctx, "mine", cfg, client.CommitManually)
	testkit.Check(t, err)
	for range 2 {
		if messages, err := group.Poll(ctx, time.Minute); len(messages) != 2 || err != nil {
			t.Fatalf("the group got %d records, %v", len(messages), err)
		}
		testkit.Check(t, group.Commit(ctx))
		testkit.Check(t, group.Seek(ctx, api.Earliest()))
	}
	testkit.Check(t, group.Close())
}
