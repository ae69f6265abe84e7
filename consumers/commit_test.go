package consumers_test

import (
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

func TestACheckpointMovesOnlyFromWhereItIs(t *testing.T) {
	x := newFixture(t, api.Group, 1, api.ConsumerSettings{})
	x.Append("a", "b")
	x.Want(x.Consumer.Applied(x.Env, 2), "false")
	lease := x.process("i", "[1 2]").Leases[0]
	x.Want(x.Consumer.Applied(x.Env, 2), "true")

	x.Refused(x.commit(lease), api.ErrCheckpointMoved)
	lease.From, lease.To = 2, 3
	x.Refused(x.commit(lease), api.ErrPositionAhead)
}

func TestAPageMovesPastRecordsOfOtherTypes(t *testing.T) {
	x := newFixture(t, api.Group, 1, api.ConsumerSettings{Types: []string{"paid"}})
	x.Append("a:opened", "a:paid", "a:closed")
	x.process("i", "[2]")
	x.Want(x.Consumer.Slots[0].Checkpoint, "3")
}

func TestASingleOwnerMustCommitInPositionOrder(t *testing.T) {
	x := newFixture(t, api.Group, 2, api.ConsumerSettings{Distribution: api.SingleOwner})
	x.Append("", "")
	leases := x.wantPage("i", "[1 2]").Leases
	testkit.WantText(t, x.commit(leases[1]), "passes 2 and leaves 1")
	x.OK(x.commit(leases...))
}

func TestAnInstanceThatKeepsLosingConflictsCommitsNext(t *testing.T) {
	x := newFixture(t, api.Projection, 2, api.ConsumerSettings{})
	x.poll("winner")
	x.poll("loser")
	x.poll("winner")
	leases := x.poll("loser").Leases
	for range 3 {
		x.Want(x.Consumer.MustYield(x.Env, 0), "false")
		x.Do(func(c *consumer) { c.NoteConflict(x.Env, 1, false) })
	}
	x.Want([]bool{x.Consumer.MustYield(x.Env, 0), x.Consumer.MustYield(x.Env, 1)}, "[true false]")
	x.OK(x.commit(leases...))
	x.Want(x.Consumer.MustYield(x.Env, 0), "false")
}
