package log

import (
	"slices"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

func FuzzChunk(f *testing.F) {
	topic := &Topic{Name: "t", Partitions: make([]Partition, 4)}
	var b chunkBuilder
	b.add(&encoded.Record{Position: 7, Partition: 3, Time: 1000, Body: encoded.Body("\x00value")})
	b.add(&encoded.Record{Position: 300, Time: 1000, Body: encoded.Body("\x00")})
	f.Add(b.data)
	f.Add(b.data[:len(b.data)-1])
	f.Add([]byte("\x02\x05\x00\x00\x02\x00v\x00\x07\x03"))
	f.Add([]byte("\x01\x00\x01\x00\xff\xff\xff\xff\xff\xff\xff\xff\x7f"))
	f.Fuzz(func(t *testing.T, data []byte) {
		records, ok := parseChunk(nil, topic, data, new(blockBuffer))
		if !ok {
			return
		}
		var again chunkBuilder
		for i := range records {
			again.add(&records[i])
		}
		same := func(a, b encoded.Record) bool {
			return a.Position == b.Position && a.Partition == b.Partition && a.Time == b.Time && string(a.Body) == string(b.Body)
		}
		if copied, _ := parseChunk(nil, topic, again.data, nil); !slices.EqualFunc(copied, records, same) {
			t.Fatalf("%v came back as %v", records, copied)
		}
	})
}

func FuzzRun(f *testing.F) {
	f.Add((&run{positions: []api.Position{3, 900}, eventTimes: []int64{-5, 70}, firstOrdinal: 12, maxEventTime: 99}).encode(nil))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\x7f"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var refused error
		defer store.Catch(&refused)
		r := decodeRun(data)
		again := decodeRun(r.encode(nil))
		if len(r.positions) > len(data) || !slices.Equal(again.positions, r.positions) ||
			!slices.Equal(again.ordinals, r.ordinals) || !slices.Equal(again.eventTimes, r.eventTimes) {
			t.Fatalf("%+v came back as %+v", r, again)
		}
	})
}
