package httpapi

import (
	"net/http"
	"sync/atomic"

	"github.com/gorilla/mux"

	"github.com/logd/logd/internal/testkit"
)

// Streams lets a test see and set how many more streams a handler will open.
func Streams(h http.Handler) *atomic.Int64 { return &h.(*server).streams.free }

// Routes lists every route as "GET /path".
func Routes() (list []string) {
	_ = New(nil, Config{}).(*server).router.Walk(func(route *mux.Route, _ *mux.Router, _ []*mux.Route) error {
		list = append(list, testkit.Must(route.GetMethods())[0]+" "+testkit.Must(route.GetPathTemplate()))
		return nil
	})
	return list
}

// Admissions is Streams for the requests in progress, and the bytes of replies.
func Admissions(h http.Handler) (requests, replyBytes *atomic.Int64) {
	s := h.(*server)
	return &s.requests.free, &s.replies.free
}
