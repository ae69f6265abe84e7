package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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

func TestATableIsTheFoldOfTheLogExactlyOnce(t *testing.T) {
	both(t, func(e *env) {
		topic, out := e.topic("t", 8), e.topic("out", 2)
		hashes := client.NewTable[uint64](e.c, e.name("hashes"))
		instance := func() *client.Consumer {
			cfg := reading(topic)
			cfg.PageSize = 50
			return client.Project(logdtest.Flaky(e.T, e.c), e.name("p"), client.Tables(hashes), cfg,
				client.On(func(ctx context.Context, tx *client.Tx, ev added) error {
					return errors.Join(
						hashes.In(tx).Update(ctx, ev.Key, func(h uint64) uint64 { return h*31 + uint64(ev.Position) }),
						tx.Append(out, api.Draft{Key: ev.Key}))
				}))
		}
		first := instance()
		stop := e.run(first)
		for range 3 {
			e.fill(topic, 500, 40)
			next := e.run(instance())
			e.fill(topic, 500, 40)
			stop()
			stop = next
		}
		e.caughtUp(first)
		want := map[string]uint64{}
		for _, r := range testkit.Must(collect(e.c.Read(e.ctx, client.Query{Topic: topic}))) {
			want[r.Key] = want[r.Key]*31 + uint64(r.Position)
		}
		e.equal(rows(e, hashes), want)
		e.equal(testkit.Must(e.c.Topic(e.ctx, out)).Records, int64(3000))
		e.equal(*testkit.Must(first.Report(e.ctx)).ReadModels, int64(40))
	})
}

func TestAHotKeyLosesNoUpdateAndStarvesNobody(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 8)
		total := client.NewTable[int](e.c, e.name("total"))
		cfg := reading(topic)
		cfg.MaxAttempts, cfg.PageSize = 1, 100
		sum := client.Project(e.c, e.name("p"), client.Tables(total), cfg, client.On(func(ctx context.Context, tx *client.Tx, _ added) error {
			return total.In(tx).Update(ctx, "all", func(n int) int { return n + 1 })
		}))
		other := client.Project(e.through(passThrough), e.name("p"), client.Tables(total), cfg, client.On(func(ctx context.Context, tx *client.Tx, _ added) error {
			n, _, err := total.Get(ctx, "all") // Goes through tx all the same.
			return errors.Join(err, total.In(tx).Put("all", n+1))
		}))
		e.run(sum)
		e.run(other)
		e.spread(sum, 2)
		last := e.fill(topic, 4000, 100) + 3999
		n, _, err := total.After(sum, last).Get(e.ctx, "all")
		for errors.Is(err, api.ErrWaitTimeout) {
			n, _, err = total.After(sum, last).Get(e.ctx, "all")
		}
		e.ok(err)
		e.equal(n, 4000)
	})
}

func passThrough(_ context.Context, _ wire.Request, send func() (any, error)) (any, error) {
	return send()
}

func TestAPageCostsOneLookupAndOneCommit(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		var lookups, commits atomic.Int64
		c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
			if commits.Add(int64(commitsIn(req))); req.Op == wire.Lookup.Op {
				lookups.Add(1)
			}
			return send()
		})
		e.fill(topic, 400, 200)
		table := client.NewTable[int](c, e.name("counts"))
		count := client.Project(c, e.name("p"), client.Tables(table), reading(topic), client.On(func(ctx context.Context, tx *client.Tx, ev added) error {
			return table.In(tx).Update(ctx, "by/"+ev.Key, func(n int) int { return n + 1 })
		}))
		e.run(count)
		e.caughtUp(count)
		e.fill(topic, 400, 200)
		e.caughtUp(count)
		e.equal(rows(e, table)["by/k7"], 4)
		// A process that is short of CPU may cut a page short, but never reads a key twice.
		if lookups.Load() != 1 || commits.Load() > 4 {
			e.Errorf("two pages took %d lookups and %d commits", lookups.Load(), commits.Load())
		}
	})
}

