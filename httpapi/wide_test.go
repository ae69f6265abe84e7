package httpapi_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/logd/logd/internal/testkit/plain"
)

func wantBody(t *testing.T, reply *plain.Reply, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(reply.Body), part) {
			t.Errorf("%s lacks %s", reply, part)
		}
	}
}

func TestWideRecordsComeBackAsTheyWereWritten(t *testing.T) {
	n := startNode(t)
	assigned := regexp.MustCompile(`"position":\d+,"topic":"t",|"time":"[^"]*",|\n`)
	for _, record := range []string{
		`{"partition":1,"key_base64":"AP/+","value":1}`,
		`{"partition":2,"key_base64":"","value_base64":""}`,
		`{"partition":3,"tombstone":true}`,
		`{"partition":4,"key":"k","headers":{"a":"2","b":"1"},"header_list":[{"name":"b","value":"1"},{"name":"a","value":"2"}],"value":1}`,
		`{"partition":5,"key":"k","headers":{"e":""},"header_list":[{"name":"r","value":"1"},{"name":"r","value":"1"},{"name":"n","value":null},` +
			`{"name":"e","value":""},{"name":"","value":""},{"name_base64":"/w==","value_base64":"/g=="}],"value":null}`,
	} {
		at := n.Append("t", record).Last
		if got := assigned.ReplaceAllString(string(n.Do(fmt.Sprint("GET /v1/topics/t/records/", at), "").Body), ""); got != record {
			t.Errorf("wrote %s\n  got %s", record, got)
		}
	}
	wantPositions(t, "a binary key", n.Page("t", "key_base64=AP/+").Records, 1)
	wantPositions(t, "an escaped key", n.Page("t", "key=%00%ff%fe").Records, 1)
	wantPositions(t, "the empty key", n.Page("t", "key_base64=").Records, 2)
	wantPositions(t, "a key in two partitions", n.Page("t", "key=k").Records, 4, 5)

	n.Append("t", `{"key_base64":"aw==","header_list":[{"name":"a","value_base64":"MQ=="}],"value":1}`)
	wantBody(t, n.Do("GET /v1/topics/t/records/6", ""), `"key":"k","headers":{"a":"1"},"value":1}`)
}

func TestAReadModelKeepsWideKeysApart(t *testing.T) {
	n := startNode(t)
	n.Append("m", `{"key_base64":"/w==","value":1} {"key_base64":"/g==","value":2} {"key_base64":"","value":3} {"key":"\ufffd","value":4}`)
	wantPositions(t, "all keys", plain.As[plain.Page](n.Do("GET /v1/topics/m/state", "")).Records, 3, 4, 2, 1)
	wantPositions(t, "after the empty key", plain.As[plain.Page](n.Do("GET /v1/topics/m/state?after_key_base64=", "")).Records, 4, 2, 1)
	wantPositions(t, "a prefix", plain.As[plain.Page](n.Do("GET /v1/topics/m/state?prefix_base64=/w==", "")).Records, 1)
	wantPositions(t, "the empty key, with which every key begins", plain.As[plain.Page](n.Do("GET /v1/topics/m/state?prefix_base64=", "")).Records, 3, 4, 2, 1)
	wantPositions(t, "a lookup", plain.As[plain.Page](n.Do("POST /v1/topics/m/lookup", `{"keys_base64":["/g==",""]}`)).Records, 2, 3)
	wantBody(t, n.Do("GET /v1/topics/m/latest?key_base64=", ""), `"value":3`)
	wantBody(t, n.Do("GET /v1/topics/m/latest?key_base64=/Q==", ""), `key_not_found`, `"key_base64":"/Q=="`)
	wantBody(t, n.Do("POST /v1/commit", `{"conditions":[{"topic":"m","key_base64":"/g==","after":1}]}`),
		`"condition":{"topic":"m","key_base64":"/g==","after":1},"position":2,"key_base64":"/g=="`)
	n.Do("POST /v1/commit", `{"conditions":[{"topic":"m","key_base64":"/w==","after":1}]}`).OK()

	n.Do("POST /v1/topics/m/records", `{"key":"k","partition":0,"value":1} {"key":"k","partition":1,"value":1}`).Refused(400, "invalid")
	n.Do("POST /v1/topics/m/records", `{"tombstone":true}`).Refused(400, "invalid")
}

func TestOffsetsAreGivenOnRequest(t *testing.T) {
	n := startNode(t)
	n.Append("t", `{"partition":1,"value":1} {"partition":2,"value":2}`)
	const commit = `{"records":[{"topic":"t","partition":2,"value":3},{"topic":"m","key":"k","value":4},{"topic":"t","partition":2,"value":5}]}`
	for _, replayed := range []string{"false", "true"} {
		wantBody(t, n.Do("POST /v1/commit?offsets", commit, "Idempotency-Key: k"),
			`"replayed":`+replayed+`,"offsets":[{"topic":"t","partition":2,"offset":1,"records":2},{"topic":"m",`)
	}
	wantBody(t, n.Do("POST /v1/topics/t/records?offsets", `{"partition":1,"value":6}`), `"partition":1,"offset":1,"records":1}]`)
	wantBody(t, n.Do("GET /v1/topics/t/records/5?offsets", ""), `"partition":2,"offset":2,`)
	wantBody(t, n.Do("GET /v1/topics/t/follow?offsets&after=4&limit=1", ""), `"partition":2,"offset":2,`)
	wantBody(t, n.Do("GET /v1/topics/m/latest?key=k&offsets", ""), `"offset":0,`)
	wantBody(t, n.Do("GET /v1/topics/m/state?offsets", ""), `"offset":0,`)
	wantPositions(t, "from an offset", n.Page("t", "partition=2&from_offset=1").Records, 3, 5)
	if reply := n.Do("GET /v1/records", ""); strings.Contains(string(reply.Body), "offset") {
		t.Errorf("offsets were not asked for: %s", reply)
	}

	n.Do("DELETE /v1/topics/t", "").OK()
	n.CreateTopic("t", "")
	wantBody(t, n.Do("POST /v1/topics/t/records?offsets", `{"partition":2,"value":1}`), `"offset":0,`)
}
