package archive

import (
	"context"
	"time"

	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/cluster/snapshot"
)

// Config says where a node archives. The zero value turns archiving off.
type Config struct {
	Bucket bucket.Bucket
	// URL names the bucket in reports.
	URL string
	// Keep is how far back a restore can go. The engine defaults it to [DefaultKeep].
	Keep time.Duration
}

// Node is what a [Shipper] needs of the node that it runs on.
type Node interface {
	// Sync waits until the node has applied all that is committed, in a format that has marks.
	Sync(context.Context) error
	// State returns what the node has applied.
	State() (State, error)
	// Cutoff returns the time before which things are older than age, allowing for a wrong clock.
	Cutoff(age time.Duration) int64
	// Entry returns an applied entry, unless the Raft log has dropped it.
	Entry(index uint64) (e Entry, held bool)
	// FetchEntries returns some entries from an index on, out of another member's log. It returns
	// none if no member that is up holds that entry.
	FetchEntries(ctx context.Context, first uint64) ([]Entry, error)
	// LogBytesAfter returns the size of the Raft log after an index.
	LogBytesAfter(index uint64) int64
	// Erasures returns the unmarked erasures of whole entries in a span, until it has limit or more.
	Erasures(after, through uint64, limit int) ([]command.ArchivedErasure, error)
	// Checkpoint returns a copy of the store. A later State is at least as recent.
	Checkpoint(context.Context) (*snapshot.Checkpoint, error)
	// LowDisk reports whether appends are refused for lack of space.
	LowDisk() bool
	// Mark commits a mark, and waits until the node has applied it.
	Mark(context.Context, *command.MarkArchived) error
}

// State is a node's state after an entry.
type State struct {
	command.ArchivePoint
	History string
	// Now is the node's clock, in Unix milliseconds.
	Now int64
	// Corrected is the time to which the cluster's time last went back, or 0.
	Corrected int64
	Archive   command.ArchiveState
}
