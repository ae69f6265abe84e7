package consumers_test

import (
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/testkit"
)

func TestAnExpiredInstanceIsFencedAndItsRecordsAreRedelivered(t *testing.T) {
	x := newFixture(t, api.Group, 1, api.ConsumerSettings{LeaseTTL: 10 * time.Second})
	x.Append("a", "b")
	page := x.wantPage("old", "[1 2]")
	x.Elapse(9 * time.Second)
	x.OK(x.Try(func(c *consumer) *api.Error {
		return c.Heartbeat(x.Env, &command.Heartbeat{Instance: "old", Leases: page.Leases})
	}))
	x.Elapse(9 * time.Second)
	x.wantPage("new", "[]")

	x.Elapse(time.Second)
	x.Refused(x.commit(page.Leases...), api.ErrFenced)
	x.process("new", "[1 2]")
}

func TestALeaseMovesOnlyWhenItsWorkEndsOrTheHandoverTimesOut(t *testing.T) {
	for _, timesOut := range []bool{false, true} {
		x := newFixture(t, api.Group, 2, api.ConsumerSettings{HandoverTimeout: time.Second})
		x.Append("", "")
		page := x.wantPage("first", "[1 2]")
		x.wantPage("second", "[]")
		x.Want(x.poll("first", page).Leases[1].Revoking, "true")
		x.Want(len(x.poll("second").Leases), "0")

		if timesOut {
			x.Elapse(time.Second)
			x.Refused(x.commit(page.Leases...), api.ErrFenced)
			x.wantPage("second", "[2]")
		} else {
			x.OK(x.commit(page.Leases...))
			x.Want(len(x.poll("first").Leases), "1")
			x.Want(x.wantPage("second", "[]").Leases[0].From, "2")
		}
	}
}

func TestATokenFromAnotherHistoryIsFenced(t *testing.T) {
	x := newFixture(t, api.Group, 1, api.ConsumerSettings{})
	lease := x.poll("i").Leases[0]
	_, err := x.Env.DecodeToken(consumers.ReceiptToken, lease.Token)
	testkit.WantText(t, err, "is not a receipt")
	x.Env.History = "restored"
	x.Refused(x.commit(lease), api.ErrFenced)
}

func TestADelayedPollDoesNotUndoALeave(t *testing.T) {
	x := newFixture(t, api.Group, 1, api.ConsumerSettings{})
	x.Do(func(c *consumer) { c.Leave(&command.Leave{Instance: "i", Sequence: 2}) })
	for i, members := range []string{"0", "1"} {
		x.Do(func(c *consumer) {
			_, err := c.Poll(x.Env, &command.Poll{Instance: "i", Sequence: uint64(2 + i)})
			x.OK(err)
		})
		x.Want(len(x.Consumer.Instances), members)
	}
}

func TestAPauseIsDrainedOnceEveryInstanceReturnsWithoutWork(t *testing.T) {
	x := newFixture(t, api.Group, 1, api.ConsumerSettings{})
	x.Append("a")
	page := x.wantPage("i", "[1]")
	x.Do(func(c *consumer) { c.Pause(x.Env) })
	x.poll("i", page)
	x.Want(x.Consumer.Drained(), "false")
	x.wantPage("i", "[]")
	x.Want(x.Consumer.Drained(), "true")
}
