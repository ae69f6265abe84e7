package httpapi_test

import (
	"testing"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

func TestSchedulesOverHTTP(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	const path = " /v1/topics/t/schedules/a%2Fb"
	want := func(request, body string, parts ...string) {
		t.Helper()
		testkit.WantText(t, string(n.Do(request, body).OK().Body), parts...)
	}
	want("PUT"+path, `{"delay":"1d","record":{"value":1}}`, `"name":"a/b"`, `"replaced":false`)
	want("PUT"+path, `{"at":"2200-01-01T00:00:00.0001Z","record":{"key":"k","value":{"n":1.0,"n":2}}}`, `"at":"2200-01-01T00:00:00.001Z"`, `"replaced":true`)
	want("GET"+path, "", `"record":{"key":"k","value":{"n":1.0,"n":2}}`)
	want(commit, `{"records":[{"topic":"t","value":1}],"schedules":[{"topic":"t","name":"c","delay":"2d","record":{"value":null}}]}`, `"first":1`)

	page := plain.As[struct{ Cursor string }](n.Do("GET /v1/topics/t/schedules?limit=1", ""))
	want("GET /v1/topics/t/schedules?cursor="+page.Cursor, "", `{"schedules":[{"topic":"t","name":"a/b"`)
	want("GET /v1/topics/t/schedules?key=other", "", `{"schedules":[]}`)
	want("GET /v1/topics/t", "", `"schedules":{"pending":2`)
	want("GET /metrics", "", `logd_schedules_pending{topic="t"} 2`, `logd_schedules_overdue_seconds{topic="t"} 0`)

	want("DELETE"+path, "", `{"cancelled":true}`)
	want("DELETE"+path, "", `{"cancelled":false}`)
	want(commit, `{"cancel_schedules":[{"topic":"t","name":"c"},{"topic":"t","name":"d"}]}`, `"cancelled":1`)
	n.Do("GET"+path, "").Refused(404, "key_not_found")

	// With a key, a repeat after the record was appended schedules nothing.
	first := n.Do("PUT"+path, `{"delay":"0s","record":{"value":2}}`, "Idempotency-Key: once").OK()
	want("GET /v1/topics/t/records?after=1&wait=30s", "", `"value":2`)
	again := n.Do("PUT"+path, `{"delay":"0s","record":{"value":2}}`, "Idempotency-Key: once").OK()
	if want("GET /v1/topics/t", "", `"schedules":{"pending":0,"fired":1}`); again.String() != first.String() {
		t.Errorf("the repeat got %v, and the first %v", again, first)
	}
}

func TestABadScheduleIsRefusedByItsField(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for rest, field := range map[string]string{
		`"record":{"value":1}`:                               "at",
		`"at":1,"delay":"1s","record":{"value":1}`:           "at",
		`"delay":"-1s","record":{"value":1}`:                 "delay",
		`"delay":"1s"`:                                       "record",
		`"delay":"1s","record":{}`:                           "value",
		`"delay":"1s","record":{"topic":"m","value":1}`:      "topic",
		`"delay":"1s","record":{"partition":999,"value":1}`:  "partition",
		`"delay":"1s","record":{"partition":9999,"value":1}`: "partition",
	} {
		for request, body := range map[string]string{"PUT /v1/topics/t/schedules/a": "{" + rest + "}", commit: `{"schedules":[{"topic":"t","name":"a",` + rest + `}]}`} {
			if p := n.Do(request, body).Refused(400, "invalid"); p.Field != field {
				t.Errorf("%s %s: %+v", request, body, p)
			}
		}
	}
	n.Do("GET /v1/topics/t/schedules?cursor=x", "").Refused(400, "invalid")
	n.Do("DELETE /v1/topics/none/schedules/a", "").Refused(404, "topic_not_found")
}
