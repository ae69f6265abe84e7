package fsm_test

import (
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/testkit"
)

func TestAHoldExpiresIfItsResetNeverComes(t *testing.T) {
	l, key := newLeader(t, 5), api.ConsumerKey{Type: api.Group, Name: "g"}
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t"})
	mustRun(l, fsm.Declare, command.Declare{ConsumerKey: key, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}}})
	if _, err := l.commit(api.Commit{Records: []api.Draft{{Topic: "t"}}}); err != nil {
		t.Fatal(err)
	}
	delivers := func(when string, want int) {
		t.Helper()
		reply, err := l.poll(command.Poll{ConsumerKey: key, Instance: "A"})
		if testkit.Check(t, err); reply.Records.Len() != want {
			t.Fatalf("%s: got %d records, want %d", when, reply.Records.Len(), want)
		}
	}

	reset := command.Reset{ConsumerKey: key, To: api.Latest()}
	hold := mustRun(l, fsm.HoldForReset, command.HoldForReset{Reset: reset}).Hold
	l.pass(consumers.HoldTTL / 2)
	mustRun(l, fsm.KeepHold, command.KeepHold{ConsumerKey: key, Hold: hold})
	l.pass(consumers.HoldTTL * 3 / 4)
	delivers("under a hold that was kept", 0)
	l.pass(consumers.HoldTTL / 2)
	delivers("after the hold", 1)

	_, err := run(l, fsm.CountedReset, command.CountedReset{Reset: reset, Hold: hold, PassedOver: 1})
	if api.CodeOf(err) != api.ErrConflict {
		t.Fatalf("a reset whose hold has lapsed: got %v", err)
	}
	delivers("after the refusal", 1)
}