func TestAFailureThatRestsOnAStaleRowIsNoAttempt(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		cfg := reading(topic)
		cfg.MaxAttempts = 1
		table := client.NewTable[int](e.c, e.name("rows"))
		instance := func() *client.Consumer {
			return client.Project(e.c, e.name("p"), client.Tables(table), cfg, client.On(func(ctx context.Context, tx *client.Tx, ev added) error {
				if n, _, err := table.In(tx).Get(ctx, "last"); err != nil || n != ev.Data.N-1 {
					return errors.Join(err, errBoom)
				}
				return table.In(tx).Put("last", ev.Data.N)
			}))
		}
		a, b := instance(), instance()
		for i, owner := range []*client.Consumer{a, b, a} {
			stop := e.run(owner)
			e.ok(owner.Wait(e.ctx, e.append(topic, client.NewEvent("k", Added{i + 1}))))
			stop()
		}
	})
}

func TestAPageWhoseOutputIsOverTheLimitsIsSplit(t *testing.T) {
	both(t, func(e *env) {
		topic, out := e.topic("t", 1), e.topic("out", 1)
		first := e.append(topic, client.NewEvent("", Added{4000}), client.NewEvent("", Added{9000}), client.NewEvent("", Added{10}), client.NewEvent("", Added{10_001})) - 3
		fanOut := client.Project(e.c, e.name("p"), client.Tables(), reading(topic), client.On(func(_ context.Context, tx *client.Tx, ev added) error {
			return errors.Join(tx.Append(out, make([]api.Draft, ev.Data.N-1)...), tx.Append(out, api.Draft{}))
		}))
		e.run(fanOut)
		halt := e.reaches(fanOut, api.Halted).Halt
		e.equal([]any{halt.Position, strings.Contains(halt.Error, "too_large")}, []any{first + 3, true})
		e.equal(testkit.Must(e.c.Topic(e.ctx, out)).Records, int64(13_010))
	})
}

func TestARebuildIsOutOfSightAndEmitsNothingAgain(t *testing.T) {
	both(t, func(e *env) {
		topic, out := e.topic("t", 1), e.topic("out", 1)
		counts, sums := client.NewTable[int](e.c, e.name("counts")), client.NewTable[int](e.c, e.name("sums"))
		held := e.gate()
		var replays atomic.Int64
		version := func(v int) *client.Consumer {
			cfg := reading(topic)
			cfg.Version, cfg.PageSize = v, 2
			return client.Project(e.c, e.name("p"), client.Tables(counts, sums), cfg, client.On(func(ctx context.Context, tx *client.Tx, ev added) error {
				if ev.Replay {
					if replays.Add(1); ev.Data.N == 5 {
						held.pass()
					}
				}
				return errors.Join(
					counts.In(tx).Update(ctx, "k", func(n int) int { return n + v }),
					sums.In(tx).Update(ctx, fmt.Sprint("v", v), func(n int) int { return n + ev.Data.N }),
					tx.Append(out, api.Draft{}))
			}))
		}
		e.fill(topic, 10, 1)
		v1 := version(1)
		e.run(v1)
		e.caughtUp(v1)

		v2 := version(2)
		e.run(v2)
		receive(e, held.reached)
		e.equal(testkit.Must(v2.Report(e.ctx)).State, api.Rebuilding)
		e.equal([]any{rows(e, counts), rows(e, sums)}, []any{map[string]int{"k": 10}, map[string]int{"v1": 45}})
		e.fill(topic, 2, 1)
		held.open()
		e.reaches(v2, api.Running)
		e.caughtUp(v2)
		e.equal([]any{rows(e, counts), rows(e, sums)}, []any{map[string]int{"k": 24}, map[string]int{"v2": 46}})
		e.equal(testkit.Must(e.c.Topic(e.ctx, out)).Records, int64(12))
		if replays.Load() < 10 {
			e.Errorf("only %d records were marked as replays", replays.Load())
		}

		// The superseded instance has been idle, and the newer one does not undo a rollback.
		e.ok(v1.Rebuild(e.ctx, api.Rebuild{Version: 1}))
		e.equal(e.reaches(v1, api.Running).Settings.Version, 1)
		e.equal(rows(e, counts), map[string]int{"k": 12})
	})
}

