// Package reads defines what reads of the log and of consumers ask for and return.
//
// The state machine fills these types in, and a protocol sends them as they are, so
// that a page is not copied on its way out. Only [Ancestor] is also stored.
package reads

import (
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// Freshness says which state a read may be answered from.
type Freshness struct {
	Consistency api.Consistency `json:"consistency,omitzero"`
	// MinPosition first waits until the node holds this position or, with WaitFor, until that
	// consumer has applied it.
	MinPosition api.Position `json:"min_position,omitzero"`
	// WaitFor names a consumer, as in projection/NAME, that must first have applied MinPosition.
	WaitFor string `json:"wait_for,omitzero"`
	// Wait bounds the wait for MinPosition (by default 5s), and a page's wait for records (by
	// default none). The limit is 60s.
	Wait time.Duration `json:"wait,omitzero"`
	// Lease is one of a projection's leases. The read then sees the tables that the projection is
	// writing, which during a rebuild are the hidden ones. A lost lease gives [api.ErrFenced].
	Lease string `json:"lease,omitzero"`
}

// Selection picks the records of a page. It has at most one starting point.
//
// In reverse, the start defaults to the head, and every bound is read in the
// direction of travel: After P gives the positions below P, and Until is the
// lowest position.
type Selection struct {
	After  *api.Position `json:"after,omitzero"`  // Starts with the first record after this position.
	From   *api.Position `json:"from,omitzero"`   // Starts with the record at this position, or the next.
	Since  time.Time     `json:"since,omitzero"`  // Starts with the first record at or after this time.
	Start  api.StartKind `json:"start,omitzero"`  // Where to start. The default is earliest.
	Cursor string        `json:"cursor,omitzero"` // Continues an earlier read, on any node.
	// FromOffset starts with the record at this offset, or the next. The read must go forwards
	// through one partition of one topic.
	FromOffset *int64 `json:"from_offset,omitzero"`

	Until     *api.Position `json:"until,omitzero"`      // The last position to read.
	UntilTime time.Time     `json:"until_time,omitzero"` // The last time to read.
	Reverse   bool          `json:"reverse,omitzero"`    // Reads from the head down. Every bound follows that direction.

	Limit    int `json:"limit,omitzero" positive:""`
	MinBytes int `json:"min_bytes,omitzero" positive:""`
	MaxBytes int `json:"max_bytes,omitzero" positive:""`

	Key        string   `json:"key,omitzero" base64:""` // Only records with this key.
	Partitions []int    `json:"partition,omitzero"`     // Only records in one of these partitions.
	Types      []string `json:"type,omitzero"`          // Only records of one of these types.
	Tags       []string `json:"tag,omitzero"`           // Only records with all of these tags.

	Offsets bool `json:"offsets,omitzero"` // Adds each record's offset.

	// Live makes a reader that is too far behind, or has missed removed records, jump to the head.
	// The page then says which positions it skipped.
	Live bool `json:"live,omitzero"`

	Freshness
}

// Continue returns the selection for the page that starts at cursor. That read need not ask the
// leader, since a node only ever holds a committed prefix of the log.
func (s Selection) Continue(cursor string) Selection {
	s.After, s.From, s.Since, s.Start, s.Cursor = nil, nil, time.Time{}, "", cursor
	s.FromOffset, s.MinPosition, s.WaitFor = nil, 0, ""
	if s.Consistency != api.Local {
		s.Consistency = api.Connected
	}
	return s
}

// Page is a range of the log. It may be empty and still advance.
type Page struct {
	Records encoded.Records `json:"records"`
	// Next is how far the read scanned. The next page starts after it.
	Next api.Position `json:"next"`
	// Cursor is opaque. A read from it continues on any node, and fails if it would miss removed
	// records.
	Cursor string `json:"cursor"`
	// CaughtUp says that the scan reached the head or the read's own end.
	CaughtUp bool         `json:"caught_up"`
	Head     api.Position `json:"head"`
	// Ended says that the read's own end was reached, so nothing more can come.
	Ended bool `json:"ended,omitzero"`
	// Skipped is the range that a live reader jumped over.
	Skipped *Skip  `json:"skipped,omitzero"`
	History string `json:"history,omitzero"`
}

// Skip is a range of positions that a reader jumped over.
type Skip struct {
	From api.Position `json:"from"` // The first position that was skipped.
	To   api.Position `json:"to"`   // The last position that was skipped.
}
