package demo

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	lines := []string{
		`{"a":{"b":"Z\u00fcrich"}}`, `{"a.b":"Zürich 🙂"}`, `{"a":{"b":9007199254740993}}`, `{"a":{"B":1,"b": 1.50 }}`, `{"a":{"b":false}}`,
	}
	const want = `["Zürich" "Zürich 🙂" "9007199254740993" "1.50" "false"]`
	plain := strings.Join(lines, "\n")
	files := map[string]string{
		"plain": plain, "CRLF": strings.Join(lines, "\r\n") + "\r\n", "CR": strings.Join(lines, "\r"),
		"blank lines": "\n " + strings.Join(lines, "\n \t\n") + "\n\n", "joined, with BOMs": "\ufeff" + strings.Join(lines, "\n\ufeff"),
	}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		for _, bom := range []unicode.BOMPolicy{unicode.UseBOM, unicode.IgnoreBOM} {
			files[fmt.Sprint("UTF-16 ", order, bom)], _ = unicode.UTF16(order, bom).NewEncoder().String(plain)
		}
	}
	for name, file := range files {
		records, err := Read(strings.NewReader(file), "a.b")
		var keys, values []string
		for _, r := range records {
			keys, values = append(keys, r.Key), append(values, string(r.Value))
		}
		if got := fmt.Sprintf("%q", keys); err != nil || got != want || strings.Join(values, "\n") != plain {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestABadLineIsNamedWithItsFault(t *testing.T) {
	for line, says := range map[string]string{
		`{"a":{"b":1}`:            "not one JSON object",
		`{"a":{"b":1}} {}`:        "not one JSON object",
		`[{"a":{"b":1}}]`:         "array",
		`{`:                       "several lines",
		"id,\x1b[2J":              `"id,\x1b[2J" is not a JSON object`,
		`{"a":{"c":1,"d":2}}`:     `no field "a.b"; a has ["c" "d"]`,
		`{"a":null,"\u001b":1}`:   `the line has ["\x1b" "a"]`,
		`{"a":{"b":null}}`:        "cannot be a key",
		`{"a":{"b":""}}`:          "cannot be a key",
		`{"a":{"b":[1]}}`:         "cannot be a key",
		"{\"a.b\":\"Z\xfcrich\"}": "UTF-8",
		`{"a.b":"\ud800"}`:        "surrogate",

		`{"a.b":"` + strings.Repeat("k", 1025) + `"}`:        "key",
		`{"a.b":1,"c":"` + strings.Repeat("v", 1<<20) + `"}`: "value",
	} {
		_, err := Read(strings.NewReader("{\"a.b\":1}\r\n\r\n"+line+"\r\n"), "a.b")
		if err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), says) {
			t.Errorf("%.40q: got %v", line, err)
		}
	}
	if _, err := Read(strings.NewReader("\ufeff\n"), "a"); err == nil {
		t.Error("an empty file passed")
	}
}
