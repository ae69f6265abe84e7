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
	"github.com/logd/logd/internal/testkit"
)

func (e *env) preview(c *client.Consumer, to api.Start) api.ResetEffect {
	e.Helper()
	return *testkit.Must(c.Reset(e.ctx, api.Reset{To: to, DryRun: true})).Reset
}

func figures(effect api.ResetEffect) string {
	return fmt.Sprintf("%d repeated, %d passed over, %d jobs", effect.Repeated, effect.PassedOver, effect.DroppedJobs)
}

func TestAQueuesResetPreviewCountsBothWays(t *testing.T) {
	both(t, func(e *env) {
		for _, ordered := range []bool{false, true} {
			topic := e.topic(fmt.Sprint("jobs-", ordered), 2)
			var at []api.Position
			for _, key := range []string{"stuck1", "stuck2", "a", "b", "c", "d"} {
				at = append(at, e.append(topic, api.Draft{Key: key, Type: "job"}))
				e.append(topic, api.Draft{Key: key, Type: "other"})
			}
			cfg := client.ConsumerConfig{Topics: []string{topic}, Types: []string{"job"}, Start: api.Earliest(), OrderedByKey: ordered}
			queue := client.Work(e.c, topic, cfg, client.OnRecord(func(_ context.Context, _ *client.Tx, m client.Message) error {
				if len(m.Key) > 1 {
					return client.RetryAfter(time.Hour, errors.New("later"))
				}
				return nil
			}))
			stop := e.run(queue)
			settlesAt := func(pending int64) {
				e.until(queue, func(r api.Report) bool { return *r.Topics[0].Pending == pending && r.Queue.InFlight == 0 })
			}
			settlesAt(2)
			e.equal(figures(e.preview(queue, api.From(at[2]))), "4 repeated, 2 passed over, 2 jobs")
			e.equal(figures(e.preview(queue, api.Earliest())), "4 repeated, 0 passed over, 0 jobs")

			// In an ordered queue this one waits behind the first of its key.
			e.append(topic, api.Draft{Key: "stuck1", Type: "job"}, api.Draft{Key: "e", Type: "job"})
			settlesAt(3)
			stop()
			e.append(topic, api.Draft{Key: "f", Type: "job"})
			e.equal(figures(e.preview(queue, api.Latest())), "0 repeated, 4 passed over, 3 jobs")
			after := testkit.Must(queue.Reset(e.ctx, api.Reset{To: api.Latest()}))
			e.equal([]any{after.Undelivered.Reset, after.Queue.Waiting}, []any{int64(4), 0})
		}
	})
}

func TestAResetDoesNoMoreThanItsPreviewShowed(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 3)
		var seen atomic.Int64
		route := client.Route(e.c, e.name("r"), client.ConsumerConfig{Topics: []string{topic}},
			client.OnRecord(func(context.Context, *client.Tx, client.Message) error { seen.Add(1); return nil }))
		e.ok(route.Declare(e.ctx))
		e.fill(topic, 5, 5)
		shown := e.preview(route, api.Latest())
		e.equal(figures(shown), "0 repeated, 5 passed over, 0 jobs")
		last := e.fill(topic, 100, 10) + 99

		confirm := func(to api.Start, preview string) error {
			_, err := route.Reset(e.ctx, api.Reset{To: to, Preview: preview})
			return err
		}
		e.equal(api.CodeOf(confirm(api.Earliest(), shown.Preview)), api.ErrConflict)
		e.equal(api.CodeOf(confirm(api.Latest(), shown.Preview[1:])), api.ErrInvalid)
		e.ok(confirm(api.Latest(), shown.Preview))
		e.equal(api.CodeOf(confirm(api.Latest(), shown.Preview)), api.ErrConflict)

		// A consumer that overtakes a move forward is not taken back.
		overtaken := e.preview(route, api.Latest())
		e.run(route)
		e.ok(route.Wait(e.ctx, last))
		back := e.preview(route, api.Earliest())
		e.equal(figures(back), "105 repeated, 0 passed over, 0 jobs")
		e.ok(route.Wait(e.ctx, e.fill(topic, 1, 1)))
		e.equal(api.CodeOf(confirm(api.Earliest(), back.Preview)), api.ErrConflict)
		e.ok(confirm(api.Latest(), overtaken.Preview))
		e.ok(route.Wait(e.ctx, e.fill(topic, 1, 1)))
		e.equal([]int64{seen.Load(), testkit.Must(route.Report(e.ctx)).Undelivered.Reset}, []int64{102, 5})
	})
}

