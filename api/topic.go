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

// TopicSettings creates or updates a topic. A zero field keeps its setting.
type TopicSettings struct {
	// Partitions defaults to 8, and cannot change.
	Partitions int `json:"partitions,omitzero" positive:""`
	// Kind defaults to Events, and cannot change.
	Kind TopicKind `json:"kind,omitzero"`
	// Retention applies to Events topics.
	Retention Retention `json:"retention,omitzero"`
	// TombstoneRetention is how long a ReadModel topic keeps a tombstone at
	// least. It defaults to 24 hours.
	TombstoneRetention *time.Duration `json:"tombstone_retention,omitzero"`
}

// Retention says when an events topic drops its oldest records. A nil field
// keeps its setting, and a pointer to zero turns it off. All are off by default.
type Retention struct {
	// MaxAge and MaxBytes do not wait for consumers.
	MaxAge   *time.Duration `json:"max_age,omitzero"`
	MaxBytes *int64         `json:"max_bytes,omitzero"`
	// UntilConsumed drops what all of the topic's consumers have passed, and
	// nothing while it has none.
	UntilConsumed *bool `json:"until_consumed,omitzero"`
}

// Topic is a topic's settings and figures.
type Topic struct {
	Name string `json:"name"`
	TopicSettings
	// Projection names the projection whose table this is, if any.
	Projection string `json:"projection,omitzero"`

	// HighWaterMark is the last position given to the topic.
	HighWaterMark Position `json:"high_water_mark"`
	// Oldest is the position of the oldest record held, or 0.
	Oldest  Position `json:"oldest"`
	Records int64    `json:"records"`
	// Bytes is the size of the records held, before compression.
	Bytes int64 `json:"bytes"`
	// Keys counts a ReadModel topic's live keys. It is nil for Events.
	Keys *int64 `json:"keys"`
	// SlowestConsumers lists up to five consumers, by falling lag.
	SlowestConsumers []ConsumerLag `json:"slowest_consumers"`
}

// ConsumerLag is how far one consumer trails one topic.
type ConsumerLag struct {
	ConsumerKey
	State State `json:"state"`
	Lag   int64 `json:"lag"`
}

// TopicDeletion is what deleting a topic would remove.
type TopicDeletion struct {
	Topic
	// DeadLetters and Skipped are the sums over all consumers, even those that the
	// caller's token may not see.
	DeadLetters int64 `json:"dead_letters"`
	Skipped     int64 `json:"skipped"`
	// Consumers lists those that read the topic, or keep something of its records.
	Consumers []ConsumerLoss `json:"consumers"`
	// Confirm, given with the deletion, has it refused if the topic has gained a
	// record since, or is another of the same name.
	Confirm string `json:"confirm,omitzero"`
}

// ConsumerLoss is what one consumer would lose with a topic.
type ConsumerLoss struct {
	ConsumerKey
	// Reads says that it reads the topic, and so would meet a gap.
	Reads bool `json:"reads"`
	// DeadLetters includes those that were redriven, and are not done yet.
	DeadLetters int64 `json:"dead_letters"`
	// Skipped counts the entries in its list of skipped records.
	Skipped int64 `json:"skipped"`
}
