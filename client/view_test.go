package client_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
)

// listView lists the N of each record, and only then asks step whether to fail.
func (e *env) listView(cfg client.ConsumerConfig, step func(added) error) (c *client.Consumer, read func() []int) {
	view := client.NewView(func() *[]int { return new([]int) })
	c = client.Project(e.c, e.name("m"), client.InMemory(view), cfg, client.On(func(_ context.Context, list *[]int, ev added) error {
		*list = append(*list, ev.Data.N)
		return step(ev)
	}))
	return c, func() (copied []int) {
		view.Read(func(list *[]int) { copied = slices.Clone(*list) })
		return copied
	}
}

func TestAViewKeepsNothingOfAFailedHandler(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 3)
		first := e.fill(topic, 10, 3)
		cfg := reading(topic)
		cfg.Start, cfg.PageSize = api.After(first), 2
		var flaked atomic.Bool
		c, read := e.listView(cfg, func(ev added) error {
			switch n := ev.Data.N; {
			case n == 2 && ev.Attempt == 1 && !ev.Replay:
				panic("boom")
			case n == 4, n == 6, n == 8 && ev.Attempt == 1 && !ev.Replay, n == 3 && ev.Replay && !flaked.Swap(true):
				return errBoom
			}
			return nil
		})
		e.run(c)
		e.reaches(c, api.Halted)
		e.ok(c.Wait(e.ctx, first+3))
		e.equal(read(), []int{1, 2, 3})

		// A repair leaves out what a skip or a reset did.
		e.ok(c.ResumePastPoison(e.ctx, first+4))
		e.reaches(c, api.Halted)
		testkit.Must(c.Reset(e.ctx, api.Reset{To: api.From(first + 7)}))
		e.caughtUp(c)
		e.equal(read(), []int{1, 2, 3, 5, 7, 8, 9})
	})
}

func TestAViewsReadersWaitForItsRepair(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		e.fill(topic, 4, 1)
		held := e.gate()
		cfg := reading(topic)
		cfg.MaxAttempts = 1
		c, read := e.listView(cfg, func(ev added) error {
			if ev.Replay && ev.Data.N == 0 {
				held.pass()
			} else if ev.Data.N == 3 {
				return errBoom
			}
			return nil
		})
		e.run(c)
		receive(e, held.reached)
		seen := make(chan []int, 1)
		go func() { seen <- read() }()
		held.open()
		e.equal(receive(e, seen), []int{0, 1, 2})
	})
}

func TestAViewThatCannotBeRepairedInFullHaltsAtTheGap(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		e.fill(topic, 2, 1)
		c, read := e.listView(reading(topic), func(ev added) error {
			if ev.Data.N == 7 && ev.Attempt == 1 {
				return errBoom
			}
			return nil
		})
		e.run(c)
		e.caughtUp(c)
		e.trim(topic)
		e.append(topic, client.NewEvent("k", Added{6}), client.NewEvent("k", Added{7}))
		e.equal(e.reaches(c, api.Halted).Halt.Reason, api.HaltGap)
		e.ok(c.ResumePastGap(e.ctx))
		e.caughtUp(c)
		e.equal([]any{read(), testkit.Must(c.Report(e.ctx)).Undelivered.Gap}, []any{[]int{6, 7}, int64(1)})
	})
}

func TestAViewThatAFailureLeftUnchangedIsNotRepaired(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		e.fill(topic, 2, 1)
		e.append(topic, api.Draft{Type: "added", Value: []byte("not JSON")})
		var calls atomic.Int64
		view := client.NewView(func() *int { return new(int) })
		c := client.Project(e.c, e.name("m"), client.InMemory(view), reading(topic), client.On(func(context.Context, *int, added) error {
			if calls.Add(1) == 2 {
				return client.Transient(client.Unchanged(errBoom))
			}
			return nil
		}))
		e.run(c)
		e.reaches(c, api.Halted)
		e.equal(calls.Load(), int64(3))
	})
}
