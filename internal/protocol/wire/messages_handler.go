package wire

import (
	"slices"

	"github.com/logd/logd/api"
)

// Handlers says which types of record the code of a projection or route handles.
type Handlers struct {
	Types []string `json:"types,omitzero"`
	All   bool     `json:"all,omitzero"`
	// IgnoreEarlier lists the types that it handles without the records that were
	// passed over.
	IgnoreEarlier []string `json:"ignore_earlier,omitzero"`
}

// Take reports whether records of a type are handled.
func (h *Handlers) Take(recordType string) bool {
	return h.All || slices.Contains(h.Types, recordType)
}

// PassOverRequest names records that an instance has no handler for, before it commits
// past them. A repeat counts once.
type PassOverRequest struct {
	api.ConsumerKey
	Records []Unhandled `json:"records"`
}

// Unhandled is the records of one type under one lease.
type Unhandled struct {
	Lease     string         `json:"lease"`
	Type      string         `json:"type,omitzero"`
	Positions []api.Position `json:"positions"`
}

// ConsultRequest says that a projection's handler is about to read a topic.
type ConsultRequest struct {
	api.ConsumerKey
	Lease string `json:"lease"`
	// Topic is empty for a read of all topics.
	Topic string `json:"topic,omitzero"`
	// Past says that the read goes no further than the record in hand.
	Past bool `json:"past,omitzero"`
}
