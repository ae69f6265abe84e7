package consumers

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/log"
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
	c.noteProgress(env, c.Instance(p.Lease.Owner))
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

// A reset is counted from the cluster's checkpoint, but a projection's own database can be
// somewhere else: behind it after a restore, or ahead by the page that the reset fenced. So a
// slot remembers its state before its resets, and a checkpoint row from that time is compared
// with that state.

// PreReset summarises a slot's progress between its last rebuild and its last reset.
type PreReset struct {
	// Revision and Position are the checkpoint row after the last commit before the reset. Every
	// record that was applied is after Start.
	Revision uint64       `json:"revision,omitzero"`
	Position api.Position `json:"position,omitzero"`
	Start    api.Position `json:"start,omitzero"`
	// Unforced, if set, is the earliest revision after which no reset was forced to repeat
	// records.
	Unforced uint64 `json:"unforced,omitzero"`
}

// nextPreReset returns the PreReset that the slot must keep if it is reset now.
func (s *Slot) nextPreReset(forced bool) PreReset {
	e := s.PreReset
	if s.Committed != s.ResetTo {
		if e.Revision == 0 || s.ResetTo < e.Start {
			e.Start = s.ResetTo
		}
		e.Revision, e.Position = s.Revision, s.Committed
	}
	if e.Unforced = cmp.Or(e.Unforced, s.Revision); forced {
		e.Unforced = 0
	}
	return e
}

// resumePosition returns where delivery continues for a checkpoint row from before the last
// reset, or for a missing row. It returns false if the database lacks records and no position
// would deliver exactly those.
func (s *Slot) resumePosition(row *command.Align) (api.Position, bool) {
	switch e := s.PreReset; {
	case row.History == "":
		return s.ResetTo, e.Revision == 0 || s.ResetTo <= e.Start
	case row.Revision < e.Revision:
		return s.ResetTo, s.ResetTo <= e.Start
	case row.Revision == e.Revision && row.Position < min(e.Position, s.ResetTo),
		e.Unforced != 0 && row.Revision >= e.Unforced && row.Position > s.ResetTo:
		return row.Position, true
	}
	return s.ResetTo, true
}

// pendingResetAt returns the position at which the last reset takes effect, if the slot was
// aligned to a row from before that reset. Otherwise it returns [log.End].
func (s *Slot) pendingResetAt() api.Position {
	if e := s.PreReset; e.Revision != 0 && max(s.Checkpoint, e.Position) < s.ResetTo {
		return e.Position
	}
	return log.End
}

// reconcileReset applies a pending reset once no record before it is left.
func (c *Consumer) reconcileReset(env *Env, p SlotRef) {
	if at := p.pendingResetAt(); at != log.End && p.Gap.Records == 0 && c.slotHasNoRecords(env, p.Index, p.Checkpoint, at) {
		p.Checkpoint = p.ResetTo
	}
}

// Checkpoints returns the checkpoint rows that a projection's own database must have reached if
// it holds everything that was committed through a position.
func (c *Consumer) Checkpoints(env *Env, position api.Position) *reads.Checkpoints {
	out := &reads.Checkpoints{State: c.State(env), Staged: c.staging(), Histories: []string{env.History}}
	for _, a := range env.Lineage {
		out.Histories = append(out.Histories, a.History)
	}
	for p := range c.SlotRefs(env) {
		row := reads.CheckpointRow{Topic: p.Source.Name, Partition: p.Partition, Revision: p.Revision, Position: min(p.Committed, position)}
		start := p.ResetTo
		if e := p.PreReset; row.Position <= start {
			row.Revision, row.Position, start = e.Revision, min(row.Position, e.Position), e.Start
		}
		if row.Position > start {
			out.Rows = append(out.Rows, row)
		}
	}
	return out
}
