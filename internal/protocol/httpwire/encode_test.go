package httpwire

import (
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func jsonRecord(position api.Position, value string) *encoded.Record {
	const jsonFlag = "\x20"
	return &encoded.Record{Position: position, Topic: "t", Body: encoded.Body(jsonFlag + value)}
}

func TestMarshalCopiesEveryRecordsValueUnchanged(t *testing.T) {
	const value = `{"a": 1.0, "a": "\u0041<"}`
	const record = `{"position":1,"topic":"t","partition":0,"time":"1970-01-01T00:00:00Z","value":` + value + `}`
	one := jsonRecord(1, value)
	var two encoded.Records
	two.Append(one)
	two.Append(one)
	// Eleven records make an index of two digits.
	many := make([]encoded.Record, 11)
	for i := range many {
		many[i] = *one
	}
	got := testkit.Must(Marshal([]any{7, one, two, one.Decode(), api.Draft{Value: []byte(value), JSON: true}, many, 8}))
	want := `[7,` + record + `,[` + record + `,` + record + `],` + record + `,{"value":` + value + `},[` + strings.Repeat(record+",", 10) + record + `],8]`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestMarshalWritesTimesInUTCAndDurationsWithUnits(t *testing.T) {
	got := testkit.Must(Marshal([]any{time.Unix(0, 5e6).In(time.FixedZone("", 3600)), 48 * time.Hour, "\xff"}))
	if want := `["1970-01-01T00:00:00.005Z","2d","` + "\ufffd" + `"]`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// BenchmarkPage compares the record appender with the library, on 500 values of 256 bytes.
func BenchmarkPage(b *testing.B) {
	value := `{"order":123456,"cents":500,"paid":true,"lines":[` + strings.Repeat(`{"sku":"a-1","n":2},`, 10) + `null]}`
	var page wire.Page
	for i := range api.Position(500) {
		page.Records.Append(jsonRecord(i+1, value))
	}
	b.Run("appender", func(b *testing.B) {
		for b.Loop() {
			testkit.Must(Marshal(&page))
		}
	})
	b.Run("library", func(b *testing.B) {
		type record struct {
			Position  api.Position   `json:"position"`
			Topic     string         `json:"topic"`
			Partition int            `json:"partition"`
			Time      time.Time      `json:"time"`
			Value     jsontext.Value `json:"value"`
		}
		records := make([]record, 0, page.Records.Len())
		for b.Loop() {
			records = records[:0]
			for r := range page.Records.All() {
				d := r.Decode()
				records = append(records, record{d.Position, d.Topic, d.Partition, d.Time, d.Value})
			}
			testkit.Must(json.Marshal(records, jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true)))
		}
	})
}
