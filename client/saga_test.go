package client_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

// Move tells the tests' saga what to do in a process.
type Move struct {
	Process string
	N       int
	// Timer, unless zero, is when the alarm is to ring.
	Timer        time.Time
	Cancel, Stop bool
}

type (
	Begin Move
	Alarm struct{ N int }
	// OldAlarm is what Alarm was called in an earlier version.
	OldAlarm Alarm
	moves    struct{ Seen []int }
	moving   = client.Process[moves]
)

func (Move) EventType() string     { return "move" }
func (Begin) EventType() string    { return "begin" }
func (Alarm) EventType() string    { return "alarm" }
func (OldAlarm) EventType() string { return "old-alarm" }

// mover is a saga that notes and emits the N of each move, and the negative N of each alarm.
func mover[A client.Typed](c *client.Client, name, out string, cfg client.ConsumerConfig, alarm func(int) A, n func(A) int) *client.Saga[moves] {
	note := func(p *moving, n int) error {
		p.State.Seen = append(p.State.Seen, n)
		return p.Append(out, client.NewEvent(p.Key, Added{n}))
	}
	move := func(p *moving, m Move) (err error) {
		switch {
		case m.Stop:
			p.End()
		case m.Cancel:
			err = p.CancelTimer(alarm(0))
		case !m.Timer.IsZero():
			err = p.SetTimer(m.Timer, alarm(m.N))
		}
		return errors.Join(err, note(p, m.N))
	}
	return client.NewSaga(c, name, cfg,
		client.StartOn(func(ev client.Event[Begin]) string { return ev.Data.Process },
			func(_ context.Context, p *moving, ev client.Event[Begin]) error { return move(p, Move(ev.Data)) }),
		client.ContinueOn(func(ev client.Event[Move]) string { return ev.Data.Process },
			func(_ context.Context, p *moving, ev client.Event[Move]) error { return move(p, ev.Data) }),
		client.OnTimer(func(_ context.Context, p *moving, ev client.Event[A]) error { return note(p, -n(ev.Data)) }))
}

type sagaEnv struct {
	*env
	in, other, out string
}

func newSagaEnv(e *env) sagaEnv {
	return sagaEnv{e, e.topic("in", 8), e.topic("other", 4), e.topic("out", 1)}
}

func (e sagaEnv) saga(c *client.Client, version int) *client.Saga[moves] {
	cfg := reading(e.in, e.other)
	cfg.Version = version
	return mover(c, e.name("saga"), e.out, cfg, func(n int) Alarm { return Alarm{n} }, func(a Alarm) int { return a.N })
}

func (e sagaEnv) send(events ...client.Typed) {
	for i, event := range events { // Keys and topics differ, so only the saga keeps them in order.
		e.append([]string{e.in, e.other}[i%2], client.NewEvent(fmt.Sprint("k", i), event))
	}
}

func (e sagaEnv) emitted() (ns []int) {
	for _, r := range testkit.Must(collect(e.c.Read(e.ctx, client.Query{Topic: e.out}))) {
		added, _, err := client.Decode[Added](e.c, r)
		e.ok(err)
		ns = append(ns, added.N)
	}
	return ns
}

func (e sagaEnv) pendingTimers() int {
	return len(testkit.Must(collect(e.c.Schedules(e.ctx, e.name("saga")+api.TimersSuffix, ""))))
}

func (e sagaEnv) awaitTimers() {
	e.Helper()
	if !testkit.Poll(func() bool { return e.pendingTimers() == 0 }) {
		e.Fatal("a timer is still pending")
	}
}

var past, future = time.Unix(1, 0), time.Now().Add(time.Hour)

func TestASagaHandlesAProcessInOrderAndExactlyOnce(t *testing.T) {
	t.Parallel()
	c := logdtest.New(t)
	e := newSagaEnv(newEnv(t, c))
	events, want := []client.Typed{Move{Process: "p", N: 100}, Begin{Process: "p"}}, []int{0}
	for n := 1; n < 20; n++ {
		events, want = append(events, Move{Process: "p", N: n}), append(want, n)
	}
	e.send(events...)
	flaky := logdtest.Flaky(t, c)
	saga := e.saga(flaky, 1)
	logdtest.Drain(t, flaky, saga.Consumer)
	e.equal(e.emitted(), want)
	e.equal(testkit.Must(collect(saga.Processes(e.ctx, ""))), []client.Row[moves]{{Key: "p", Value: moves{want}}})

	e.send(Move{Process: "p", N: 20, Stop: true}, Move{Process: "p", N: 100})
	logdtest.Drain(t, flaky, saga.Consumer)
	e.equal(e.emitted(), append(want, 20))
	_, running, err := saga.State(e.ctx, "p")
	e.equal([]any{running, err}, []any{false, nil})
}

