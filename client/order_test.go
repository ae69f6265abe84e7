package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/partitions"
)

// histories has the numbers of each key's records, in the order in which they came.
type histories struct {
	mu    sync.Mutex
	byKey map[string][]int
}

func (h *histories) add(key string, n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byKey == nil {
		h.byKey = map[string][]int{}
	}
	h.byKey[key] = append(h.byKey[key], n)
}

func (e *env) topics(counts []int) (names []string) {
	for i, count := range counts {
		names = append(names, e.topic(fmt.Sprint("t", i), count))
	}
	return names
}

// appendRandomly appends the records numbered from first, each to a random key and topic.
func (e *env) appendRandomly(rng *rand.Rand, topics []string, first, n int, into *histories) {
	var commit api.Commit
	for i := first; i < first+n; i++ {
		d := client.NewEvent(fmt.Sprint("k", rng.IntN(40)), Added{i})
		d.Topic = topics[rng.IntN(len(topics))]
		commit.Records = append(commit.Records, d)
		into.add(d.Key, i)
	}
	testkit.Must(e.c.Commit(e.ctx, commit))
}

// slowOrFailing fails the first attempt at some records. It alternates between slow and
// quick ranges, because handler speed decides whether a lane splits its pages.
func slowOrFailing(ctx context.Context, ev added) error {
	if ev.Data.N/50%2 == 0 {
		simulateWork(ctx, 2*time.Millisecond)
	}
	if ev.Data.N%53 == 0 && ev.Attempt == 1 {
		return errBoom
	}
	return nil
}

func TestARebuildGivesWhatTheLiveRunGave(t *testing.T) {
	t.Parallel()
	for seed, counts := range [][]int{{8, 8}, {8, 4}, {4, 6, 2}, {3, 5}, {1, 8}} {
		t.Run(fmt.Sprint("seed ", seed, " partitions ", counts), func(t *testing.T) {
			e, rng := newEnv(t, embedded()), rand.New(rand.NewPCG(uint64(seed), 0))
			cfg := reading(e.topics(counts)...)
			cfg.PageSize = 1 + rng.IntN(60)
			table := client.NewTable[[]int](e.c, e.name("histories"))
			project := func() *client.Consumer {
				return client.Project(e.c, e.name("history"), client.Tables(table), cfg, client.On(func(ctx context.Context, tx *client.Tx, ev added) error {
					if err := slowOrFailing(ctx, ev); err != nil {
						return err
					}
					return table.In(tx).Update(ctx, ev.Key, func(seen []int) []int { return append(seen, ev.Data.N) })
				}))
			}
			var want histories
			e.appendRandomly(rng, cfg.Topics, 0, 150, &want)
			p := project()
			e.run(p)
			for first := 150; first < 300; first += 10 {
				if e.appendRandomly(rng, cfg.Topics, first, 10, &want); first == 200 {
					e.run(project())
				}
			}
			e.caughtUp(p)
			e.equal(rows(e, table), want.byKey)

			e.ok(p.Rebuild(e.ctx, api.Rebuild{}))
			e.reaches(p, api.Running)
			e.equal(rows(e, table), want.byKey)
		})
	}
}

func TestARouteAndAGroupGetAKeysRecordsInOrderAcrossTopics(t *testing.T) {
	both(t, func(e *env) {
		cfg := reading(e.topics([]int{4, 6})...)
		cfg.PageSize = 7
		var want, routed, polled histories
		e.appendRandomly(rand.New(rand.NewPCG(1, 0)), cfg.Topics, 0, 200, &want)

		route := client.Route(e.c, e.name("route"), cfg, onAdded(func(ctx context.Context, ev added) error {
			err := slowOrFailing(ctx, ev)
			if err == nil {
				routed.add(ev.Key, ev.Data.N)
			}
			return err
		}))
		stop := e.run(route)
		e.caughtUp(route)
		stop()
		e.equal(routed.byKey, want.byKey)

		var members []*client.Group
		for range 3 {
			g := testkit.Must(e.c.Join(e.ctx, e.name("group"), cfg, client.CommitManually))
			defer g.Close()
			members = append(members, g)
		}
		for turn, left := 0, 200; left > 0; turn++ {
			g := members[turn%len(members)]
			for _, m := range testkit.Must(g.Poll(e.ctx, 0)) {
				var data Added
				e.ok(json.Unmarshal(m.Value, &data))
				polled.add(m.Key, data.N)
				left--
			}
			e.ok(g.Commit(e.ctx))
		}
		e.equal(polled.byKey, want.byKey)
	})
}

