package wire

import (
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// Empty is a message without fields.
type Empty struct{}

// DeleteTopicRequest deletes a topic. Confirm, if given, is from an api.TopicDeletion.
type DeleteTopicRequest struct {
	Topic   string `json:"topic"`
	Confirm string `json:"confirm,omitzero"`
}

// TopicRequest names a topic.
type TopicRequest struct {
	Topic string `json:"topic"`
}

// PutTopicRequest creates or updates a topic.
type PutTopicRequest struct {
	Topic string `json:"topic"`
	api.TopicSettings
}

// PutTopicReply describes the topic. Created makes the HTTP status 201.
type PutTopicReply struct {
	api.Topic
	Created bool `json:"created"`
}

// TopicList is sorted by name.
type TopicList struct {
	Topics []api.Topic `json:"topics"`
}

// ReceiptRequest asks for the result that an idempotency key stands for. The
// answer is key_not_found if it is not remembered.
type ReceiptRequest struct {
	Key string `json:"key"`
}

// ReadRequest reads one topic.
type ReadRequest struct {
	Topic string `json:"topic"`
	Selection
}

// ReadAllRequest reads the named topics, or all, in position order.
type ReadAllRequest struct {
	Topics []string `json:"topic,omitzero"`
	Selection
}

// RecordRequest names a record.
type RecordRequest struct {
	Topic    string       `json:"topic"`
	Position api.Position `json:"position"`
	Freshness
}

// SeekRequest asks for each partition's earliest record at or after Time.
type SeekRequest struct {
	Topic string    `json:"topic"`
	Time  time.Time `json:"time"`
	By    api.Clock `json:"by,omitzero"`
	Freshness
}

// SeekReply has an entry for every partition.
type SeekReply struct {
	Partitions []api.PartitionPosition `json:"partitions"`
}

// LatestRequest asks for a key's latest record. If there is none, or it is a
// tombstone, the answer is key_not_found with the head.
type LatestRequest struct {
	Topic string        `json:"topic"`
	Key   string        `json:"key"`
	Until *api.Position `json:"until,omitzero"`
	Freshness
}

// LookupRequest is a [LatestRequest] for up to api.MaxPageRecords keys.
type LookupRequest struct {
	Topic string        `json:"topic"`
	Keys  []string      `json:"keys"`
	Until *api.Position `json:"until,omitzero"`
	Freshness
}

// LookupReply has the records of those keys that have one, in request order.
type LookupReply struct {
	Records encoded.Records `json:"records"`
	// Answered is how many of the keys were looked up before the page was full.
	Answered int `json:"answered"`
	// Head is the position that the answer holds for, to put in a condition.
	Head api.Position `json:"head"`
}

// StateRequest lists a read-model topic's live records by key.
type StateRequest struct {
	Topic    string        `json:"topic"`
	Prefix   string        `json:"prefix,omitzero"`
	AfterKey string        `json:"after_key,omitzero"`
	Limit    int           `json:"limit,omitzero" positive:""`
	Until    *api.Position `json:"until,omitzero"`
	Freshness
}

// StateReply is one page of a listing. Passing Head as the next page's Until
// keeps the listing at one position, and Cursor reads the changes after it.
type StateReply struct {
	Records encoded.Records `json:"records"`
	More    bool            `json:"more"`
	Head    api.Position    `json:"head"`
	Cursor  string          `json:"cursor"`
}

// HashReply is a hash of one node's records and state. Nodes that have applied
// the same Index have the same Hash.
type HashReply struct {
	Index uint64       `json:"index"`
	Head  api.Position `json:"head"`
	Hash  string       `json:"hash"`
}
