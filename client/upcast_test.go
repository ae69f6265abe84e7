package client_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

// These are the earlier forms of Added, oldest first.
type (
	addedHundreds struct{ Hundreds int }
	addedTens     struct{ Tens int }
)

func (addedHundreds) EventType() string { return "added-hundreds" }
func (addedTens) EventType() string     { return "added-tens" }

func hundredsToTens(old addedHundreds) (*addedTens, error) {
	if old.Hundreds < 0 {
		return nil, errors.New("negative")
	}
	return &addedTens{old.Hundreds * 10}, nil
}

func tensToAdded(old addedTens) (Added, error) { return Added{old.Tens * 10}, nil }

// program returns a new client of the shared cluster, as a program that has just started.
func program(e *env) *client.Client {
	c := testkit.Must(client.Connect(client.Config{Addrs: cluster().Addrs()}))
	e.Cleanup(func() { e.ok(c.Close()) })
	return c
}

func upcastingProgram(e *env) *client.Client {
	c := program(e)
	e.ok(errors.Join(client.Upcast(c, tensToAdded), client.Upcast(c, hundredsToTens)))
	return c
}

// everyForm appends events that add up to 321, and returns their topic.
func everyForm(e *env) string {
	topic := e.topic("t", 1)
	e.append(topic, client.NewEvent("k", addedHundreds{3}), client.NewEvent("k", addedTens{2}), client.NewEvent("k", Added{1}))
	return topic
}

func TestEveryTypedReaderAppliesTheChain(t *testing.T) {
	t.Parallel()
	e := newEnv(t, cluster().Client())
	c, topic := logdtest.Flaky(t, upcastingProgram(e)), everyForm(e)
	cfg := reading(topic)
	cfg.Types, cfg.StrictDecoding = []string{"added"}, true

	table, view := client.NewTable[int](c, e.name("sums")), client.NewView(func() *int { return new(int) })
	routed, worked := e.topic("routed", 1), e.topic("worked", 1)
	forwardTo := func(topic string) handler {
		return client.On(func(_ context.Context, tx *client.Tx, ev added) error {
			return tx.Append(topic, api.Draft{Key: ev.Key, Type: ev.Type, Value: ev.Value})
		})
	}
	consumers := []*client.Consumer{
		client.Project(c, e.name("table"), client.Tables(table), cfg, client.On(func(ctx context.Context, tx *client.Tx, ev added) error {
			return table.In(tx).Update(ctx, ev.Key, func(n int) int { return n + ev.Data.N })
		})),
		client.Project(c, e.name("view"), client.InMemory(view), cfg, client.On(func(_ context.Context, sum *int, ev added) error {
			*sum += ev.Data.N
			return nil
		})),
		client.Route(c, e.name("route"), cfg, forwardTo(routed)),
		client.Work(c, e.name("queue"), cfg, forwardTo(worked)),
	}
	e.run(consumers...)
	for _, consumer := range consumers {
		e.caughtUp(consumer)
	}
	e.equal(rows(e, table), map[string]int{"k": 321})
	view.Read(func(sum *int) { e.equal(*sum, 321) })
	newSums(e.c, client.AggregateConfig{Topic: routed}).loads(e, 321, 3)
	newSums(e.c, client.AggregateConfig{Topic: worked}).loads(e, 321, 3)
	newSums(c, client.AggregateConfig{Topic: topic}).loads(e, 321, 3)

	var tens []int
	for _, r := range testkit.Must(collect(c.Read(e.ctx, client.Query{Topic: topic}))) {
		ev, ok, err := client.Decode[addedTens](c, r)
		if e.ok(err); ok {
			tens = append(tens, ev.Tens)
		}
	}
	e.equal(tens, []int{30, 2})
}

func TestARedrivenLetterIsUpcast(t *testing.T) {
	t.Parallel()
	e := newEnv(t, cluster().Client())
	topic := e.topic("t", 1)
	e.append(topic, client.NewEvent("k", addedTens{2}))
	old := client.Work(program(e), e.name("queue"), reading(topic),
		client.On(func(context.Context, *client.Tx, client.Event[addedTens]) error { return errors.New("a bug") }))
	stop := e.run(old)
	e.caughtUp(old)
	stop()

	got := make(chan Added, 1)
	fixed := client.Work(upcastingProgram(e), e.name("queue"), reading(topic), onAdded(func(_ context.Context, ev added) error {
		got <- ev.Data
		return nil
	}))
	e.run(fixed)
	testkit.Must(fixed.Redrive(e.ctx))
	e.equal(receive(e, got), Added{20})
}

func TestALaterUpcasterNeverSkipsRecordsSilently(t *testing.T) {
	t.Parallel()
	for _, types := range [][]string{nil, {"added"}} {
		e := newEnv(t, cluster().Client())
		cfg, first := reading(everyForm(e)), program(e)
		cfg.Types = types
		before, _ := e.counter(first, cfg, nil)
		e.is(client.Upcast(first, tensToAdded), api.ErrInvalid)
		stop := e.run(before)
		e.caughtUp(before)
		stop()

		refused, _ := e.counter(upcastingProgram(e), cfg, nil)
		e.is(refused.Declare(e.ctx), api.ErrInvalid)
		cfg.Version = 2
		c := upcastingProgram(e)
		rebuilt, counts := e.counter(c, cfg, nil)
		e.run(rebuilt)
		e.until(rebuilt, func(api.Report) bool { return rows(e, counts)["k"] == 3 })
	}
}

func TestAnUpcasterReplacesAHandlerWithoutANewVersion(t *testing.T) {
	t.Parallel()
	e := newEnv(t, cluster().Client())
	cfg, onNew := reading(everyForm(e)), onAdded(func(context.Context, added) error { return nil })
	cfg.Types = []string{"added", "added-tens"}
	onOld := client.On(func(context.Context, *client.Tx, client.Event[addedTens]) error { return nil })
	e.ok(client.Route(program(e), e.name("route"), cfg, onNew, onOld).Declare(e.ctx))

	c := program(e)
	e.ok(client.Upcast(c, tensToAdded))
	cfg.Types = []string{"added"}
	e.ok(client.Route(c, e.name("route"), cfg, onNew).Declare(e.ctx))
}

func TestUpcastRefusesCyclesAndDuplicates(t *testing.T) {
	t.Parallel()
	e := newEnv(t, cluster().Client())
	c := upcastingProgram(e)
	e.is(client.Upcast(c, func(addedHundreds) (Added, error) { return Added{}, nil }), api.ErrInvalid)
	e.is(client.Upcast(c, func(Added) (addedHundreds, error) { return addedHundreds{}, nil }), api.ErrInvalid)
	e.is(client.Upcast(c, func(ev Added) (Added, error) { return ev, nil }), api.ErrInvalid)
	e.is(client.Upcast[Added, Removed](c, nil), api.ErrInvalid)

	_, _, err := client.Decode[Added](c, api.Record{Type: "added-hundreds", Value: []byte(`{"Hundreds":-1}`)})
	if err == nil || !strings.Contains(err.Error(), `upcast "added-hundreds" to "added-tens": negative`) {
		t.Fatalf("got %v", err)
	}
	ev, ok, err := client.Decode[Added](c, api.Record{Type: "added-hundreds", Tombstone: true})
	e.equal([]any{ev, ok, err}, []any{Added{}, true, nil})
}
