package fsm_test

import (
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/testkit"
)

func TestARecordSkippedUnderFormat1CountsAsNeverAppliedUnlessItMayHaveEmitted(t *testing.T) {
	for rebuilt, want := range map[bool][]api.Position{false: {1}, true: nil} {
		l := newFormat1Leader(t, 5)
		key := api.ConsumerKey{Type: api.Projection, Name: "p"}
		mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t", TopicSettings: api.TopicSettings{Partitions: 1}})
		mustRun(l, fsm.Declare, command.Declare{ConsumerKey: key, ConsumerSettings: api.ConsumerSettings{
			Topics: []string{"t"}, MaxAttempts: 1, OnPoison: api.PolicySkip,
		}})
		poll := func() reads.PollReply {
			reply, err := l.poll(command.Poll{ConsumerKey: key, Instance: "i"})
			testkit.Check(t, err)
			return reply
		}
		commit := func(c api.Commit) {
			if _, err := l.commit(c); err != nil {
				t.Fatal(err)
			}
		}
		commit(api.Commit{Records: []api.Draft{{Topic: "t"}, {Topic: "t"}}})
		if rebuilt {
			commit(api.Commit{Checkpoints: poll().Leases})
			mustRun(l, fsm.Rebuild, command.Rebuild{ConsumerKey: key})
		}
		mustRun(l, fsm.Fail, command.Fail{ConsumerKey: key, Lease: poll().Leases[0].Token, Position: 1})
		commit(api.Commit{Checkpoints: poll().Leases})

		mustRun(l, fsm.Upgrade, fsm.Features)
		mustRun(l, fsm.Rebuild, command.Rebuild{ConsumerKey: key})
		if got := poll().NeverApplied; !slices.Equal(got, want) {
			t.Errorf("rebuilt before the skip: %v; never applied: got %v, want %v", rebuilt, got, want)
		}
	}
}

// emitter is a projection on topic "t" that skips what fails, and its one instance.
type emitter struct {
	*leader
	key api.ConsumerKey
}

func newEmitter(t *testing.T) emitter {
	l := newLeader(t, 5)
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t", TopicSettings: api.TopicSettings{Partitions: 1}})
	return emitter{l, api.ConsumerKey{Type: api.Projection, Name: "p"}}
}

func (e emitter) declare(version int, handled ...string) {
	mustRun(e.leader, fsm.Declare, command.Declare{ConsumerKey: e.key, Handlers: &command.Handlers{Types: handled}, ConsumerSettings: api.ConsumerSettings{
		Topics: []string{"t"}, MaxAttempts: 1, OnPoison: api.PolicySkip, Version: version,
	}})
}

func (e emitter) page() reads.PollReply {
	reply, err := e.poll(command.Poll{ConsumerKey: e.key, Instance: "i"})
	testkit.Check(e.t, err)
	return reply
}

func (e emitter) write(c api.Commit) {
	if _, err := e.commit(c); err != nil {
		e.t.Fatal(err)
	}
}

// passOver commits a page, one of whose records has no handler.
func (e emitter) passOver(recordType string, position api.Position) {
	leases := e.page().Leases
	mustRun(e.leader, fsm.PassOver, command.PassOver{ConsumerKey: e.key, Records: []command.Unhandled{
		{Lease: leases[0].Token, Type: recordType, Positions: []api.Position{position}},
	}})
	e.write(api.Commit{Checkpoints: leases})
}

// apply commits a page that should name these records as never applied.
func (e emitter) apply(neverApplied ...api.Position) {
	e.t.Helper()
	page := e.page()
	if !slices.Equal(page.NeverApplied, neverApplied) {
		e.t.Errorf("never applied: got %v, want %v", page.NeverApplied, neverApplied)
	}
	e.write(api.Commit{Checkpoints: page.Leases})
}

func TestASkippedRecordStaysNeverAppliedThroughAVersionWithoutItsHandler(t *testing.T) {
	e := newEmitter(t)
	e.declare(1, "a", "b")
	e.write(api.Commit{Records: []api.Draft{{Topic: "t", Type: "a"}, {Topic: "t", Type: "b"}}})
	mustRun(e.leader, fsm.Fail, command.Fail{ConsumerKey: e.key, Lease: e.page().Leases[0].Token, Position: 1})
	e.apply()
	e.declare(2, "b")
	e.passOver("a", 1)
	e.declare(3, "a", "b")
	e.apply(1)
	e.declare(4, "a", "b")
	e.apply()
}

// The instances of the earlier version are still running, and do not declare it again.
func TestARollbackEmitsForWhatTheLaterVersionPassedOver(t *testing.T) {
	e := newEmitter(t)
	e.declare(1, "a", "b")
	e.declare(2, "b")
	e.write(api.Commit{Records: []api.Draft{{Topic: "t", Type: "a"}, {Topic: "t", Type: "b"}}})
	e.passOver("a", 1)
	mustRun(e.leader, fsm.Rebuild, command.Rebuild{ConsumerKey: e.key, Version: 1})
	e.apply(1)
	e.declare(3, "a", "b")
	e.apply()
}

func TestATypeBeyondThoseCountedByNameIsAlsoTrackedAsNeverApplied(t *testing.T) {
	e := newEmitter(t)
	e.declare(1, "a")
	var last api.Position
	for _, recordType := range numberedKeys(reads.MaxPassedOverTypes + 2) {
		last++
		e.write(api.Commit{Records: []api.Draft{{Topic: "t", Type: recordType}}})
		e.passOver(recordType, last)
	}
	unnamed := numberedKeys(int(last))[last-2:]
	e.declare(2, "a", unnamed[0])
	e.apply(last-1, last)
	e.declare(3, "a", unnamed[0], unnamed[1])
	e.apply(last)
	e.declare(4, "a", unnamed[0], unnamed[1])
	e.apply()
}
