package httpapi

import (
	"net/http"
	"sync/atomic"
)

// Budgets lets a test see and set what is left of a handler's two budgets.
func Budgets(h http.Handler) (bodyBytes, streams *atomic.Int64) {
	s := h.(*server)
	return &s.bodies.free, &s.streams.free
}

// Routes lists every route as "GET /path".
func Routes() (list []string) {
	for _, rt := range routes() {
		list = append(list, rt.method+" "+rt.path)
	}
	return list
}

// Admissions is Budgets for the requests in progress, and the bytes of replies.
func Admissions(h http.Handler) (requests, replyBytes *atomic.Int64) {
	s := h.(*server)
	return &s.requests.free, &s.replies.free
}
