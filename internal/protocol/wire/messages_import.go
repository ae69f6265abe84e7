package wire

import "github.com/logd/logd/api"

// ImportRequest names an import into a topic. The name is its sender's choice.
type ImportRequest struct {
	Topic  string `json:"topic"`
	Import string `json:"import"`
}

// Progress is how much of an import's input is stored.
type Progress struct {
	Rows int64 `json:"rows"`
	// Digest is the sender's, to tell whether an input begins with those rows.
	Digest string `json:"digest,omitzero"`
}

// ImportRecordsRequest appends records and moves an import's progress, in one commit.
type ImportRecordsRequest struct {
	ImportRequest
	// From must be the rows that the import has, or 0 if it is new.
	From int64 `json:"from,omitzero"`
	Progress
	Records        []api.Draft `json:"records"`
	IdempotencyKey string      `json:"idempotency_key,omitzero"`
}

// ImportList has the unfinished imports whose names begin with the one asked for, by name.
type ImportList struct {
	Imports []Import `json:"imports"`
}

// Import is an unfinished import.
type Import struct {
	Import string `json:"import"`
	Progress
}
