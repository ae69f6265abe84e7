package wire

import (
	"slices"
	"time"
	"unicode/utf8"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
)

// Empty is a message without fields.
type Empty struct{}

// DeleteTopicRequest deletes a topic.
type DeleteTopicRequest struct {
	Topic string `json:"topic"`
	// Confirm comes from a preview of the deletion, which is then refused if the topic has gained
	// a record since, or has been deleted and created again.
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

// TopicList lists the topics.
type TopicList struct {
	Topics []api.Topic `json:"topics"` // Sorted by name.
}

// ReceiptRequest asks for the result of the commit that had an idempotency key. The answer is
// key_not_found if the key is not remembered.
type ReceiptRequest struct {
	Key string `json:"key"` // The idempotency key.
}

// ReadRequest reads one topic.
type ReadRequest struct {
	Topic string `json:"topic"`
	Selection
}

// ReadAllRequest reads several topics in position order.
type ReadAllRequest struct {
	Topics []string `json:"topic,omitzero"` // The topics to read. The default is all.
	Selection
}

// RecordRequest names a record.
type RecordRequest struct {
	Topic    string       `json:"topic"`
	Position api.Position `json:"position"`
	Offsets  bool         `json:"offsets,omitzero"` // Adds each record's offset.
	Freshness
}

// SeekRequest asks for each partition's earliest record at or after a time.
type SeekRequest struct {
	Topic string    `json:"topic"`
	Time  time.Time `json:"time"` // The time to find.
	By    api.Clock `json:"by,omitzero"`
	Freshness
}

// SeekReply is the result of a seek.
type SeekReply struct {
	Partitions []api.PartitionPosition `json:"partitions"` // One entry for each partition.
}

// LatestRequest asks for a key's latest record. If there is none, or it is a
// tombstone, the answer is key_not_found with the head.
type LatestRequest struct {
	Topic   string        `json:"topic"`
	Key     string        `json:"key,omitzero" base64:""` // The record's key. It is required, in one of its forms.
	Offsets bool          `json:"offsets,omitzero"`       // Adds each record's offset.
	Until   *api.Position `json:"until,omitzero"`
	Freshness
}

// LookupRequest is a [LatestRequest] for many keys.
type LookupRequest struct {
	Topic      string        `json:"topic"`
	Keys       []string      `json:"keys,omitzero"`        // Up to 10,000 keys.
	KeysBase64 []string      `json:"keys_base64,omitzero"` // The keys in base64, instead, if one is empty or not UTF-8.
	Offsets    bool          `json:"offsets,omitzero"`     // Adds each record's offset.
	Until      *api.Position `json:"until,omitzero"`
	Freshness
}

// SetKeys sets Keys or, if JSON strings cannot hold them all, KeysBase64.
func (r *LookupRequest) SetKeys(keys []string) {
	r.Keys, r.KeysBase64 = keys, nil
	if slices.ContainsFunc(keys, func(key string) bool { return !utf8.ValidString(key) }) {
		r.Keys = nil
		for _, key := range keys {
			r.KeysBase64 = append(r.KeysBase64, jsonform.EncodeKey(key))
		}
	}
}

// LookupReply is the result of a lookup.
type LookupReply struct {
	// Records has the latest record of each key that has one, in the order of the request.
	Records encoded.Records `json:"records"`
	// Answered is how many of the keys were looked up before the page was full.
	Answered int `json:"answered"`
	// Head is the position as of which the answer holds, for use in a condition.
	Head api.Position `json:"head"`
}

// StateRequest lists a read-model topic's live records by key.
type StateRequest struct {
	Topic    string        `json:"topic"`
	Prefix   string        `json:"prefix,omitzero" base64:""`    // Only keys that begin with this.
	AfterKey string        `json:"after_key,omitzero" base64:""` // Starts with the first key after this one.
	Offsets  bool          `json:"offsets,omitzero"`             // Adds each record's offset.
	Limit    int           `json:"limit,omitzero" positive:""`
	Until    *api.Position `json:"until,omitzero"`
	Freshness
}

// StateReply is one page of a listing.
type StateReply struct {
	Records encoded.Records `json:"records"` // The live records, in key order.
	More    bool            `json:"more"`
	// Head is the listing's position. Pass it as the next page's "until", to keep that position.
	Head   api.Position `json:"head"`
	Cursor string       `json:"cursor"` // Reads the changes after Head.
}

// HashReply is a hash of one node's records and state.
type HashReply struct {
	Index uint64       `json:"index"` // The Raft entry at which the hash was taken.
	Head  api.Position `json:"head"`
	Hash  string       `json:"hash"` // The same on every node that is at this Index.
}