// Case: a reset or rebuild while a commit is held in flight.
func TestACommitFromBeforeAResetOrRebuildIsRefused(t *testing.T) {
	for name, operate := range map[string]func(*env, *client.Consumer) error{
		"reset": func(e *env, c *client.Consumer) error {
			return errOf(c.Reset(e.ctx, api.Reset{To: api.Earliest(), Force: true}))
		},
		"rebuild": func(e *env, c *client.Consumer) error { return c.Rebuild(e.ctx, api.Rebuild{}) },
	} {
		t.Run(name, func(t *testing.T) {
			both(t, func(e *env) {
				topic := e.topic("t", 1)
				first := e.fill(topic, 5, 1)
				held := e.gate()
				refusals := make(chan *api.Error, 100)
				c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
					if req.Op != wire.Commit.Op {
						return send()
					}
					held.pass()
					out, err := send()
					if err == nil {
						refusals <- out.(*encoded.Outcomes).Outcomes[0].Error
					}
					return out, err
				})
				var seen trail
				count, table := e.counter(c, reading(topic), seen.add)
				e.run(count)
				receive(e, held.reached)
				before := len(seen.list())
				e.ok(operate(e, count))
				held.open()
				e.is(receive(e, refusals), api.ErrFenced)
				e.caughtUp(count)
				e.equal(seen.list()[before:before+5], run(first, 5))
				e.equal(rows(e, table), map[string]int{"k0": 5})
			})
		})
	}
}

func TestOnlyItsProjectionWritesATable(t *testing.T) {
	both(t, func(e *env) {
		count, table := e.counter(e.c, reading(e.topic("t", 1)), nil)
		e.ok(count.Declare(e.ctx))
		if _, err := e.c.Transact(e.ctx, func(tx *client.Tx) error { return table.In(tx).Put("k", 1) }); api.CodeOf(err) == "" {
			e.Fatalf("got %v, want a refusal", err)
		}
	})
}

func TestAResetHookSucceedsBeforeAnyRecordIsReplayed(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 4)
		var stored, resets atomic.Int64
		reset := func(context.Context) error {
			switch resets.Add(1) {
			case 1:
				return errBoom
			case 2:
				panic("boom")
			}
			stored.Store(0)
			return nil
		}
		own := client.Project(e.c, e.name("p"), client.OwnWrites(reset), reading(topic), client.OnPage(func(_ context.Context, _ *client.Tx, page []client.Message) error {
			stored.Add(int64(len(page)))
			return nil
		}))
		e.run(own)
		e.fill(topic, 100, 10)
		e.caughtUp(own)
		e.equal([]int64{stored.Load(), resets.Load()}, []int64{100, 0})
		e.ok(own.Rebuild(e.ctx, api.Rebuild{}))
		e.reaches(own, api.Running)
		e.equal([]int64{stored.Load(), resets.Load()}, []int64{100, 3})
	})
}

func BenchmarkCountByKey(b *testing.B) {
	for name, c := range map[string]func() *client.Client{"embedded": embedded, "cluster": func() *client.Client { return cluster().Client() }} {
		b.Run(name, func(b *testing.B) {
			c, id := c(), fmt.Sprint("bench.", serial.Add(1))
			testkit.Must(c.DeclareTopic(b.Context(), id, api.TopicSettings{}))
			var last api.Position
			batch := make([]api.Draft, 1000)
			for n := 0; n < b.N; n += len(batch) {
				for i := range batch {
					batch[i] = api.Draft{Key: fmt.Sprint("k", (n+i)*7919%10_000), Value: make([]byte, 256)}
				}
				last = testkit.Must(c.Append(b.Context(), id, batch...))
			}
			table := client.NewTable[int](c, id+".counts")
			count := client.Project(c, id, client.Tables(table), reading(id), client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
				return table.In(tx).Update(ctx, m.Key, func(n int) int { return n + 1 })
			}))
			ctx, stop := context.WithCancel(b.Context())
			b.ResetTimer()
			go func() {
				defer stop()
				if err := count.Wait(ctx, last); err != nil {
					b.Error(err)
				}
			}()
			if err := client.Run(ctx, count); err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
		})
	}
}

