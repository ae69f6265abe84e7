package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit"
)

// kinds has a constructor for each kind of consumer that applies pages. Step is its handler.
var kinds = map[string]func(*env, client.ConsumerConfig, func(context.Context, added) error) *client.Consumer{
	"table": func(e *env, cfg client.ConsumerConfig, step func(context.Context, added) error) *client.Consumer {
		count, _ := e.counter(e.c, cfg, step)
		return count
	},
	"route": func(e *env, cfg client.ConsumerConfig, step func(context.Context, added) error) *client.Consumer {
		return client.Route(e.c, e.name("r"), cfg, onAdded(step))
	},
	"memory": func(e *env, cfg client.ConsumerConfig, step func(context.Context, added) error) *client.Consumer {
		view := client.NewView(func() *int { return new(int) })
		return client.Project(e.c, e.name("m"), client.InMemory(view), cfg, client.On(func(ctx context.Context, _ *int, ev added) (err error) {
			// The tests count their steps, which a repair would run again.
			defer func() { err = client.Unchanged(err) }()
			defer runner.Recover(slog.New(slog.DiscardHandler), &err)
			return step(ctx, ev)
		}))
	},
}

type definer func(client.ConsumerConfig, func(context.Context, added) error) *client.Consumer

func everyKind(t *testing.T, test func(e *env, define definer)) {
	t.Parallel()
	for name, define := range kinds {
		t.Run(name, func(t *testing.T) {
			both(t, func(e *env) {
				test(e, func(cfg client.ConsumerConfig, step func(context.Context, added) error) *client.Consumer {
					return define(e, cfg, step)
				})
			})
		})
	}
}

// simulateWork makes a handler slow. No test relies on it to wait for something else.
func simulateWork(ctx context.Context, d time.Duration) { rpc.Sleep(ctx, d) }

func checkpoint(r api.Report, partition int) api.Position {
	return r.Topics[0].Partitions[partition].Checkpoint
}

func TestAPoisonRecordHaltsWithEverythingBeforeItCommitted(t *testing.T) {
	everyKind(t, func(e *env, define definer) {
		topic := e.topic("t", 1)
		first := e.fill(topic, 10, 1)
		var seen trail
		var attempts []int
		c := define(reading(topic), func(ctx context.Context, ev added) error {
			if ev.Data.N != 4 {
				return seen.add(ctx, ev)
			}
			if attempts = append(attempts, ev.Attempt); ev.Attempt == 2 {
				panic("boom")
			}
			return errBoom
		})
		e.run(c)
		report := e.reaches(c, api.Halted)
		e.equal(*report.Halt, api.Halt{Reason: api.HaltPoison, Topic: topic, Position: first + 4, Error: "boom"})
		e.equal([]any{checkpoint(report, 0), seen.list()}, []any{first + 3, run(first, 4)})
		e.ok(c.Wait(e.ctx, first+3))
		e.is(c.Wait(e.ctx, first+4), api.ErrWrongState)
		e.is(c.ResumePastGap(e.ctx), api.ErrWrongState)
		e.is(c.ResumePastPoison(e.ctx, first+5), api.ErrWrongState)

		e.ok(c.Resume(e.ctx))
		e.reaches(c, api.Halted)
		e.ok(c.ResumePastPoison(e.ctx, first+4))
		e.caughtUp(c)
		e.equal(seen.list(), slices.Delete(run(first, 10), 4, 5))
		e.equal([]any{attempts[:3], len(attempts)}, []any{[]int{1, 2, 3}, 6})
		skipped := testkit.Must(collect(c.Skipped(e.ctx)))
		e.equal([]any{len(skipped), skipped[0].Position, skipped[0].Error}, []any{1, first + 4, "boom"})
		report = testkit.Must(c.Report(e.ctx))
		e.equal([]any{report.Undelivered.Poison, *report.Topics[0].Lag}, []any{int64(1), int64(0)})
	})
}

