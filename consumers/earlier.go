package consumers

import (
	"cmp"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/log"
)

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
	if at := p.pendingResetAt(); at != log.End && p.Gap.Records == 0 && c.hasNoRecords(env, onlySlot(p.Index, log.Window{After: p.Checkpoint, Through: at})) {
		p.Checkpoint = p.ResetTo
	}
}
