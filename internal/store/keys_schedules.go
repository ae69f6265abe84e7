package store

// The spans of schedules.
const (
	// ScheduleTimes: topic, due time, serial → a pending schedule's name and record.
	ScheduleTimes Span = 0x33
	// ScheduleNames: topic, name → the record's key, due time, serial.
	ScheduleNames Span = 0x34
	// ScheduleKeys: topic, the record's key, due time, serial → name.
	ScheduleKeys Span = 0x35
	// ScheduleTotals: topic → how many schedules it has had.
	ScheduleTotals Span = 0x47
)
