package engine

import (
	"errors"
	"runtime"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
)

func TestALongSearchHoldsUpNoOtherWriter(t *testing.T) {
	t.Parallel()
	n := start(t, replica.Config{Dir: t.TempDir()})
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	last := n.fill(5000).Last
	on := func(c api.Condition) api.Commit {
		return api.Commit{Records: []api.Draft{{Topic: "t", Key: "other"}}, Conditions: []api.Condition{c}}
	}

	for range cap(n.searching) {
		n.searching <- struct{}{}
	}
	const searches = 8
	results := make(chan error)
	for range searches {
		go func() {
			_, err := n.try(on(api.Condition{Topic: "t", Key: "k", Types: []string{"rare"}}))
			results <- err
		}()
	}
	for n.awaitingSearch.Load() < searches {
		runtime.Gosched()
	}
	if _, err := n.try(on(api.Condition{Topic: "t", Key: "k", After: last})); err != nil {
		t.Fatalf("a short one, meanwhile: %v", err)
	}
	n.commit(api.Commit{Records: []api.Draft{{Topic: "t", Key: "k", Type: "rare"}}})

	<-n.searching
	for range searches {
		// On a slow machine, one may give up its turn.
		if err := <-results; !errors.Is(err, api.ErrConflict) && !errors.Is(err, api.ErrOverloaded) {
			t.Errorf("a long one, broken while it waited: %v", err)
		}
	}
	if _, err := n.try(on(api.Condition{Topic: "t", Key: "k", Types: []string{"rarer"}})); err != nil {
		t.Fatalf("a long one that holds: %v", err)
	}
}
