package httpapi_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

const exactValue = "Accept: application/octet-stream"

func TestAJSONValueKeepsItsTokensByEveryRoute(t *testing.T) {
	t.Parallel()
	checkTokens(t, []string{
		`9007199254740993`, `1.0`, `1e-999`, `-0`, `null`, `{"a":1,"a":2}`, `{"z":1,"a":2}`, `"<&>\u2028\/\u0041` + "\u2028\"",
		"{\r\n\t\"a\" : [ 1,\n\n2 ],\r\"b\":\"x\\ny\"\n}", "[\n\n\"data: x\"]", `{"event":"error","cursor":1}`,
	})
}

func TestHardJSONDocumentsKeepTheirTokensByEveryRoute(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob(filepath.Join(testkit.SharedData(t, "json"), "*.json"))
	if len(files) != 111 {
		t.Fatalf("found %d files", len(files))
	}
	var docs []string
	for _, file := range files {
		doc, err := os.ReadFile(file)
		testkit.Check(t, err)
		docs = append(docs, string(doc))
	}
	checkTokens(t, docs)
}

// checkTokens writes each document in every way, and reads them all in every way.
func checkTokens(t *testing.T, docs []string) {
	n := startNode(t)
	var want []string // by position, from 1
	each := func(format string) (items []string) {
		for _, doc := range docs {
			want = append(want, doc)
			items = append(items, fmt.Sprintf(format, len(want), doc))
		}
		return items
	}
	const event = `{"specversion":"1.0","id":"1","source":"s","type":"e","subject":"%04d","data":%s}`
	n.Append("m", strings.Join(each(`{"key":"%04d","value":%s}`), "\n"))
	n.Append("m", "["+strings.Join(each(`{"value":%[2]s,"key":"%04[1]d"}`), ",")+"]")
	n.Do(commit, `{"records":[`+strings.Join(each(`{"topic":"m","key":"%04d","value":%s}`), ",")+`]}`).OK()
	n.Append("m", "["+strings.Join(each(event), ",")+"]", "Content-Type: application/cloudevents-batch+json")
	for i := range want {
		want[i] = strings.Trim(want[i], " \t\r\n")
	}
	for _, doc := range docs { // Only here is the whitespace around a document part of the value.
		want = append(want, doc)
		n.Append("m", doc, "Content-Type: application/json", "Ce-Specversion: 1.0", "Ce-Id: 1", "Ce-Source: s", "Ce-Type: e", fmt.Sprintf("Ce-Subject: %04d", len(want)))
	}

	check := func(route string, records []plain.Record) {
		t.Helper()
		if len(records) != len(want) {
			t.Fatalf("%s: %d records, want %d", route, len(records), len(want))
		}
		for _, r := range records {
			if sent := want[r.Position-1]; compact(t, string(r.Value)) != compact(t, sent) {
				t.Errorf("%s: %q came back as %q", route, sent, r.Value)
			}
		}
	}
	n.Do("PUT "+group, `{"topics":["m"]}`).OK()
	n.Do("PUT /v1/consumers/queue/q", `{"topics":["m"],"start":"earliest"}`).OK()
	for request, body := range map[string]string{
		"GET /v1/topics/m/records?limit=1000":              "",
		"GET /v1/topics/m/records?limit=1000&reverse=true": "",
		"GET /v1/records?limit=1000":                       "",
		"GET /v1/topics/m/state?limit=1000":                "",
		"POST /v1/topics/m/lookup":                         `{"keys":` + list(len(want), `"%04d"`) + `}`,
		"POST " + group + "/poll":                          `{"instance":"i","limit":1000}`,
	} {
		check(request, plain.As[plain.Page](n.Do(request, body)).Records)
	}
	var delivered, byPosition, byKey []plain.Record
	for len(delivered) < len(want) {
		reply := n.Do("POST /v1/consumers/queue/q/receive", `{"limit":1000,"wait":"10s"}`)
		for _, d := range plain.As[struct {
			Deliveries []struct{ Record plain.Record }
		}](reply).Deliveries {
			delivered = append(delivered, d.Record)
		}
	}
	check("receive", delivered)
	for _, framing := range []string{plain.SSE, plain.NDJSON} {
		var followed []plain.Record
		for s := n.Open("/v1/topics/m/follow", framing); len(followed) < len(want); {
			followed = append(followed, s.Want("record").Record)
		}
		check(framing, followed)
	}
	page, err := wire.Read.Call(t.Context(), httpwire.NewRemote(n.URL, nil, ""), &wire.ReadRequest{Topic: "m", Selection: wire.Selection{Limit: 1000}})
	testkit.Check(t, err)
	framed := page.Records.Decode()
	for i, sent := range want {
		one := fmt.Sprintf("GET /v1/topics/m/records/%d", i+1)
		byPosition = append(byPosition, plain.As[plain.Record](n.Do(one, "")))
		byKey = append(byKey, plain.As[plain.Record](n.Do(fmt.Sprintf("GET /v1/topics/m/latest?key=%04d", i+1), "")))
		if exact := n.Do(one, "", exactValue).OK().Body; string(exact) != sent || string(framed[i].Value) != sent {
			t.Errorf("%q came back as %q, and in the binary encoding as %q", sent, exact, framed[i].Value)
		}
	}
	check("by position", byPosition)
	check("by key", byKey)
}

