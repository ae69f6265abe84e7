package command

import "github.com/logd/logd/api"

// MarkArchived records what the archive holds.
type MarkArchived struct {
	// Term is that of the leader that wrote it. In any other term it is refused.
	Term uint64 `json:"term"`
	// Folder holds the history's objects. It is the history's ID, unless a copy of the cluster has written there.
	Folder string `json:"folder"`
	// Through is the last entry that the archive no longer needs from the nodes, and Sum its running checksum.
	Through uint64 `json:"through"`
	Sum     uint64 `json:"sum"`
	// Cut is when Through was the latest entry, or earlier, in Unix milliseconds.
	Cut int64 `json:"cut"`
	// Ranges are the latest that can be restored, oldest first. The last ends at Through, unless a base is still due.
	Ranges []ArchiveRange `json:"ranges,omitzero"`
	// OldestBase is the index of the oldest base that is kept, or 0.
	OldestBase uint64 `json:"oldest_base,omitzero"`
	// Gaps counts the times that the archive could not be continued, and needed a new base.
	Gaps int64 `json:"gaps,omitzero"`
	// Bytes is the size of the folder, without its cold records.
	Bytes int64 `json:"bytes,omitzero"`
}

// ArchiveRange is a stretch in which the state after every entry can be restored.
type ArchiveRange struct {
	From    ArchivePoint `json:"from"`
	Through ArchivePoint `json:"through"`
}

// ArchivePoint is an entry, with the last position and the cluster's time after it.
type ArchivePoint struct {
	Index    uint64       `json:"index"`
	Position api.Position `json:"position"`
	Time     int64        `json:"time"`
}

// ArchivedErasure is what an archive keeps of an erasure, so that a restore of an earlier state can repeat it.
type ArchivedErasure struct {
	// Index is the entry that began it.
	Index uint64 `json:"index"`
	// Topic is the name that it was given, and TopicID the topic that had that name.
	Topic   string `json:"topic"`
	TopicID uint64 `json:"topic_id"`
	// Key is kept whole, as in the tombstone.
	Key []byte `json:"key"`
	// Through is the last position that it reaches.
	Through api.Position `json:"through"`
}

// Restorable reports whether the state after Through can be restored.
func (m *MarkArchived) Restorable() bool {
	return len(m.Ranges) > 0 && m.Ranges[len(m.Ranges)-1].Through.Index == m.Through
}

// ArchiveState is what the state machine keeps of the archive. It is zero until the first mark.
type ArchiveState struct {
	Mark MarkArchived `json:"mark"`
	// Marked is the entry of that mark, and Changed the last with any other command.
	Marked  uint64 `json:"marked"`
	Changed uint64 `json:"changed"`
	// BehindSince is a time, in Unix milliseconds, before which every change can be restored.
	BehindSince int64 `json:"behind_since"`
}

// Behind reports whether some change cannot be restored yet.
func (a *ArchiveState) Behind() bool { return !a.Mark.Restorable() || a.Changed > a.Mark.Through }
