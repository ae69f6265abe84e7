package client_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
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

// scatter appends the records numbered from first, each to a random key and topic.
func (e *env) scatter(rng *rand.Rand, topics []string, first, n int, into *histories) {
	var commit api.Commit
	for i := first; i < first+n; i++ {
		d := client.NewEvent(fmt.Sprint("k", rng.IntN(40)), Added{i})
		d.Topic = topics[rng.IntN(len(topics))]
		commit.Records = append(commit.Records, d)
		into.add(d.Key, i)
	}
	must(e.c.Commit(e.ctx, commit))
}

// failingOnce fails the first attempt at some records.
func failingOnce(ev added) error {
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
					if err := failingOnce(ev); err != nil {
						return err
					}
					return table.In(tx).Update(ctx, ev.Key, func(seen []int) []int { return append(seen, ev.Data.N) })
				}))
			}
			var want histories
			e.scatter(rng, cfg.Topics, 0, 150, &want)
			p := project()
			e.run(p)
			for first := 150; first < 300; first += 10 {
				if e.scatter(rng, cfg.Topics, first, 10, &want); first == 200 {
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
		e.scatter(rand.New(rand.NewPCG(1, 0)), cfg.Topics, 0, 200, &want)

		route := client.Route(e.c, e.name("route"), cfg, onAdded(func(_ context.Context, ev added) error {
			err := failingOnce(ev)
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
			g := must(e.c.Join(e.ctx, e.name("group"), cfg, client.CommitManually))
			defer g.Close()
			members = append(members, g)
		}
		for turn, left := 0, 200; left > 0; turn++ {
			g := members[turn%len(members)]
			for _, m := range must(g.Poll(e.ctx, 0)) {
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
