package wire

import (
	"slices"

	"github.com/logd/logd/api"
)

// Handlers says which types of record the code of a projection or route handles.
type Handlers struct {
	Types []string `json:"types,omitzero"` // The types that it has a handler for.
	All   bool     `json:"all,omitzero"`   // Says that it handles every type.
	// IgnoreEarlier lists the types that it may handle although earlier records of them were
	// passed over.
	IgnoreEarlier []string `json:"ignore_earlier,omitzero"`
}

// Handles reports whether records of a type are handled.
func (h *Handlers) Handles(recordType string) bool {
	return h.All || slices.Contains(h.Types, recordType)
}

// PassOverRequest names records that an instance has no handler for. The instance sends it before
// it commits past them. A repeated request counts once.
type PassOverRequest struct {
	api.ConsumerKey
	Records []Unhandled `json:"records"` // Grouped by lease and type.
}

// Unhandled is the records of one type under one lease.
type Unhandled struct {
	Lease     string         `json:"lease"`
	Type      string         `json:"type,omitzero"` // Their record type.
	Positions []api.Position `json:"positions"`     // Their positions, in rising order.
}

// ConsultRequest says that a projection's handler is about to read a topic.
type ConsultRequest struct {
	api.ConsumerKey
	Lease string `json:"lease"`
	// Topic is the topic that is read. Leave it out for a read of all topics.
	Topic string `json:"topic,omitzero"`
	// Past says that the read goes no further than the record being handled.
	Past bool `json:"past,omitzero"`
}
