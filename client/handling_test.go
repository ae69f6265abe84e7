package client_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
)

func (e *env) records(topic string) int { return int(testkit.Must(e.c.Topic(e.ctx, topic)).Records) }

// writers are the ways in which a function can write, given only a context.
var writers = map[string]func(ctx context.Context, c *client.Client, topic, id string) error{
	"Append": func(ctx context.Context, c *client.Client, topic, _ string) error {
		return errOf(c.Append(ctx, topic, api.Draft{}))
	},
	"Commit": func(ctx context.Context, c *client.Client, topic, _ string) error {
		return errOf(c.Commit(ctx, api.Commit{Records: []api.Draft{{Topic: topic}}}))
	},
	"Transact": func(ctx context.Context, c *client.Client, topic, _ string) error {
		return errOf(c.Transact(ctx, func(tx *client.Tx) error { return tx.Append(topic, api.Draft{}) }))
	},
	"TransactOnce": func(ctx context.Context, c *client.Client, topic, id string) error {
		return errOf(c.TransactOnce(ctx, topic+id, func(tx *client.Tx) error { return tx.Append(topic, api.Draft{}) }))
	},
}

// transactional defines each kind of consumer whose handlers have a transaction.
var transactional = map[string]func(e *env, cfg client.ConsumerConfig, h handler) *client.Consumer{
	"tables": func(e *env, cfg client.ConsumerConfig, h handler) *client.Consumer {
		return client.Project(e.c, e.name("c"), client.Tables(), cfg, h)
	},
	"own writes": func(e *env, cfg client.ConsumerConfig, h handler) *client.Consumer {
		return client.Project(e.c, e.name("c"), client.OwnWrites(nil), cfg, h)
	},
	"route": func(e *env, cfg client.ConsumerConfig, h handler) *client.Consumer {
		return client.Route(e.c, e.name("c"), cfg, h)
	},
	"queue": func(e *env, cfg client.ConsumerConfig, h handler) *client.Consumer {
		return client.Work(e.c, e.name("c"), cfg, h)
	},
}

func TestAWriteWithAHandlersContextHappensOnceWithItsRecord(t *testing.T) {
	t.Parallel()
	for kind, define := range transactional {
		for way, write := range writers {
			t.Run(kind+"/"+way, func(t *testing.T) {
				e := newEnv(t, embedded())
				in, out := e.topic("in", 2), e.topic("out", 1)
				e.fill(in, 6, 3)
				consumer := define(e, reading(in), onAdded(func(ctx context.Context, ev added) error {
					if err := write(ctx, e.c, out, ev.ID()); err != nil || ev.Attempt > 1 {
						return err
					}
					return errBoom
				}))
				e.run(consumer)
				e.caughtUp(consumer)
				if consumer.Key().Type == api.Projection {
					e.ok(consumer.Rebuild(e.ctx, api.Rebuild{}))
					e.reaches(consumer, api.Running)
				}
				e.equal(e.records(out), 6)
			})
		}
	}
}

func TestAKeyInAHandlerIsSharedWithOtherRecordsAndCallers(t *testing.T) {
	t.Parallel()
	for kind, define := range transactional {
		t.Run(kind, func(t *testing.T) {
			e := newEnv(t, embedded())
			in, out := e.topic("in", 4), e.topic("out", 1)
			write := func(ctx context.Context, n int) error { return writers["TransactOnce"](ctx, e.c, out, fmt.Sprint(n%3)) }
			e.ok(write(e.ctx, 0))
			e.fill(in, 24, 8)
			cfg := reading(in)
			cfg.MaxAttempts = 1
			consumer := define(e, cfg, onAdded(func(ctx context.Context, ev added) error {
				return errors.Join(write(ctx, ev.Data.N), write(ctx, ev.Data.N))
			}))
			e.run(consumer)
			e.caughtUp(consumer)
			e.ok(write(e.ctx, 1))
			e.equal([]any{e.records(out), testkit.Must(consumer.Report(e.ctx)).LastError}, []any{3, ""})
		})
	}
}

func TestAWriteThatCannotJoinItsHandlerIsRefused(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	in, out, table := e.topic("in", 1), e.topic("out", 1), client.NewTable[int](e.c, e.name("rows"))
	e.fill(in, 1, 1)
	records := []api.Draft{{Topic: out}}
	other := e.through(passThrough)
	contexts := make(chan context.Context, 1)
	refused := func(what string, err error) {
		if !errors.Is(err, api.ErrInvalid) || !strings.Contains(err.Error(), "client.Outside") {
			e.Errorf("%s: got %v, want a refusal that names the way out", what, err)
		}
	}
	tables := client.Project(e.c, e.name("p"), client.Tables(table), reading(in), onAdded(func(ctx context.Context, _ added) error {
		refused("conditions", errOf(e.c.Commit(ctx, api.Commit{Records: records, Conditions: []api.Condition{{Topic: out}}})))
		refused("a commit's key", errOf(e.c.Commit(ctx, api.Commit{Records: records, IdempotencyKey: out})))
		refused("another client", errOf(other.Append(ctx, out, api.Draft{})))
		if _, err := e.c.TransactOnce(ctx, out, func(tx *client.Tx) error { return table.In(tx).Put("k", 1) }); !errors.Is(err, api.ErrInvalid) {
			e.Errorf("a row under a key: got %v, want a refusal", err)
		}
		err := writers["TransactOnce"](ctx, e.c, out, "first")
		refused("a second key", writers["TransactOnce"](ctx, e.c, out, "second"))
		contexts <- context.WithoutCancel(ctx)
		return err
	}))
	view := client.Project(e.c, e.name("v"), client.InMemory(client.NewView(func() *int { return nil })), reading(in),
		client.On(func(ctx context.Context, _ *int, _ added) error {
			for way, write := range writers {
				refused(way+" in a view", write(ctx, e.c, out, "view"))
			}
			return errOf(e.c.Append(client.Outside(ctx), out, api.Draft{}))
		}))
	e.run(tables, view)
	e.caughtUp(tables)
	e.caughtUp(view)
	refused("after the handler", errOf(e.c.Append(receive(e, contexts), out, api.Draft{})))
	e.equal([]int{e.records(out), len(rows(e, table))}, []int{2, 0})
}

func TestATransactionRefusesToLoadByAnEmptyKey(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic := e.topic("t", 1)
	e.fill(topic, 3, 3)
	testkit.Must(e.c.Transact(e.ctx, func(tx *client.Tx) error {
		e.is(errOf(collect(tx.Read(e.ctx, client.Query{Topic: topic, Key: ""}))), api.ErrInvalid)
		e.is(errOf(collect(tx.Read(e.ctx, client.Query{Topic: topic, Key: "", Types: []string{"added"}}))), api.ErrInvalid)
		e.is(errOf(tx.Latest(e.ctx, topic, "")), api.ErrInvalid)
		e.is(errOf(collect(tx.Read(e.ctx, client.Query{Topic: topic, Key: "k0", AllKeys: true}))), api.ErrInvalid)
		e.equal(len(testkit.Must(collect(tx.Read(e.ctx, client.Query{Topic: topic, AllKeys: true})))), 3)
		return nil
	}))
}

func TestAHandlerThatTypesExcludesIsRefused(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	cfg := reading(e.topic("t", 1))
	cfg.Types = []string{"removed"}
	for _, define := range transactional {
		e.is(define(e, cfg, onAdded(new(trail).add)).Declare(e.ctx), api.ErrInvalid)
	}
}
