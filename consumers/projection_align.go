package consumers

import (
	"fmt"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
)

// Divergence is a halt caused by a checkpoint row that does not fit this cluster's history.
type Divergence struct {
	Halt api.Halt `json:"halt"`
	// ForeignHistory is the row's history, if that is neither this one nor an ancestor.
	ForeignHistory string `json:"foreign,omitzero"`
}

// Align moves a checkpoint to match the checkpoint row in a projection's own database. The row
// is the authority on what was applied, except that an operator's reset or skip overrides it
// once the row has reached that point.
//
// It returns nil with no error if the row has halted the consumer, or if the consumer's state
// allows no checkpoint to move.
func (c *Consumer) Align(env *Env, req *command.Align) (*command.AlignResult, *api.Error) {
	p, err := c.leasedSlot(env, req.Lease)
	if err != nil {
		return nil, err
	}
	c.noteProgress(env, c.Group.Instance(p.Lease.Owner))
	if p.Unset || c.Diverged != nil || c.awaitsClear() {
		return nil, nil
	}

	shared, related := env.Shared(req.History)
	shared = min(shared, env.Head)
	halt := api.Halt{Reason: api.HaltDiverged, Topic: p.Source.Name, Partition: p.Partition, Position: req.Position}
	beyond := fmt.Sprintf("its database holds work from beyond position %d, where this cluster's copy of that history ends", shared)
	row := req.Position
	switch {
	case slices.Contains(c.OverriddenHistories, req.History):
		row = p.ResetTo
	case req.History == "" || related && req.Revision < p.Revision:
		var placed bool
		if row, placed = p.resumePosition(req); !placed {
			halt.Error = fmt.Sprintf("its database lacks records that were applied before its last reset, up to position %d, as after a restore", p.PreReset.Position)
		} else if row != p.ResetTo && row > shared {
			halt.Error = beyond
		}
		if halt.Error != "" {
			c.Diverged = &Divergence{Halt: halt}
			return nil, nil
		}
		if env.Uses(2) && p.PreReset.Revision == 0 && req.History != "" { // Only the row records what came before the reset.
			p.PreReset.Revision, p.PreReset.Position = req.Revision, min(req.Position, shared)
		}
	case !related:
		halt.Error = fmt.Sprintf("its database was written by another cluster, of history %s", req.History)
		c.Diverged = &Divergence{Halt: halt, ForeignHistory: req.History}
		return nil, nil
	case row > shared || req.Revision > p.Revision:
		halt.Error = beyond
		c.Diverged = &Divergence{Halt: halt}
		return nil, nil
	}

	if row > p.Checkpoint || row < p.Committed {
		// Moving back means that the database was restored. The number of records that it lacks
		// is unknown, so the gap is counted as one record.
		if removed := p.Topic.Partitions[p.Partition].RemovedThrough; row < min(removed, p.Committed) && (row > 0 || !p.Topic.IsReadModel()) {
			p.Gap.add(row+1, removed, 1)
		}
		p.Checkpoint, p.Committed = row, row
		if c.Reconcile(env); p.Gap.Records > 0 && p.Checkpoint < p.Gap.Through {
			return nil, nil
		}
	}
	return &command.AlignResult{History: env.History, Revision: p.Revision, Position: p.Checkpoint}, nil
}
