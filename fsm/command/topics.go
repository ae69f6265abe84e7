package command

import "github.com/logd/logd/api"

// PutTopic creates or updates a topic.
type PutTopic struct {
	Topic string `json:"topic"`
	api.TopicSettings
	// Exists, if set, refuses the command unless the topic's existence is as it says.
	Exists *bool `json:"exists,omitzero" since:"2"`
	// Automatic says that a Kafka client only asked about the topic, and chose no settings.
	Automatic bool `json:"automatic,omitzero" since:"2"`
}

// DeleteTopic deletes a topic. Confirm, if set, must match the topic as it is now.
type DeleteTopic struct {
	Topic   string `json:"topic"`
	Confirm string `json:"confirm,omitzero" since:"2"`
}

// Compact runs one step of compaction or retention on a topic.
type Compact struct {
	// Topic is the topic's ID.
	Topic uint64 `json:"topic"`
	// Force, if not 0, removes what was superseded through that position, however
	// recently, and clears the indexes of whatever has been removed.
	Force api.Position `json:"force,omitzero"`
	// Scale multiplies the size of the step. At 0 the step is a single record.
	Scale int `json:"scale"`
}

// CompactResult is the result of [Compact].
type CompactResult struct {
	// More is set if another step is due.
	More bool `json:"more,omitzero"`
	// Swept is set if the step finished a sweep of the indexes, and nothing through
	// Force is left to remove.
	Swept bool `json:"swept,omitzero"`
}
