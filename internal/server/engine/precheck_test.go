package engine

import (
	"errors"
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func TestALongSearchHoldsUpNoOtherWriter(t *testing.T) {
	t.Parallel()
	n := start(t, replica.Config{Dir: t.TempDir()})
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	// The key alternates with the types, so that neither index helps.
	n.commit(api.Commit{Records: slices.Repeat([]api.Draft{
		{Topic: "t", Key: "k"}, {Topic: "t", Type: "rare"}, {Topic: "t", Type: "rarer"},
	}, 3000)})
	last := n.fill(1).Last
	on := func(c api.Condition) api.Commit {
		return api.Commit{Records: []api.Draft{{Topic: "t", Key: "other"}}, Conditions: []api.Condition{c}}
	}

	for range cap(n.searchSlots) {
		n.searchSlots <- struct{}{}
	}
	const searches = 8
	results := make(chan error)
	for range searches {
		go func() {
			_, err := n.try(on(api.Condition{Topic: "t", Key: "k", Types: []string{"rare"}}))
			results <- err
		}()
	}
	testkit.Eventually(t, "the searches wait for a slot", func() bool { return n.awaitingSearch.Load() == searches })
	if _, err := n.try(on(api.Condition{Topic: "t", Key: "k", After: last})); err != nil {
		t.Fatalf("a short one, meanwhile: %v", err)
	}
	n.commit(api.Commit{Records: []api.Draft{{Topic: "t", Key: "k", Type: "rare"}}})

	<-n.searchSlots
	for range searches {
		// On a slow machine, one may give up waiting.
		if err := <-results; !errors.Is(err, api.ErrConflict) && !errors.Is(err, api.ErrOverloaded) {
			t.Errorf("a long one, violated while it waited: %v", err)
		}
	}
	if _, err := n.try(on(api.Condition{Topic: "t", Key: "k", Types: []string{"rarer"}})); err != nil {
		t.Fatalf("a long one that holds: %v", err)
	}
}

func TestARareTypeIsFoundWithoutAScan(t *testing.T) {
	t.Parallel()
	n := start(t, replica.Config{Dir: t.TempDir()})
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	n.fill(5000)
	// A scan for each of these would be more than a commit may cost.
	c := api.Commit{
		Records:    []api.Draft{{Topic: "t", Key: "k", Type: "rare"}},
		Conditions: slices.Repeat([]api.Condition{{Topic: "t", Key: "k", Types: []string{"rare"}}}, 100),
	}
	n.commit(c)
	if _, err := n.try(c); !errors.Is(err, api.ErrConflict) {
		t.Fatalf("once the type has a record: %v", err)
	}
}
