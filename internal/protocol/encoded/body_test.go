package encoded_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

func TestFieldsOfALaterVersionAreSkippedAndNeverStored(t *testing.T) {
	const plain, later = "\x01\x01k\x02xyvalue", "\x81\x01k\x02xyvalue"
	var list encoded.Records
	list.Append(&encoded.Record{Position: 1, Topic: "t", Body: encoded.Body(later)})
	list, err := encoded.ParseRecords(list.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	if r := list.Decode()[0]; r.Key != "k" || string(r.Value) != "value" {
		t.Errorf("got %+v", r)
	}

	batch, err := encoded.EncodeCommit(nil, &api.Commit{Records: []api.Draft{{Topic: "t", Key: "k", Value: []byte("\x02xyvalue")}}})
	if err != nil {
		t.Fatal(err)
	}
	batch.Data = bytes.Replace(batch.Data, []byte(plain), []byte(later), 1)
	if err := batch.Check(); !errors.Is(err, api.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}
