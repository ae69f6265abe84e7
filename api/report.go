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
	// HaltPoison: a record failed too often.
	HaltPoison HaltReason = "poison"
	// HaltGap: records that it had not read are gone, or its topic is.
	HaltGap HaltReason = "gap"
	// HaltDiverged: its own store comes from another history, or lacks records from before a reset.
	HaltDiverged HaltReason = "diverged"
	// HaltNoCheckpoint: it was declared with [StartNone].
	HaltNoCheckpoint HaltReason = "no_checkpoint"
	// HaltDeadLetters: a queue has as many dead letters as it may keep.
	HaltDeadLetters HaltReason = "dead_letters"
)

// Halt says where and why a consumer halted.
type Halt struct {
	Reason    HaltReason `json:"reason"`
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
	// PausedByRestore tells a pause that a restore made from one that was asked for.
	PausedByRestore bool `json:"paused_by_restore,omitzero"`
	// Settings has every default filled in.
	Settings ConsumerSettings `json:"settings"`
	// Generation rises with each rebuild.
	Generation uint64 `json:"generation"`
	// Rebuild describes the rebuild that is under way, or else the last one.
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
	// LastError is the latest failure, until the failing record is passed.
	LastError string `json:"last_error,omitzero"`
	// ReadModels counts the live keys of a projection's tables.
	ReadModels *int64 `json:"read_models"`
	// Queue is set for queues.
	Queue  *QueueCounts    `json:"queue,omitzero"`
	Topics []TopicProgress `json:"topics"`
}

// RebuildProgress is how far a rebuild has come.
type RebuildProgress struct {
	Started time.Time `json:"started,omitzero"`
	// Finished is zero while it is under way, which it also is when paused or halted.
	Finished time.Time `json:"finished,omitzero"`
	// Records counts those that it must replay, of any type, and Remaining those of
	// them that are left. Both are 0 once it has finished.
	Records   int64 `json:"records"`
	Remaining int64 `json:"remaining"`
	// Incomplete says that the reset hook empties the read models in place, so that
	// readers see only a part of them until the end.
	Incomplete bool `json:"incomplete,omitzero"`
	// ServingVersion is the earlier version whose instances keep the tables in sight
	// current meanwhile, or 0.
	ServingVersion int `json:"serving_version,omitzero"`
}

// Superseded describes the instances whose version is not the consumer's.
type Superseded struct {
	// Version is the highest of theirs.
	Version   int `json:"version"`
	Instances int `json:"instances"`
	// Command is set if they are the only instances. It makes Version the consumer's.
	Command string `json:"command,omitzero"`
}

// Undelivered counts the records that a consumer never applied, by cause.
type Undelivered struct {
	Poison int64 `json:"poison"`
	Gap    int64 `json:"gap"`
	// Reset counts the records that resets passed over.
	Reset int64 `json:"reset"`
}

// PassedOver counts the records of one type that had no handler.
type PassedOver struct {
	Type    string `json:"type"`
	Records int64  `json:"records"`
}

// OtherTypes is the Type that stands for the rest, once 64 are listed.
const OtherTypes = "*"

// MissingRange is the positions From through To of one partition.
type MissingRange struct {
	Topic     string   `json:"topic"`
	Partition int      `json:"partition"`
	From      Position `json:"from"`
	To        Position `json:"to"`
}

// QueueCounts counts a queue's records by what they are waiting for.
type QueueCounts struct {
	// InFlight records are with a worker.
	InFlight int `json:"in_flight"`
	// Waiting records were returned, redriven or are next for their key.
	Waiting     int `json:"waiting"`
	DeadLetters int `json:"dead_letters"`
	// Stalled is set while a running queue has records to hand out, and does not.
	Stalled Stall `json:"stalled,omitzero"`
}

// Stall says why a running queue's records are not handed out.
type Stall string

const (
	// StallNoWorker: none is out, and for some seconds no worker has asked.
	StallNoWorker Stall = "no_worker"
	// StallMaxInFlight: the workers hold as many as MaxInFlight allows.
	StallMaxInFlight Stall = "max_in_flight"
)

// TopicProgress is a consumer's progress on one topic.
type TopicProgress struct {
	Topic         string   `json:"topic"`
	HighWaterMark Position `json:"high_water_mark"`
	// Lag is the slowest partition's, and Pending the sum of them all.
	Lag        *int64              `json:"lag"`
	Pending    *int64              `json:"pending"`
	Partitions []PartitionProgress `json:"partitions"`
}

// PartitionProgress is a consumer's progress on one partition.
type PartitionProgress struct {
	Partition int `json:"partition"`
	// Checkpoint is the topic's mark if the partition has nothing after it.
	Checkpoint    Position `json:"checkpoint"`
	HighWaterMark Position `json:"high_water_mark"`
	// Lag is HighWaterMark less Checkpoint, so it counts positions.
	Lag *int64 `json:"lag"`
	// Pending counts the records left, of any type. Under compaction it is an
	// upper bound.
	Pending *int64 `json:"pending"`
	// Behind is the age of the oldest record left, which may be a redriven one.
	Behind *time.Duration `json:"behind"`

	// State is empty where partitions have no owners.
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
	// Orphaned partitions had an instance that is gone without leaving.
	Orphaned LeaseState = "ORPHANED"
	// Unclaimed partitions never had an owner, or were released.
	Unclaimed LeaseState = "UNCLAIMED"
)

// Instance is one process that runs consumers.
type Instance struct {
	Instance string `json:"instance"`
	Host     string `json:"host"`
	// Consumers lists what it has joined, whether or not it owns a partition.
	Consumers  []ConsumerKey    `json:"consumers"`
	Partitions []OwnedPartition `json:"partitions"`
}

// OwnedPartition is one lease of an [Instance].
type OwnedPartition struct {
	ConsumerKey
	Topic     string `json:"topic"`
	Partition int    `json:"partition"`
	Epoch     Epoch  `json:"epoch"`
}