func compact(t *testing.T, doc string) string {
	t.Helper()
	var b bytes.Buffer
	if err := json.Compact(&b, []byte(doc)); err != nil {
		t.Fatalf("%q: %v", doc, err)
	}
	return b.String()
}

func TestAwkwardKeysReadBackDistinct(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	keys := []string{"a", "a/b", "a%2Fb", "a#b", "..", ".", " ", "a b", "a+b", "a;b", "a&b=c", "\x00", "a\x00", "a\x00\x00b", "\n", "é", "e\u0301", "\U0010ffff", `"\`}
	every := make([]byte, 256)
	for i := range every {
		every[i] = byte(i)
	}
	for _, topic := range []string{"t", "m"} {
		first := n.Head() + 1
		for _, key := range keys {
			record, _ := json.Marshal(map[string]any{"key": key, "type": key, "tags": []string{key}, "headers": map[string]string{key: key}, "value_base64": every})
			n.Append(topic, string(record))
		}
		for i, key := range keys {
			escaped := url.QueryEscape(key)
			for _, filter := range []string{"key=", "type=", "tag="} {
				wantPositions(t, filter+escaped, n.Page(topic, filter+escaped).Records, first+uint64(i))
			}
			latest := "GET /v1/topics/" + topic + "/latest?key=" + escaped
			r := plain.As[plain.Record](n.Do(latest, ""))
			if r.Key != key || r.Type != key || r.Tags[0] != key || r.Headers[key] != key || !bytes.Equal(*r.Bytes, every) {
				t.Errorf("%q came back as %+v", key, r)
			}
			if exact := n.Do(latest, "", exactValue).OK().Body; !bytes.Equal(exact, every) {
				t.Errorf("%q has the value %q", key, exact)
			}
		}
	}
	if listed := plain.As[plain.Page](n.Do("GET /v1/topics/m/state", "")).Records; len(listed) != len(keys) {
		t.Errorf("the state has %d keys", len(listed))
	}
}

func TestEmptyNullAndTombstoneAreThreeThings(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for i, c := range []struct {
		spelled, exact string
		status         int
	}{
		{`"value_base64":""`, "", 200},
		{`"value":null`, "null", 200},
		{`"tombstone":true`, "", 204},
		{`"value_base64":"` + base64.StdEncoding.EncodeToString([]byte("null")) + `"`, "null", 200},
	} {
		n.Append("t", `{"key":"k",`+c.spelled+`}`)
		one := fmt.Sprintf("GET /v1/topics/t/records/%d", i+1)
		if got := n.Do(one, "").OK(); !strings.HasSuffix(string(got.Body), `"key":"k",`+c.spelled+"}\n") {
			t.Errorf("want %s, got %v", c.spelled, got)
		}
		if got := n.Do(one, "", exactValue); got.Status != c.status || string(got.Body) != c.exact {
			t.Errorf("%s: got %v", c.spelled, got)
		}
	}
}

func TestARecordComesBackWithItsFieldsAndNoOthers(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.Append("t", "\xef\xbb\xbf"+`{"key":"account-7","type":"deposited","tags":["b","a"],"headers":{"trace":"a1"},
		"event_time":"2026-01-05T10:59:58.000000001+01:00","value":{"cents":500}}`+"\r\n\r\n"+`{"key":"","tags":null,"value":1}`,
		"Content-Type: application/x-www-form-urlencoded")
	records := n.All("t")
	want := plain.Record{
		Position: 1, Topic: "t", Partition: 3, Time: records[0].Time, Key: "account-7", Type: "deposited", Tags: []string{"b", "a"},
		Headers: map[string]string{"trace": "a1"}, EventTime: time.Date(2026, 1, 5, 9, 59, 58, 1, time.UTC), Value: []byte(`{"cents":500}`),
	}
	if !reflect.DeepEqual(records[0], want) {
		t.Errorf("got %+v\nwant %+v", records[0], want)
	}
	if bare := plain.As[map[string]any](n.Do("GET /v1/topics/t/records/2", "")); len(bare) != 5 {
		t.Errorf("want position, topic, partition, time and value, got %v", bare)
	}
}
