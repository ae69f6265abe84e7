package api

import "time"

// MaxArchiveWait bounds the wait for an archive to catch up, which may take the upload of a base.
const MaxArchiveWait = time.Hour

// ArchiveStatus says what the cluster's archive can restore.
type ArchiveStatus struct {
	// URL is the leader's archive or, if it has none or does not answer, this node's. If it is
	// empty, nothing is being archived, and the other fields are zero.
	URL string `json:"url"`
	// History is the cluster's folder in the archive.
	History string `json:"history"`
	// Keep is how far back a restore can go, once the archive is that old.
	Keep time.Duration `json:"keep"`
	// Ranges are the latest 8 stretches that can be restored, oldest first. There is a gap
	// between each two.
	Ranges []ArchiveRange `json:"ranges"`
	// Lag is the age of the oldest change that cannot be restored yet, or 0 if there is none.
	Lag time.Duration `json:"lag"`
	// AwaitingBase says that nothing after the last range can be restored until a full copy has
	// been uploaded.
	AwaitingBase bool `json:"awaiting_base"`
	// Gaps counts the times that the archive could not be continued, and needed a new base.
	Gaps int64 `json:"gaps"`
	// Bytes is the size of the history's bases and entries.
	Bytes int64 `json:"bytes"`
	// Error is what keeps the leader from archiving, if anything does.
	Error string `json:"error,omitzero"`
}

// ArchiveRange is a stretch in which the state after every commit can be restored.
type ArchiveRange struct {
	From    ArchivePoint `json:"from"`
	Through ArchivePoint `json:"through"`
}

// ArchivePoint is a moment of a cluster's history.
type ArchivePoint struct {
	Position Position  `json:"position"` // The last position that had been appended.
	Time     time.Time `json:"time"`     // When the leader took that entry.
	Index    uint64    `json:"index"`    // The Raft entry.
}
