package api

import "time"

// State is what a consumer is doing. It is the same on every instance.
type State string

// The states of a consumer.
const (
	Running    State = "RUNNING"
	Paused     State = "PAUSED"
	Halted     State = "HALTED"
	Rebuilding State = "REBUILDING"
)

// HaltReason says why a consumer waits for an operator.
type HaltReason string

const (
	HaltPoison       HaltReason = "poison"        // A record failed too many times.
	HaltGap          HaltReason = "gap"           // Records that it had not read were removed, or its topic was.
	HaltDiverged     HaltReason = "diverged"      // Its own store is from another history, or lacks records from before a reset.
	HaltNoCheckpoint HaltReason = "no_checkpoint" // It was declared with [StartNone].
	HaltDeadLetters  HaltReason = "dead_letters"  // A queue has reached its limit of dead letters.
)

// Halt says where and why a consumer halted.
type Halt struct {
	Reason    HaltReason `json:"reason"` // Why it waits for an operator.
	Topic     string     `json:"topic"`
	Partition int        `json:"partition"`
	Position  Position   `json:"position"`
	Error     string     `json:"error"`
}

// Report describes a consumer. A figure that could not be read is nil.
type Report struct {
	ConsumerKey
	State State `json:"state"`
	Halt  *Halt `json:"halt,omitzero"`
	// PausedByRestore says that a restore paused the consumer, and not an operator.
	PausedByRestore bool `json:"paused_by_restore,omitzero"`
	// Settings has every default filled in.
	Settings   ConsumerSettings `json:"settings"`
	Generation uint64           `json:"generation"` // Rises with each rebuild.
	// Rebuild describes the rebuild in progress, or else the last one.
	Rebuild *RebuildProgress `json:"rebuild,omitzero"`
	// Superseded is set while instances of another version are asking for records.
	Superseded *Superseded `json:"superseded,omitzero"`
	// Reset is set in the reply to a reset's dry run.
	Reset *ResetEffect `json:"reset,omitzero"`

	Undelivered Undelivered `json:"undelivered"`
	// MissingHistory lists the latest ranges that were removed before it read them.
	MissingHistory []MissingRange `json:"missing_history"`
	// PassedOver counts the records that had no handler, by type, since the last rebuild.
	PassedOver []PassedOver `json:"passed_over,omitzero"`
	// Consulted lists the topics that a projection's handlers have read in a way that a
	// rebuild cannot repeat.
	Consulted []string `json:"consulted,omitzero"`
	// LastError is the latest failure, until the consumer gets past the failing record.
	LastError string `json:"last_error,omitzero"`
	// ReadModels counts the live keys of a projection's tables, or is nil.
	ReadModels *int64          `json:"read_models"`
	Queue      *QueueCounts    `json:"queue,omitzero"` // Set only for a queue.
	Kafka      *KafkaGroup     `json:"kafka,omitzero"` // Set only for a Kafka group.
	Topics     []TopicProgress `json:"topics"`         // Its progress on each topic.
}

// RebuildProgress is how far a rebuild has come.
type RebuildProgress struct {
	Started time.Time `json:"started,omitzero"` // When it began.
	// Finished is when it ended. It is not set until then, even if the consumer is paused or
	// halted.
	Finished  time.Time `json:"finished,omitzero"`
	Records   int64     `json:"records"`   // How many it must replay, of any type. 0 once it has finished.
	Remaining int64     `json:"remaining"` // How many of those are left.
	// Incomplete says that the reset hook empties the read models in place, so readers see partial
	// data until the rebuild ends.
	Incomplete bool `json:"incomplete,omitzero"`
	// ServingVersion is the earlier version whose instances keep the visible tables up to date
	// during the rebuild, or 0.
	ServingVersion int `json:"serving_version,omitzero"`
}

// Superseded describes the instances whose version is not the consumer's.
type Superseded struct {
	Version   int `json:"version"`   // The highest of their versions.
	Instances int `json:"instances"` // How many there are.
	// Command is set if they are the only instances. It is the command line that makes Version the
	// consumer's version.
	Command string `json:"command,omitzero"`
}

// Undelivered counts the records that a consumer never applied, by cause.
type Undelivered struct {
	Poison int64 `json:"poison"` // Records that were skipped after they failed.
	Gap    int64 `json:"gap"`    // Records that were removed before it read them.
	Reset  int64 `json:"reset"`  // Records that resets passed over.
}

