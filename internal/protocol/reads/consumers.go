package reads

import (
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// Assignment is a consumer's state and all of one instance's leases. Except in a poll's reply,
// each lease's From and To are both its checkpoint.
type Assignment struct {
	State  api.State   `json:"state"`
	Leases []api.Lease `json:"leases"` // All of the instance's leases.

	Distribution api.Distribution `json:"distribution"`
	// Lanes says which leases can hold the same keys, so that their records must be handled in
	// order: those whose partitions are equal modulo Lanes. Without it, each lease is a lane.
	Lanes      int    `json:"lanes,omitzero"`
	Generation uint64 `json:"generation"` // Rises with each rebuild.
	History    string `json:"history"`
	// Clear asks this instance to run the reset hook and then send "cleared". No instance gets
	// records until then.
	Clear bool `json:"clear,omitzero"`
	// Switch says that a staged rebuild has caught up. Any instance may make its read models
	// visible, and then send "cleared" with Switch.
	Switch bool `json:"switch,omitzero"`
	// Stamp changes with the state, and with which leases are held or revoking.
	Stamp string `json:"stamp"`
}

// PollReply is a page, in position order. To commit it, commit its Leases as checkpoints. A lease
// may advance without records, past filtered or skipped ones.
//
// A lane's part of a page ends at a record that has failed before. Records that were in flight
// during two crashes come one to a page.
type PollReply struct {
	Assignment
	Records encoded.Records `json:"records"`
	// Suspect says that an instance was lost while it may have been handling some of these
	// records. Committing them before handling later ones removes the suspicion.
	Suspect bool `json:"suspect,omitzero"`
	// NeverApplied lists, in order, the records that the projection skipped or had no handler for.
	// They are not replays, whatever their lease says.
	NeverApplied []api.Position `json:"never_applied,omitzero"`
	Head         api.Position   `json:"head"`
	Lineage      []Ancestor     `json:"lineage,omitzero"`
}

// Ancestor is the history before a restore. It covers the records up to Through that no older
// ancestor covers.
type Ancestor struct {
	History string       `json:"history"` // The ID of the earlier history.
	Through api.Position `json:"through"` // The last position that was written in it.
}

// Checkpoints is what a projection's own database must hold, unless that database has been
// restored from a backup.
type Checkpoints struct {
	State api.State `json:"state"`
	// Staged says that the rows belong to a rebuild that is not visible yet.
	Staged    bool            `json:"staged,omitzero"`
	Histories []string        `json:"histories"` // The histories that a row may be from.
	Rows      []CheckpointRow `json:"rows"`      // The rows that must be there.
}

// CheckpointRow is the checkpoint of one partition in a projection's own database.
type CheckpointRow struct {
	Topic     string       `json:"topic"`
	Partition int          `json:"partition"`
	Revision  uint64       `json:"revision"` // The revision that the row has.
	Position  api.Position `json:"position"` // The row is at this position or beyond.
}

// SkippedList is a page of skipped records.
type SkippedList struct {
	Skipped []api.SkippedRecord `json:"skipped"` // The skipped records, by position.
	More    bool                `json:"more"`
}

// Delivery is one record that a queue has given to one worker.
type Delivery struct {
	Receipt string         `json:"receipt"` // The opaque token with which to settle the delivery.
	Attempt int            `json:"attempt"` // The number of this attempt, from 1.
	Record  encoded.Record `json:"record"`
}

// DeadLetterList is a page of dead letters.
type DeadLetterList struct {
	DeadLetters []DeadLetter `json:"dead_letters"` // The dead letters, by position.
	More        bool         `json:"more"`
	Total       int          `json:"total"` // How many dead letters the queue has in all.
	AsOf        uint64       `json:"as_of"` // Limits a redrive or a purge to the dead letters that exist now.
}

// DeadLetter is an api.DeadLetter whose record is still encoded.
type DeadLetter struct {
	Attempts int            `json:"attempts"`
	Error    string         `json:"error"`
	Time     time.Time      `json:"time"` // When it became a dead letter.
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
