package httpapi

import (
	"net/http"
	"slices"

	"github.com/gorilla/mux"

	"github.com/logd/logd/api"
	"github.com/logd/logd/httpapi/internal/httpops"
	"github.com/logd/logd/internal/protocol/httpwire"
)

var streamRoutes = []string{httpops.Follow.Name, httpops.FollowAll.Name, httpops.Subscribe.Name}

// isEventSource reports whether r is for a stream, and its Accept names server-sent events.
func (s *server) isEventSource(r *http.Request) bool {
	var match mux.RouteMatch
	return negotiate(r, ndjsonType, sseType) == sseType &&
		s.router.Match(r, &match) && match.MatchErr == nil && slices.Contains(streamRoutes, match.Route.GetName())
}

// writeRetryEvent sends a temporary error as a stream of one event, because an EventSource stops
// reconnecting after any status but 200. The event repeats the reader's last ID: by the standard,
// a connection's first event clears the ID if it has none.
func writeRetryEvent(w http.ResponseWriter, r *http.Request, refusal *api.Error) {
	event := []byte("retry: 1000\nevent: error\n")
	if id := r.Header.Get(lastEventHeader); id != "" {
		event = append(event, "id: "+id+"\n"...)
	}
	event = httpwire.AppendProblem(append(event, "data: "...), httpwire.Status(refusal.Code), refusal)
	w.Header().Set("Retry-After", "1")
	write(w, http.StatusOK, sseType, event, []byte("\n\n"))
}
