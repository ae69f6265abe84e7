package client_test

import (
	"context"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
)

func TestAStartOrResetInTheFutureDeliversNothingBeforeIt(t *testing.T) {
	everyKind(t, func(e *env, define definer) {
		topic, later := e.topic("t", 1), time.Now().Add(time.Hour)
		cfg := reading(topic)
		cfg.Start = api.Since(later)
		var seen trail
		c := define(cfg, seen.add)
		e.run(c)
		e.fill(topic, 3, 3)
		e.caughtUp(c)

		testkit.Must(c.Reset(e.ctx, api.Reset{To: api.Start{Kind: api.StartSince, Time: later, By: api.ByEventTime}}))
		var records []api.Draft
		for n, from := range []time.Duration{-time.Second, 0, -time.Minute} {
			records = append(records, client.NewEvent("k", Added{n}))
			records[n].EventTime = later.Add(from)
		}
		last := e.append(topic, records...)
		e.caughtUp(c)
		e.equal(seen.list(), []api.Position{last - 1, last})
	})
}

func TestAViewsRepairLeavesOutWhatCameBeforeItsStart(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic, later := e.topic("t", 2), time.Now().Add(time.Hour)
	cfg := reading(topic)
	cfg.Start = api.Start{Kind: api.StartSince, Time: later, By: api.ByEventTime}
	view := client.NewView(func() *[]int { return new([]int) })
	p := client.Project(e.c, e.name("v"), client.InMemory(view), cfg, client.On(func(_ context.Context, seen *[]int, ev added) error {
		if *seen = append(*seen, ev.Data.N); ev.Data.N == 3 && ev.Attempt == 1 {
			return errBoom
		}
		return nil
	}))
	e.run(p)
	var records []api.Draft
	for n, r := range []struct {
		partition int
		from      time.Duration
	}{{0, 0}, {1, -time.Second}, {1, 0}, {1, -time.Second}} {
		records = append(records, client.NewEvent("", Added{n}))
		records[n].Partition, records[n].EventTime = &r.partition, later.Add(r.from)
	}
	e.ok(p.Wait(e.ctx, e.append(topic, records...)))
	view.Read(func(seen *[]int) { e.equal(*seen, []int{0, 2, 3}) })
}
