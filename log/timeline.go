package log

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/reads"
)

// Timeline is the history that a catalog belongs to, and its clock.
type Timeline struct {
	History string           `json:"history"`
	Lineage []reads.Ancestor `json:"lineage,omitzero"`
	// Time follows the leaders' clocks, in Unix milliseconds: see [Timeline.Advance].
	Time int64 `json:"time"`
	// Jumps is in order of time. CorrectedFrom is what Time was when it last went back.
	Jumps         []Jump `json:"jumps,omitzero"`
	CorrectedFrom int64  `json:"corrected_from,omitzero"`
	// Format is the format that the cluster has taken up, or 0 for the first.
	Format int `json:"format,omitzero"`
}

// Uses reports whether the cluster has taken up a format, and so follows its rules.
func (t *Timeline) Uses(format int) bool { return max(t.Format, 1) >= format }

// Shared returns the position through which a history agrees with this one.
func (t *Timeline) Shared(history string) (through api.Position, related bool) {
	for _, a := range t.Lineage {
		if a.History == history {
			return a.Through, true
		}
	}
	return End, history == t.History
}
