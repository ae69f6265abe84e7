package command

import "github.com/logd/logd/api"

// Declare creates or updates a consumer.
type Declare struct {
	api.ConsumerKey
	api.ConsumerSettings
	Force    bool      `json:"force,omitzero"`
	Handlers *Handlers `json:"handlers,omitzero" since:"2,optional"`
}

// Handlers lists the record types that a projection's or route's code handles.
type Handlers struct {
	Types []string `json:"types,omitzero"`
	All   bool     `json:"all,omitzero"`
	// IgnoreEarlier lists the types whose passed-over records the code does not need.
	IgnoreEarlier []string `json:"ignore_earlier,omitzero"`
}

// ResumePastPoison skips the record that a consumer is halted on.
type ResumePastPoison struct {
	api.ConsumerKey
	Position api.Position `json:"position"`
}

// Rebuild replays a projection. See [api.Rebuild] for the fields.
type Rebuild struct {
	api.ConsumerKey
	Version   int  `json:"version,omitzero"`
	Force     bool `json:"force,omitzero"`
	EmitAgain bool `json:"emit_again,omitzero" since:"2"`
}

// Reset moves a consumer's checkpoints. See [api.Reset] for the fields.
//
// Only format 1 proposes it alone. Later formats use two commands: [HoldForReset] stops
// the consumer, the proposing node counts the records that the reset passes over, and
// [CountedReset] applies the reset with that count.
type Reset struct {
	api.ConsumerKey
	To        api.Start `json:"to"`
	Topic     string    `json:"topic,omitzero"`
	Partition *int      `json:"partition,omitzero"`
	DryRun    bool      `json:"dry_run,omitzero"`
	Force     bool      `json:"force,omitzero"`
	Preview   string    `json:"preview,omitzero" since:"2"`
}

// ResetResult is the result of [Reset]. A dry run has the report as it would be.
type ResetResult struct {
	Report *api.Report `json:"report,omitzero"`
}

// ResetBounds limit a reset to the records that were counted.
type ResetBounds struct {
	// Head, if set, is the last position that the reset may pass over.
	Head *api.Position `json:"head,omitzero"`
	// Forward leaves a checkpoint alone if it is already beyond its destination. It does
	// not apply to a queue, which may have jobs on either side of that.
	Forward bool `json:"forward,omitzero"`
}

// HoldForReset stops the partitions that a reset will move.
type HoldForReset struct {
	Reset
	Bounds ResetBounds `json:"bounds,omitzero"`
}

// HoldResult is the result of [HoldForReset]: the number of the hold.
type HoldResult struct {
	Hold uint64 `json:"hold"`
}

// KeepHold renews a hold, or ends it.
type KeepHold struct {
	api.ConsumerKey
	Hold uint64 `json:"hold"`
	End  bool   `json:"end,omitzero"`
}

// CountedReset is a reset, with what was counted during its hold.
type CountedReset struct {
	Reset
	Hold       uint64      `json:"hold"`
	Bounds     ResetBounds `json:"bounds"`
	PassedOver int64       `json:"passed_over"`
}
