package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

// archiving returns a client of a new node, and the directory that is its archive. The client gives
// up at its second failure, so that its callers meet the error.
func archiving(t *testing.T) (e *env, dir string) {
	t.Parallel()
	dir = t.TempDir()
	node := testkit.Must(logd.Open(t.Context(), logd.Config{Dir: t.TempDir(), Archive: "file://" + dir}))
	server := httptest.NewServer(node.Handler())
	c := testkit.Must(client.Connect(client.Config{Addrs: []string{server.URL}, RetryTimeout: time.Nanosecond}))
	t.Cleanup(func() {
		testkit.Check(t, errors.Join(c.Close(), node.Close()))
		server.Close()
	})
	return newEnv(t, c), dir
}

// cool moves all of a topic's records to the archive, and leaves later ones local.
func (e *env) cool(topic string) {
	e.Helper()
	limit := func(bytes int64) {
		e.ok(errOf(e.c.DeclareTopic(e.ctx, topic, api.TopicSettings{Retention: api.Retention{LocalMaxBytes: &bytes}})))
	}
	limit(1)
	testkit.Eventually(e, "the records are cold", func() bool {
		t := testkit.Must(e.c.Topic(e.ctx, topic))
		return t.Cold.Records == t.Records
	})
	limit(0)
}

func (e *env) sumOf(c *client.Client, name, topic string) *client.Aggregate[int] {
	return client.NewAggregate(c, name, client.AggregateConfig{Topic: topic}, client.Fold(func(sum *int, ev Added) { *sum += ev.N }))
}

func TestColdRecordsGiveTheAnswersThatTheyGaveBefore(t *testing.T) {
	e, _ := archiving(t)
	topic, n := e.topic("t", 3), 0
	write := func(count int) {
		drafts := make([]api.Draft, count)
		for i := range drafts {
			d := client.NewEvent(fmt.Sprint("k", n%7), Added{n})
			d.Tags, d.Headers = []string{fmt.Sprint("g", n%5)}, map[string]string{"pad": strings.Repeat(fmt.Sprint(n), 2000)}
			if d.EventTime = time.UnixMilli(int64(1 + n*37%400)); n%7 == 6 {
				d.Type = "other"
			}
			drafts[i], n = d, n+1
		}
		e.append(topic, drafts...)
	}
	for range 20 {
		write(20) // three segments in all
	}
	all := testkit.Must(collect(e.c.Read(e.ctx, client.Query{Topic: topic})))
	middle, last := all[200], all[399].Position

	answers := func(round string) map[string]any {
		got := map[string]any{}
		for name, q := range map[string]client.Query{
			"all": {}, "reverse": {Reverse: true, Start: api.From(last)}, "small pages": {MaxBytes: 100_000}, "offsets": {Offsets: true}, "key": {Key: "k2"},
			"tag": {Tags: []string{"g1"}}, "type": {Types: []string{"other"}}, "partition": {Partitions: []int{middle.Partition}},
			"position": {Start: api.From(middle.Position), Limit: 5}, "time": {Start: api.Since(middle.Time)},
		} {
			if q.Topic = topic; !q.Reverse {
				q.Until = last
			}
			got["read of "+name] = testkit.Must(collect(e.c.Read(e.ctx, q)))
		}
		got["follow"] = testkit.Must(collect(e.c.Follow(e.ctx, client.Query{Topic: topic, Limit: len(all)})))
		got["record"] = testkit.Must(e.c.Record(e.ctx, topic, middle.Position))
		got["latest"] = testkit.Must(e.c.Latest(e.ctx, topic, "k3"))
		got["seek by time"] = testkit.Must(e.c.Seek(e.ctx, topic, middle.Time, api.ByTime))
		got["seek by event time"] = testkit.Must(e.c.Seek(e.ctx, topic, time.UnixMilli(390), api.ByEventTime))
		got["aggregate"] = fmt.Sprint(e.sumOf(e.c, round, topic).Load(e.ctx, "k1"))
		for _, c := range []api.Condition{{Key: "k1"}, {Key: "new"}, {Key: "k1", After: last}, {Tags: []string{"g2"}, After: middle.Position}, {Types: []string{"other"}, Key: "k1"}} {
			c.Topic = topic
			_, err := e.c.Commit(e.ctx, api.Commit{Records: []api.Draft{{Topic: e.topic("out", 1)}}, Conditions: []api.Condition{c}})
			got[fmt.Sprintf("condition %+v", c)] = api.CodeOf(err)
		}
		return got
	}
	projection, table := e.counter(e.c, reading(topic), nil)
	stop := e.run(projection)
	e.caughtUp(projection)
	stop()
	before, counts := answers("before"), rows(e, table)

	e.cool(topic)
	for name, after := range answers("after") {
		t.Run(name, func(t *testing.T) { newEnv(t, e.c).equal(after, before[name]) })
	}
	e.ok(projection.Rebuild(e.ctx, api.Rebuild{}))
	e.run(projection)
	e.caughtUp(projection)
	e.equal(rows(e, table), counts)

	write(3) // One page has both kinds.
	mixed := testkit.Must(e.c.Page(e.ctx, client.Query{Topic: topic, Start: api.From(middle.Position)})).Records
	e.equal(len(mixed), 203)
	e.equal(mixed[:200], all[200:])
}

