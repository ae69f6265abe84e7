package httpapi_test

import (
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

func TestACloudEventBecomesTheSameRecordInEveryMode(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	at := time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)
	var events []event.Event
	var want []plain.Record
	for _, c := range []struct {
		contentType string
		data        any
		want        plain.Record
	}{
		{"application/json", map[string]int64{"n": 9007199254740993}, plain.Record{Value: []byte(`{"n":9007199254740993}`)}},
		{"application/json", []byte(`[1.0]`), plain.Record{Value: []byte(`[1.0]`)}},
		{"application/json", "text", plain.Record{Value: []byte(`"text"`)}},
		{"text/plain", "two\nlines", plain.Record{Bytes: new([]byte("two\nlines"))}},
		{"application/octet-stream", []byte{0, 255}, plain.Record{Bytes: &[]byte{0, 255}}},
	} {
		e := event.New()
		e.SetID("e-1")
		e.SetSource("/shop")
		e.SetType("ordered")
		e.SetSubject("account-7")
		e.SetTime(at)
		e.SetExtension("attempt", 3)
		e.SetExtension("urgent", true)
		if err := e.SetData(c.contentType, c.data); err != nil {
			t.Fatal(err)
		}
		c.want.Topic, c.want.Partition, c.want.Key, c.want.Type, c.want.EventTime = "t", 3, "account-7", "ordered", at
		c.want.Headers = map[string]string{
			"ce-id": "e-1", "ce-source": "/shop", "ce-subject": "account-7", "ce-attempt": "3", "ce-urgent": "true", "content-type": c.contentType,
		}
		events, want = append(events, e), append(want, c.want)
	}

	send := func(req *http.Request, err error) {
		t.Helper()
		testkit.Check(t, err)
		resp, err := http.DefaultClient.Do(req)
		testkit.Check(t, err)
		defer resp.Body.Close()
		if body, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s", req.Header.Get("Content-Type"), body)
		}
	}
	for _, mode := range []string{"binary", "structured", "batch"} {
		n.CreateTopic(mode, "")
		url := n.URL + "/v1/topics/" + mode + "/records"
		for _, e := range events {
			switch mode {
			case "binary":
				send(cehttp.NewHTTPRequestFromEvent(binding.WithForceBinary(t.Context()), url, e))
			case "structured":
				send(cehttp.NewHTTPRequestFromEvent(binding.WithForceStructured(t.Context()), url, e))
			}
		}
		// After another mode, this is a redelivery.
		send(cehttp.NewHTTPRequestFromEvents(t.Context(), url, events))

		records := n.All(mode)
		if len(records) != len(want) {
			t.Fatalf("%s: got %d records", mode, len(records))
		}
		for i, got := range records {
			if got.Topic, got.Position, got.Time = "t", 0, (time.Time{}); !reflect.DeepEqual(got, want[i]) {
				t.Errorf("%s, record %d:\n got %+v\nwant %+v", mode, i+1, got, want[i])
			}
		}
	}
}

func TestARedeliveredCloudEventIsStoredOnce(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	event := func(source, id, data string) string {
		return `{"specversion":"1.0","type":"e","source":"` + source + `","id":"` + id + `","data":` + data + `}`
	}
	send := func(want plain.Committed, events ...string) {
		t.Helper()
		reply := n.Do(appendT, "["+strings.Join(events, ",")+"]", "Content-Type: application/cloudevents-batch+json")
		if got := plain.As[plain.Committed](reply); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	a, b, c := event("s", "a", "1"), event("s", "b", "1"), event("s", "c", "1")
	send(plain.Committed{First: 1, Last: 2}, a, b, a)
	send(plain.Committed{First: 2, Last: 2, Replayed: true}, b)
	send(plain.Committed{First: 3, Last: 3}, b, c, a)
	send(plain.Committed{First: 1, Last: 3, Replayed: true}, c, a)
	send(plain.Committed{First: 4, Last: 5}, event("s", "a", "2"), event("other", "a", "1"))

	// A plain record is not a CloudEvent, whatever its headers.
	n.Append("t", strings.Repeat(`{"headers":{"ce-id":"a","ce-source":"s"},"value":1}`, 2))

	n.Do("DELETE /v1/topics/t", "").OK()
	n.CreateTopic("t", "")
	send(plain.Committed{First: 9, Last: 9}, a) // Reusing the name took a position.
}

func TestACloudEventsPartitionKeyWinsOverItsSubject(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.Append("t", "", "Ce-Specversion: 1.0", "Ce-Id: 100%", "Ce-Source: s", "Ce-Type: e", "Ce-Subject: other", "Ce-Partitionkey: Z%C3%BCrich")
	if r := n.All("t")[0]; r.Key != "Zürich" || r.Headers["ce-id"] != "100%" || len(*r.Bytes) != 0 {
		t.Errorf("got %+v", r)
	}
}

func TestABadCloudEventNamesItsAttribute(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	const batch, needed = "Content-Type: application/cloudevents-batch+json", `"specversion":"1.0","id":"1","source":"s","type":"e"`
	for field, bad := range map[string]string{
		"id":          `"specversion":"1.0","source":"s","type":"e"`,
		"specversion": `"specversion":"0.3","id":"1","source":"s","type":"e"`,
		"time":        needed + `,"time":"noon"`,
		"data_base64": needed + `,"data":1,"data_base64":""`,
		"Trace":       needed + `,"Trace":"x"`,
		"nested":      needed + `,"nested":{}`,
		"type":        needed + `,"type":"f"`,
	} {
		if p := n.Do(appendT, `[{`+needed+`},{`+bad+`}]`, batch).Refused(400, "invalid"); p.Field != field {
			t.Errorf("%s: got %+v", bad, p)
		}
	}
	n.Do(appendT, `{"value":1}`, "Ce-Id: 1").Refused(400, "invalid")
	n.Do(appendT, `{`, "Content-Type: application/json", "Ce-Specversion: 1.0", "Ce-Id: 1", "Ce-Source: s", "Ce-Type: e").Refused(400, "invalid")
	if head := n.Head(); head != 0 {
		t.Errorf("the head is %d", head)
	}
}

func TestAnAttributesHeaderIsUnquotedAndThenPercentDecoded(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	withSubject := func(subject string) *plain.Reply {
		return n.Do(appendT, "", "Ce-Specversion: 1.0", "Ce-Id: 1", "Ce-Source: s", "Ce-Type: e", "Ce-Subject: "+subject)
	}
	for _, bad := range []string{"%C0%A0", `"%c0%a0"`, "caf%E9", "%ED%A0%80", "caf\xe9"} {
		if p := withSubject(bad).Refused(400, "invalid"); p.Field != "subject" {
			t.Errorf("%q: got %+v", bad, p)
		}
	}
	for i, c := range [][2]string{
		{`"q r"`, "q r"}, {`"say \"no\" \\ \n"`, `say "no" \ n`}, {`"Z%c3%bcrich"`, "Zürich"}, {"%22q%22", `"q"`}, {"%2541", "%41"}, {"a+b", "a+b"},
		// These are not validly encoded, so they are taken as they are.
		{"100%", "100%"}, {`"50% off"`, "50% off"}, {`"`, `"`}, {`"a" or "b"`, `"a" or "b"`}, {`"open\"`, `"open\"`},
	} {
		withSubject(c[0]).OK()
		if got := n.All("t")[i].Key; got != c[1] {
			t.Errorf("%s: got the key %s, want %s", c[0], got, c[1])
		}
	}
}