func TestASagaGetsOnlyTheTimersThatAreStillSet(t *testing.T) {
	both(t, func(env *env) {
		e := newSagaEnv(env)
		cfg := reading(e.in, e.other)
		cfg.PageSize = 1
		var held atomic.Bool
		saga := mover(e.c, e.name("saga"), e.out, cfg, func(n int) Alarm {
			if n == 0 && !held.Swap(true) { // Each timer is appended before the step that would stop it.
				e.awaitTimers()
			}
			return Alarm{n}
		}, func(a Alarm) int { return a.N })
		e.send(Begin{Process: "kept", N: 1, Timer: past}, Begin{Process: "cancelled", N: 2, Timer: past},
			Begin{Process: "moved", N: 3, Timer: past}, Begin{Process: "a/\u00fc", N: 4, Timer: past},
			Move{Process: "cancelled", N: 5, Cancel: true}, Move{Process: "moved", N: 6, Timer: future},
			Move{Process: "a/\u00fc", N: 7, Stop: true}, Begin{Process: "a/\u00fc", N: 8})
		e.ok(saga.Declare(e.ctx))
		e.run(saga.Consumer)
		e.caughtUp(saga.Consumer)
		e.caughtUp(saga.Consumer) // The timers were appended during the first wait.
		e.equal(e.emitted(), []int{1, 2, 3, 4, 5, 6, 7, 8, -1})
		e.equal(e.pendingTimers(), 1)

		e.send(Move{Process: "moved", N: 9, Stop: true})
		e.caughtUp(saga.Consumer)
		e.equal(e.pendingTimers(), 0)
	})
}

func TestANewVersionOfASagaTakesOverItsStateAndTimers(t *testing.T) {
	t.Parallel()
	c := logdtest.New(t)
	e := newSagaEnv(newEnv(t, c))
	old := mover(logdtest.Flaky(t, c), e.name("saga"), e.out, reading(e.in, e.other), func(n int) OldAlarm { return OldAlarm{n} }, func(a OldAlarm) int { return a.N })
	e.send(Begin{Process: "p", N: 1, Timer: future})
	logdtest.Drain(t, c, old.Consumer)

	next := e.through(func(_ context.Context, _ wire.Request, send func() (any, error)) (any, error) { return send() })
	e.ok(client.Upcast(next, func(a OldAlarm) (Alarm, error) { return Alarm(a), nil }))
	saga := e.saga(next, 2)
	e.send(Move{Process: "p", N: 2, Timer: past})
	logdtest.Drain(t, c, saga.Consumer)
	e.awaitTimers() // The new timer has replaced the old one.
	logdtest.Drain(t, c, saga.Consumer)
	e.equal(e.emitted(), []int{1, 2, -2})
	state, _, err := saga.State(e.ctx, "p")
	e.equal([]any{state, err}, []any{moves{[]int{1, 2, -2}}, nil})

	e.is(saga.Rebuild(e.ctx, api.Rebuild{Force: true}), api.ErrWrongState)
	e.ok(saga.Delete(e.ctx))
	e.ok(saga.Declare(e.ctx))
	e.equal(e.reaches(saga.Consumer, api.Halted).Halt.Reason, api.HaltNoCheckpoint)
}

func TestASagaRefusesWhatWouldLoseAStepOrItsState(t *testing.T) {
	both(t, func(env *env) {
		e := newSagaEnv(env)
		type secretive struct{ Parts []struct{ paid bool } }
		hidden := client.NewSaga(e.c, e.name("hidden"), reading(e.in),
			client.StartOn(client.ByKey, func(context.Context, *client.Process[secretive], added) error { return nil }))
		testkit.WantText(e.T, hidden.Declare(e.ctx), "paid")

		timed := client.NewSaga(e.c, e.name("timed"), reading(e.in),
			client.StartOn(client.ByKey, func(_ context.Context, p *client.Process[time.Time], _ added) error { return p.SetTimer(past, Alarm{}) }))
		keyless := e.saga(e.c, 1)
		e.append(e.in, client.NewEvent("k", Added{}))
		e.append(e.other, client.NewEvent("k", Begin{}))
		e.run(timed.Consumer, keyless.Consumer)
		testkit.WantText(e.T, errors.New(e.reaches(timed.Consumer, api.Halted).Halt.Error), "no OnTimer step")
		testkit.WantText(e.T, errors.New(e.reaches(keyless.Consumer, api.Halted).Halt.Error), "correlation key is empty")
	})
}
