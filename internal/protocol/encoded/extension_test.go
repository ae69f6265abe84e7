package encoded_test

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/testkit"
)

// Whatever headers a node accepts can be read, with or without an offset, and written back.
func FuzzHeaderList(f *testing.F) {
	for _, list := range [][]api.Header{
		{{Name: "b", Value: []byte("1")}, {Name: "a", Value: []byte{}}},
		{{Name: "a"}, {Name: "a", Value: []byte{0xff}}, {}},
		{{Name: "a", Value: []byte("1")}},
	} {
		f.Add(batchOf(&api.Commit{Records: []api.Draft{{Topic: "t", HeaderList: list, Value: []byte("v")}}}).Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		batch := encoded.Batch{Data: data}
		if batch.Check() != nil {
			return
		}
		testkit.Check(t, batch.Each(func(c *encoded.ParsedCommit) error {
			for _, d := range c.Records {
				r := (&encoded.Record{Body: d.Body}).Decode()
				with := (&encoded.Record{Body: d.Body.AppendWithOffset(nil, 300)}).Decode()
				if r.Offset = new(int64(300)); !reflect.DeepEqual(r, with) {
					t.Fatalf("%+v became %+v", r, with)
				}
				both := batchOf(&api.Commit{Records: []api.Draft{{Topic: "t", Headers: r.Headers, HeaderList: r.HeaderList}}})
				list := batchOf(&api.Commit{Records: []api.Draft{{Topic: "t", HeaderList: r.HeaderList}}})
				if testkit.Check(t, both.Check()); r.HeaderList != nil && !bytes.Equal(both.Data, list.Data) {
					t.Fatalf("%+v has two encodings", r)
				}
			}
			return nil
		}))
	})
}

func TestAnOffsetIsAddedToAnExtensionWhoseLengthIsPadded(t *testing.T) {
	// One null header named "a", and the value "v". The extension's length, 5, takes two bytes.
	body := encoded.Body{0x80, 0x85, 0, 1, 3, 0, 1, 'a', 'v'}
	var f encoded.Fields
	if with := body.AppendWithOffset(nil, 7); !with.Parse(&f) || string(f.Value) != "v" {
		t.Fatalf("%x became %x", body, with)
	}
}
