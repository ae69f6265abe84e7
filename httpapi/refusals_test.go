package httpapi_test

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/logd/logd/httpapi"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

const (
	appendT = "POST /v1/topics/t/records"
	commit  = "POST /v1/commit"
	readT   = "GET /v1/topics/t/records?"
	group   = "/v1/consumers/group/g"
)

var goWords = regexp.MustCompile(`\b(api|wire|reflect|jsontext|strconv|time)\.[A-Za-z]|\bu?int(32|64)\b|struct|unmarshal|%!`)

func TestBadInputNamesItsFieldAndStoresNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.Do("PUT "+group, `{"topics":["t"]}`).OK()
	const good = `{"value":1}` + "\n"
	for _, c := range []struct{ request, body, field, says string }{
		{appendT, ``, "records", "none"},
		{appendT, `[]`, "records", "none"},
		{appendT, `7`, "records", "expected an object"},
		{appendT, `[[{"value":1}]]`, "records", "expected an object"},
		{appendT, `[{"value":1}] {"value":2}`, "records", "more follows"},
		{appendT, good + `{"value":`, "value", "ends too soon"},
		{appendT, good + good + `{"value":tru}`, "value", "line 3"},
		{appendT, good + `{"value":1,"kye":"k"}`, "kye", "records[1].kye: unknown field"},
		{appendT, good + `{"value":1,"key":7}`, "key", "(line 2)"},
		{appendT, good + `{"cents":500}`, "cents", "value"},
		{appendT, good + `{"key":"k"}`, "value", "exactly one"},
		{appendT, good + `{"value":1,"value_base64":""}`, "value", "exactly one"},
		{appendT, good + `{"value":1,"key":"a","key":"b"}`, "key", "more than once"},
		{appendT, good + "{\"value\":\"\xff\"}", "value", "UTF-8"},
		{appendT, good + `{"value":1,"key":"\ud800"}`, "key", "surrogate"},
		{appendT, good + `{"value_base64":"*"}`, "value_base64", "base64"},
		{appendT, good + `{"key":"k","key_base64":"","value":1}`, "key_base64", "not both"},
		{appendT, good + `{"key_base64":"/yhlbXB0eSBrZXkp","value":1}`, "key_base64", "reserved"},
		{appendT, good + `{"header_list":[{"name":"n"}],"value":1}`, "header_list", "one of value"},
		{appendT, good + `{"value":1,"position":9}`, "position", "unknown"},
		{appendT, good + `{"value":1,"topic":"m"}`, "topic", "/v1/commit"},
		{appendT, good + `{"value":1,"partition":8}`, "partition", ""},
		{appendT, good + `{"value":1,"partition":-1}`, "partition", "negative"},
		{appendT, good + `{"value":1,"partition":1e99}`, "partition", "whole number"},
		{appendT, good + `{"headers":{"n":"1"},"header_list":[{"name":"n","value":"2"}],"value":1}`, "headers", "header_list"},
		{appendT, good + `{"value":1,"tags":"a"}`, "tags", "expected a list"},
		{appendT, good + `{"value":1,"tags":[""]}`, "tags", "empty"},
		{appendT, good + `{"value":1,"headers":{"a":1}}`, "headers", "expected a string"},
		{appendT, good + `{"value":1,"headers":{"":"a"}}`, "headers", "name"},
		{appendT, good + `{"value":1,"event_time":1767607200123}`, "event_time", "1767607200123ms"},
		{appendT + "?key=k", good, "key", "unknown parameter"},
		{"POST /v1/topics/m/records", good, "key", ""},
		{"POST /v1/topics/a%2Fb/records", good, "topic", "a/b"},

		{commit, ``, "records", "empty"},
		{commit, `[]`, "body", "expected an object"},
		{commit, `{"records":[{"value":1}]}`, "topic", "records[0]"},
		{commit, `{"records":[{"topic":"t","value":1}]} x`, "body", "more follows"},
		{commit, `{"records":[{"topic":"t","value":1}],"condition":[]}`, "condition", "conditions"},
		{commit, `{"records":[{"topic":"t","value":1}],"records":[]}`, "records", "more than once"},
		{commit, `{"records":[{"topic":"t","value":1},null]}`, "records", "records[1]"},
		{commit, `{"records":[{"topic":"t","value":1}],"conditions":[{"topic":"t","key":"k","after":-1}]}`, "after", "negative"},
		{commit, `{"records":[{"topic":"t","value":1}],"conditions":[{"topic":"t","key":"k","tags":["a"]}]}`, "tags", "not both"},
		{commit, `{"records":[{"topic":"t","value":1}],"checkpoints":["x"]}`, "lease", ""},

		{"PUT /v1/topics/new", `{"partitions":0}`, "partitions", "above 0"},
		{"PUT /v1/topics/new", `{"partitions":"8"}`, "partitions", "expected a number"},
		{"PUT /v1/topics/new", `{"partitions":1.5}`, "partitions", "whole number"},
		{"PUT /v1/topics/new", `{"partitions":99999999999999999999}`, "partitions", "too big"},
		{"PUT /v1/topics/new", `{"Partitions":1}`, "Partitions", "unknown field"},
		{"PUT /v1/topics/new", `{"topic":"other"}`, "topic", "unknown field"},
		{"PUT /v1/topics/new", `{"kind":"table"}`, "kind", "read-model"},
		{"PUT /v1/topics/new", `{"retention":{"max_age":7}}`, "max_age", "retention.max_age"},
		{"PUT /v1/topics/new", `{"retention":{"max_age":"-1h"}}`, "max_age", "negative"},
		{"PUT /v1/topics/new", `partitions=1`, "body", "malformed JSON"},
		{"PUT /v1/topics/new?partitions=1", ``, "partitions", "body"},
		{"PUT /v1/topics/t", `{"partitions":3}`, "partitions", ""},
		{"PUT /v1/topics/-a", ``, "topic", "letter or digit"},
		{"PUT /v1/topics/..", ``, "topic", "letter or digit"},
		{"PUT /v1/topics/" + strings.Repeat("a", 201), ``, "topic", "200"},

		{readT + "limit=0", ``, "limit", "above 0"},
		{readT + "limit=-1", ``, "limit", "negative"},
		{readT + "limit=1&limit=2", ``, "limit", "more than once"},
		{readT + "offset=1", ``, "offset", "after"},
		{readT + "topic=m", ``, "topic", "unknown parameter"},
		{readT + "after=", ``, "after", "empty"},
		{readT + "after=0&start=latest", ``, "", "start"},
		{readT + "start=first", ``, "start", "earliest"},
		{readT + "since=-5", ``, "since", "negative"},
		{readT + "since=1969-01-01T00:00:00Z", ``, "since", ""},
		{readT + "until_time=0001-01-01T00:00:00Z", ``, "until_time", "negative"},
		{readT + "since=1767607200123", ``, "since", "milliseconds"},
		{readT + "wait=5", ``, "wait", `"5s"`},
		{readT + "reverse=maybe", ``, "reverse", "true"},
		{readT + "partition=8", ``, "partition", ""},
		{readT + "key=100%", ``, "key", "%25"},
		{readT + "key_base64=k", ``, "key_base64", "base64"},
		{readT + "key=k&key_base64=aw==", ``, "key_base64", ""},
		{readT + "from_offset=0", ``, "from_offset", "one partition"},
		{readT + "from_offset=1&partition=0", ``, "from_offset", "next offset is 0"},
		{readT + "cursor=abc", ``, "cursor", ""},
		{readT + "consistency=eventual", ``, "consistency", "local"},
		{readT, `{"limit":1}`, "limit", "in the URL"},
		{"GET /v1/topics/t/records/first", ``, "position", "whole number"},
		{"GET /v1/topics/t/seek", ``, "time", ""},
		{"GET /v1/topics/t/seek?time=1&by=clock", ``, "by", "event_time"},
		{"GET /v1/topics/t/latest", ``, "key", ""},
		{"GET /v1/topics/t/follow?reverse=true", ``, "reverse", "unknown parameter"},
		{"GET /v1/topics/t/subscribe?after=0", ``, "after", "unknown parameter"},

		{"PUT /v1/consumers/worker/w", `{"topics":["t"]}`, "type", "projection"},
		{"PUT /v1/consumers/group/new", ``, "topics", ""},
		{"PUT /v1/consumers/group/new", `{"topics":["t"],"start":"first"}`, "start", "earliest"},
		{"PUT /v1/consumers/group/new", `{"topics":["t"],"start":{"after":0,"from":1}}`, "from", "one starting point"},
		{"PUT /v1/consumers/group/new", `{"topics":["t"],"backoff":{"initial":"0s"}}`, "initial", "above 0"},
		{"POST " + group + "/poll", ``, "instance", ""},
		{"POST " + group + "/reset", ``, "to", ""},
		{"DELETE " + group, `{"force":true}`, "force", "no body"},
	} {
		reply := n.Do(c.request, c.body)
		p := reply.Refused(400, "invalid")
		if c.field != "" && p.Field != c.field || p.Field == "" || !strings.Contains(p.Detail, c.says) || goWords.MatchString(p.Detail) {
			t.Errorf("with %q, want field %q and %q, got %v", c.body, c.field, c.says, reply)
		}
	}
	for field, headers := range map[string][]string{
		"Idempotency-Key":  {"Idempotency-Key: a", "Idempotency-Key: b"},
		"Content-Encoding": {"Content-Encoding: br"},
		"Logd-Once":        {"Logd-Once: 1/2"},
	} {
		if p := n.Do(appendT, good, headers...).Refused(400, "invalid"); p.Field != field {
			t.Errorf("%v: got %+v", headers, p)
		}
	}
	n.Do(commit, "\x01\x00\x00\x00\x09x", "Content-Type: application/vnd.logd.binary").Refused(400, "invalid")

	if head := n.Head(); head != 0 {
		t.Errorf("the head is %d", head)
	}
	n.Do("GET /v1/topics/new", "").Refused(404, "topic_not_found")
	n.Do("GET /v1/consumers/group/new", "").Refused(404, "consumer_not_found")
	n.Do("GET "+group, "").OK()
}