func TestEveryRecordIsAppliedOrCountedAsUndeliveredThroughResets(t *testing.T) {
	both(t, func(e *env) {
		const rounds, each = 5, 400
		topic, out := e.topic("t", 4), e.topic("out", 1)
		route := client.Route(e.c, e.name("r"), client.ConsumerConfig{Topics: []string{topic}, PageSize: 3},
			client.OnRecord(func(_ context.Context, tx *client.Tx, _ client.Message) error {
				return tx.Append(out, api.Draft{})
			}))
		e.run(route)
		var report api.Report
		for range rounds {
			e.ok(route.Wait(e.ctx, e.fill(topic, each, 16)))
			report = testkit.Must(route.Reset(e.ctx, api.Reset{To: api.Latest()}))
		}
		e.equal(testkit.Must(e.c.Topic(e.ctx, out)).Records+report.Undelivered.Reset, int64(rounds*each))
	})
}

func TestAResetNeverPublishesUnfinishedTables(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		table := client.NewTable[int](e.c, e.name("counts"))
		var broken atomic.Bool
		count := client.Project(e.c, e.name("p"), client.Tables(table), client.ConsumerConfig{Topics: []string{topic}, MaxAttempts: 1},
			client.On(func(ctx context.Context, tx *client.Tx, ev client.Event[Added]) error {
				if broken.Load() && ev.Data.N == 4 {
					return errors.New("broken")
				}
				return table.In(tx).Update(ctx, ev.Key, func(n int) int { return n + 1 })
			}))
		e.run(count)
		last := e.fill(topic, 10, 1) + 9
		e.ok(count.Wait(e.ctx, last))
		e.equal(testkit.Must(count.Report(e.ctx)).Rebuild == nil, true)

		broken.Store(true)
		e.ok(count.Rebuild(e.ctx, api.Rebuild{}))
		progress := e.until(count, func(r api.Report) bool { return r.State == api.Halted }).Rebuild
		e.equal([]any{progress.Records, progress.Remaining, progress.Started.IsZero(), progress.Finished.IsZero()}, []any{int64(10), int64(6), false, true})
		for _, reset := range []api.Reset{{DryRun: true}, {}, {Force: true}} {
			reset.To = api.Latest()
			_, err := count.Reset(e.ctx, reset)
			e.equal(api.CodeOf(err), api.ErrWrongState)
		}
		row := func() int { n, _, err := table.Get(e.ctx, "k0"); e.ok(err); return n }
		e.equal(row(), 10)

		broken.Store(false)
		e.ok(count.Resume(e.ctx))
		progress = e.until(count, func(r api.Report) bool { return r.State == api.Running }).Rebuild
		e.equal([]any{progress.Finished.Before(progress.Started), row()}, []any{false, 10})
	})
}

func TestAViewsResetIsCountedAndNeverEndsARebuild(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 2)
		view := client.NewView(func() map[string]int { return map[string]int{} })
		open := make(chan struct{})
		count := client.Project(e.c, e.name("m"), client.InMemory(view), client.ConsumerConfig{Topics: []string{topic}},
			client.OnRecord(func(ctx context.Context, counts map[string]int, m client.Message) error {
				if counts[m.Key]++; m.Replay {
					return waitingFor(open)(ctx, m)
				}
				return nil
			}))
		e.ok(count.Declare(e.ctx))
		e.fill(topic, 5, 5)
		shown := e.preview(count, api.Latest())
		e.equal(figures(shown), "0 repeated, 5 passed over, 0 jobs")
		last := e.fill(topic, 100, 1) + 99
		e.equal(testkit.Must(count.Reset(e.ctx, api.Reset{To: api.Latest(), Preview: shown.Preview})).Undelivered.Reset, int64(5))
		e.run(count)
		e.ok(count.Wait(e.ctx, last))
		view.Read(func(counts map[string]int) { e.equal(counts, map[string]int{"k0": 100}) })
		e.equal(figures(e.preview(count, api.Earliest())), "105 repeated, 0 passed over, 0 jobs")

		e.ok(count.Rebuild(e.ctx, api.Rebuild{}))
		e.ok(count.Pause(e.ctx, 0))
		e.equal(testkit.Must(count.Report(e.ctx)).Rebuild.Records, int64(105))
		e.fill(topic, 1, 1)
		e.is(errOf(count.Reset(e.ctx, api.Reset{To: api.Latest()})), api.ErrWrongState)
		close(open)
		e.ok(count.Resume(e.ctx))
		e.equal(e.reaches(count, api.Running).Rebuild.Finished.IsZero(), false)
	})
}
