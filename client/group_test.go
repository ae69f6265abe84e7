package client_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func (e *env) join(topic string, mode client.CommitMode) *client.Group {
	cfg := reading(topic)
	cfg.PageSize = 4
	g := testkit.Must(e.c.Join(e.ctx, e.name("g"), cfg, mode))
	e.Cleanup(func() { e.ok(g.Close()) })
	return g
}

func (e *env) poll(g *client.Group) (list []api.Position) {
	e.Helper()
	for _, m := range testkit.Must(g.Poll(e.ctx, time.Minute)) {
		list = append(list, m.Position)
	}
	return list
}

func TestAGroupCommitsByItsMode(t *testing.T) {
	// After two polls of four records and a Close, the next instance begins here.
	for name, test := range map[string]struct {
		mode client.CommitMode
		next api.Position
	}{"manually": {client.CommitManually, 0}, "automatically": {client.CommitAutomatically, 4}, "first": {client.CommitFirst, 8}} {
		t.Run(name, func(t *testing.T) {
			both(t, func(e *env) {
				topic := e.topic("t", 2)
				first := e.fill(topic, 12, 5)
				g := e.join(topic, test.mode)
				e.equal(append(e.poll(g), e.poll(g)...), run(first, 8))
				e.ok(g.Close())
				e.is(errOf(g.Poll(e.ctx, 0)), api.ErrInvalid)
				e.equal(e.poll(e.join(topic, test.mode)), run(first+test.next, 4))
			})
		})
	}
}

func TestAnIdleAutomaticGroupCommitsAndSeekMovesIt(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 2)
		first := e.fill(topic, 3, 3)
		g := e.join(topic, client.CommitAutomatically)
		e.equal(e.poll(g), run(first, 3))
		e.equal(len(testkit.Must(g.Poll(e.ctx, 0))), 0)
		e.ok(e.c.Consumer(api.Group, e.name("g")).Wait(e.ctx, first+2))
		e.ok(g.Seek(e.ctx, api.From(first+1)))
		e.equal(e.poll(g), run(first+1, 2))
	})
}

func TestAManualGroupGetsToCommitBeforeAHandover(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 2)
		e.appendToEachPartition(topic, 2, 0)
		a, b := e.join(topic, client.CommitManually), e.join(topic, client.CommitManually)
		e.equal(len(e.poll(a)), 2)
		e.equal(len(testkit.Must(b.Poll(e.ctx, 0))), 0)
		e.equal(len(e.poll(a)), 0)
		e.ok(a.Commit(e.ctx))

		last := e.appendToEachPartition(topic, 2, 1)
		mine, theirs := e.poll(a), e.poll(b)
		e.equal([]any{len(mine), len(theirs), mine[0] + theirs[0]}, []any{1, 1, 2*last - 1})

		testkit.Must(e.c.Consumer(api.Group, e.name("g")).Reset(e.ctx, api.Reset{To: api.From(last - 1)}))
		e.is(a.Commit(e.ctx), api.ErrFenced)
		e.equal(e.poll(a), mine)
	})
}

func TestAnAutomaticGroupCommitsPeriodicallyThoughItIsNeverIdle(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic := e.topic("t", 1)
	first := e.fill(topic, 12, 1)
	g := e.join(topic, client.CommitAutomatically)
	e.poll(g)
	client.MakeAutoCommitDue(g)
	e.equal(e.poll(g), run(first+4, 4))
	e.equal(checkpoint(testkit.Must(e.c.Consumer(api.Group, e.name("g")).Report(e.ctx)), 0), first+3)
}

func TestAGroupsCommitThatFailedCanBeRepeated(t *testing.T) {
	t.Parallel()
	for name, arrives := range map[string]bool{"lost request": false, "lost reply": true} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t, embedded())
			topic := e.topic("t", 1)
			first := e.fill(topic, 12, 1)
			ctx, cancel := context.WithCancel(e.ctx)
			e.c = e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (_ any, err error) {
				if commitsIn(req) == 0 || ctx.Err() != nil {
					return send()
				}
				if arrives {
					_, err = send()
				}
				cancel()
				return nil, errors.Join(err, errBoom)
			})
			g := e.join(topic, client.CommitManually)
			e.poll(g)
			e.is(g.Commit(ctx), api.ErrOutcomeUnknown)
			e.equal(e.poll(g), run(first+4, 4))
			e.ok(g.Commit(e.ctx))
			e.equal(checkpoint(testkit.Must(e.c.Consumer(api.Group, e.name("g")).Report(e.ctx)), 0), first+7)
		})
	}
}

func TestASingleOwnerGroupPassesFilteredRecordsWithOthersUncommitted(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic := e.topic("t", 2)
	last := e.append(topic, api.Draft{Type: "added", Partition: new(0)}, api.Draft{Type: "other", Partition: new(1)})
	cfg := reading(topic)
	cfg.Types, cfg.Distribution = []string{"added"}, api.SingleOwner
	g := testkit.Must(e.c.Join(e.ctx, e.name("g"), cfg, client.CommitManually))
	defer g.Close()
	e.equal(e.poll(g), run(last-1, 1))
	e.ok(g.Commit(e.ctx))

	e.append(topic, api.Draft{Type: "added", Partition: new(0)})
	e.equal(len(e.poll(g)), 1)
	last = e.append(topic, api.Draft{Type: "other", Partition: new(1)})
	e.equal(len(testkit.Must(g.Poll(e.ctx, 0))), 0)
	e.ok(g.Commit(e.ctx))
	e.equal(checkpoint(testkit.Must(e.c.Consumer(api.Group, e.name("g")).Report(e.ctx)), 1), last)
}
