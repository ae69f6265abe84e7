package consumers_test

import (
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/testkit"
)

func TestACheckpointFollowsTheProjectionsOwnDatabase(t *testing.T) {
	x := newFixture(t, api.Projection, 1, api.ConsumerSettings{})
	x.Append("a", "b", "c")
	lease := x.poll("i").Leases[0]
	align := func(history string, position api.Position) {
		x.OK(x.Try(func(c *consumer) *api.Error {
			_, err := c.Align(x.Env, &command.Align{Lease: lease.Token, History: history, Revision: lease.Revision, Position: position})
			return err
		}))
	}
	align(x.Env.History, 2)
	x.process("i", "[3]")
	align(x.Env.History, 1) // The database was restored.
	x.wantPage("i", "[2 3]")
	align("another", 1)
	x.wantHalt(api.HaltDiverged, 1)
}

func TestARebuildEmitsOnlyForRecordsThatWereSkipped(t *testing.T) {
	x := newFixture(t, api.Projection, 1, api.ConsumerSettings{MaxAttempts: 1, OnPoison: api.PolicySkip})
	x.Append("a", "b", "c")
	x.fail(x.poll("i"), command.Fail{Position: 1})
	x.process("i", "[2 3]")
	for _, unemitted := range []string{"[1]", "[]"} {
		x.OK(x.Try(func(c *consumer) *api.Error { return c.StartRebuild(x.Env, &command.Rebuild{}) }))
		x.Want(x.Consumer.Rebuilt(x.Env), "false")
		page := x.process("i", "[1 2 3]")
		x.Want(page.Leases[0].DeliveredThrough, "3")
		x.Want(page.NeverApplied, unemitted)
		x.Want(x.Consumer.Rebuilt(x.Env), "true")
		x.Do(func(c *consumer) { c.FinishRebuild(x.Env) })
	}
}

func TestTheResetHookWaitsForPagesInFlight(t *testing.T) {
	x := newFixture(t, api.Projection, 1, api.ConsumerSettings{ResetHook: new(true)})
	x.Append("a")
	page := x.poll("i")
	x.OK(x.Try(func(c *consumer) *api.Error { return c.StartRebuild(x.Env, &command.Rebuild{}) }))
	x.Want(x.poll("i", page).Clear, "false")
	x.Want(x.wantPage("i", "[]").Clear, "true")
	x.OK(x.Try(func(c *consumer) *api.Error {
		return c.Cleared(x.Env, &command.Cleared{Instance: "i", Generation: c.Generation})
	}))
	x.wantPage("i", "[1]")
}

func TestAVersionCannotGainAHandlerForATypeThatItPassedOver(t *testing.T) {
	x := newFixture(t, api.Projection, 1, api.ConsumerSettings{})
	x.Append("a:paid")
	passOver := func(c *consumer) *api.Error {
		lease := c.Assignment(x.Env, c.InstanceNamed("i")).Leases[0]
		return c.PassOver(x.Env, []command.Unhandled{{Lease: lease.Token, Type: "paid", Positions: []api.Position{1}}})
	}
	x.poll("i")
	x.OK(x.Try(passOver))

	handlers := &command.Handlers{Types: []string{"paid"}}
	declare := func(c *consumer) *api.Error { return c.DeclareHandlers(x.Env, handlers) }
	testkit.WantText(t, x.Try(declare), "has passed over")
	handlers.IgnoreEarlier = handlers.Types
	x.OK(x.Try(declare))
	x.Refused(x.Try(passOver), api.ErrConflict)
}
