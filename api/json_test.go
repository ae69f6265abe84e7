package api_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"github.com/logd/logd/api"
)

func respell[T json.Marshaler](text string) (string, error) {
	var v T
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		return "", err
	}
	data, err := v.MarshalJSON()
	return string(data), err
}

func TestJSONReadsWhatItWrites(t *testing.T) {
	for _, c := range []struct {
		respell func(string) (string, error)
		texts   []string
	}{
		{respell[api.Record], []string{
			`{"position":42,"topic":"a","partition":3,"time":"2026-01-05T10:00:00.123Z","key":"k","type":"t","tags":["x","y"],"headers":{"a":"1","b":""},"event_time":"1969-01-05T09:59:58Z","value":{"n":9007199254740993,"n":1.0,"s":"<&>\u0041"}}`,
		}},
		{respell[api.Draft], []string{
			`{"value":null}`, `{"value":""}`, `{"value_base64":""}`, `{"key":"k","tombstone":true}`,
			`{"topic":"t","partition":0,"value_base64":"AP8="}`,
		}},
		{respell[api.Start], []string{
			`null`, `"earliest"`, `"latest"`, `"none"`, `{"after":0}`, `{"from":7}`, `{"since":"2026-01-05T10:00:00Z","by":"event_time"}`,
		}},
	} {
		for _, text := range c.texts {
			if got, err := c.respell(text); err != nil || got != text {
				t.Errorf("%s came back as %s, %v", text, got, err)
			}
		}
	}
}

func TestBadJSONNamesItsField(t *testing.T) {
	for _, c := range []struct {
		respell     func(string) (string, error)
		text, field string
	}{
		{respell[api.Draft], `{}`, "value"},
		{respell[api.Draft], `{"tombstone":false}`, "value"},
		{respell[api.Draft], `{"value":null,"tombstone":true}`, "value"},
		{respell[api.Draft], `{"value":1,"value_base64":""}`, "value"},
		{respell[api.Draft], `{"value":1,"value":2}`, "value"},
		{respell[api.Draft], `{"value":1,"Key":"k"}`, "Key"},
		{respell[api.Draft], `{"value":1,"position":1}`, "position"},
		{respell[api.Draft], `{"value":1,"partition":-1}`, "partition"},
		{respell[api.Draft], `{"value":1,"headers":{"a":1}}`, "headers"},
		{respell[api.Draft], `{"value_base64":"!"}`, "value_base64"},
		{respell[api.Record], `{"value":1,"position":"1"}`, "position"},
		{respell[api.Start], `{"after":1,"from":1}`, "from"},
		{respell[api.Start], `{"after":1,"by":"time"}`, "by"},
		{respell[api.Start], `{"since":1767607200000}`, "since"},
	} {
		_, err := c.respell(c.text)
		if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != api.ErrInvalid || e.Field != c.field {
			t.Errorf("%s: got %#v, want invalid %s", c.text, err, c.field)
		}
	}
}

func TestARecordThatJSONWouldChangeIsRefused(t *testing.T) {
	for _, d := range []api.Draft{{JSON: true}, {JSON: true, Value: []byte(`1,"key":"k"`)}, {Type: "\xff"}, {Tags: []string{"\xff"}}} {
		if data, err := d.MarshalJSON(); !errors.Is(err, api.ErrInvalid) {
			t.Errorf("%+v gave %s, %v", d, data, err)
		}
	}
}

func TestARecordMayHaveFieldsOfALaterVersion(t *testing.T) {
	var r api.Record
	if err := json.Unmarshal([]byte(`{"schema":{"id":[1]},"position":3,"value":1}`), &r); err != nil || r.Position != 3 || string(r.Value) != "1" {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestALeaseMayBeItsBareToken(t *testing.T) {
	var got []api.Lease
	err := json.Unmarshal([]byte(`["a", {"lease":"b","to":4}]`), &got)
	if want := []api.Lease{{Token: "a"}, {Token: "b", To: 4}}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzDraft(f *testing.F) {
	f.Add(`{"key":"k","tags":["a"],"headers":{"a":"b"},"event_time":"5ms","value":[1, {"a":"\n"}]}`)
	f.Add(`{"partition":1,"value_base64":"AA=="}`)
	f.Add(`{"since":1.5,"by":"time"}`)
	f.Add(`{"position":1,"time":3,"tombstone":true}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, respell := range []func(string) (string, error){respell[api.Draft], respell[api.Record], respell[api.Start]} {
			if once, err := respell(text); err == nil {
				if twice, err := respell(once); err != nil || twice != once {
					t.Fatalf("%s, then %s, %v", once, twice, err)
				}
			}
		}
	})
}
