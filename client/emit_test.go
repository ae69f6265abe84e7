package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

// Removed is a second type of event.
type Removed struct{ N int }

func (Removed) EventType() string { return "removed" }

// emitter counts records by key, and emits each to out.
type emitter struct {
	*env
	out    string
	counts *client.Table[int]
}

func (e *env) emitter() emitter {
	return emitter{e, e.topic("out", 1), client.NewTable[int](e.c, e.name("counts"))}
}

func (p emitter) emit(ctx context.Context, tx *client.Tx, m client.Message) error {
	return errors.Join(
		p.counts.In(tx).Update(ctx, m.Key, func(n int) int { return n + 1 }),
		tx.Append(p.out, api.Draft{Value: m.Value}))
}

func emitOn[T client.Typed](p emitter) handler {
	return client.On(func(ctx context.Context, tx *client.Tx, ev client.Event[T]) error { return p.emit(ctx, tx, ev.Message) })
}

func (p emitter) define(version int, cfg client.ConsumerConfig, handlers ...handler) *client.Consumer {
	cfg.Version = version
	return client.Project(p.c, p.name("p"), client.Tables(p.counts), cfg, handlers...)
}

// catchUp runs an instance until it has applied everything, and its rebuild is over.
func (e *env) catchUp(c *client.Consumer) api.Report {
	e.Helper()
	defer e.run(c)()
	e.reaches(c, api.Running)
	e.caughtUp(c)
	return testkit.Must(c.Report(e.ctx))
}

func TestAProjectionThatIsDeletedAndStartedAgainEmitsNothingTwice(t *testing.T) {
	both(t, func(e *env) {
		topic, p := e.topic("t", 4), e.emitter()
		projection := p.define(1, reading(topic), emitOn[Added](p))
		for round := 1; round <= 3; round++ {
			e.fill(topic, 10, 5)
			e.catchUp(projection)
			e.equal([]int{e.records(p.out), rows(e, p.counts)["k0"]}, []int{10 * round, 2 * round})
			e.ok(projection.Delete(e.ctx))
			if round == 2 {
				e.ok(e.c.DeleteTopic(e.ctx, p.counts.Name()))
			}
		}
	})
}

func TestATopicThatAProjectionDropsAndReadsAgainEmitsNothingTwice(t *testing.T) {
	both(t, func(e *env) {
		a, b, p := e.topic("a", 2), e.topic("b", 3), e.emitter()
		e.fill(b, 10, 5)
		e.catchUp(p.define(1, reading(a, b), emitOn[Added](p)))
		e.catchUp(p.define(2, reading(a), emitOn[Added](p)))
		e.fill(b, 3, 3)
		e.catchUp(p.define(3, reading(a, b), emitOn[Added](p)))
		e.equal(e.records(p.out), 13)
	})
}

func TestASkippedRecordIsEmittedOnceByTheRebuildThatAppliesIt(t *testing.T) {
	both(t, func(e *env) {
		topic, p := e.topic("t", 2), e.emitter()
		cfg := reading(topic)
		cfg.OnPoison, cfg.MaxAttempts = api.PolicySkip, 1
		failingAt := func(version, bad int) *client.Consumer {
			return p.define(version, cfg, client.On(func(ctx context.Context, tx *client.Tx, ev added) error {
				if ev.Data.N == bad {
					return errBoom
				}
				return p.emit(ctx, tx, ev.Message)
			}))
		}
		e.fill(topic, 10, 5)
		// Record 7 is skipped only after it has been emitted.
		for i, want := range []struct{ bad, emitted, undelivered int }{{3, 9, 1}, {3, 9, 1}, {7, 10, 1}, {-1, 10, 0}, {-1, 10, 0}} {
			projection := failingAt(i+1, want.bad)
			report := e.catchUp(projection)
			e.equal([]int{i, e.records(p.out), int(report.Undelivered.Poison)}, []int{i, want.emitted, want.undelivered})
			if i == 1 {
				e.ok(projection.Delete(e.ctx))
			}
		}
	})
}

func TestARebuildEmitsAgainOnlyWhenAskedTo(t *testing.T) {
	both(t, func(e *env) {
		topic, p := e.topic("t", 2), e.emitter()
		e.fill(topic, 10, 5)
		projection := p.define(1, reading(topic), emitOn[Added](p))
		e.catchUp(projection)
		for _, step := range []struct {
			again bool
			want  int
		}{{false, 10}, {true, 20}, {false, 20}} {
			e.ok(projection.Rebuild(e.ctx, api.Rebuild{EmitAgain: step.again}))
			e.catchUp(projection)
			e.equal(e.records(p.out), step.want)
		}
	})
}

// A page that reaches a skipped record leaves it out, and its commit passes it.
func TestARecordThatIsSkippedAheadOfTheCheckpointIsStillEmitted(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic, p := e.topic("t", 1), e.emitter()
	first := e.fill(topic, 3, 1)
	cfg := reading(topic)
	cfg.OnPoison, cfg.MaxAttempts = api.PolicySkip, 1
	projection := p.define(1, cfg, emitOn[Added](p))
	e.ok(projection.Declare(e.ctx))
	conn, key := (*rpc.Conn)(e.c), projection.Key()
	page := testkit.Must(wire.Poll.Call(e.ctx, conn, &wire.PollRequest{ConsumerKey: key, Instance: "i"}))
	testkit.Must(wire.Fail.Call(e.ctx, conn, &wire.FailRequest{ConsumerKey: key, Lease: page.Leases[0].Token, Position: first + 1}))
	testkit.Must(wire.Leave.Call(e.ctx, conn, &wire.LeaveRequest{ConsumerKey: key, Instance: "i"}))
	e.catchUp(projection)
	e.equal(e.records(p.out), 2)
	e.catchUp(p.define(2, cfg, emitOn[Added](p)))
	e.equal(e.records(p.out), 3)
}

func TestEachRecordIsEmittedOnceWhileVersionsOverlap(t *testing.T) {
	both(t, func(e *env) {
		topic, p := e.topic("t", 4), e.emitter()
		var want []string
		appendSome := func() {
			var records []api.Draft
			for range 15 {
				key := fmt.Sprint("k", len(want)%7)
				records = append(records, client.NewEvent(key, Added{len(want)}), client.NewEvent(key, Removed{len(want) + 1}))
				want = append(want, string(records[len(records)-2].Value), string(records[len(records)-1].Value))
			}
			e.append(topic, records...)
		}
		cfg := reading(topic)
		cfg.PageSize = 7
		all := []handler{emitOn[Added](p), emitOn[Removed](p)}
		var last *client.Consumer
		for version, handlers := range [][]handler{all[:1], all, all[1:], all} {
			appendSome()
			cfg.Version = version + 1
			last = client.Project(logdtest.Flaky(e.T, e.c), e.name("p"), client.Tables(p.counts), cfg, handlers...)
			e.run(last)
			appendSome()
			appendSome()
			e.reaches(last, api.Running)
		}
		e.caughtUp(last)
		var got []string
		for _, r := range testkit.Must(collect(e.c.Read(e.ctx, client.Query{Topic: p.out}))) {
			got = append(got, string(r.Value))
		}
		e.equal(len(got), len(want))
		e.equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	})
}
