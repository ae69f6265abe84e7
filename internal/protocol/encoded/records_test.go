package encoded_test

import (
	"reflect"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/testkit"
)

func TestAParsedListOfRecordsCanBeExtendedAndReadInAnyOrder(t *testing.T) {
	want := []encoded.Record{
		{Position: 1 << 60, Topic: "a", Partition: 300, Time: 900, Body: encoded.Body("\x00one")},
		{Position: 7, Topic: "a", Time: 5, Body: encoded.Body("\x00")},
		{Position: 8, Topic: "b", Time: 5, Body: encoded.Body("\x01\x01kthree")},
		{Position: 9, Topic: "b", Time: 6, Body: encoded.Body("\x00four")},
	}
	var list encoded.Records
	for i := range want {
		list.Append(&want[i])
		list = testkit.Must(encoded.ParseRecords(list.Bytes()))
	}
	var got []encoded.Record
	for r := range list.All() {
		got = append(got, *r)
	}
	if !reflect.DeepEqual(got, want) || list.Len() != len(want) {
		t.Errorf("got %d records: %+v", list.Len(), got)
	}
	if _, err := encoded.ParseRecords(list.Bytes()[:len(list.Bytes())-1]); err == nil {
		t.Error("a truncated list was accepted")
	}
}

func TestOutcomesKeepTheirStoredBytes(t *testing.T) {
	const stored = "\x00\x05\x02" + "\x01\x03\x00" + "\x02\x20" + `{"code":"conflict","detail":"d"}`
	want := &encoded.Outcomes{Outcomes: []encoded.Outcome{
		{Committed: api.Committed{First: 5, Last: 7}},
		{Committed: api.Committed{First: 3, Last: 3, Replayed: true}},
		{Error: api.ErrConflict.Errorf("d")},
	}}
	if got := testkit.Must(encoded.AppendOutcomes(nil, want)); string(got) != stored {
		t.Errorf("got %q", got)
	}
	if got := testkit.Must(encoded.ParseOutcomes([]byte(stored))); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	for _, bad := range []string{"\x00\x05", "\x03\x00\x00", stored[:len(stored)-1]} {
		if _, err := encoded.ParseOutcomes([]byte(bad)); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestADamagedTokenDoesNotOpen(t *testing.T) {
	token := encoded.SealToken(1, []byte("payload"))
	if d := encoded.OpenToken(1, token); d.Bad || string(d.Rest) != "payload" {
		t.Fatalf("got %+v", d)
	}
	if !encoded.OpenToken(2, token).Bad {
		t.Error("it opened as another kind")
	}
	for i := range len(token) {
		if !encoded.OpenToken(1, token[:i]).Bad || token[i] != '_' && !encoded.OpenToken(1, token[:i]+"_"+token[i+1:]).Bad {
			t.Errorf("it opened with damage at %d", i)
		}
	}
}