func TestConsumersWaitForTheArchiveAndBlameNoRecord(t *testing.T) {
	e, dir := archiving(t)
	history, orders := e.topic("history", 2), e.topic("orders", 1)
	first := e.fill(history, 10, 2)
	e.cool(history)
	e.fill(orders, 1, 1)
	segments := testkit.Must(filepath.Glob(filepath.Join(dir, "*", "cold", "segment")))[0]
	e.ok(os.Rename(segments, segments+"-away"))
	records, err := collect(e.c.Read(e.ctx, client.Query{Topic: history}))
	e.is(err, api.ErrArchiveUnavailable)
	e.equal(len(records), 0)

	var mu sync.Mutex
	failures := map[*wire.Op]int{}
	c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
		out, err := send()
		if errors.Is(err, api.ErrArchiveUnavailable) {
			mu.Lock()
			defer mu.Unlock()
			failures[req.Op]++
		}
		return out, err
	})
	once := func(topic string) client.ConsumerConfig {
		cfg := reading(topic)
		cfg.MaxAttempts = 1
		return cfg
	}
	var jobs trail
	projection, table := e.counter(c, once(history), nil)
	queue := client.Work(c, "jobs", once(history), onAdded(func(ctx context.Context, ev added) error {
		if ev.Attempt != 1 {
			t.Errorf("job %d is at attempt %d", ev.Position, ev.Attempt)
		}
		return jobs.add(ctx, ev)
	}))
	sums := make(chan int, 1)
	loader := client.Route(c, "loader", once(orders), client.On(func(ctx context.Context, tx *client.Tx, ev added) error {
		sum, _, err := e.sumOf(c, "sum", history).In(tx).Load(ctx, ev.Key)
		if err == nil {
			sums <- sum
		}
		return err
	}))
	e.run(projection, queue, loader)
	testkit.Eventually(t, "each consumer has tried again", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return min(failures[wire.Poll.Op], failures[wire.Receive.Op], failures[wire.Read.Op]+failures[wire.ReadAll.Op]) > 2
	})

	e.ok(os.Rename(segments+"-away", segments))
	for _, consumer := range []*client.Consumer{projection, queue, loader} {
		e.caughtUp(consumer)
	}
	e.equal(rows(e, table), map[string]int{"k0": 5, "k1": 5})
	e.equal(jobs.sorted(), run(first, 10))
	e.equal(receive(e, sums), 0+2+4+6+8)
}
