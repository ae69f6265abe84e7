package engine

import (
	"context"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/cluster/replica"
)

// The backends that wrap an engine look at this node's own state through these
// methods, so that authorisation and metrics work without a quorum.

// Figures is what a node knows of its cluster, its topics and its consumers.
type Figures struct {
	replica.Status
	Head      api.Position
	Topics    []api.Topic
	Consumers []api.Report
}

// Figures asks every member for its own, and waits up to a second for them.
func (e *Engine) Figures(ctx context.Context) (*Figures, error) {
	f := &Figures{Status: e.replica.Status(ctx)}
	return look(e, func(v *fsm.View) (*Figures, error) {
		f.Head = v.Head
		for t := range v.Visible() {
			f.Topics = append(f.Topics, v.Describe(t))
		}
		for con := range v.Consumers.All() {
			report, _ := e.report(v, con)
			f.Consumers = append(f.Consumers, *report)
		}
		return f, nil
	})
}
