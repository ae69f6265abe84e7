package wire

import "github.com/logd/logd/api"

// Fold names one version of the code that folds a topic's records into a state for each key.
type Fold struct {
	Topic   string `json:"topic"`
	Name    string `json:"name"`
	Version string `json:"version"` // Any name that changes when the fold or its state's form does.
}

// KeySnapshot is a fold of one key's records.
type KeySnapshot struct {
	Position api.Position `json:"position"` // The last record that was folded. In a reply, 0 means that there is no snapshot.
	State    string       `json:"state"`    // Any text, up to 1 MiB.
}

// KeySnapshotRequest asks for a key's snapshot.
type KeySnapshotRequest struct {
	Fold
	Key string `json:"key,omitzero" base64:""` // The records' key. It is required, in one of its forms.
	Freshness
}

// PutKeySnapshotRequest stores a snapshot, for the key of the record at its position.
type PutKeySnapshotRequest struct {
	Fold
	KeySnapshot
}
