package command

// FireSchedules appends some of the scheduled records that are due, and removes their schedules.
type FireSchedules struct {
	// Through is the time, in Unix milliseconds, that a majority's clocks had reached when the
	// leader proposed the command. Nothing that is due later fires.
	Through int64 `json:"through"`
}
