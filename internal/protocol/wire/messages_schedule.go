package wire

import (
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

// PutScheduleRequest sets a schedule, in place of any pending one of its name.
type PutScheduleRequest struct {
	api.Schedule
}

// RequireRecords refuses a schedule whose JSON had no record. A record in JSON always has a value,
// or is a tombstone.
func RequireRecords(schedules ...api.Schedule) error {
	for i := range schedules {
		if s := &schedules[i]; s.Record.Value == nil && !s.Record.Tombstone {
			return validate.Invalid("record", `schedule %.200q needs one, like {"key": "order-7", "value": 1}`, s.Name)
		}
	}
	return nil
}

// PutScheduleReply describes a schedule that has been set.
type PutScheduleReply struct {
	api.ScheduleKey
	At       time.Time `json:"at"`       // When the record is due.
	Replaced bool      `json:"replaced"` // Whether a pending schedule had the name.
}

// CancelScheduleReply says whether a cancellation came in time.
type CancelScheduleReply struct {
	// Cancelled is true if the schedule was pending, so that its record will never be appended. It
	// is false if the record has been appended, or there was no such schedule.
	Cancelled bool `json:"cancelled"`
}

// ListSchedulesRequest asks for a page of a topic's pending schedules.
type ListSchedulesRequest struct {
	Topic  string `json:"topic"`
	Key    string `json:"key,omitzero" base64:""`     // Only those whose record has this key.
	Cursor string `json:"cursor,omitzero"`            // Continues after an earlier page.
	Limit  int    `json:"limit,omitzero" positive:""` // The most to return. The default is 100, and the limit 10,000.
}

// ScheduleList is a page of pending schedules.
type ScheduleList struct {
	Schedules []api.Schedule `json:"schedules"`       // In the order in which they will be appended.
	Cursor    string         `json:"cursor,omitzero"` // Reads the next page. It is left out on the last.
}
