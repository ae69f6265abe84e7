package client_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit"
)

func TestARebuildThatWouldReadDifferentDataIsRefused(t *testing.T) {
	t.Parallel()
	type reader struct {
		*env
		ctx    context.Context
		tx     *client.Tx
		limits *client.Table[int]
		query  client.Query
	}
	for name, read := range map[string]func(r reader) error{
		"tx.Read":      func(r reader) error { return errOf(collect(r.tx.Read(r.ctx, r.query))) },
		"tx.Latest":    func(r reader) error { return errOf(r.tx.Latest(r.ctx, r.query.Topic, "k")) },
		"TableTx.Get":  func(r reader) error { _, _, err := r.limits.In(r.tx).Get(r.ctx, "k"); return err },
		"TableTx.List": func(r reader) error { return errOf(collect(r.limits.In(r.tx).List(r.ctx, ""))) },
		"Table.Get":    func(r reader) error { _, _, err := r.limits.Get(r.ctx, "k"); return err },
		"Table.List":   func(r reader) error { return errOf(collect(r.limits.List(r.ctx, ""))) },
		"Read":         func(r reader) error { return errOf(collect(r.c.Read(r.ctx, r.query))) },
		"Page":         func(r reader) error { return errOf(r.c.Page(r.ctx, r.query)) },
		"Follow":       func(r reader) error { return errOf(collect(r.c.Follow(r.ctx, r.query))) },
		"Latest":       func(r reader) error { return errOf(r.c.Latest(r.ctx, r.query.Topic, "k")) },
		"Record": func(r reader) error {
			return errOf(r.c.Record(r.ctx, r.query.Topic, testkit.Must(r.c.Topic(r.ctx, r.query.Topic)).HighWaterMark))
		},
		"State": func(r reader) error { return errOf(collect(r.c.State(r.ctx, r.query.Topic, ""))) },
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t, embedded())
			topic, limits := e.topic("t", 1), e.table("limits")
			e.append(limits.Name(), api.Draft{Key: "k", Value: []byte("1")})
			e.fill(topic, 2, 1)
			define := func(cfg client.ConsumerConfig) *client.Consumer {
				return client.Project(e.c, e.name("p"), client.OwnWrites(nil), cfg, client.On(func(ctx context.Context, tx *client.Tx, _ added) error {
					return read(reader{e, ctx, tx, limits, client.Query{Topic: limits.Name(), Key: "k", Limit: 1}})
				}))
			}
			cfg := reading(topic)
			before := e.catchUp(define(cfg))
			err := define(cfg).Rebuild(e.ctx, api.Rebuild{Force: true})
			e.is(err, api.ErrWrongState)
			e.equal(strings.Contains(err.Error(), limits.Name()), true)
			cfg.Version = 2
			e.is(define(cfg).Declare(e.ctx), api.ErrWrongState)
			e.equal(testkit.Must(define(cfg).Report(e.ctx)).Generation, before.Generation)
			e.equal(before.Consulted, []string{limits.Name()})
			cfg.ReadAgain = true
			e.equal(e.catchUp(define(cfg)).Settings.Version, 2)
		})
	}
}

func TestAReadUpToTheCurrentRecordGivesTheSameRowsInARebuild(t *testing.T) {
	both(t, func(e *env) {
		topic, limits := e.topic("t", 2), e.topic("limits", 2)
		table := client.NewTable[int](e.c, e.name("rows"))
		projection := client.Project(e.c, e.name("p"), client.Tables(table), reading(topic), client.On(func(ctx context.Context, tx *client.Tx, ev added) error {
			all, err := collect(tx.Read(ctx, client.Query{Topic: limits, Key: "k", Until: ev.Position}))
			last, unread := collect(tx.Read(ctx, client.Query{Topic: limits, Key: "k", Start: api.From(ev.Position), Reverse: true, Limit: 1}))
			if err = errors.Join(err, unread); err == nil && last[0].Position != all[len(all)-1].Position {
				err = errBoom
			}
			return errors.Join(err, table.In(tx).Put(ev.Key, len(all)))
		}))
		e.run(projection)
		for _, key := range []string{"a", "b", "c"} {
			e.append(limits, api.Draft{Key: "k"})
			e.append(topic, client.NewEvent(key, Added{}))
		}
		e.caughtUp(projection)
		e.append(limits, api.Draft{Key: "k"})
		e.ok(projection.Rebuild(e.ctx, api.Rebuild{}))
		e.reaches(projection, api.Running)
		e.equal(rows(e, table), map[string]int{"a": 1, "b": 2, "c": 3})

		// What it read may be gone by the time that a rebuild gets there.
		testkit.Must(e.c.DeclareTopic(e.ctx, limits, api.TopicSettings{Retention: api.Retention{MaxAge: new(time.Hour)}}))
		e.is(projection.Rebuild(e.ctx, api.Rebuild{}), api.ErrWrongState)
		e.ok(projection.Delete(e.ctx))
		e.is(projection.Declare(e.ctx), api.ErrWrongState)
	})
}

func TestAConditionOnAnotherTopicCountsAsARead(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic, other := e.topic("t", 1), e.topic("other", 1)
	e.fill(topic, 1, 1)
	projection, _ := e.counter(e.c, reading(topic), nil)
	e.ok(projection.Declare(e.ctx))
	page := testkit.Must(wire.Poll.Call(e.ctx, (*rpc.Conn)(e.c), &wire.PollRequest{ConsumerKey: projection.Key(), Instance: "i"}))
	testkit.Must(e.c.Commit(e.ctx, api.Commit{Checkpoints: page.Leases, Conditions: []api.Condition{{Topic: other, Key: "k"}}}))
	e.is(projection.Rebuild(e.ctx, api.Rebuild{}), api.ErrWrongState)
}

func TestAViewMayReadOnlyWhatItsNextStartWouldToo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ past, again, ok bool }{"now": {}, "the past": {past: true, ok: true}, "by name": {again: true, ok: true}} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t, embedded())
			cfg := reading(e.topic("t", 1))
			cfg.ReadAgain = c.again
			view := client.Project(e.c, e.name("v"), client.InMemory(client.NewView(func() *int { return nil })), cfg,
				client.On(func(ctx context.Context, _ *int, ev added) error {
					q := client.Query{Topic: ev.Topic}
					if c.past {
						q.Until = ev.Position
					}
					return errOf(collect(e.c.Read(ctx, q)))
				}))
			e.run(view)
			e.equal(view.Wait(e.ctx, e.fill(cfg.Topics[0], 1, 1)) == nil, c.ok)
		})
	}
}
