package client_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

func (e *env) scheduleNames(topic string) (names []string) {
	for _, s := range testkit.Must(collect(e.c.Schedules(e.ctx, topic, ""))) {
		names = append(names, s.Name)
	}
	return names
}

func (e *env) awaitFired(topic string, count int64) {
	e.Helper()
	testkit.Eventually(e, "the schedules to fire", func() bool {
		t, err := e.c.Topic(e.ctx, topic)
		return err == nil && t.Schedules == api.ScheduleTotals{Fired: count}
	})
}

func TestATransactionKeepsItsLastChangeOfEachSchedule(t *testing.T) {
	both(t, func(e *env) {
		topic, record := e.topic("t", 1), client.NewEvent("k", Added{})
		e.ok(e.c.ScheduleAfter(e.ctx, topic, "old", time.Hour, record))
		change := func(tx *client.Tx) error {
			return errors.Join(
				tx.ScheduleAfter(topic, "dropped", time.Hour, record), tx.CancelSchedule(topic, "dropped"),
				tx.CancelSchedule(topic, "kept/ü?"), tx.ScheduleAfter(topic, "kept/ü?", time.Hour, record), tx.CancelSchedule(topic, "old"))
		}
		e.equal(testkit.Must(e.c.TransactOnce(e.ctx, e.name("once"), change)), api.Committed{Cancelled: 1})
		e.equal(testkit.Must(e.c.TransactOnce(e.ctx, e.name("once"), change)), api.Committed{Cancelled: 1, Replayed: true})
		e.equal(e.scheduleNames(topic), []string{"kept/ü?"})
		e.equal(testkit.Must(e.c.Schedule(e.ctx, topic, "kept/ü?")).Record, record)

		e.is(e.c.ScheduleAt(e.ctx, topic, "no time", time.Time{}, record), api.ErrInvalid)
		e.equal(testkit.Must(e.c.CancelSchedule(e.ctx, topic, "kept/ü?")), true)
		e.equal(testkit.Must(e.c.CancelSchedule(e.ctx, topic, "kept/ü?")), false)
	})
}

func TestARebuildAndANewVersionNeitherSetNorCancelSchedulesAgain(t *testing.T) {
	both(t, func(e *env) {
		topic, p := e.topic("t", 1), e.emitter()
		timers := client.On(func(ctx context.Context, tx *client.Tx, ev added) error {
			return errors.Join(
				p.counts.In(tx).Update(ctx, ev.Key, func(n int) int { return n + 1 }),
				e.c.ScheduleAfter(ctx, p.out, fmt.Sprint(ev.Position), 0, api.Draft{}), // It joins tx.
				tx.CancelSchedule(p.out, "other"))
		})
		e.fill(topic, 5, 1)
		first := p.define(1, reading(topic), timers)
		e.catchUp(first)
		e.awaitFired(p.out, 5)

		e.ok(e.c.ScheduleAfter(e.ctx, p.out, "other", time.Hour, api.Draft{}))
		e.ok(first.Rebuild(e.ctx, api.Rebuild{}))
		e.catchUp(first)
		e.catchUp(p.define(2, reading(topic), timers))
		e.equal(e.scheduleNames(p.out), []string{"other"})
		e.equal([]int{e.records(p.out), rows(e, p.counts)["k0"]}, []int{5, 5})
	})
}

func TestAJobsSchedulesAreCommittedWithItsAcknowledgementOrNotAtAll(t *testing.T) {
	both(t, func(e *env) {
		topic, out := e.topic("t", 1), e.topic("out", 1)
		e.fill(topic, 2, 2)
		worker := client.Work(e.c, e.name("q"), reading(topic), client.On(func(_ context.Context, tx *client.Tx, ev added) error {
			if err := tx.ScheduleAfter(out, ev.Key, time.Hour, api.Draft{}); err != nil || ev.Data.N == 0 {
				return err
			}
			return errors.New("it fails")
		}))
		e.run(worker)
		e.until(worker, func(r api.Report) bool { return r.Queue.DeadLetters == 1 && r.Queue.InFlight == 0 })
		e.equal(e.scheduleNames(out), []string{"k0"})
	})
}

func TestSchedulesFireExactlyOnceThroughAFailover(t *testing.T) {
	t.Parallel()
	nodes := logdtest.NewCluster(t, "t")
	e := newEnv(t, nodes.Client())
	const count = 1500
	var commit api.Commit
	for i := range count {
		commit.Schedules = append(commit.Schedules, api.Schedule{
			ScheduleKey: api.ScheduleKey{Topic: "t", Name: fmt.Sprint(i)}, Delay: new(time.Duration(i) * time.Millisecond), Record: api.Draft{Key: fmt.Sprint(i)},
		})
	}
	e.ok(errOf(e.c.Commit(e.ctx, commit)))
	nodes.Stop(nodes.Leader())
	e.awaitFired("t", count)
	records := testkit.Must(collect(e.c.Read(e.ctx, client.Query{Topic: "t"})))
	e.equal(len(records), count)
	for i, r := range records {
		e.equal(r.Key, fmt.Sprint(i))
	}
}
