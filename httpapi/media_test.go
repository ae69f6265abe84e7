package httpapi

import (
	"net/http"
	"testing"
)

func TestNegotiatePicksTheNamedOfferWithTheHighestWeight(t *testing.T) {
	for accept, want := range map[string]string{
		"":                          sseType,
		"*/*":                       sseType,
		ndjsonType:                  ndjsonType,
		"*/*, Application/X-NDJSON": ndjsonType,
		"application/x-ndjson;q=0":  sseType,
		"text/event-stream;q=0.5, application/x-ndjson;q=0.9":      ndjsonType,
		"application/x-ndjson;q=0.5, text/html, text/event-stream": sseType,
	} {
		if got := negotiate(&http.Request{Header: http.Header{"Accept": {accept}}}, sseType, ndjsonType); got != want {
			t.Errorf("%q: got %s, want %s", accept, got, want)
		}
	}
}
