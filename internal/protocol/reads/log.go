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
	// MinPosition waits until the node holds this position. With WaitFor, which
	// reads "type/name", it waits until that consumer has applied it.
	MinPosition api.Position `json:"min_position,omitzero"`
	WaitFor     string       `json:"wait_for,omitzero"`
	// Wait bounds the waits above (5s if zero), and a page's wait for records.
	Wait time.Duration `json:"wait,omitzero"`
	// Lease, one of a projection's, shows that projection's tables as it is
	// writing them: during a rebuild, the ones out of sight. It may be fenced.
	Lease string `json:"lease,omitzero"`
}

// Selection picks the records of a page. It has at most one starting point.
//
// In reverse, the start defaults to the head, and every bound is read in the
// direction of travel: After P gives the positions below P, and Until is the
// lowest position.
type Selection struct {
	After  *api.Position `json:"after,omitzero"`
	From   *api.Position `json:"from,omitzero"`
	Since  time.Time     `json:"since,omitzero"`
	Start  api.StartKind `json:"start,omitzero"`
	Cursor string        `json:"cursor,omitzero"`

	Until     *api.Position `json:"until,omitzero"`
	UntilTime time.Time     `json:"until_time,omitzero"`
	Reverse   bool          `json:"reverse,omitzero"`

	Limit    int `json:"limit,omitzero" positive:""`
	MinBytes int `json:"min_bytes,omitzero" positive:""`
	MaxBytes int `json:"max_bytes,omitzero" positive:""`

	// A record must be in one of Partitions, have one of Types, and all of Tags.
	Key        string   `json:"key,omitzero"`
	Partitions []int    `json:"partition,omitzero"`
	Types      []string `json:"type,omitzero"`
	Tags       []string `json:"tag,omitzero"`

	// Live makes a reader that is too far behind, or has lost history, jump to
	// the head. The page then has Skipped set.
	Live bool `json:"live,omitzero"`

	Freshness
}

// Continue returns the selection for the page that starts at cursor. It needs no
// new round through the leader, since a node only ever holds a committed prefix.
func (s Selection) Continue(cursor string) Selection {
	s.After, s.From, s.Since, s.Start, s.Cursor = nil, nil, time.Time{}, "", cursor
	s.MinPosition, s.WaitFor = 0, ""
	if s.Consistency != api.Local {
		s.Consistency = api.Connected
	}
	return s
}

// Page is a stretch of the log. It may be empty and still advance.
type Page struct {
	Records encoded.Records `json:"records"`
	// Next is how far the read scanned. Cursor, or After set to Next, goes on.
	Next   api.Position `json:"next"`
	Cursor string       `json:"cursor"`
	// CaughtUp says that the scan reached the head or the read's own end.
	CaughtUp bool         `json:"caught_up"`
	Head     api.Position `json:"head"`
	// Ended says that the read's own end was reached, so nothing more can come.
	Ended bool `json:"ended,omitzero"`
	// Skipped is the range that a live reader jumped over.
	Skipped *Skip `json:"skipped,omitzero"`
	// History is the ID of the current history.
	History string `json:"history,omitzero"`
}

// Skip is the positions From through To.
type Skip struct {
	From api.Position `json:"from"`
	To   api.Position `json:"to"`
}
