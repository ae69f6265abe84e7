package api

// Reset moves a consumer's checkpoints.
type Reset struct {
	To        Start  `json:"to"`                             // Where the checkpoints go.
	Topic     string `json:"topic,omitzero" nonempty:""`     // Moves only this topic's checkpoints.
	Partition *int   `json:"partition,omitzero" nonempty:""` // With Topic, moves only this partition's.
	// DryRun changes nothing. It returns the report as it would be, with the reset's effect.
	DryRun bool `json:"dry_run,omitzero"`
	// Force allows moving a projection backwards, which applies records twice.
	Force bool `json:"force,omitzero"`
	// Preview, from a dry run of the same move, limits the reset to what the dry run showed. The
	// reset then passes over no record that arrived later, and fails with [ErrConflict] if it
	// would repeat more.
	Preview string `json:"preview,omitzero" nonempty:""`
}

// ResetEffect is what a reset would do. It counts only records of the consumer's types.
type ResetEffect struct {
	// Repeated counts the records that the consumer has passed, and would get again.
	Repeated int64 `json:"repeated"`
	// PassedOver counts the records that it has not applied, and then never would.
	PassedOver int64 `json:"passed_over"`
	// DroppedJobs counts those of PassedOver that a queue has in flight or waiting.
	DroppedJobs int64 `json:"dropped_jobs"`
	// Moves lists the partitions in which a record is repeated or passed over.
	Moves []ResetMove `json:"moves"`
	// Preview, passed with the reset, limits it to these figures. It is empty during a rolling
	// upgrade to format 2.
	Preview string `json:"preview,omitzero"`
}

// ResetMove is a reset's effect on one partition.
type ResetMove struct {
	Topic      string   `json:"topic"`
	Partition  int      `json:"partition"`
	From       Position `json:"from"`        // The current checkpoint.
	To         Position `json:"to"`          // Where it would go.
	Repeated   int64    `json:"repeated"`    // Records that the consumer would get again.
	PassedOver int64    `json:"passed_over"` // Records that it would never get.
}
