package api

// Reset moves a consumer's checkpoints.
type Reset struct {
	To Start `json:"to"`
	// Topic, and with it Partition, narrow what is moved.
	Topic     string `json:"topic,omitzero" nonempty:""`
	Partition *int   `json:"partition,omitzero" nonempty:""`
	// DryRun returns the report as it would be, with a [ResetEffect], and changes nothing.
	DryRun bool `json:"dry_run,omitzero"`
	// Force allows moving a projection backwards, which applies records twice.
	Force bool `json:"force,omitzero"`
	// Preview, from a dry run of the same move, holds the reset to what that showed. It
	// passes over no record that came later, and fails with [ErrConflict] if it would
	// repeat more.
	Preview string `json:"preview,omitzero" nonempty:""`
}

// ResetEffect is what a reset would do. It counts only records of the consumer's types.
type ResetEffect struct {
	// Repeated counts the records that the consumer is past, and would go back over.
	Repeated int64 `json:"repeated"`
	// PassedOver counts the records that it has not applied, and then never would.
	PassedOver int64 `json:"passed_over"`
	// DroppedJobs counts those among them that a queue has in flight or waiting.
	DroppedJobs int64 `json:"dropped_jobs"`
	// Moves lists the partitions in which a record is repeated or passed over.
	Moves []ResetMove `json:"moves"`
	// Preview is for [Reset.Preview]. It is empty during a rolling upgrade to format 2.
	Preview string `json:"preview,omitzero"`
}

// ResetMove is a reset's effect on one partition, whose checkpoint goes From one
// position To another.
type ResetMove struct {
	Topic      string   `json:"topic"`
	Partition  int      `json:"partition"`
	From       Position `json:"from"`
	To         Position `json:"to"`
	Repeated   int64    `json:"repeated"`
	PassedOver int64    `json:"passed_over"`
}
