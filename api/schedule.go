package api

import "time"

// Limits on schedules.
const (
	// MaxScheduleNameBytes leaves room for a name that contains a record's key.
	MaxScheduleNameBytes = 4 << 10
	// MaxCommitSchedules bounds the schedules that one commit sets and cancels, together.
	MaxCommitSchedules = 10_000
)

// ScheduleKey identifies a schedule. Each topic has its own names.
type ScheduleKey struct {
	Topic string `json:"topic"`
	Name  string `json:"name"` // The schedule's name: any text of up to 4 KiB.
}

// Schedule is a record that logd appends to a topic exactly once, at or soon after a time.
// Until then it is pending, and can be replaced or cancelled.
type Schedule struct {
	ScheduleKey
	// At is when the record is due. It is rounded up to a millisecond, and may be in the past.
	At time.Time `json:"at,omitzero"`
	// Delay may be given instead of At. It counts from the commit, by the cluster's clock.
	Delay *time.Duration `json:"delay,omitzero"`
	// Record is what to append. Its topic may be left out.
	Record Draft `json:"record"`
}

// ScheduleTotals sums up a topic's schedules.
type ScheduleTotals struct {
	Pending int64     `json:"pending"`       // How many are waiting.
	Next    time.Time `json:"next,omitzero"` // When the earliest of them is due.
	Fired   int64     `json:"fired"`         // How many have appended their record.
}