func TestTheSkipPolicyListsTheRecordAndGoesOn(t *testing.T) {
	everyKind(t, func(e *env, define definer) {
		topic := e.topic("t", 2)
		first := e.fill(topic, 20, 5)
		garbled := e.append(topic, api.Draft{Key: "k0", Type: "added", Value: []byte("[")}, api.Draft{Type: "unheard-of"}) - 1
		cfg := reading(topic)
		cfg.OnPoison = api.PolicySkip
		var seen trail
		c := define(cfg, func(ctx context.Context, ev added) error {
			if ev.Data.N == 7 {
				return errBoom
			}
			return seen.add(ctx, ev)
		})
		e.run(c)
		e.caughtUp(c)
		e.equal(seen.sorted(), slices.Delete(run(first, 20), 7, 8))
		skipped := testkit.Must(collect(c.Skipped(e.ctx)))
		e.equal([]any{len(skipped), skipped[0].Position, skipped[1].Position}, []any{2, first + 7, garbled})
	})
}

func TestATransientFailureIsRetriedForAsLongAsItTakes(t *testing.T) {
	everyKind(t, func(e *env, define definer) {
		topic := e.topic("t", 1)
		e.fill(topic, 2, 1)
		var tries atomic.Int64
		var up atomic.Bool
		var failedAt time.Time
		c := define(reading(topic), func(context.Context, added) error {
			if n := tries.Add(1); n == 1 {
				failedAt = time.Now()
				return client.Transient(client.RetryAfter(200*time.Millisecond, errBoom))
			} else if n == 2 && time.Since(failedAt) < 150*time.Millisecond {
				e.Error("it was retried before the delay")
			}
			if !up.Load() {
				return fmt.Errorf("send: %w", client.Transient(errBoom))
			}
			return nil
		})
		e.run(c)
		report := e.until(c, func(api.Report) bool { return tries.Load() > 8 })
		e.equal([]any{report.State, strings.HasSuffix(report.LastError, "boom")}, []any{api.Running, true})
		up.Store(true)
		e.caughtUp(c)
		e.equal(testkit.Must(c.Report(e.ctx)).LastError, "")
	})
}

func TestAPauseStopsAtTheNextRecordAndCommitsWhatIsDone(t *testing.T) {
	everyKind(t, func(e *env, define definer) {
		topic := e.topic("t", 1)
		first := e.fill(topic, 400, 1)
		var seen trail
		var slow atomic.Bool
		slow.Store(true)
		started := make(chan bool, 400)
		c := define(reading(topic), func(ctx context.Context, ev added) error {
			if started <- true; slow.Load() {
				simulateWork(ctx, 50*time.Millisecond)
			}
			return seen.add(ctx, ev)
		})
		e.run(c)
		receive(e, started)
		e.ok(c.Pause(e.ctx, time.Minute))
		e.ok(c.Pause(e.ctx, 0))
		done, report := len(seen.list()), testkit.Must(c.Report(e.ctx))
		e.equal([]any{report.State, checkpoint(report, 0), done < 400}, []any{api.Paused, first + api.Position(done) - 1, true})
		e.is(c.Wait(e.ctx, first+399), api.ErrWrongState)
		e.equal(len(seen.list()), done)

		slow.Store(false)
		e.ok(c.Resume(e.ctx))
		e.caughtUp(c)
		e.equal(seen.list(), run(first, 400))
	})
}

func TestACleanStopCommitsWhatIsDoneAndTheNextRunGoesOn(t *testing.T) {
	everyKind(t, func(e *env, define definer) {
		topic := e.topic("t", 1)
		first := e.fill(topic, 100, 1)
		ctx, stop := context.WithCancel(e.ctx)
		var seen trail
		c := define(reading(topic), func(handling context.Context, ev added) error {
			if ev.Data.N == 40 {
				stop()
			}
			return errors.Join(handling.Err(), seen.add(handling, ev))
		})
		e.ok(client.Run(ctx, c))
		report := testkit.Must(c.Report(e.ctx))
		e.equal(checkpoint(report, 0), first+api.Position(len(seen.list()))-1)
		e.equal(report.Topics[0].Partitions[0].State == api.Owned, false)
		e.run(c)
		e.caughtUp(c)
		e.equal(seen.list(), run(first, 100))
	})
}

