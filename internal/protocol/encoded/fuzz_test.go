package encoded_test

import (
	"bytes"
	"runtime"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/reads"
)

// hugeLength is 2^40 as a varint.
const hugeLength = "\x80\x80\x80\x80\x80\x20"

// addDamaged adds data, and data with each of its bytes made a huge length.
func addDamaged(f *testing.F, data []byte) {
	f.Add(data)
	for i := range data {
		f.Add(data[:i])
		f.Add(append(append(bytes.Clone(data[:i]), hugeLength...), data[i+1:]...))
	}
}

// checkAllocation fails if decode allocates out of all proportion to its input.
func checkAllocation(t *testing.T, input []byte, decode func()) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	decode()
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 4<<20+200*uint64(len(input)) {
		t.Fatalf("%d bytes of input took %d", len(input), used)
	}
}

// Whatever passes the check is stored, so it must also be readable as JSON.
func FuzzBatch(f *testing.F) {
	addDamaged(f, batchOf(fullCommit()).Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		var err error
		if checkAllocation(t, data, func() { err = encoded.Batch{Data: data}.Check() }); err != nil {
			if api.CodeOf(err) == "" {
				t.Fatalf("no code: %v", err)
			}
			return
		}
		err = encoded.Batch{Data: data}.Each(func(c *encoded.ParsedCommit) error {
			for _, d := range c.Records {
				stored := encoded.Record{Position: 1, Topic: d.Topic, Body: d.Body}
				text, err := stored.Decode().MarshalJSON()
				if err != nil {
					return err
				}
				if err := new(api.Record).UnmarshalJSON(text); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}

func FuzzRecords(f *testing.F) {
	var seed encoded.Records
	_ = batchOf(fullCommit()).Each(func(c *encoded.ParsedCommit) error {
		for i, d := range c.Records {
			seed.Append(&encoded.Record{Position: api.Position(i + 1), Topic: d.Topic, Time: 7, Body: d.Body})
		}
		return nil
	})
	addDamaged(f, seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		checkAllocation(t, data, func() {
			if list, err := encoded.ParseRecords(data); err == nil && len(list.Decode()) != list.Len() {
				t.Fatalf("decoded %d of %d records", len(list.Decode()), list.Len())
			}
		})
	})
}

// The payload is sealed here, since a fuzzer would never guess the checksum.
func FuzzCursor(f *testing.F) {
	seed := encoded.OpenToken(1, reads.Cursor{History: "h", Names: 1, Topics: 2, Position: 3, Began: 4, Reverse: true}.String())
	addDamaged(f, seed.Rest)
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, text := range []string{string(data), encoded.SealToken(1, data)} {
			checkAllocation(t, data, func() {
				if c, err := reads.ParseCursor(text); err == nil {
					if again, err := reads.ParseCursor(c.String()); err != nil || again != c {
						t.Fatalf("%+v came back as %+v, %v", c, again, err)
					}
				}
			})
		}
	})
}
