package httpapi_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"testing"

	"github.com/logd/logd/internal/testkit/plain"
)

func traceParent(span int) string {
	return fmt.Sprintf("00-0123456789abcdef0123456789abcdef-%016x-01", span)
}

func TestARequestsTraceContextIsStoredOnRecordsThatHaveNone(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.Append("t", `{"value":1,"headers":{"a":"b"}} {"value":2,"headers":{"traceparent":"own"}}`, "Traceparent: "+traceParent(1), "Tracestate: k=v")
	n.Append("t", `{"value":3}`, "Traceparent: 00-malformed", "Tracestate: k=v")
	n.Do("POST /v1/commit", `{"records":[{"topic":"m","key":"k","value":4},{"topic":"t","value":5}],"conditions":[{"topic":"m","after":0}]}`, "Traceparent: "+traceParent(2)).OK()
	n.Do("POST /v1/commit", `{"records":[{"topic":"t","value":6}],"conditions":[{"topic":"m","after":0}]}`, "Traceparent: "+traceParent(3)).Refused(409, "conflict")
	records := n.All("t")
	for i, want := range []map[string]string{
		{"a": "b", "traceparent": traceParent(1), "tracestate": "k=v"}, {"traceparent": "own"}, nil, {"traceparent": traceParent(2)},
	} {
		if !maps.Equal(records[i].Headers, want) {
			t.Errorf("record %d has %v, want %v", i, records[i].Headers, want)
		}
	}
}

func TestARepeatFromAnotherSpanIsStoredOnce(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for _, parent := range []string{traceParent(1), traceParent(2), ""} {
		n.Do("POST /v1/topics/t/records", `{"value":1,"tags":["a"],"event_time":"2026-01-05T09:59:58Z"}`, "Idempotency-Key: k", "Traceparent: "+parent).OK()
		n.Do("POST /v1/topics/t/records", `{"specversion":"1.0","id":"1","source":"s","type":"t"}`, "Content-Type: application/cloudevents+json", "Traceparent: "+parent).OK()
	}
	n.Do("POST /v1/topics/t/records", `{"value":2}`, "Idempotency-Key: k", "Traceparent: "+traceParent(1)).Refused(409, "idempotency_mismatch")
	if records := n.All("t"); len(records) != 2 || records[1].Headers["traceparent"] != traceParent(1) {
		t.Errorf("got %v", records)
	}
}

func TestAProjectionsRowsGetNoTraceContext(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.Append("t", `{"value":1}`)
	n.Do("PUT /v1/consumers/projection/p", `{"topics":["t"],"tables":["rows"]}`).OK()
	page := plain.As[struct{ Leases json.RawMessage }](n.Do("POST /v1/consumers/projection/p/poll", `{"instance":"a","version":1,"wait":"30s"}`))
	n.Do("POST /v1/commit", fmt.Sprintf(`{"checkpoints":%s,"records":[{"topic":"rows","key":"k","value":1},{"topic":"m","key":"k","value":1}]}`, page.Leases), "Traceparent: "+traceParent(1)).OK()
	if row, emitted := n.All("rows")[0], n.All("m")[0]; len(row.Headers) != 0 || len(emitted.Headers) != 1 {
		t.Errorf("got %v and %v", row, emitted)
	}
}
