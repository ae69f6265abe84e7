package reads

import (
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// Assignment is a consumer's state and all of one instance's leases. Outside a
// poll's reply, each lease has its checkpoint as From and To.
type Assignment struct {
	State  api.State   `json:"state"`
	Leases []api.Lease `json:"leases"`

	Distribution api.Distribution `json:"distribution"`
	// Lanes says which leases can hold the same keys: those whose partitions leave the
	// same remainder when divided by it. Without it, each lease is a lane.
	Lanes      int    `json:"lanes,omitzero"`
	Generation uint64 `json:"generation"`
	// History is the ID of the current history.
	History string `json:"history"`
	// Clear asks this instance to run the reset hook and then call Cleared. No
	// instance gets records until then.
	Clear bool `json:"clear,omitzero"`
	// Switch says that a staged rebuild has caught up. Any instance may show its read
	// models, and then call Cleared.
	Switch bool `json:"switch,omitzero"`
	// Stamp changes with the state, and with which leases are held or revoking.
	Stamp string `json:"stamp"`
}

// PollReply is a page, in position order. Committing Leases as checkpoints
// commits it. A lease may advance without records, over filtered or skipped ones.
//
// A page ends, for its lane, at a record that has failed before. Records
// that were in hand at two crashes come one to a page.
type PollReply struct {
	Assignment
	Records encoded.Records `json:"records"`
	// Suspect says that an instance was lost while it may have had some of these in
	// hand. Committing them before handling later ones clears them.
	Suspect bool `json:"suspect,omitzero"`
	// NeverApplied lists, in order, the records that are no replays whatever their lease
	// says, since the projection skipped them or had no handler.
	NeverApplied []api.Position `json:"never_applied,omitzero"`
	// Head is the last position in the state that the page was read from.
	Head api.Position `json:"head"`
	// Lineage lists the earlier histories, oldest first, if there was a restore.
	Lineage []Ancestor `json:"lineage,omitzero"`
}

// Ancestor is an earlier history. The records through Through that no older
// ancestor covers were written in it.
type Ancestor struct {
	History string       `json:"history"`
	Through api.Position `json:"through"`
}

// Checkpoints is what a projection's own database holds, unless it has been restored.
type Checkpoints struct {
	State api.State `json:"state"`
	// Staged says that the rows are those of a rebuild that is out of sight.
	Staged bool `json:"staged,omitzero"`
	// Each of Rows has one of Histories.
	Histories []string        `json:"histories"`
	Rows      []CheckpointRow `json:"rows"`
}

// CheckpointRow is a row that is at Revision and at Position, or beyond.
type CheckpointRow struct {
	Topic     string       `json:"topic"`
	Partition int          `json:"partition"`
	Revision  uint64       `json:"revision"`
	Position  api.Position `json:"position"`
}

// SkippedList is a page of skipped records.
type SkippedList struct {
	Skipped []api.SkippedRecord `json:"skipped"`
	More    bool                `json:"more"`
}

// Delivery is one record with one worker. Attempt starts at 1.
type Delivery struct {
	Receipt string         `json:"receipt"`
	Attempt int            `json:"attempt"`
	Record  encoded.Record `json:"record"`
}

// DeadLetterList is a page of dead letters.
type DeadLetterList struct {
	DeadLetters []DeadLetter `json:"dead_letters"`
	More        bool         `json:"more"`
	// Total counts all of the queue's dead letters, and AsOf stands for just those.
	Total int    `json:"total"`
	AsOf  uint64 `json:"as_of"`
}

// DeadLetter is an api.DeadLetter whose record is still encoded.
type DeadLetter struct {
	Attempts int            `json:"attempts"`
	Error    string         `json:"error"`
	Time     time.Time      `json:"time"`
	Record   encoded.Record `json:"record"`
}

// MaxPassedOverTypes bounds the types that a consumer counts by name.
const MaxPassedOverTypes = 64

// CountPassedOver returns a new list, with n more records of a type.
func CountPassedOver(list []api.PassedOver, recordType string, n int64) []api.PassedOver {
	find := func() (int, bool) {
		return slices.BinarySearchFunc(list, recordType, func(p api.PassedOver, t string) int { return strings.Compare(p.Type, t) })
	}
	i, listed := find()
	if !listed && len(list) >= MaxPassedOverTypes {
		recordType = api.OtherTypes
		i, listed = find()
	}
	if list = slices.Clone(list); !listed {
		list = slices.Insert(list, i, api.PassedOver{Type: recordType})
	}
	list[i].Records += n
	return list
}
