package engine

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/protocol/encoded"
)

// stamped returns a checked batch with the request's origin on its records, except for the rows of
// projections' tables. Format 1 gets no stamps, because it would refuse a repeat from another span.
func (c *call) stamped(batch encoded.Batch) encoded.Batch {
	if c.Origin == nil || c.features() < 2 {
		return batch
	}
	var stamped encoded.Batch
	room := api.MaxCommitBytes - len(batch.Data)
	err := c.view(func(v *fsm.View) error {
		return batch.Each(func(commit *encoded.ParsedCommit) error {
			commit.Content = commit.ContentWith(func(d *encoded.ParsedDraft) encoded.Body {
				if t := v.Named(d.Topic); t != nil && t.Owner != "" {
					return d.Body
				}
				return d.Body.Edit(func(d *api.Draft) { c.Origin.Stamp(d, &room) })
			})
			stamped.AddParsed(commit)
			return nil
		})
	})
	if err != nil { // The node has stopped, which the write will report.
		return batch
	}
	return stamped
}
