package httpapi

import (
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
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

// negotiate returns the offer that Accept names with the highest weight, or the
// first offer if it names none.
func negotiate(r *http.Request, offers ...string) string {
	best, bestWeight := offers[0], 0.0
	for _, header := range r.Header.Values("Accept") {
		for item := range strings.SplitSeq(header, ",") {
			if name := mediaType(item); slices.Contains(offers, name) {
				if w := weight(item); w > bestWeight {
					best, bestWeight = name, w
				}
			}
		}
	}
	return best
}

func weight(item string) float64 {
	if strings.Contains(item, ";") {
		_, parameters, _ := mime.ParseMediaType(item)
		if q, err := strconv.ParseFloat(parameters["q"], 64); err == nil {
			return q
		}
	}
	return 1
}
