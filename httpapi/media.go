package httpapi

import (
	"net/http"
	"slices"
	"strings"

	"github.com/munnerz/goautoneg"
)

const (
	sseType    = "text/event-stream"
	ndjsonType = "application/x-ndjson"
)

// mediaType returns a Content-Type without its parameters.
func mediaType(contentType string) string {
	name, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(name))
}

// negotiate returns the offer that Accept names with the highest weight, or the first
// offer if it names none. A wildcard names none.
func negotiate(r *http.Request, offers ...string) string {
	header := strings.Join(r.Header.Values("Accept"), ",")
	if slices.Contains(offers, header) { // The usual case, which need not allocate.
		return header
	}
	for _, clause := range goautoneg.ParseAccept(strings.ToLower(header)) {
		if name := clause.Type + "/" + clause.SubType; clause.Q > 0 && slices.Contains(offers, name) {
			return name
		}
	}
	return offers[0]
}