func TestAHandlerThatOutlastsTheDrainIsCancelledAndCostsNoAttempt(t *testing.T) {
	everyKind(t, func(e *env, define definer) {
		topic := e.topic("t", 1)
		first := e.fill(topic, 3, 1)
		cfg := reading(topic)
		cfg.DrainTimeout, cfg.MaxAttempts = time.Millisecond, 1
		ctx, stop := context.WithCancel(e.ctx)
		c := define(cfg, func(handling context.Context, ev added) error {
			if ev.Data.N == 2 {
				stop()
				<-handling.Done()
			}
			return context.Cause(handling)
		})
		e.ok(client.Run(ctx, c))
		report := testkit.Must(c.Report(e.ctx))
		e.equal([]any{report.State, report.LastError, checkpoint(report, 0)}, []any{api.Running, "", first + 1})
	})
}

func TestAGapHaltsAndLosesNothingElse(t *testing.T) {
	everyKind(t, func(e *env, define definer) {
		trimmed, kept := e.topic("a", 1), e.topic("b", 1)
		var seen trail
		c := define(reading(trimmed, kept), seen.add)
		stop := e.run(c)
		want := run(e.fill(trimmed, 2, 1), 2)
		e.caughtUp(c)
		stop()
		want = append(want, e.fill(kept, 1, 1))
		lost := e.fill(trimmed, 3, 1)
		e.trim(trimmed)
		want = append(want, e.fill(trimmed, 1, 1), e.fill(kept, 1, 1))

		e.run(c)
		e.equal(e.reaches(c, api.Halted).Halt.Reason, api.HaltGap)
		e.is(c.Resume(e.ctx), api.ErrWrongState)
		e.ok(c.ResumePastGap(e.ctx))
		e.caughtUp(c)
		e.equal(slices.Compact(seen.sorted()), want) // The topics share a key, so a page may run twice.
		report := testkit.Must(c.Report(e.ctx))
		missing := report.MissingHistory
		e.equal(report.Undelivered.Gap > 0, true)
		e.equal([]any{len(missing), missing[0].Topic, missing[0].From <= lost && lost+2 <= missing[0].To}, []any{1, trimmed, true})
	})
}

func TestAReplacedTopicIsAGap(t *testing.T) {
	everyKind(t, func(e *env, define definer) {
		topic := e.topic("t", 1)
		var seen trail
		c := define(reading(topic), seen.add)
		stop := e.run(c)
		before := e.fill(topic, 1, 1)
		e.caughtUp(c)
		stop()
		e.ok(e.c.DeleteTopic(e.ctx, topic))
		after := e.fill(e.topic("t", 1), 1, 1)
		e.run(c)
		e.equal(e.reaches(c, api.Halted).Halt.Reason, api.HaltGap)
		e.ok(c.ResumePastGap(e.ctx))
		e.caughtUp(c)
		e.equal(seen.list(), []api.Position{before, after})
	})
}

func TestStartAndResetChooseWhereDeliveryBegins(t *testing.T) {
	everyKind(t, func(e *env, define definer) {
		topic := e.topic("t", 1)
		first := e.fill(topic, 10, 1)
		cfg := reading(topic)
		cfg.Start = api.Start{Kind: api.StartNone}
		var seen trail
		c := define(cfg, seen.add)
		e.run(c)
		e.equal(e.reaches(c, api.Halted).Halt.Reason, api.HaltNoCheckpoint)
		e.equal(checkpoint(testkit.Must(c.Reset(e.ctx, api.Reset{To: api.After(first + 2), DryRun: true})), 0), first+2)
		e.equal(testkit.Must(c.Report(e.ctx)).State, api.Halted)
		testkit.Must(c.Reset(e.ctx, api.Reset{To: api.From(first + 8)}))
		e.caughtUp(c)
		testkit.Must(c.Reset(e.ctx, api.Reset{To: api.After(first + 6), Force: true}))
		e.caughtUp(c)
		e.equal(seen.list(), append(run(first+8, 2), run(first+7, 3)...))
	})
}