func TestEachLimitIsReachedAndNotPassed(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	x := func(n int) string { return strings.Repeat("x", n) }
	bytesOf := func(n int) string {
		return `{"value_base64":"` + base64.StdEncoding.EncodeToString(make([]byte, n)) + `"}`
	}
	nested := func(n int) string { return `{"value":` + strings.Repeat("[", n) + strings.Repeat("]", n) + `}` }
	send := func(request string, body func(int) string) func(int) *plain.Reply {
		return func(size int) *plain.Reply { return n.Do(request, body(size)) }
	}
	ask := func(format string) func(int) *plain.Reply {
		return func(size int) *plain.Reply { return n.Do(fmt.Sprintf(format, size), "") }
	}
	for _, c := range []struct {
		field string
		limit int
		try   func(size int) *plain.Reply
	}{
		{"value", 1 << 20, send(appendT, bytesOf)},
		{"value", 1 << 20, send(appendT, func(n int) string { return `{"value":"` + x(n-2) + `"}` })},
		{"value", 1000, send(appendT, nested)},
		{"key", 1024, send(appendT, func(n int) string { return `{"value":1,"key":"ü` + x(n-2) + `"}` })},
		{"type", 256, send(appendT, func(n int) string { return `{"value":1,"type":"` + x(n) + `"}` })},
		{"tags", 256, send(appendT, func(n int) string { return `{"value":1,"tags":["` + x(n) + `"]}` })},
		{"tags", 32, send(appendT, func(n int) string { return `{"value":1,"tags":` + list(n, `"%d"`) + `}` })},
		{"headers", 16 << 10, send(appendT, func(n int) string { return `{"value":1,"headers":{"a":"` + x(n-1) + `"}}` })},
		{"records", 10_000, send(appendT, func(n int) string { return lines(n, `{"value":%d}`) })},
		{"records", 10_000, send(commit, func(n int) string { return `{"records":` + list(n, `{"topic":"t","value":%d}`) + `}` })},
		{"conditions", 10_000, send(commit, func(n int) string { return `{"conditions":` + list(n, `{"topic":"m","key":"%d"}`) + `}` })},
		{"records", 8 << 20, send(appendT, func(n int) string { return strings.Repeat(bytesOf(1<<20), 8) + bytesOf(n-8<<20) })},
		{"body", 16 << 20, send(appendT, func(n int) string { return `{"value":1}` + strings.Repeat(" ", n-11) })},
		{"idempotency_key", 256, func(size int) *plain.Reply { return n.Do(appendT, `{"value":1}`, "Idempotency-Key: "+x(size)) }},
		{"partitions", 1024, send("PUT /v1/topics/wide", func(n int) string { return fmt.Sprintf(`{"partitions":%d}`, n) })},
		{"limit", 10_000, ask(readT + "max_bytes=1&limit=%d")},
		{"max_bytes", 16 << 20, ask(readT + "limit=1&max_bytes=%d")},
		{"wait", 60, ask(readT + "limit=1&wait=%ds")},
		{"wait", 60, ask("GET /v1/topics/t/follow?limit=1&wait=%ds")},
	} {
		head := n.Head()
		reply := c.try(c.limit + 1)
		if p := reply.Refused(413, "too_large"); p.Field != c.field || p.Limit != int64(c.limit) {
			t.Errorf("want the limit %d on %s, got %v", c.limit, c.field, reply)
		}
		if n.Head() != head {
			t.Errorf("%s: something was stored", c.field)
		}
		if reply = c.try(c.limit); reply.Status/100 != 2 {
			t.Errorf("at the limit %d on %s: %v", c.limit, c.field, reply)
		}
	}
	if p := n.Do(appendT, nested(20_000)).Refused(413, "too_large"); p.Field != "value" || p.Limit != 1000 || len(p.Detail) > 200 {
		t.Errorf("far too deep: %+v", p)
	}
	n.CreateTopic(x(200), "")
}

