package log

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/reads"
)

// Timeline identifies the history that a catalog belongs to, and holds its clock and format.
type Timeline struct {
	History string           `json:"history"`
	Lineage []reads.Ancestor `json:"lineage,omitzero"`
	// Time follows the leaders' clocks, in Unix milliseconds: see [Timeline.Advance].
	Time int64 `json:"time"`
	// Jumps is in time order. CorrectedFrom is the value of Time before it last went back.
	Jumps         []Jump `json:"jumps,omitzero"`
	CorrectedFrom int64  `json:"corrected_from,omitzero"`
	// Format is the data format that the cluster has upgraded to. 0 means format 1.
	Format int `json:"format,omitzero"`
}

// Uses reports whether the cluster has upgraded to a format, and so follows its rules.
func (t *Timeline) Uses(format int) bool { return max(t.Format, 1) >= format }

// Shared returns the position through which another history agrees with this one, and whether
// that history is this one or an ancestor.
func (t *Timeline) Shared(history string) (through api.Position, related bool) {
	for _, a := range t.Lineage {
		if a.History == history {
			return a.Through, true
		}
	}
	return End, history == t.History
}