func TestWaitPassesOverOtherTopicsAndFilteredTypes(t *testing.T) {
	everyKind(t, func(e *env, define definer) {
		topic, other := e.topic("t", 4), e.topic("other", 1)
		cfg := reading(topic)
		cfg.Types = []string{"added"}
		var seen trail
		c := define(cfg, seen.add)
		e.run(c)
		wanted := e.fill(topic, 1, 1)
		e.append(topic, api.Draft{Type: "noise"}, api.Draft{Type: "noise"})
		e.ok(c.Wait(e.ctx, e.fill(other, 1, 1)))
		e.equal(seen.list(), run(wanted, 1))
		e.until(c, func(r api.Report) bool { return *r.Topics[0].Lag == 0 })

		byKey := e.c.Consumer(c.Key().Type, c.Key().Name)
		report, err := byKey.Report(e.ctx)
		e.equal([]any{report.State, report.Halt == nil, err}, []any{api.Running, true, nil})
		e.equal(slices.ContainsFunc(testkit.Must(e.c.Consumers(e.ctx)), func(r api.Report) bool { return r.ConsumerKey == c.Key() }), true)
	})
}

// One of several parallel handlers fails at record 40 of 150.
func TestAFailureHoldsBackItsOwnPartitionOnly(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 3)
		drafts := make([]api.Draft, 150)
		for i := range drafts {
			drafts[i] = client.NewEvent("", Added{i})
			drafts[i].Partition = new(i % 3)
		}
		last := e.append(topic, drafts...)
		table := client.NewTable[int](e.c, e.name("counts"))
		count := client.Project(e.c, e.name("p"), client.Tables(table), reading(topic), client.On(func(ctx context.Context, tx *client.Tx, ev added) error {
			err := table.In(tx).Update(ctx, fmt.Sprint(ev.Partition), func(n int) int { return n + 1 })
			if ev.Data.N == 40 {
				return client.Transient(errBoom)
			}
			return err
		}))
		e.run(count)
		report := e.until(count, func(r api.Report) bool {
			return r.LastError != "" && checkpoint(r, 0) == last && checkpoint(r, 2) == last
		})
		e.equal(checkpoint(report, 1) < last-149+40, true)
		e.equal(rows(e, table), map[string]int{"0": 50, "1": 13, "2": 50})
	})
}

func TestAPageHandlersFailureIsNarrowedToOneRecord(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		first := e.fill(topic, 100, 1)
		route := client.Route(e.c, e.name("r"), reading(topic), client.OnPage(func(_ context.Context, _ *client.Tx, page []client.Message) error {
			if slices.ContainsFunc(page, func(m client.Message) bool { return m.Position == first+37 }) {
				return api.ErrConflict // A handler's own conflict counts as an attempt.
			}
			return nil
		}))
		e.run(route)
		report := e.reaches(route, api.Halted)
		e.equal([]api.Position{report.Halt.Position, checkpoint(report, 0)}, []api.Position{first + 37, first + 36})
	})
}

func TestARouteGivesTheSameIDOnEveryDelivery(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		first := e.fill(topic, 2, 1)
		var mu sync.Mutex
		ids := map[string][]api.Position{}
		cfg := reading(topic)
		send := onAdded(func(_ context.Context, ev added) error {
			mu.Lock()
			defer mu.Unlock()
			ids[ev.ID()] = append(ids[ev.ID()], ev.Position)
			return nil
		})
		cfg.Start = api.Start{}
		e.is(client.Run(e.ctx, client.Route(e.c, e.name("r"), cfg, send)), api.ErrInvalid)
		for _, c := range []*client.Consumer{client.Route(e.c, e.name("r"), reading(topic), send), client.Work(e.c, e.name("q"), reading(topic), send)} {
			e.run(c)
			e.caughtUp(c)
		}
		e.equal(len(ids), 2)
		for id, at := range ids {
			e.equal([]any{len(at), at[0]-first < 2, strings.HasSuffix(id, fmt.Sprint("-", at[0])), id[0] != '-'}, []any{2, true, true, true})
		}
	})
}

