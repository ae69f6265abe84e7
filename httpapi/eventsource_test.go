package httpapi_test

import (
	"strings"
	"testing"

	"github.com/logd/logd/httpapi"
	"github.com/logd/logd/internal/testkit/plain"
)

func TestAnEventSourceIsToldToReconnectWithStatus200(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	cursor := n.Page("t", "").Cursor
	check := func(path string, status int, code string) {
		t.Helper()
		reply := n.Do("GET "+path, "", plain.SSE, "Last-Event-ID: "+cursor)
		if body := string(reply.Body); reply.Status != 200 || reply.Header.Get("Content-Type") != "text/event-stream" ||
			!strings.HasPrefix(body, "retry: 1000\nevent: error\nid: "+cursor+"\ndata: {") || !strings.Contains(body, `"code":"`+code+`"`) || !strings.HasSuffix(body, "}\n\n") {
			t.Errorf("got %v", reply)
		}
		n.Do("GET "+path, "").Refused(status, code)
		n.Do("GET "+path, "", plain.NDJSON).Refused(status, code)
	}
	n.Do("GET /v1/topics/missing/follow", "", plain.SSE).Refused(404, "topic_not_found")
	check("/v1/topics/t/follow?min_position=9&wait=50ms", 503, "wait_timeout")

	streams := httpapi.Streams(n.handler)
	streams.Store(-10)
	check("/v1/topics/t/subscribe", 429, "overloaded")

	requests, _ := httpapi.Admissions(n.handler)
	requests.Store(-10)
	check("/v1/follow", 429, "overloaded")
	n.Do("GET /v1/topics/follow", "", plain.SSE).Refused(429, "overloaded")
}

func TestProbesAreAnsweredUnderOverload(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	requests, _ := httpapi.Admissions(n.handler)
	requests.Store(-10)
	n.Do("GET /v1/topics", "").Refused(429, "overloaded")
	n.Do("GET /healthz", "").OK()
	n.Do("GET /readyz", "").OK()
}
