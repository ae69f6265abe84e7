package httpapi

import (
	"net/http"
	"sync/atomic"

	"github.com/gorilla/mux"

	"github.com/logd/logd/internal/testkit"
)

// Budgets lets a test see and set what is left of a handler's two budgets.
func Budgets(h http.Handler) (bodyBytes, streams *atomic.Int64) {
	s := h.(*server)
	return &s.bodies.free, &s.streams.free
}

// Routes lists every route as "GET /path".
func Routes() (list []string) {
	_ = New(nil, Config{}).(*server).router.Walk(func(route *mux.Route, _ *mux.Router, _ []*mux.Route) error {
		list = append(list, testkit.Must(route.GetMethods())[0]+" "+testkit.Must(route.GetPathTemplate()))
		return nil
	})
	return list
}

// Admissions is Budgets for the requests in progress, and the bytes of replies.
func Admissions(h http.Handler) (requests, replyBytes *atomic.Int64) {
	s := h.(*server)
	return &s.requests.free, &s.replies.free
}
