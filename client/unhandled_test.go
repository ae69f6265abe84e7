package client_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
)

func TestNewCodeCannotGoOnWithoutTheRecordsThatWerePassedOver(t *testing.T) {
	both(t, func(e *env) {
		topic, p := e.topic("t", 4), e.emitter()
		appendSome := func() {
			e.fill(topic, 4, 4)
			e.append(topic, client.NewEvent("k0", Removed{}), client.NewEvent("k1", Removed{}), api.Draft{})
		}
		appendSome()
		e.catchUp(p.define(1, reading(topic), emitOn[Added](p)))
		e.equal(testkit.Must(e.c.Consumer(api.Projection, e.name("p")).Report(e.ctx)).PassedOver, []api.PassedOver{{Type: "", Records: 1}, {Type: "removed", Records: 2}})
		e.is(p.define(1, reading(topic), emitOn[Added](p), emitOn[Removed](p)).Declare(e.ctx), api.ErrInvalid)
		e.is(p.define(1, reading(topic), client.OnRecord(p.emit)).Declare(e.ctx), api.ErrInvalid)

		// A rebuild emits what was passed over, and no later one does so again.
		appendSome()
		e.catchUp(p.define(2, reading(topic), emitOn[Added](p)))
		for version := 3; version <= 4; version++ {
			report := e.catchUp(p.define(version, reading(topic), emitOn[Added](p), emitOn[Removed](p)))
			e.equal([]int{e.records(p.out), rows(e, p.counts)["k0"]}, []int{12, 4})
			e.equal(report.PassedOver, []api.PassedOver{{Type: "", Records: 2}})
		}
	})
}

func TestAnOlderInstanceWaitsAtATypeThatNewerCodeHandles(t *testing.T) {
	both(t, func(e *env) {
		topic, p := e.topic("t", 1), e.emitter()
		older := p.define(1, reading(topic), emitOn[Added](p))
		stop := e.run(older)
		newer := p.define(1, reading(topic), emitOn[Added](p), emitOn[Removed](p))
		e.ok(newer.Declare(e.ctx))
		e.append(topic, client.NewEvent("k0", Added{}), client.NewEvent("k0", Removed{}))
		report := e.until(older, func(r api.Report) bool { return r.LastError != "" })
		e.equal([]any{strings.Contains(report.LastError, `"removed"`), rows(e, p.counts)["k0"]}, []any{true, 1})
		stop()
		e.equal(len(e.catchUp(newer).PassedOver), 0)
		e.equal([]int{e.records(p.out), rows(e, p.counts)["k0"]}, []int{2, 2})
	})
}

func TestCodeThatIgnoresEarlierRecordsByNameGoesOnWithoutThem(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"tables", "route"} {
		t.Run(kind, func(t *testing.T) {
			e := newEnv(t, embedded())
			cfg, out := reading(e.topic("t", 2)), e.topic("out", 1)
			emitting := client.On(func(_ context.Context, tx *client.Tx, _ client.Event[Removed]) error {
				return tx.Append(out, api.Draft{})
			})
			e.append(cfg.Topics[0], client.NewEvent("k", Removed{}))
			e.catchUp(transactional[kind](e, cfg, onAdded(new(trail).add)))
			e.is(transactional[kind](e, cfg, emitting).Declare(e.ctx), api.ErrInvalid)
			cfg.IgnoreEarlier = []string{"removed"}
			e.append(cfg.Topics[0], client.NewEvent("k", Removed{}))
			e.catchUp(transactional[kind](e, cfg, emitting))
			cfg.IgnoreEarlier, cfg.Version = nil, 2
			e.catchUp(transactional[kind](e, cfg, emitting))
			e.equal(e.records(out), 1)
		})
	}
}

func TestPassedOverRecordsAreCountedOnceByType(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic := e.topic("t", 1)
	var records []api.Draft
	for i := range 70 {
		records = append(records, client.NewEvent("", Added{i}), api.Draft{Type: fmt.Sprintf("t%02d", i)}, api.Draft{Type: "t00"})
	}
	e.append(topic, records...)
	flaky := func(ev added) error {
		if ev.Data.N%20 == 1 && ev.Attempt == 1 && !ev.Replay {
			return errBoom
		}
		return nil
	}
	view := client.InMemory(client.NewView(func() *int { return nil }))
	for _, projection := range []*client.Consumer{
		client.Project(e.c, e.name("p"), client.Tables(), reading(topic), onAdded(func(_ context.Context, ev added) error { return flaky(ev) })),
		client.Project(e.c, e.name("v"), view, reading(topic), client.On(func(_ context.Context, _ *int, ev added) error { return flaky(ev) })),
	} {
		passed := e.catchUp(projection).PassedOver
		e.equal(len(passed), 65)
		e.equal(passed[:3], []api.PassedOver{{Type: api.OtherTypes, Records: 6}, {Type: "t00", Records: 71}, {Type: "t01", Records: 1}})
	}
	e.is(client.Project(e.c, e.name("p"), client.Tables(), reading(topic), emitOn[Removed](emitter{})).Declare(e.ctx), api.ErrInvalid)
}
