package consumers

import (
	"fmt"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
)

// Divergence is a halt on a checkpoint row that this history cannot explain.
type Divergence struct {
	Halt api.Halt `json:"halt"`
	// Foreign is the row's history, unless that is this one or an ancestor.
	Foreign string `json:"foreign,omitzero"`
}

// Align makes a checkpoint follow the row that a projection keeps in its own
// database. The row is the truth about what was applied, except that an operator
// overrules it: by a reset or a skip, when the row has got that far.
//
// It returns nil, and no refusal, if the row has halted the consumer, or if the
// state allows no checkpoint to move.
func (c *Consumer) Align(env *Env, req *command.Align) (*command.AlignResult, *api.Error) {
	p, err := c.leased(env, req.Lease)
	if err != nil {
		return nil, err
	}
	c.heardFrom(env, c.Group.Instance(p.Lease.Owner))
	if p.Unset || c.Diverged != nil || c.awaitsClear() {
		return nil, nil
	}

	shared, related := env.Shared(req.History)
	shared = min(shared, env.Head)
	halt := api.Halt{Reason: api.HaltDiverged, Topic: p.Source.Name, Partition: p.Partition, Position: req.Position}
	beyond := fmt.Sprintf("its database holds work from beyond position %d, where this cluster's copy of that history ends", shared)
	row := req.Position
	switch {
	case slices.Contains(c.Disowned, req.History):
		row = p.ResetTo
	case req.History == "" || related && req.Revision < p.Revision:
		var placed bool
		if row, placed = p.placeEarlier(req); !placed {
			halt.Error = fmt.Sprintf("its database lacks records that were applied before its last reset, up to position %d, as after a restore", p.Earlier.Position)
		} else if row != p.ResetTo && row > shared {
			halt.Error = beyond
		}
		if halt.Error != "" {
			c.Diverged = &Divergence{Halt: halt}
			return nil, nil
		}
		if env.Uses(2) && p.Earlier.Revision == 0 && req.History != "" { // Only the row knows what came before.
			p.Earlier.Revision, p.Earlier.Position = req.Revision, min(req.Position, shared)
		}
	case !related:
		halt.Error = fmt.Sprintf("its database was written by another cluster, of history %s", req.History)
		c.Diverged = &Divergence{Halt: halt, Foreign: req.History}
		return nil, nil
	case row > shared || req.Revision > p.Revision:
		halt.Error = beyond
		c.Diverged = &Divergence{Halt: halt}
		return nil, nil
	}

	if row > p.Checkpoint || row < p.Committed {
		// Going back means that the database was restored. How many records it
		// lacks is no longer known, so the gap counts one.
		if removed := p.Topic.Partitions[p.Partition].RemovedThrough; row < min(removed, p.Committed) && (row > 0 || !p.Topic.IsReadModel()) {
			p.Gap.add(row+1, removed, 1)
		}
		p.Checkpoint, p.Committed = row, row
		if c.Settle(env); p.Gap.Records > 0 && p.Checkpoint < p.Gap.Through {
			return nil, nil
		}
	}
	return &command.AlignResult{History: env.History, Revision: p.Revision, Position: p.Checkpoint}, nil
}
