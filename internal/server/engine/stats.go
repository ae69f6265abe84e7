package engine

import (
	"context"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/server/cold"
)

// Stats is what a node knows of its cluster, its topics and its consumers.
type Stats struct {
	replica.Status
	Head      api.Position
	Topics    []api.Topic
	Consumers []api.Report
	// Erased counts the erased records of each topic that has had an erasure, by name.
	Erased             map[string]int64
	UnfinishedErasures int
	// Archive lacks what only the leader knows.
	Archive   *api.ArchiveStatus
	ColdCache cold.Figures
}

// Stats asks every member for its status, and waits up to a second for them. The rest
// comes from this node's own state, so it works without a quorum.
func (e *Engine) Stats(ctx context.Context) (*Stats, error) {
	f := &Stats{Status: e.replica.Status(ctx), ColdCache: e.cold.Figures()}
	return readLocal(e, func(v *fsm.View) (*Stats, error) {
		f.Head, f.Archive = v.Head, e.describeArchive(v, &shipperAnswer{})
		f.Erased, f.UnfinishedErasures = map[string]int64{}, len(v.UnfinishedErasures())
		for t := range v.Visible() {
			topic := v.Describe(t)
			topic.Schedules = v.Schedules.Describe(t.ID)
			f.Topics = append(f.Topics, topic)
			if t.ErasedThrough != 0 {
				f.Erased[t.Name] = t.Erased()
			}
		}
		for con := range v.Consumers.All() {
			report, _ := e.report(v, con)
			f.Consumers = append(f.Consumers, *report)
		}
		return f, nil
	})
}
