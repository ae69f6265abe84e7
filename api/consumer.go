package api

import "time"

// ConsumerType is the type of a consumer.
type ConsumerType string

// The types of consumer.
const (
	Projection ConsumerType = "projection"
	Route      ConsumerType = "route"
	Group      ConsumerType = "group"
	Queue      ConsumerType = "queue"
	Saga       ConsumerType = "saga"
	// Kafka is a consumer group of Kafka clients, which create it by joining or committing.
	Kafka ConsumerType = "kafka"
)

// TimersSuffix follows a saga's name in the name of the topic for its timers. If the saga lists
// that topic and it is missing, declaring the saga creates it.
const TimersSuffix = ".timers"

// ConsumerKey names a consumer.
type ConsumerKey struct {
	Type ConsumerType `json:"type"` // The consumer's type.
	Name string       `json:"name"` // The consumer's name.
}

// String returns "type/name".
func (k ConsumerKey) String() string { return string(k.Type) + "/" + k.Name }

// Distribution says which instances of a consumer apply its records.
type Distribution string

const (
	// Partitioned spreads the partitions evenly over the instances. Partitions that can hold the
	// same key go to the same instance.
	Partitioned Distribution = "partitioned"
	// SingleOwner gives one instance everything, in position order.
	SingleOwner Distribution = "single-owner"
)

// Policy says what a consumer does at a poison record or a gap.
type Policy string

const (
	// PolicyHalt waits for an operator.
	PolicyHalt Policy = "halt"
	// PolicySkip continues, and records what was skipped.
	PolicySkip Policy = "skip"
)

// ConsumerSettings declares a consumer. A field that is not given keeps its current value.
type ConsumerSettings struct {
	// Topics lists the topics that it reads. Changing Topics, Types or Tables needs a higher
	// Version.
	Topics []string `json:"topics,omitzero"`
	// Types, unless empty, are the only record types delivered.
	Types []string `json:"types,omitzero"`
	// Tables are the read-model topics that only this projection or saga may write.
	// Those that are missing are created.
	Tables       []string     `json:"tables,omitzero"`
	Distribution Distribution `json:"distribution,omitzero"` // How partitions are assigned. The default is Partitioned, or SingleOwner for a saga.
	// Start is where a new consumer begins. The default is the earliest record, but a route, saga or
	// queue on a topic that already holds records must give it.
	Start Start `json:"start,omitzero"`
	// Version defaults to 1. Raising a projection's version rebuilds it.
	Version int `json:"version,omitzero" positive:""`
	// ResetHook makes a projection's rebuild wait until one instance reports that it has cleared
	// the projection's own store. It defaults to false.
	ResetHook *bool `json:"reset_hook,omitzero"`
	// ReadAgain allows a rebuild of a projection whose handlers have read the current state of
	// other topics, even though the rebuilt rows may differ. It defaults to false.
	ReadAgain *bool `json:"read_again,omitzero" since:"2,optional"`

	// LeaseTTL is how long an instance may stay silent. It defaults to 30s.
	LeaseTTL time.Duration `json:"lease_ttl,omitzero" positive:""`
	// HandoverTimeout is how long an owner may take to release a partition. It defaults to 60s.
	HandoverTimeout time.Duration `json:"handover_timeout,omitzero" positive:""`
	// MaxPollInterval is how long an instance may go without polling or committing. It defaults to
	// 5m.
	MaxPollInterval time.Duration `json:"max_poll_interval,omitzero" positive:""`

	// MaxAttempts is how many times a record may fail. It defaults to 5.
	MaxAttempts int     `json:"max_attempts,omitzero" positive:""`
	Backoff     Backoff `json:"backoff,omitzero"`
	// OnPoison applies to a record that has failed MaxAttempts times. It defaults to PolicyHalt.
	OnPoison Policy `json:"on_poison,omitzero"`
	// OnGap applies when unread records have been removed. It defaults to PolicyHalt.
	OnGap Policy `json:"on_gap,omitzero"`

	// AckTimeout is how long a queue's worker has for a record. It defaults to 30s.
	AckTimeout time.Duration `json:"ack_timeout,omitzero" positive:""`
	// MaxInFlight bounds how many of a queue's records are with workers. It defaults to 10,000.
	MaxInFlight int `json:"max_in_flight,omitzero" positive:""`
	// MaxDeadLetters is the number of dead letters at which a queue halts. It defaults to 10,000.
	MaxDeadLetters int `json:"max_dead_letters,omitzero" positive:""`
	// OrderedByKey makes a queue deliver only one record of each key at a time. It defaults to
	// false, and cannot change.
	OrderedByKey *bool `json:"ordered_by_key,omitzero"`
}

// Backoff is the pause before a retry, which doubles each time.
type Backoff struct {
	Initial time.Duration `json:"initial,omitzero" positive:""` // The first pause. The default is 1s.
	Max     time.Duration `json:"max,omitzero" positive:""`     // The longest pause. The default is 1m.
}

// Epoch numbers the grants of a partition's lease. A later grant has a higher epoch.
type Epoch uint64

// Lease is the right to commit on one partition. In a poll's reply it also gives the page's range.
// A commit reads only Token, From and To.
type Lease struct {
	Token     string   `json:"lease"` // The lease's opaque token.
	Topic     string   `json:"topic"`
	Partition int      `json:"partition"`
	Epoch     Epoch    `json:"epoch"`
	From      Position `json:"from"` // The checkpoint. The page starts after this position.
	To        Position `json:"to"`   // The last position that the page covers.
	// Revoking asks the owner to commit what it has done, and release the lease.
	Revoking bool `json:"revoking"`

	// Revision rises with each reset or skip in the partition.
	Revision uint64 `json:"revision,omitzero"`
	// DeliveredThrough is the highest checkpoint that the partition has ever had. Records at or
	// below it are replays, unless the page lists them as never applied.
	DeliveredThrough Position `json:"delivered_through,omitzero"`
	Failed           Position `json:"failed,omitzero"`   // The record that is being retried, if any.
	Attempts         int      `json:"attempts,omitzero"` // The number of its last failed attempt.
}

// Rebuild replays a projection from the start.
type Rebuild struct {
	// Version, if given, becomes the consumer's version, even if it is lower. Any other consumer than
	// a projection then replays nothing. Nor does a projection that goes back to the version that is
	// still serving during its rebuild.
	Version int `json:"version,omitzero" positive:""`
	// Force allows a rebuild over topics that retention has trimmed.
	Force bool `json:"force,omitzero"`
	// EmitAgain makes the projection append to other topics as if it had never run.
	EmitAgain bool `json:"emit_again,omitzero"`
}

// SkippedRecord is a record that a consumer skipped without applying it.
type SkippedRecord struct {
	Topic     string    `json:"topic"`
	Partition int       `json:"partition"`
	Position  Position  `json:"position"`
	Attempts  int       `json:"attempts"`
	Error     string    `json:"error"`
	Time      time.Time `json:"time"` // When it was skipped.
}

// DeadLetter is a queue's record that failed too many times.
type DeadLetter struct {
	Attempts int       `json:"attempts"`
	Error    string    `json:"error"`
	Time     time.Time `json:"time"` // When it became a dead letter.
	Record   Record    `json:"record"`
}