// One lane's transaction fixes its head, and then another lane changes a row. The first
// reads the row's new value from the cache, and its old value from the log.
func TestARememberedRowDoesNotStandInForAnOlderRead(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic := e.topic("t", 2)
	table, g := client.NewTable[int](e.c, e.name("rows")), e.gate()
	p := client.Project(e.c, e.name("p"), client.Tables(table), reading(topic), client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
		if m.Partition == 1 {
			return table.In(tx).Update(ctx, "sum", func(n int) int { return n + 1 })
		}
		_, _, err := table.In(tx).Get(ctx, "other")
		g.pass()
		_, _, unread := table.In(tx).Get(ctx, "sum")
		r, missing := tx.Latest(ctx, table.Name(), "sum")
		n := 0
		if missing == nil {
			err = errors.Join(err, json.Unmarshal(r.Value, &n))
		}
		return errors.Join(err, unread, table.In(tx).Put("sum", n+10))
	}))
	e.run(p)
	e.append(topic, api.Draft{Partition: new(0)})
	receive(e, g.reached)
	// The second page begins only when the first one's row is cached.
	for range 2 {
		last := e.append(topic, api.Draft{Partition: new(1)})
		e.until(p, func(r api.Report) bool { return checkpoint(r, 1) >= last })
	}
	g.open()
	e.caughtUp(p)
	e.equal(rows(e, table), map[string]int{"sum": 12})
}

func TestAResetHookIsCancelledOnceItIsNoLongerAskedFor(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic, began := e.topic("t", 1), make(chan struct{})
	own := client.Project(e.c, e.name("p"), client.OwnWrites(func(ctx context.Context) error {
		close(began)
		<-ctx.Done()
		return ctx.Err()
	}), reading(topic), onAdded(new(trail).add))
	e.run(own)
	e.fill(topic, 1, 1)
	e.caughtUp(own)
	instance := e.spread(own, 1).Topics[0].Partitions[0].Instance
	e.ok(own.Rebuild(e.ctx, api.Rebuild{}))
	receive(e, began)

	// An instance finds this state if it was dropped, and rejoins after another has run the reset hook.
	cleared := wire.ClearedRequest{ConsumerKey: own.Key(), Instance: instance, Generation: testkit.Must(own.Report(e.ctx)).Generation}
	testkit.Must(wire.Cleared.Call(e.ctx, (*rpc.Conn)(e.c), &cleared))
	e.reaches(own, api.Running)
}

// One poll holds half a page for each of the four partitions.
func TestABacklogWaitsForFullPagesButNotForLong(t *testing.T) {
	for name, stalled := range map[string]bool{"polls are answered": false, "the next poll stalls": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEnv(t, embedded())
			topic := e.topic("t", 4)
			drafts := make([]api.Draft, api.MaxPageRecords)
			for i := range drafts {
				drafts[i].Partition = new(i % 4)
			}
			e.append(topic, drafts...)
			e.append(topic, drafts...)
			var fed atomic.Pointer[time.Time]
			started := make(chan struct{})
			start := sync.OnceFunc(func() { close(started) })
			c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
				if req.Op == wire.Poll.Op && stalled && fed.Load() != nil {
					<-started
				}
				out, err := send()
				if reply, ok := out.(*wire.PollReply); ok && err == nil && reply.Records.Len() == api.MaxPageRecords {
					fed.CompareAndSwap(nil, new(time.Now()))
				}
				return out, err
			})
			cfg := reading(topic)
			cfg.PageSize = 5000
			var handled atomic.Int64
			p := client.Project(c, e.name("p"), client.OwnWrites(nil), cfg, client.OnPage(func(_ context.Context, _ *client.Tx, page []client.Message) error {
				if fed := fed.Load(); fed != nil && len(page) < cfg.PageSize && handled.Load() == 0 && time.Since(*fed) < 250*time.Millisecond {
					e.Errorf("a page of %d records did not wait", len(page))
				}
				start()
				handled.Add(int64(len(page)))
				return nil
			}))
			e.run(p)
			e.caughtUp(p)
			e.equal(handled.Load(), int64(2*len(drafts)))
		})
	}
}
