package fsm_test

import (
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/wire"
)

func TestARecordSkippedUnderFormat1IsOwedUnlessItMayHaveBeenEmitted(t *testing.T) {
	for rebuilt, want := range map[bool][]api.Position{false: {1}, true: nil} {
		l := newFormat1Leader(t, 5)
		key := api.ConsumerKey{Type: api.Projection, Name: "p"}
		mustRun(l, fsm.PutTopic, wire.PutTopicRequest{Topic: "t", TopicSettings: api.TopicSettings{Partitions: 1}})
		mustRun(l, fsm.Declare, wire.DeclareRequest{ConsumerKey: key, ConsumerSettings: api.ConsumerSettings{
			Topics: []string{"t"}, MaxAttempts: 1, OnPoison: api.PolicySkip,
		}})
		poll := func() wire.PollReply {
			reply, err := l.poll(wire.PollRequest{ConsumerKey: key, Instance: "i"})
			must(t, err)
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
			mustRun(l, fsm.Rebuild, wire.RebuildRequest{ConsumerKey: key})
		}
		mustRun(l, fsm.Fail, wire.FailRequest{ConsumerKey: key, Lease: poll().Leases[0].Token, Position: 1})
		commit(api.Commit{Checkpoints: poll().Leases})

		mustRun(l, fsm.Upgrade, fsm.Features)
		mustRun(l, fsm.Rebuild, wire.RebuildRequest{ConsumerKey: key})
		if got := poll().NeverApplied; !slices.Equal(got, want) {
			t.Errorf("rebuilt before the skip: %v; never applied: got %v, want %v", rebuilt, got, want)
		}
	}
}

func TestASkippedRecordStaysOwedThroughAVersionThatHasNoHandlerForIt(t *testing.T) {
	l := newLeader(t, 5)
	key := api.ConsumerKey{Type: api.Projection, Name: "p"}
	mustRun(l, fsm.PutTopic, wire.PutTopicRequest{Topic: "t", TopicSettings: api.TopicSettings{Partitions: 1}})
	declare := func(version int, types ...string) {
		mustRun(l, fsm.Declare, wire.DeclareRequest{ConsumerKey: key, Handlers: &wire.Handlers{Types: types}, ConsumerSettings: api.ConsumerSettings{
			Topics: []string{"t"}, MaxAttempts: 1, OnPoison: api.PolicySkip, Version: version,
		}})
	}
	poll := func() wire.PollReply {
		reply, err := l.poll(wire.PollRequest{ConsumerKey: key, Instance: "i"})
		must(t, err)
		return reply
	}
	commit := func(c api.Commit) {
		if _, err := l.commit(c); err != nil {
			t.Fatal(err)
		}
	}
	declare(1, "bad", "good")
	commit(api.Commit{Records: []api.Draft{{Topic: "t", Type: "bad"}, {Topic: "t", Type: "good"}}})
	mustRun(l, fsm.Fail, wire.FailRequest{ConsumerKey: key, Lease: poll().Leases[0].Token, Position: 1})
	commit(api.Commit{Checkpoints: poll().Leases})

	declare(2, "good")
	page := poll()
	mustRun(l, fsm.PassOver, wire.PassOverRequest{ConsumerKey: key, Records: []wire.Unhandled{{Lease: page.Leases[0].Token, Type: "bad", Positions: []api.Position{1}}}})
	commit(api.Commit{Checkpoints: page.Leases})

	for i, want := range [][]api.Position{{1}, nil} {
		declare(3+i, "bad", "good")
		if page = poll(); !slices.Equal(page.NeverApplied, want) {
			t.Errorf("never applied in version %d: got %v, want %v", 3+i, page.NeverApplied, want)
		}
		commit(api.Commit{Checkpoints: page.Leases})
	}
}
