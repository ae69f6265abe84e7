package consumers_test

import (
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
)

func TestAFailingRecordBacksOffAndThenHalts(t *testing.T) {
	x := newFixture(t, api.Group, 1, api.ConsumerSettings{MaxAttempts: 2})
	x.Append("a", "b", "c")
	x.fail(x.poll("i"), command.Fail{Position: 2, Attempt: 1})
	page := x.process("i", "[1]")
	x.fail(page, command.Fail{Position: 2, Attempt: 1}) // A repeated report counts once.
	x.Elapse(time.Second)
	x.fail(x.wantPage("i", "[2]"), command.Fail{Position: 2, Transient: true})
	x.Elapse(time.Second)
	x.wantPage("i", "[]")
	x.Elapse(time.Second)
	x.fail(x.wantPage("i", "[2]"), command.Fail{Position: 2})
	x.wantHalt(api.HaltPoison, 2)

	x.Refused(x.Try(func(c *consumer) *api.Error { return c.ResumePastPoison(x.Env, 3) }), api.ErrWrongState)
	x.OK(x.Try(func(c *consumer) *api.Error { return c.ResumePastPoison(x.Env, 2) }))
	x.process("i", "[3]")
	x.Want(x.Consumer.Skipped(x.Env, 0, 10).Skipped[0].Attempts, "3")
}

func TestSkippingAPoisonRecordKeepsTheRecordsBeforeIt(t *testing.T) {
	x := newFixture(t, api.Group, 1, api.ConsumerSettings{MaxAttempts: 1, OnPoison: api.PolicySkip})
	x.Append("a", "b", "c")
	x.fail(x.poll("i"), command.Fail{Position: 2})
	x.process("i", "[1]")
	x.Want(x.Report().Undelivered.Poison, "1")

	x.fail(x.wantPage("i", "[3]"), command.Fail{Position: 3, Halt: true})
	x.wantHalt(api.HaltPoison, 3)
}

func TestOnlyARecordDeliveredAloneIsBlamedForACrash(t *testing.T) {
	x := newFixture(t, api.Group, 1, api.ConsumerSettings{MaxAttempts: 1, LeaseTTL: time.Second})
	x.Append("a", "b", "c")
	for range 2 {
		x.wantPage("i", "[1 2 3]")
		x.Elapse(time.Second)
		x.Want(x.Consumer.State(x.Env), string(api.Running))
	}
	x.process("i", "[1]")
	x.wantPage("i", "[2]")
	x.Elapse(time.Second)
	x.wantHalt(api.HaltPoison, 2)
}