func TestADeletedConsumerStaysDeleted(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		var seen trail
		cfg := reading(topic)
		cfg.Start = api.Latest()
		route := client.Route(e.c, e.name("r"), cfg, onAdded(seen.add))
		e.run(route)
		e.spread(route, 1)
		e.ok(route.Delete(e.ctx))
		e.fill(topic, 1, 1)
		e.is(errOf(route.Report(e.ctx)), api.ErrConsumerNotFound)
		e.ok(route.Declare(e.ctx))
		later := e.fill(topic, 1, 1)
		e.caughtUp(route)
		e.equal(seen.list(), run(later, 1))
	})
}

func TestABadDefinitionIsRefusedByName(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	cfg, h := reading(e.topic("t", 1)), onAdded(new(trail).add)
	page := client.OnPage(func(context.Context, *client.Tx, []client.Message) error { return nil })
	negative := cfg
	negative.Concurrency = -1
	twice := client.Route(e.c, e.name("twice"), cfg, h)
	for want, consumers := range map[string][]*client.Consumer{
		"topics":          {client.Route(e.c, e.name("r"), client.ConsumerConfig{}, h)},
		"topic_not_found": {twice, client.Route(e.c, e.name("r"), reading("missing"), h)},
		"not a name":      {client.Route(e.c, "a/b", cfg, h)},
		"at least one,":   {client.Route(e.c, e.name("r"), cfg)},
		"has two":         {client.Route(e.c, e.name("r"), cfg, h, h)},
		"the only one":    {client.Route(e.c, e.name("r"), cfg, h, page)},
		"has no pages":    {client.Work(e.c, e.name("q"), cfg, page)},
		"concurrency":     {client.Work(e.c, e.name("q"), negative, h)},
		"sink":            {client.Project(e.c, e.name("p"), client.Sink[*client.Tx]{}, cfg, h)},
		"no handlers":     {e.c.Consumer(api.Route, "elsewhere")},
		"given twice":     {twice, twice},
	} {
		if err := client.Run(e.ctx, consumers...); api.CodeOf(err) == "" || !strings.Contains(err.Error(), want) {
			e.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
}

func TestEveryInstanceOfAViewAppliesEverythingAndRebuildsOutOfSight(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 4)
		e.fill(topic, 1200, 3)
		held := e.gate()
		instance := func() (*client.Consumer, func() (int, int)) {
			view := client.NewView(func() map[string]int { return map[string]int{} })
			c := client.Project(e.through(passThrough), e.name("m"), client.InMemory(view), reading(topic), client.On(func(_ context.Context, counts map[string]int, ev added) error {
				if counts[ev.Key]++; ev.Replay && ev.Data.N == 600 {
					held.pass()
				}
				return nil
			}))
			e.run(c)
			e.caughtUp(c)
			return c, func() (k0, keys int) {
				view.Read(func(counts map[string]int) { k0, keys = counts["k0"], len(counts) })
				return k0, keys
			}
		}
		a, readA := instance()
		b, readB := instance()
		e.equal(fmt.Sprint(readB()), "400 3")
		e.equal(*testkit.Must(a.Report(e.ctx)).ReadModels, int64(3))

		e.ok(a.Rebuild(e.ctx, api.Rebuild{}))
		receive(e, held.reached)
		e.ok(b.Wait(e.ctx, e.fill(topic, 4, 4)+3))
		e.equal([]any{testkit.Must(a.Report(e.ctx)).State, testkit.Must(b.Report(e.ctx)).State}, []any{api.Rebuilding, api.Running})
		e.equal([]string{fmt.Sprint(readA()), fmt.Sprint(readB())}, []string{"400 3", "401 4"})
		held.open()
		e.caughtUp(a)
		e.equal(fmt.Sprint(readA()), "401 4")
	})
}
