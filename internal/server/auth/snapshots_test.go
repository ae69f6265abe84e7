package auth_test

import (
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
)

type ticked struct{}

func (ticked) EventType() string { return "ticked" }

func TestAReaderUsesSnapshotsAndOnlyAWriterStoresThem(t *testing.T) {
	n := startNode(t)
	testkit.Must(n.embedded.Append(t.Context(), "a.events", slices.Repeat([]api.Draft{client.NewEvent("clock", ticked{})}, 40)...))
	reader := api.Rights{Read: only("a.events")}
	writer := api.Rights{Read: only("a.events"), Append: only("a.events")}
	for i, step := range []struct {
		rights api.Rights
		folds  int
	}{{reader, 40}, {writer, 40}, {reader, 0}} {
		c, folds := testkit.Must(client.Connect(client.Config{Addrs: []string{n.url}, Token: n.secret(step.rights)})), 0
		ticks, _, err := client.NewAggregate(c, "ticks", client.AggregateConfig{Topic: "a.events"},
			client.Fold(func(ticks *int, _ ticked) { *ticks++; folds++ })).Load(t.Context(), "clock")
		if ticks != 40 || folds != step.folds || err != nil {
			t.Errorf("load %d gave %d ticks in %d folds (%v), want 40 in %d", i, ticks, folds, err, step.folds)
		}
		testkit.Check(t, c.Close())
	}
}
