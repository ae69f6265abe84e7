package api

import "time"

// TopicKind says what a topic keeps.
type TopicKind string

const (
	// Events topics keep every record, unless they have a [Retention].
	Events TopicKind = "events"
	// ReadModel topics keep the latest record of each key.
	ReadModel TopicKind = "read-model"
)

// The defaults of a new topic.
const (
	DefaultPartitions         = 8
	DefaultTombstoneRetention = 24 * time.Hour
)

// TopicSettings creates or updates a topic. A field that is not given keeps its current value.
type TopicSettings struct {
	// Partitions is the number of partitions, at most 1,024. It defaults to 8, and cannot change.
	Partitions int `json:"partitions,omitzero" positive:""`
	// Kind defaults to Events, and cannot change.
	Kind TopicKind `json:"kind,omitzero"`
	// Retention says when an Events topic drops its oldest records. The default is never.
	Retention Retention `json:"retention,omitzero"`
	// TombstoneRetention is the least time that a ReadModel topic keeps a tombstone. It defaults
	// to 24h.
	TombstoneRetention *time.Duration `json:"tombstone_retention,omitzero"`
}

// Retention says when an events topic drops its oldest records. A nil field keeps its current
// value, and a pointer to zero turns the rule off. All rules are off by default.
type Retention struct {
	// MaxAge drops older records, without waiting for consumers. 0s turns it off.
	MaxAge *time.Duration `json:"max_age,omitzero"`
	// MaxBytes drops the oldest records beyond this size, without waiting for consumers. 0 turns
	// it off.
	MaxBytes *int64 `json:"max_bytes,omitzero"`
	// UntilConsumed drops the records that all of the topic's consumers have passed. It drops
	// nothing while the topic has no consumers.
	UntilConsumed *bool `json:"until_consumed,omitzero"`
	// LocalMaxAge moves older records from the nodes' disks to the cluster's archive, where they
	// can still be read. 0s moves no more.
	LocalMaxAge *time.Duration `json:"local_max_age,omitzero" since:"2"`
	// LocalMaxBytes does the same for the oldest records beyond this size. 0 moves no more.
	LocalMaxBytes *int64 `json:"local_max_bytes,omitzero" since:"2"`
}

// Topic is a topic's settings and figures.
type Topic struct {
	Name string `json:"name"`
	TopicSettings
	// Projection names the projection whose table this is, if any.
	Projection string `json:"projection,omitzero"`
	// Saga names the saga whose table this is, if any.
	Saga string `json:"saga,omitzero"`

	HighWaterMark Position `json:"high_water_mark"` // The last position given to the topic.
	Oldest        Position `json:"oldest"`          // The position of the oldest record held, or 0.
	Records       int64    `json:"records"`         // How many records it holds.
	Bytes         int64    `json:"bytes"`           // Their size, before compression.
	// Keys counts a ReadModel topic's live keys. It is nil for an Events topic.
	Keys *int64 `json:"keys"`
	// Cold is left out unless the topic holds records in the archive alone.
	Cold ColdRecords `json:"cold,omitzero"`
	// Schedules is left out if the topic has none pending, and none has fired.
	Schedules ScheduleTotals `json:"schedules,omitzero"`
	// SlowestConsumers lists up to five consumers, highest lag first.
	SlowestConsumers []ConsumerLag `json:"slowest_consumers"`
}

// ColdRecords is the part of a topic that has moved to the archive. The topic's own figures include it.
type ColdRecords struct {
	Through Position `json:"through"` // The position through which the topic's records have moved.
	Records int64    `json:"records"` // How many of them it holds.
	Bytes   int64    `json:"bytes"`   // Their size, before compression.
	Archive string   `json:"archive"` // The URL of the archive.
}

// ConsumerLag is how far one consumer trails one topic.
type ConsumerLag struct {
	ConsumerKey
	State State `json:"state"`
	Lag   int64 `json:"lag"` // How many positions it is behind the topic's high-water mark.
}

// TopicDeletion is what deleting a topic would remove.
type TopicDeletion struct {
	Topic
	// DeadLetters is the total over all queues, even those that the caller may not see.
	DeadLetters int64 `json:"dead_letters"`
	// Skipped is the same total for the entries in the lists of skipped records.
	Skipped int64 `json:"skipped"`
	// Consumers lists those that read the topic, or keep data about its records.
	Consumers []ConsumerLoss `json:"consumers"`
	// Confirm may be passed with the deletion, which is then refused if the topic has gained a
	// record or a schedule since, or has been deleted and created again.
	Confirm string `json:"confirm,omitzero"`
}

// ConsumerLoss is what one consumer would lose with a topic.
type ConsumerLoss struct {
	ConsumerKey
	// Reads says that it reads the topic, and so would have a gap.
	Reads bool `json:"reads"`
	// DeadLetters counts its dead letters from the topic, including redriven ones that are not
	// done.
	DeadLetters int64 `json:"dead_letters"`
	// Skipped counts the topic's entries in its list of skipped records.
	Skipped int64 `json:"skipped"`
}
