package jsonform_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/logd/logd/internal/jsonform"
)

func readDrafts(text string) (drafts []jsonform.Draft, fault *jsonform.Error) {
	r := jsonform.NewReader([]byte(text))
	fault = r.List(func(i int) *jsonform.Error {
		drafts = append(drafts, jsonform.Draft{})
		return drafts[i].Read(r)
	})
	if fault == nil {
		fault = r.End()
	}
	return drafts, fault
}

func TestAnErrorHasItsPathFieldAndCause(t *testing.T) {
	long := strings.Repeat("x", 200)
	for _, c := range []struct{ text, field, says string }{
		{`{}`, "", "expected a list, not an object"},
		{"[]\n1", "", "more follows the JSON document, which ends on line 1"},
		{`[{"value":1},{"tags":["a",true]}]`, "tags", "[1].tags[1]: expected a string, not true"},
		{`[{"headers":{"a":"1","\u0061":"2"}}]`, "headers", "[0].headers.a: it is given more than once"},
		{"[{\n\n\"value\":nul}]", "value", "[0].value: malformed JSON on line 3"},
		{`[{"key":"a`, "key", "[0].key: the JSON ends too soon"},
		{`[{"a b\n":1}]`, `"a b\n"`, `[0]."a b\n": unknown field`},
		{`[{"` + long + `":1}]`, `"` + long[:80] + `"`, "unknown field"},
		{`[{"value":` + strings.Repeat("[", 20_000), "value", "nested too deeply"},
	} {
		if _, fault := readDrafts(c.text); fault == nil || fault.Field != c.field || !strings.Contains(fault.Error(), c.says) {
			t.Errorf("%.60s: got %#v, want field %q and %q", c.text, fault, c.field, c.says)
		}
	}
}

func TestAValueIsReadAsWrittenAfterAByteOrderMark(t *testing.T) {
	const value = `{"a": 1.0, "a": "\u0041"}`
	got, fault := readDrafts("\ufeff" + `[{"key":"\u0041","type":null,"value": ` + value + ` }]`)
	if want := []jsonform.Draft{{Key: "A", Value: []byte(value), JSON: true}}; fault != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, fault)
	}
}

func TestADraftIsWrittenOnOneLineWithSortedHeaders(t *testing.T) {
	d := jsonform.Draft{Key: "a\nb", Headers: map[string]string{"b": "", "a": "1"}, Value: []byte("[1,\r\n \"\\n\"]"), JSON: true}
	if got, want := string(d.Append([]byte("x"))), `x{"key":"a\nb","headers":{"a":"1","b":""},"value":[1, "\n"]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEmptyListIsNextReadsNothing(t *testing.T) {
	for text, want := range map[string]bool{"[]": true, " [\n ]": true, "[[]]": false, `["]"]`: false, `"[]"`: false} {
		r := jsonform.NewReader([]byte(text))
		got := r.EmptyListIsNext()
		if raw, _ := r.Raw(); got != want || string(raw) != strings.TrimSpace(text) {
			t.Errorf("%q: got %v, and then read %q", text, got, raw)
		}
	}
}