// PassedOver counts the records of one type that had no handler.
type PassedOver struct {
	Type    string `json:"type"`    // The record type, or "*" for the rest once 64 are listed.
	Records int64  `json:"records"` // How many, since the last rebuild.
}

// OtherTypes is the [PassedOver.Type] that stands for all further types once 64 are listed.
const OtherTypes = "*"

// MissingRange is a range of removed positions in one partition.
type MissingRange struct {
	Topic     string   `json:"topic"`
	Partition int      `json:"partition"`
	From      Position `json:"from"` // The first missing position.
	To        Position `json:"to"`   // The last missing position.
}

// QueueCounts counts a queue's records by what they are waiting for.
type QueueCounts struct {
	InFlight    int `json:"in_flight"`    // Records that are with a worker.
	Waiting     int `json:"waiting"`      // Records that were returned or redriven, or are next for their key.
	DeadLetters int `json:"dead_letters"` // Records that failed too many times.
	// Stalled is set while a running queue has records to deliver, and does not deliver them.
	Stalled Stall `json:"stalled,omitzero"`
}

// KafkaGroup is a consumer group as Kafka clients know it.
type KafkaGroup struct {
	ID         string `json:"id"`                // Its group.id, which is also the consumer's name if it can be.
	State      string `json:"state"`             // Empty, PreparingRebalance, CompletingRebalance or Stable.
	Generation int    `json:"generation"`        // Rises with each rebalance.
	Protocol   string `json:"protocol,omitzero"` // The assignor that its members agreed on.
	Members    int    `json:"members"`           // How many members it has.
}

// Stall says why a running queue does not deliver its records.
type Stall string

const (
	StallNoWorker    Stall = "no_worker"     // No record is in flight, and no worker has asked for some seconds.
	StallMaxInFlight Stall = "max_in_flight" // The workers hold as many records as the queue's limit allows.
)

// TopicProgress is a consumer's progress on one topic.
type TopicProgress struct {
	Topic         string              `json:"topic"`
	HighWaterMark Position            `json:"high_water_mark"`
	Lag           *int64              `json:"lag"`        // The lag of the slowest partition.
	Pending       *int64              `json:"pending"`    // The sum of the partitions' pending records.
	Partitions    []PartitionProgress `json:"partitions"` // Its progress on each partition.
}

// PartitionProgress is a consumer's progress on one partition.
type PartitionProgress struct {
	Partition int `json:"partition"`
	// Checkpoint is the position that the consumer has applied through. If the partition has no
	// later record, it is the topic's high-water mark.
	Checkpoint    Position `json:"checkpoint"`
	HighWaterMark Position `json:"high_water_mark"`
	// Lag is HighWaterMark minus Checkpoint, so it counts positions and not records.
	Lag *int64 `json:"lag"`
	// Pending counts the records left, of any type. Under compaction it is an
	// upper bound.
	Pending *int64 `json:"pending"`
	// Behind is the age of the oldest record left, which may be a redriven one.
	Behind *time.Duration `json:"behind"`

	// State says whether the partition has an owner. It is not set for a queue.
	State    LeaseState `json:"state,omitzero"`
	Instance string     `json:"instance,omitzero"`
	Host     string     `json:"host,omitzero"`
	Epoch    Epoch      `json:"epoch,omitzero"`
}

// LeaseState says whether a partition has an owner.
type LeaseState string

const (
	// Owned partitions have a live instance.
	Owned LeaseState = "OWNED"
	// Orphaned partitions had an instance that disappeared without leaving.
	Orphaned LeaseState = "ORPHANED"
	// Unclaimed partitions never had an owner, or were released.
	Unclaimed LeaseState = "UNCLAIMED"
)

// Instance is one process that runs consumers.
type Instance struct {
	Instance string `json:"instance"`
	Host     string `json:"host"`
	// Consumers lists those that it has joined, whether or not it owns a partition.
	Consumers  []ConsumerKey    `json:"consumers"`
	Partitions []OwnedPartition `json:"partitions"` // The partitions that it owns.
}

// OwnedPartition is one lease of an [Instance].
type OwnedPartition struct {
	ConsumerKey
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Epoch     Epoch  `json:"epoch"`
}
