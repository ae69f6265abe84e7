package httpapi_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/logd/logd/internal/testkit/plain"
)

func TestPutCreatesOnceAndKeepsOmittedSettings(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.Do("POST /v1/topics/a/records", `{"value":1}`).Refused(404, "topic_not_found")
	if reply := n.Do("PUT /v1/topics/a", `{"retention":{"max_age":"7d"}}`); reply.Status != 201 {
		t.Error(reply)
	}
	reply := n.Do("PUT /v1/topics/a", `{"retention":{"max_bytes":1000000}}`)
	got := plain.As[struct {
		Partitions int
		Kind       string
		Retention  map[string]any
	}](reply)
	if reply.Status != 200 || got.Partitions != 8 || got.Kind != "events" || got.Retention["max_age"] != "7d" || got.Retention["max_bytes"] != 1e6 {
		t.Error(reply)
	}
	for _, status := range []int{201, 200} {
		if reply := n.Do("PUT "+group, `{"topics":["a"]}`); reply.Status != status {
			t.Error(reply)
		}
	}
}

func TestPositionsComeFromOneSequenceAndAreNeverReused(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.Append("t", `{"value":1}`)
	got := plain.As[plain.Committed](n.Do(commit, `{"records":[{"topic":"m","key":"k","value":2},{"topic":"t","value":3},{"topic":"m","key":"k","value":4}]}`))
	if got != (plain.Committed{First: 2, Last: 4}) {
		t.Errorf("got %+v", got)
	}
	wantPositions(t, "t", n.All("t"), 1, 3)
	all := plain.As[plain.Page](n.Do("GET /v1/records", "")).Records
	wantPositions(t, "all", all, 1, 2, 3, 4)
	if !slices.IsSortedFunc(all, func(a, b plain.Record) int { return a.Time.Compare(b.Time) }) || !all[0].Time.Equal(all[0].Time.Truncate(time.Millisecond)) {
		t.Errorf("times: %+v", all)
	}
	if mark := plain.As[map[string]any](n.Do("GET /v1/topics/t", ""))["high_water_mark"]; mark != 3.0 {
		t.Errorf("the mark is %v", mark)
	}
	n.Do("DELETE /v1/topics/m", "").OK()
	if got := n.Append("t", `{"value":5}`); got.First != 5 {
		t.Errorf("got %+v", got)
	}
}

func TestKeysGoWhereKafkaPutsThemAndKeylessRecordsSpread(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for key, partition := range map[string]int{"ci": 2, "nc": 0, "account-7": 3, "foobar": 6, "Zürich": 1} {
		at := n.Append("t", fmt.Sprintf(`{"key":%q,"value":1}`, key)).Last
		wantPositions(t, key, n.Page("t", fmt.Sprintf("partition=%d", partition)).Records, at)
	}
	at := n.Append("t", `{"partition":7,"value":1}`).Last
	wantPositions(t, "named partition", n.Page("t", "partition=7").Records, at)
	n.Append("t", lines(800, `{"value":%d}`))
	for partition := range 8 {
		if got := len(n.Page("t", fmt.Sprintf("after=%d&partition=%d", at, partition)).Records); got < 75 || got > 125 {
			t.Errorf("partition %d has %d of 800", partition, got)
		}
	}
}

func TestACommitHappensWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.Do(commit, `{"records":[{"topic":"t","value":1},{"topic":"missing","value":2}]}`).Refused(404, "topic_not_found")
	n.Do(commit, `{"records":[{"topic":"t","value":1},{"topic":"m","value":2}]}`).Refused(400, "invalid")
	if head := n.Head(); head != 0 {
		t.Errorf("the head is %d", head)
	}
}

func TestAConflictNamesThePositionThatBrokeTheCondition(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.Append("t", `{"key":"k","type":"opened","tags":["a","b"],"value":1} {"key":"other","type":"closed","tags":["a"],"value":2}`)
	for condition, brokenBy := range map[string]uint64{
		`"key":"k","after":0`:                           1,
		`"key":"k","after":1`:                           0,
		`"key":"new","after":0`:                         0,
		`"key":"k","types":["closed"],"after":0`:        0,
		`"tags":["a"],"after":1`:                        2,
		`"tags":["a","b"],"after":0`:                    1,
		`"tags":["a","b"],"after":1`:                    0,
		`"tags":["a"],"types":["opened"],"after":1`:     0,
		`"tags":["a"],"types":["x","closed"],"after":0`: 2,
	} {
		head := n.Head()
		reply := n.Do(commit, `{"records":[{"topic":"m","key":"k","value":1}],"conditions":[{"topic":"t",`+condition+`}]}`)
		if brokenBy == 0 {
			reply.OK()
		} else if p := reply.Refused(409, "conflict"); p.Position != brokenBy || n.Head() != head {
			t.Errorf("%s: got %v", condition, reply)
		}
	}
	if p := n.Do("GET /v1/topics/t/latest?key=new", "").Refused(404, "key_not_found"); p.Head == nil || *p.Head != n.Head() {
		t.Errorf("got %+v", p)
	}
}

func TestAnIdempotencyKeyReplaysTheFirstResult(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	const key = "Idempotency-Key: order-1"
	const create = `{"records":[{"topic":"t","key":"k","headers":{"a":"1","b":"2"},"value":1}],"conditions":[{"topic":"t","key":"k","after":0}]}`
	n.Do(commit, `{"records":[{"topic":"missing","value":1}]}`, key).Refused(404, "topic_not_found")
	for _, replayed := range []bool{false, true, true} {
		if got := plain.As[plain.Committed](n.Do(commit, create, key)); got != (plain.Committed{First: 1, Last: 1, Replayed: replayed}) {
			t.Errorf("got %+v", got)
		}
	}
	n.Do(commit, create).Refused(409, "conflict")
	n.Do(appendT, `{"value":2}`, key).Refused(409, "idempotency_mismatch")
	if got := plain.As[plain.Committed](n.Do("GET /v1/receipt?key=order-1", "")); got.Last != 1 || n.Head() != 1 {
		t.Errorf("got %+v", got)
	}
}
