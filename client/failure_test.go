package client_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func TestAnErrorThatIsNoRecordsFaultMakesNonePoison(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		op   *wire.Op
		code api.Code
	}{{wire.Commit.Op, api.ErrForbidden}, {wire.Lookup.Op, api.ErrForbidden}, {wire.Commit.Op, api.ErrUnauthenticated}, {wire.Lookup.Op, api.ErrWaitTimeout}} {
		t.Run(test.op.Name+" "+string(test.code), func(t *testing.T) {
			e := newEnv(t, embedded())
			topic := e.topic("t", 1)
			e.fill(topic, 3, 1)
			var granted atomic.Bool
			c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
				if req.Op == test.op && !granted.Load() {
					return nil, test.code.Errorf("not now")
				}
				return send()
			})
			cfg := reading(topic)
			cfg.MaxAttempts, cfg.OnPoison = 1, api.PolicySkip
			count, table := e.counter(c, cfg, nil)
			e.run(count)
			e.until(count, func(r api.Report) bool { return strings.Contains(r.LastError, "not now") || r.Undelivered.Poison > 0 })
			granted.Store(true)
			e.caughtUp(count)
			e.equal(rows(e, table), map[string]int{"k0": 3})
		})
	}
}

func TestARecordDoesNotTimeOutBecauseEarlierOnesWereSlow(t *testing.T) {
	everyKind(t, func(e *env, define definer) {
		topic := e.topic("t", 1)
		e.fill(topic, 4, 1)
		cfg := reading(topic)
		cfg.MaxPollInterval = 5 * time.Second
		deadlines := map[time.Time]int{}
		c := define(cfg, func(ctx context.Context, _ added) error {
			deadline, _ := ctx.Deadline()
			deadlines[deadline]++
			simulateWork(ctx, cfg.MaxPollInterval/20)
			return nil
		})
		stop := e.run(c)
		e.caughtUp(c)
		stop()
		for _, records := range deadlines {
			if records > 2 {
				e.Errorf("%d records shared one timeout, of which two take a tenth", records)
			}
		}
	})
}

func TestResettingAViewIntoItsRunningPageNeedsForce(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic, g := e.topic("t", 1), e.gate()
	first := e.fill(topic, 10, 1)
	var replays atomic.Int64
	c := kinds["memory"](e, reading(topic), func(ctx context.Context, ev added) error {
		if ev.Replay {
			replays.Add(1)
		}
		return g.at(5)(ctx, ev)
	})
	e.run(c)
	receive(e, g.reached)
	reset := make(chan error, 1)
	go func() { reset <- errOf(c.Reset(e.ctx, api.Reset{To: api.From(first + 2)})) }()
	e.is(receive(e, reset), api.ErrInvalid)

	e.ok(c.Rebuild(e.ctx, api.Rebuild{}))
	g.open()
	e.reaches(c, api.Running)
	e.equal(replays.Load(), int64(6))
}

func TestAReportCountsThePendingRecordsOfEachPartition(t *testing.T) {
	everyKind(t, func(e *env, define definer) {
		topic := e.topic("t", 3)
		c := define(reading(topic), new(trail).add)
		stop := e.run(c)
		e.fill(topic, 5, 5)
		e.caughtUp(c)
		stop()
		e.append(topic, api.Draft{Partition: new(0)}, api.Draft{Partition: new(2)}, api.Draft{Partition: new(2)})
		progress := testkit.Must(c.Report(e.ctx)).Topics[0]
		pending := []*int64{progress.Pending}
		for _, p := range progress.Partitions {
			pending = append(pending, p.Pending)
		}
		e.equal(pending, []*int64{new(int64(3)), new(int64(1)), new(int64(0)), new(int64(2))})
	})
}
