package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit"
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
		e.equal([]any{testkit.Must(e.c.Topic(e.ctx, out)).Records, rows(e, total)["sum"]}, []any{int64(40), 780})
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
		for _, l := range testkit.Must(collect(work.DeadLetters(e.ctx))) {
			letters = append(letters, fmt.Sprintf("%s %d %s", l.Record.Key, l.Attempts, l.Error))
		}
		e.equal(letters, []string{"k1 3 boom", "k2 3 panic: boom"})

		fixed.Store(true)
		none := []api.Position{}
		e.equal([]int{testkit.Must(work.Redrive(e.ctx, none...)), testkit.Must(work.PurgeDeadLetters(e.ctx, none...))}, []int{0, 0})
		e.equal(testkit.Must(work.Redrive(e.ctx, first+1)), 1)
		e.is(errOf(work.PurgeDeadLetters(e.ctx)), api.ErrInvalid)
		e.equal(testkit.Must(work.PurgeAllDeadLetters(e.ctx)), 1)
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
		report := testkit.Must(work.Report(e.ctx))
		e.equal([]any{calls.Load(), *report.Queue, *report.Topics[0].Lag}, []any{int64(1), api.QueueCounts{}, int64(0)})
	})
}

func TestAJobCutOffByShutdownGoesBackAtOnceAndCostsNoAttempt(t *testing.T) {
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
		e.equal(*testkit.Must(work.Report(e.ctx)).Queue, api.QueueCounts{})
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

// prefetchingWorker is a worker with one handler, which stops at the gate once the worker
// holds jobs that it has not started.
func (e *env) prefetchingWorker(cfg client.ConsumerConfig, g *gate, seen *trail) *client.Consumer {
	var held atomic.Int64
	c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
		out, err := send()
		if reply, ok := out.(*wire.ReceiveReply); ok && err == nil {
			held.Store(int64(len(reply.Deliveries)))
		}
		return out, err
	})
	cfg.Concurrency = 1
	return client.Work(c, e.name("q"), cfg, onAdded(func(ctx context.Context, ev added) error {
		if held.Load() > 1 {
			g.pass()
		}
		return firstAttempt(e, seen)(ctx, ev)
	}))
}

func firstAttempt(e *env, seen *trail) func(context.Context, added) error {
	return func(ctx context.Context, ev added) error {
		if ev.Attempt != 1 {
			e.Errorf("job %d came as attempt %d", ev.Data.N, ev.Attempt)
		}
		return seen.add(ctx, ev)
	}
}

func TestJobsHeldBehindASlowOneGoToOtherWorkersAsFirstAttempts(t *testing.T) {
	for name, stopping := range map[string]bool{"running": false, "stopping": true} {
		t.Run(name, func(t *testing.T) {
			both(t, func(e *env) {
				topic, g := e.topic("t", 1), e.gate()
				first := e.fill(topic, 200, 1)
				cfg := reading(topic)
				cfg.AckTimeout, cfg.DrainTimeout, cfg.MaxAttempts = time.Hour, time.Hour, 1
				var seen trail
				slow := e.prefetchingWorker(cfg, g, &seen)
				stop := e.run(slow)
				receive(e, g.reached)
				if stopping {
					go stop()
				}
				e.run(client.Work(e.c, e.name("q"), cfg, onAdded(firstAttempt(e, &seen))))
				e.until(slow, func(api.Report) bool { return len(seen.list()) == 199 })
				g.open()
				e.caughtUp(slow)
				e.equal(seen.sorted(), run(first, 200))
			})
		})
	}
}

func TestAWorkerWithSlowHandlersReceivesNothingAhead(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic := e.topic("t", 1)
	e.fill(topic, 12, 1)
	cfg := reading(topic)
	cfg.Concurrency = 4
	c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
		if in, ok := req.In.(*wire.ReceiveRequest); ok && in.Limit+in.Ahead > cfg.Concurrency {
			e.Errorf("it asked for %d jobs and %d ahead", in.Limit, in.Ahead)
		}
		return send()
	})
	work := client.Work(c, e.name("q"), cfg, onAdded(func(ctx context.Context, _ added) error {
		simulateWork(ctx, 50*time.Millisecond)
		return nil
	}))
	e.run(work)
	e.caughtUp(work)
}

