package consumers_test

import (
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/testkit/consumertest"
)

type consumer = consumers.Consumer

// fixture adds the operations of instances and operators to the shared test state.
type fixture struct{ *consumertest.State }

func newFixture(t *testing.T, kind api.ConsumerType, partitions int, settings api.ConsumerSettings) fixture {
	return fixture{consumertest.New(t, kind, partitions, settings)}
}

// poll polls as an instance that is still processing the held pages.
func (x fixture) poll(instance string, held ...*consumers.Page) *consumers.Page {
	x.T.Helper()
	req := &command.Poll{Instance: instance}
	for _, page := range held {
		for _, l := range page.Leases {
			req.Held = append(req.Held, command.HeldLease{Lease: l.Token, After: l.To})
		}
	}
	x.OK(x.Try(func(c *consumer) *api.Error {
		_, err := c.Poll(x.Env, req)
		return err
	}))
	return x.Consumer.Page(x.Env, x.Consumer.InstanceNamed(instance), req)
}

// wantPage polls, and checks the positions of the page's records.
func (x fixture) wantPage(instance, want string) *consumers.Page {
	x.T.Helper()
	page := x.poll(instance)
	var positions []api.Position
	for rec := range page.Records.All() {
		positions = append(positions, rec.Position)
	}
	x.Want(positions, want)
	return page
}

func (x fixture) commit(leases ...api.Lease) *api.Error {
	return x.Try(func(c *consumer) *api.Error {
		var moves []consumers.Move
		for _, l := range leases {
			token, _ := x.Env.DecodeToken(consumers.LeaseToken, l.Token)
			if !c.Holds(token) {
				return consumers.Fenced([]string{l.Token}, nil)
			}
			moves = append(moves, consumers.Move{Slot: int(token.Index), From: l.From, To: l.To})
		}
		return c.Commit(x.Env, moves)
	})
}

// process polls, checks the page, and commits it.
func (x fixture) process(instance, want string) *consumers.Page {
	x.T.Helper()
	page := x.wantPage(instance, want)
	x.OK(x.commit(page.Leases...))
	return page
}

// fail reports a failure under the page's first lease.
func (x fixture) fail(page *consumers.Page, req command.Fail) {
	x.T.Helper()
	req.Lease = page.Leases[0].Token
	x.OK(x.Try(func(c *consumer) *api.Error {
		_, err := c.Fail(x.Env, &req)
		return err
	}))
}

func (x fixture) reset(req command.Reset) *api.Error {
	return x.Try(func(c *consumer) *api.Error { return c.Reset(x.Env, &req) })
}

func (x fixture) wantHalt(reason api.HaltReason, position api.Position) {
	x.T.Helper()
	if halt := x.Consumer.Halt(x.Env); halt == nil || halt.Reason != reason || halt.Position != position {
		x.T.Fatalf("the halt is %+v, want %s at %d", halt, reason, position)
	}
}

func after(p api.Position) api.Start { return api.Start{Kind: api.StartAfter, Position: p} }
