package consumers

import (
	"cmp"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/log"
)

// A reset is counted from the cluster's checkpoint, and a projection's own database may
// be elsewhere: behind it after a restore, or ahead by the page that the reset fenced.
// So a slot remembers what came before its resets, and a row from then is judged by that.

// Earlier is a slot's past, from its last rebuild to its last reset.
type Earlier struct {
	// Revision and Position are the row as the last commit before that reset left it.
	// Every record that was applied came after Start.
	Revision uint64       `json:"revision,omitzero"`
	Position api.Position `json:"position,omitzero"`
	Start    api.Position `json:"start,omitzero"`
	// Unforced, if set, is the first revision since which no reset was meant to repeat a record.
	Unforced uint64 `json:"unforced,omitzero"`
}

// beforeReset returns what the slot must remember if it is reset now.
func (s *Slot) beforeReset(forced bool) Earlier {
	e := s.Earlier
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

// placeEarlier returns where delivery goes on for a row from before the last reset, or
// for none. It returns false if the row lacks records and no place would give it just those.
func (s *Slot) placeEarlier(row *command.Align) (api.Position, bool) {
	switch e := s.Earlier; {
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

// resetAt returns the position at which the last reset takes effect, for a slot that has
// followed a row to before that, and else [log.End].
func (s *Slot) resetAt() api.Position {
	if e := s.Earlier; e.Revision != 0 && max(s.Checkpoint, e.Position) < s.ResetTo {
		return e.Position
	}
	return log.End
}

// settleReset passes over again what the last reset did, once nothing before that is left.
func (c *Consumer) settleReset(env *Env, p Part) {
	if at := p.resetAt(); at != log.End && p.Gap.Records == 0 && c.holdsNone(env, only(p.Index, log.Window{After: p.Checkpoint, Through: at})) {
		p.Checkpoint = p.ResetTo
	}
}
