package api

import "time"

// ConsumerType is the first half of a consumer's key.
type ConsumerType string

// The types of consumer.
const (
	Projection ConsumerType = "projection"
	Route      ConsumerType = "route"
	Group      ConsumerType = "group"
	Queue      ConsumerType = "queue"
)

// ConsumerKey names a consumer.
type ConsumerKey struct {
	Type ConsumerType `json:"type"`
	Name string       `json:"name"`
}

// String returns "type/name".
func (k ConsumerKey) String() string { return string(k.Type) + "/" + k.Name }

// Distribution says which instances of a consumer apply its records.
type Distribution string

const (
	// Partitioned spreads the partitions evenly over the instances, and keeps those
	// together that can hold the same key.
	Partitioned Distribution = "partitioned"
	// SingleOwner gives one instance everything, in position order.
	SingleOwner Distribution = "single-owner"
)

// Policy says what a consumer does at a poison record or a gap.
type Policy string

const (
	// PolicyHalt waits for an operator.
	PolicyHalt Policy = "halt"
	// PolicySkip goes on, and keeps an account of what was skipped.
	PolicySkip Policy = "skip"
)

// ConsumerSettings declares a consumer. A zero field keeps its setting.
type ConsumerSettings struct {
	// Topics are read. Changing Topics, Types or Tables needs a higher Version.
	Topics []string `json:"topics,omitzero"`
	// Types, unless empty, are the only record types delivered.
	Types []string `json:"types,omitzero"`
	// Tables are the read-model topics that only this projection may write.
	// Those that are missing are created.
	Tables []string `json:"tables,omitzero"`
	// Distribution defaults to Partitioned.
	Distribution Distribution `json:"distribution,omitzero"`
	// Start is where a new consumer begins. It defaults to Earliest, but a route
	// or queue on a topic that holds records must name it.
	Start Start `json:"start,omitzero"`
	// Version defaults to 1. Raising a projection's version rebuilds it.
	Version int `json:"version,omitzero" positive:""`
	// ResetHook makes a projection's rebuild wait until one instance has cleared
	// the projection's own store and said so. It defaults to false.
	ResetHook *bool `json:"reset_hook,omitzero"`
	// ReadAgain allows a rebuild of a projection whose handlers have read other topics
	// as they stood at the time, although its rows may differ. It defaults to false.
	ReadAgain *bool `json:"read_again,omitzero" since:"2,optional"`

	// LeaseTTL is how long an instance may stay silent. It defaults to 30s.
	LeaseTTL time.Duration `json:"lease_ttl,omitzero" positive:""`
	// HandoverTimeout is how long an owner may take to release. It defaults to 60s.
	HandoverTimeout time.Duration `json:"handover_timeout,omitzero" positive:""`
	// MaxPollInterval is how long an instance may go without polling or
	// committing. It defaults to 5 minutes.
	MaxPollInterval time.Duration `json:"max_poll_interval,omitzero" positive:""`

	// MaxAttempts is how often a record may fail. It defaults to 5.
	MaxAttempts int     `json:"max_attempts,omitzero" positive:""`
	Backoff     Backoff `json:"backoff,omitzero"`
	// OnPoison and OnGap default to PolicyHalt.
	OnPoison Policy `json:"on_poison,omitzero"`
	OnGap    Policy `json:"on_gap,omitzero"`

	// AckTimeout is how long a queue's worker has for a record. It defaults to 30s.
	AckTimeout time.Duration `json:"ack_timeout,omitzero" positive:""`
	// MaxInFlight bounds a queue's records that are with workers. It defaults to 1,000.
	MaxInFlight int `json:"max_in_flight,omitzero" positive:""`
	// MaxDeadLetters is the count at which a queue halts. It defaults to 10,000.
	MaxDeadLetters int `json:"max_dead_letters,omitzero" positive:""`
	// OrderedByKey lets a queue have one record of a key out at a time. It
	// defaults to false, and cannot change.
	OrderedByKey *bool `json:"ordered_by_key,omitzero"`
}

// Backoff is the pause before a retry, which doubles from Initial (default 1s)
// to Max (default 1 minute).
type Backoff struct {
	Initial time.Duration `json:"initial,omitzero" positive:""`
	Max     time.Duration `json:"max,omitzero" positive:""`
}

// Epoch numbers the grants of a lease. A later grant has a higher epoch.
type Epoch uint64

// Lease is the right to commit on one partition. In a poll's reply it also
// gives the page's range: the positions after From, through To.
type Lease struct {
	// Token is opaque. A commit reads only Token, From and To.
	Token     string   `json:"lease"`
	Topic     string   `json:"topic"`
	Partition int      `json:"partition"`
	Epoch     Epoch    `json:"epoch"`
	From      Position `json:"from"`
	To        Position `json:"to"`
	// Revoking asks the owner to commit what it has done, and release.
	Revoking bool `json:"revoking"`

	// Revision rises with each reset of the partition.
	Revision uint64 `json:"revision,omitzero"`
	// DeliveredThrough is the partition's highest checkpoint ever. Records at or
	// below it are replays, unless the page lists them as never applied.
	DeliveredThrough Position `json:"delivered_through,omitzero"`
	// Failed is the record that is being retried, if any, and Attempts the
	// number of its last failed attempt.
	Failed   Position `json:"failed,omitzero"`
	Attempts int      `json:"attempts,omitzero"`
}

// Rebuild replays a projection from the start.
type Rebuild struct {
	// Version, if set, becomes the consumer's version, even a lower one. A route, group
	// or queue then replays nothing, and nor does a projection that goes back to its
	// [RebuildProgress.ServingVersion].
	Version int `json:"version,omitzero" positive:""`
	// Force allows a rebuild over topics that retention has trimmed.
	Force bool `json:"force,omitzero"`
	// EmitAgain has the projection append to other topics as if it had never run.
	EmitAgain bool `json:"emit_again,omitzero"`
}

// SkippedRecord is a record that a consumer passed without applying.
type SkippedRecord struct {
	Topic     string    `json:"topic"`
	Partition int       `json:"partition"`
	Position  Position  `json:"position"`
	Attempts  int       `json:"attempts"`
	Error     string    `json:"error"`
	Time      time.Time `json:"time"`
}

// DeadLetter is a queue's record that failed too often.
type DeadLetter struct {
	Attempts int       `json:"attempts"`
	Error    string    `json:"error"`
	Time     time.Time `json:"time"`
	Record   Record    `json:"record"`
}
