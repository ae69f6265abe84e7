package wire

import "github.com/logd/logd/api"

// ImportRequest names an import into a topic.
type ImportRequest struct {
	Topic  string `json:"topic"`
	Import string `json:"import"`
}

// Progress is how much of an import's input is stored.
type Progress struct {
	Rows int64 `json:"rows"` // How many rows of the input are done.
	// Digest is any text by which the sender can tell whether an input begins with those rows.
	Digest string `json:"digest,omitzero"`
}

// ImportRecordsRequest appends records and moves an import's progress, in one commit.
type ImportRecordsRequest struct {
	ImportRequest
	// From must be the number of rows that the import has so far, or 0 if it is new. Any other
	// number is a conflict.
	From int64 `json:"from,omitzero"`
	Progress
	Records        []api.Draft `json:"records"`                  // Up to 10,000 records and 8 MiB.
	IdempotencyKey string      `json:"idempotency_key,omitzero"` // As in a commit.
}

// ImportList lists the unfinished imports whose names begin with the one asked for.
type ImportList struct {
	Imports []Import `json:"imports"` // Sorted by name.
}

// Import is an unfinished import.
type Import struct {
	Import string `json:"import"`
	Progress
}