func TestJobsThatShareACommitFailAndAreLostOneByOne(t *testing.T) {
	both(t, func(e *env) {
		topic, out := e.topic("t", 2), e.topic("out", 1)
		const jobs, refused = 300, 150
		first := e.fill(topic, jobs, jobs)
		cfg := reading(topic)
		cfg.MaxAttempts = 1
		key := api.ConsumerKey{Type: api.Queue, Name: e.name("q")}
		var stolen atomic.Bool
		c := e.through(func(ctx context.Context, req wire.Request, send func() (any, error)) (any, error) {
			if batch, ok := req.In.(*encoded.Batch); ok {
				e.ok(batch.Each(func(c *encoded.ParsedCommit) error {
					if len(c.Acks) < 2 || stolen.Swap(true) {
						return nil
					}
					return errOf(wire.Nack.Call(ctx, (*rpc.Conn)(e.c), &wire.NackRequest{ConsumerKey: key, Receipts: c.Acks[:1], Unstarted: true}))
				}))
			}
			return send()
		})
		work := client.Work(c, key.Name, cfg, client.On(func(_ context.Context, tx *client.Tx, ev added) error {
			if ev.Data.N == refused {
				return tx.Append(e.name("missing"), api.Draft{})
			}
			return tx.Append(out, api.Draft{Key: ev.Key})
		}))
		e.run(work)
		e.caughtUp(work)
		written := map[string]bool{}
		records := testkit.Must(collect(e.c.Read(e.ctx, client.Query{Topic: out})))
		for _, r := range records {
			written[r.Key] = true
		}
		letters := testkit.Must(collect(work.DeadLetters(e.ctx)))
		e.equal([]any{stolen.Load(), len(records), len(written), len(letters)}, []any{true, jobs - 1, jobs - 1, 1})
		e.equal(letters[0].Record.Position, first+refused)
	})
}

// Closing the client simulates a crash: its jobs are neither acknowledged nor returned.
func TestAJobThatKillsItsWorkerIsTheOnlyDeadLetter(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic := e.topic("t", 1)
	const jobs, killer = 100, 70
	first := e.fill(topic, jobs, 1)
	cfg := reading(topic)
	cfg.AckTimeout, cfg.MaxAttempts = time.Second, 1
	queue := client.Work(e.c, e.name("q"), cfg, onAdded(new(trail).add))
	e.ok(queue.Declare(e.ctx))

	ctx, stop := context.WithCancel(e.ctx)
	var restarting sync.WaitGroup
	defer restarting.Wait()
	defer stop()
	restarting.Go(func() {
		for ctx.Err() == nil {
			c := e.through(func(_ context.Context, _ wire.Request, send func() (any, error)) (any, error) { return send() })
			_ = client.Run(ctx, client.Work(c, e.name("q"), cfg, onAdded(func(_ context.Context, ev added) error {
				if ev.Data.N == killer {
					(*rpc.Conn)(c).Close()
				}
				return nil
			})))
		}
	})
	e.caughtUp(queue)
	letters := testkit.Must(collect(queue.DeadLetters(e.ctx)))
	e.equal(len(letters), 1)
	e.equal(letters[0].Record.Position, first+killer)
}

func TestAQueueRefusesContradictoryRequests(t *testing.T) {
	both(t, func(e *env) {
		conn, key := (*rpc.Conn)(e.c), api.ConsumerKey{Type: api.Queue, Name: e.name("q")}
		e.is(errOf(wire.Receive.Call(e.ctx, conn, &wire.ReceiveRequest{ConsumerKey: key, Isolate: true})), api.ErrInvalid)
		e.is(errOf(wire.Receive.Call(e.ctx, conn, &wire.ReceiveRequest{ConsumerKey: key, Ahead: -1})), api.ErrInvalid)
		e.is(errOf(wire.Receive.Call(e.ctx, conn, &wire.ReceiveRequest{ConsumerKey: key, Ahead: api.MaxPageRecords})), api.ErrTooLarge)
		e.is(errOf(wire.Nack.Call(e.ctx, conn, &wire.NackRequest{ConsumerKey: key, Receipts: []string{"r"}, Unstarted: true, Error: "boom"})), api.ErrInvalid)
	})
}

func TestAJobThatNoHandlerTakesWaitsForAWorkerThatHasOne(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		unknown := testkit.Must(e.c.Append(e.ctx, topic, api.Draft{Type: "Refunded"}))
		known := e.fill(topic, 1, 1)
		cfg := reading(topic)
		cfg.MaxAttempts = 1
		var seen trail
		older := client.Work(e.c, e.name("q"), cfg, onAdded(seen.add))
		e.run(older)
		r := e.until(older, func(r api.Report) bool {
			return len(seen.sorted()) == 1 && (r.LastError != "" || *r.Topics[0].Pending == 0)
		})
		if !strings.Contains(r.LastError, `no handler takes type "Refunded"`) || r.Queue.DeadLetters != 0 {
			e.Fatalf("the job should wait, and the report say why: %+v", r)
		}

		taken := make(chan api.Position, 2)
		newer := client.Work(e.c, e.name("q"), cfg, onAdded(seen.add), client.OnRecord(func(_ context.Context, _ *client.Tx, m client.Message) error {
			taken <- m.Position
			return nil
		}))
		e.run(newer)
		e.caughtUp(newer)
		e.equal([]any{len(taken), <-taken, seen.sorted()}, []any{1, unknown, []api.Position{known}})
	})
}