func TestABodyOfUnknownLengthIsLimitedToo(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	reply, err := n.Try(appendT, io.MultiReader(strings.NewReader(`{"value":1}`), strings.NewReader(strings.Repeat(" ", 16<<20))))
	testkit.Check(t, err)
	if p := reply.Refused(413, "too_large"); p.Field != "body" || n.Head() != 0 {
		t.Errorf("got %+v", p)
	}
}

func TestAnUploadThatIsCutShortStoresNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	conn, err := net.Dial("tcp", strings.TrimPrefix(n.URL, "http://"))
	testkit.Check(t, err)
	defer conn.Close()
	fmt.Fprint(conn, appendT+" HTTP/1.1\r\nHost: localhost\r\nContent-Length: 24\r\n\r\n{\"value\":1}\n")
	_ = conn.(*net.TCPConn).CloseWrite()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testkit.Check(t, err)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusBadRequest || n.Head() != 0 {
		t.Errorf("status %d, head %d", resp.StatusCode, n.Head())
	}
}

func TestOverloadIsAQuickRefusalWithRetryAfter(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	streams := httpapi.Streams(n.handler)
	wantOverloaded := func(reply *plain.Reply) {
		t.Helper()
		if reply.Refused(429, "overloaded"); reply.Header.Get("Retry-After") == "" {
			t.Error("no Retry-After")
		}
	}
	streams.Store(1)
	s := n.Open("/v1/topics/t/subscribe")
	wantOverloaded(n.Do("GET /v1/follow", ""))
	s.Close()
	testkit.Eventually(t, "the stream's place is given back", func() bool { return streams.Load() == 1 })
}

func TestUnknownRoutesAreProblemsAndNeverRedirects(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for _, request := range []string{"GET /", "GET /v1/topics/", "POST //v1/topics/t/records", "POST /v1/topics/x/../t/records", "POST /v1/topics/t/records/"} {
		n.Do(request, `{"value":1}`).Refused(404, "invalid")
	}
	reply := n.Do("PUT /v1/topics/t/records", `{"value":1}`)
	if reply.Refused(405, "invalid"); reply.Header.Get("Allow") != "GET, HEAD, POST" {
		t.Errorf("Allow: %q", reply.Header.Get("Allow"))
	}
	for _, request := range []string{"GET /healthz", "HEAD /healthz", "GET /readyz"} {
		n.Do(request, "").OK()
	}
}
