package command

import "github.com/logd/logd/api"

// PutSegment lists an object, which the leader has uploaded and read back, in a topic's catalogue of
// cold records.
type PutSegment struct {
	// Topic is the topic's ID.
	Topic uint64 `json:"topic"`
	// Term is the one in which the object was uploaded. In any other the command is refused, since a
	// later leader may have taken the object for an orphan.
	Term    uint64 `json:"term"`
	Archive string `json:"archive"`
	// Replaces names the object that this one is a rewrite of, if any.
	Replaces string `json:"replaces,omitzero"`

	After    api.Position `json:"after,omitzero"`
	Through  api.Position `json:"through"`
	Records  int64        `json:"records"`
	Object   string       `json:"object"`
	Checksum uint64       `json:"checksum"`
}

// FillCopies gives dead letters the bodies of their cold records.
type FillCopies struct {
	// Topic is the topic's ID.
	Topic  uint64       `json:"topic"`
	Copies []FilledCopy `json:"copies"`
}

// FilledCopy is the body for one queue's copy. It is empty if the record is gone.
type FilledCopy struct {
	Consumer uint64       `json:"consumer"`
	Position api.Position `json:"position"`
	Body     []byte       `json:"body,omitzero"`
}
