package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/wire"
	"github.com/logd/logd/logdtest"
)

func TestAWorkerRunsSoManyJobsAtOnceWhateverThePartitions(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		first := e.fill(topic, 100, 1)
		cfg := reading(topic)
		cfg.Concurrency = 5
		var running, started atomic.Int64
		together := make(chan struct{})
		var seen trail
		work := client.Work(e.c, e.name("q"), cfg, onAdded(func(ctx context.Context, ev added) error {
			defer running.Add(-1)
			if n := running.Add(1); n > 5 {
				e.Errorf("%d jobs are running", n)
			}
			if started.Add(1) == 5 {
				close(together)
			}
			<-together
			return seen.add(ctx, ev)
		}))
		e.run(work)
		e.caughtUp(work)
		e.equal(seen.sorted(), run(first, 100))
	})
}

func TestAJobsOutputIsWrittenExactlyOnceWithItsAcknowledgement(t *testing.T) {
	both(t, func(e *env) {
		topic, out, total := e.topic("t", 2), e.topic("out", 1), e.table("total")
		e.fill(topic, 40, 7)
		cfg := reading(topic)
		cfg.Concurrency = 4
		work := client.Work(logdtest.Flaky(e.T, e.c), e.name("q"), cfg, client.On(func(ctx context.Context, tx *client.Tx, ev added) error {
			err := errors.Join(tx.Append(out, api.Draft{}), total.In(tx).Update(ctx, "sum", func(n int) int { return n + ev.Data.N }))
			if ev.Data.N%10 == 0 && ev.Attempt == 1 {
				return errBoom
			}
			return err
		}))
		e.run(work)
		e.run(work)
		e.caughtUp(work)
		e.equal([]any{must(e.c.Topic(e.ctx, out)).Records, rows(e, total)["sum"]}, []any{int64(40), 780})
	})
}

func TestAJobThatKeepsFailingIsADeadLetter(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		first := e.fill(topic, 4, 4)
		var fixed atomic.Bool
		var seen trail
		work := client.Work(e.c, e.name("q"), reading(topic), onAdded(func(ctx context.Context, ev added) error {
			switch {
			case ev.Data.N == 0 && ev.Attempt < 6:
				return client.Transient(errBoom)
			case ev.Data.N == 1 && !fixed.Load():
				return errBoom
			case ev.Data.N == 2:
				panic("boom")
			}
			return seen.add(ctx, ev)
		}))
		e.run(work)
		e.caughtUp(work)
		var letters []string
		for _, l := range must(collect(work.DeadLetters(e.ctx))) {
			letters = append(letters, fmt.Sprintf("%s %d %s", l.Record.Key, l.Attempts, l.Error))
		}
		e.equal(letters, []string{"k1 3 boom", "k2 3 panic: boom"})

		fixed.Store(true)
		e.equal(must(work.Redrive(e.ctx, first+1)), 1)
		e.equal(must(work.PurgeDeadLetters(e.ctx)), 1)
		e.until(work, func(r api.Report) bool { return *r.Queue == api.QueueCounts{} })
		e.equal(seen.sorted(), []api.Position{first, first + 1, first + 3})
	})
}

func TestAWorkerExtendsALongJobAndDrainsOnShutdown(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		e.fill(topic, 1, 1)
		cfg := reading(topic)
		cfg.AckTimeout, cfg.DrainTimeout = 3*time.Second, time.Minute
		ctx, stop := context.WithCancel(e.ctx)
		var extensions, calls atomic.Int64
		outlived := make(chan struct{})
		c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
			if req.Op == wire.Extend.Op && extensions.Add(1) == 4 {
				close(outlived)
			}
			return send()
		})
		work := client.Work(c, e.name("q"), cfg, onAdded(func(handling context.Context, _ added) error {
			calls.Add(1)
			stop()
			<-outlived
			return handling.Err()
		}))
		e.ok(client.Run(ctx, work))
		report := must(work.Report(e.ctx))
		e.equal([]any{calls.Load(), *report.Queue, *report.Topics[0].Lag}, []any{int64(1), api.QueueCounts{}, int64(0)})
	})
}

func TestAJobCutOffByShutdownGoesBackAtOnceAndUnblamed(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		e.fill(topic, 1, 1)
		cfg := reading(topic)
		cfg.AckTimeout, cfg.DrainTimeout, cfg.MaxAttempts = time.Hour, time.Millisecond, 1
		ctx, stop := context.WithCancel(e.ctx)
		work := client.Work(e.c, e.name("q"), cfg, onAdded(func(handling context.Context, _ added) error {
			if ctx.Err() == nil {
				stop()
				<-handling.Done()
			}
			return handling.Err()
		}))
		e.ok(client.Run(ctx, work))
		e.run(work)
		e.caughtUp(work)
		e.equal(*must(work.Report(e.ctx)).Queue, api.QueueCounts{})
	})
}

func TestAnOrderedQueueKeepsEachKeysOrderAndAFailingKeyBlocksNoOther(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		e.fill(topic, 60, 3)
		cfg := reading(topic)
		cfg.OrderedByKey = true
		var mu sync.Mutex
		seen := map[string][]int{}
		work := client.Work(e.c, e.name("q"), cfg, onAdded(func(_ context.Context, ev added) error {
			mu.Lock()
			defer mu.Unlock()
			if ev.Key == "k0" && len(seen["k1"])+len(seen["k2"]) < 40 {
				return client.Transient(errBoom)
			}
			seen[ev.Key] = append(seen[ev.Key], ev.Data.N)
			return nil
		}))
		e.run(work)
		e.caughtUp(work)
		mu.Lock()
		defer mu.Unlock()
		for _, key := range []string{"k0", "k1", "k2"} {
			e.equal([]any{len(seen[key]), slices.IsSorted(seen[key])}, []any{20, true})
		}
	})
}