func TestOtherKeysGoOnWhileAHandlerWaitsEvenWithCoprimeCounts(t *testing.T) {
	both(t, func(e *env) {
		orders, payments := e.topic("orders", 3), e.topic("payments", 4)
		slow, other := "k0", "k1"
		apart := func(count int) bool { return partitions.Of([]byte(slow), count) != partitions.Of([]byte(other), count) }
		for i := 2; !apart(3) || !apart(4); i++ {
			other = fmt.Sprint("k", i)
		}
		for n, key := range []string{slow, other} {
			e.append(orders, client.NewEvent(key, Added{2 * n}))
			e.append(payments, client.NewEvent(key, Added{2*n + 1}))
		}

		g, handled := e.gate(), make(chan int, 4)
		e.run(client.Route(e.c, e.name("route"), reading(orders, payments), onAdded(func(ctx context.Context, ev added) error {
			err := g.at(0)(ctx, ev)
			handled <- ev.Data.N
			return err
		})))
		e.equal([]int{receive(e, handled), receive(e, handled)}, []int{2, 3})
		g.open()
		e.equal([]int{receive(e, handled), receive(e, handled)}, []int{0, 1})
	})
}

func TestParallelPagesOfALaneOutlastConflictsPoisonAndAHandover(t *testing.T) {
	both(t, func(e *env) {
		const records, poison = 120, 77
		cfg := reading(e.topics([]int{3, 4})...)
		cfg.OnPoison, cfg.PageSize = api.PolicySkip, 8
		var want histories
		e.appendRandomly(rand.New(rand.NewPCG(2, 0)), cfg.Topics, 0, records, &want)
		for key, seen := range want.byKey {
			if want.byKey[key] = slices.DeleteFunc(seen, func(n int) bool { return n == poison }); len(want.byKey[key]) == 0 {
				delete(want.byKey, key)
			}
		}

		table, total := client.NewTable[[]int](e.c, e.name("histories")), client.NewTable[int](e.c, e.name("total"))
		begun := make(chan struct{})
		begin := sync.OnceFunc(func() { close(begun) })
		project := func() *client.Consumer {
			return client.Project(e.c, e.name("history"), client.Tables(table, total), cfg, client.OnPage(func(ctx context.Context, tx *client.Tx, page []client.Message) error {
				for _, m := range page {
					var data Added
					if err := json.Unmarshal(m.Value, &data); err != nil || data.N == poison {
						return errBoom
					}
					if simulateWork(ctx, 2*time.Millisecond); data.N > records/4 {
						begin()
					}
					if err := errors.Join(
						table.In(tx).Update(ctx, m.Key, func(seen []int) []int { return append(seen, data.N) }),
						total.In(tx).Update(ctx, "all", func(n int) int { return n + 1 }),
					); err != nil {
						return err
					}
				}
				return nil
			}))
		}
		stop := e.run(project())
		receive(e, begun)
		p := project()
		e.run(p)
		stop()
		e.caughtUp(p)
		e.equal(rows(e, table), want.byKey)
		e.equal(rows(e, total), map[string]int{"all": records - 1})
		e.equal(testkit.Must(p.Report(e.ctx)).Undelivered.Poison, int64(1))
	})
}
