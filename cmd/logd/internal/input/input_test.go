package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/testkit"
)

type result struct {
	// records has a line for each: its key, type and event time if it has them, and its value.
	records []string
	lines   []int
	notes   string
	err     error
}

func (r result) String() string { return strings.Join(r.records, "\n") }

func readFrom(src io.Reader, opts Options) (got result) {
	opts.Notify = func(note string) { got.notes += note + "\n" }
	reader, err := NewReader(src, opts)
	for err == nil {
		var r Record
		if r, err = reader.Next(); err != nil {
			break
		}
		r.Topic = "t"
		if refusal := encoded.CheckCommit(&api.Commit{Records: []api.Draft{r.Draft}}); refusal != nil {
			panic(fmt.Sprintf("the cluster would refuse line %d: %v", r.Line, refusal))
		}
		parts := []string{r.Key, r.Type, "", string(r.Value)}
		if !r.EventTime.IsZero() {
			parts[2] = r.EventTime.Format(time.RFC3339Nano)
		}
		got.records = append(got.records, strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), " "))
		got.lines = append(got.lines, r.Line)
	}
	if !errors.Is(err, io.EOF) {
		got.err = err
	}
	return got
}

// read also checks that a small input which can be read reads the same a byte at a time.
func read(t *testing.T, text string, opts Options) result {
	t.Helper()
	got := readFrom(strings.NewReader(text), opts)
	if len(text) < 2000 && got.err == nil {
		if slow := readFrom(iotest.OneByteReader(strings.NewReader(text)), opts); slow.String() != got.String() || slow.err != nil || !slices.Equal(slow.lines, got.lines) {
			t.Errorf("%q read a byte at a time gives\n%s\n%v, %v\nand not\n%s\n%v", text, slow, slow.lines, slow.err, got, got.lines)
		}
	}
	return got
}

func encode(e encoding.Encoding, text string) string {
	return testkit.Must(e.NewEncoder().String(text))
}

var (
	utf16LE       = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	utf16BE       = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	markedUTF16LE = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	markedUTF16BE = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
)

// savedFile is a file's bytes, and the --encoding that is given for it.
type savedFile struct{ bytes, encoding string }

// savedForms returns text in each encoding and with each kind of line end.
func savedForms(text string) map[string]savedFile {
	all := map[string]savedFile{}
	for ends, lines := range map[string]string{
		"LF": text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "CR": strings.ReplaceAll(text, "\n", "\r"),
		"mixed ends": strings.Replace(text, "\n", "\r\n", 1), "no last end": strings.TrimSuffix(text, "\n"),
	} {
		for name, file := range map[string]savedFile{
			"UTF-8":                          {lines, ""},
			"UTF-8 with a mark":              {encode(unicode.UTF8BOM, lines), ""},
			"a mark that overrides the flag": {encode(unicode.UTF8BOM, lines), "windows-1251"},
			"Windows-1252":                   {encode(charmap.Windows1252, lines), "windows-1252"},
			"UTF-16LE":                       {encode(utf16LE, lines), "utf-16le"},
			"UTF-16BE":                       {encode(utf16BE, lines), "utf-16be"},
			"UTF-16LE with a mark":           {encode(markedUTF16LE, lines), ""},
			"UTF-16BE with a mark":           {encode(markedUTF16BE, lines), ""},
		} {
			all[name+", "+ends] = file
		}
	}
	return all
}

func TestATableGivesTheSameRecordsHoweverItWasSaved(t *testing.T) {
	const (
		header = "order_id,customer,total,placed\n"
		first  = "007,Zoë Müller,12.50 €,2025-03-14\n"
		second = "9007199254740993,\"Smith, \"\"Ann\"\"\nFlat 2\",,2025-03-04\n"
		clean  = header + first + second
	)
	values := []string{
		`{"order_id":"007","customer":"Zoë Müller","total":"12.50 €","placed":"2025-03-14"}`,
		`{"order_id":"9007199254740993","customer":"Smith, \"Ann\"\nFlat 2","total":"","placed":"2025-03-04"}`,
	}
	divided := func(by string) string { return strings.NewReplacer(", ", ", ", ",", by).Replace(clean) }
	for name, text := range map[string]string{
		"clean": clean, "semicolons": divided(";"), "tabs": divided("\t"), "bars": divided("|"), "spaces around cells": divided(" , "),
		"Excel's first line":   "sep=;\n" + divided(";"),
		"blank rows":           "\n,,,\n" + header + "\n" + first + "  \n,,,\n" + second + ",,,\n\n",
		"blank rows of ;":      ";;;\n" + divided(";") + ";;;\n",
		"a title":              "Orders\n" + clean,
		"a title in a sheet":   "Orders,,,\n,,,\n" + clean,
		"a title with a comma": "Orders, all regions\n" + clean,
		"a title above ;":      "Orders, by day, all regions, net\n" + divided(";"),
		"comments":             "# Exported: 2025-04-01\n# From: shop, north, east, west\n" + clean,
		"details":              "Exported:,2025-04-01,,\nShop:,North,,\n\n" + clean,
		"groups of columns":    "Who,,,When\n" + clean,
		"other names":          " Order ID ,CUSTOMER,\"Total \",Placed\n" + first + second,
		"an empty last column": strings.NewReplacer("placed\n", "placed,\n", "4\n", "4,\n").Replace(clean),
		"rows that end in ,":   strings.ReplaceAll(clean, "4\n", "4,\n"),
		"two files joined":     header + first + header + second,
	} {
		for form, saved := range savedForms(text) {
			if got := read(t, saved.bytes, Options{Encoding: saved.encoding}); got.err != nil || !slices.Equal(got.records, values) {
				t.Fatalf("%s, %s: got %v after\n%s", name, form, got.err, got)
			}
			want := "007 2025-03-14T00:00:00Z " + values[0] + "\n9007199254740993 2025-03-04T00:00:00Z " + values[1]
			if got := read(t, saved.bytes, Options{Encoding: saved.encoding, Key: "OrderID", EventTime: "placed"}); got.err != nil || got.String() != want {
				t.Fatalf("%s, %s, with fields: got %v after\n%s", name, form, got.err, got)
			}
		}
	}
}

func TestJSONGivesTheSameRecordsHoweverItWasSaved(t *testing.T) {
	const (
		first  = `{"id":9007199254740993,"user":{"name":"Zoë \"Z\" {[ ,"},"price":1.50}`
		second = `{"id":"Z\u00fcrich","user.name":false,"list":[1e400,{"id":2}],"id":"Z\u00fcrich"}`
		want   = `9007199254740993 Zoë "Z" {[ , ` + first + "\nZürich false " + second
	)
	pretty := strings.NewReplacer(`{"`, "{\n\t\"", `":`, `": `, `,"u`, ",\n  \"u", `},`, "\n},\n").Replace
	for name, text := range map[string]string{
		"lines":          first + "\n" + second + "\n",
		"blank lines":    "\n \t\n" + first + " \n\n " + second + "\n\n",
		"run together":   first + second,
		"pretty objects": pretty(first) + "\n" + pretty(second) + "\n",
		"an array":       "[" + first + "," + second + "]",
		"a pretty array": " [\n" + pretty(first) + "\n,\n" + pretty(second) + "\n]\n",
		"a last comma":   "[\n" + first + ",\n" + second + ",\n]\n",
	} {
		for form, saved := range savedForms(text) {
			for _, file := range []string{"", "a.json", "a.JSONL"} {
				if got := read(t, saved.bytes, Options{Encoding: saved.encoding, Name: file, Key: "id", Type: "user.name"}); got.err != nil || got.String() != want {
					t.Fatalf("%s, %s, in %q: got %v after\n%s", name, form, file, got.err, got)
				}
			}
		}
	}
}

func TestWhatIsReadAndWhatIsSaidAboutIt(t *testing.T) {
	for _, c := range []struct {
		text       string
		opts       Options
		want, note string
	}{
		{text: ""},
		{text: "\ufeff \n"},
		{text: "[]"},
		{text: "hello, world\n", opts: Options{KeepNames: true}, note: "Line 1 is read as a table's header, and no rows follow"},
		{text: "\ufeff{}\n\ufeff{}", want: "{}\n{}"},
		{text: "\ufeffa,b\n1,2\n\ufeffa,b\n3,4", want: `{"a":"1","b":"2"}` + "\n" + `{"a":"3","b":"4"}`, note: "Line 3 repeats the header"},
		{text: "[1,\n23]", opts: Options{Name: "a.json"}, want: "1\n23"},
		{text: "[1,2]\n[3]\n45", opts: Options{Name: "a.ndjson"}, want: "[1,2]\n[3]\n45"},
		{text: `{"id":1.50}`, opts: Options{Key: "id"}, want: `1.50 {"id":1.50}`},
		{text: `{"id":null}{}`, opts: Options{Key: "id", EventTime: "at", AllowEmpty: true}, want: `{"id":null}` + "\n{}"},
		{text: "[id],[b]\n1,2", opts: Options{Name: "a.csv"}, want: `{"[id]":"1","[b]":"2"}`},
		{text: "#,name\n1,5\" disk", want: `{"#":"1","name":"5\" disk"}`},
		{text: ",a,b\nx,y,z\nu,v,w", want: `{"column_1":"x","a":"y","b":"z"}` + "\n" + `{"column_1":"u","a":"v","b":"w"}`},
		{text: ",a,,b\n0,x,,y", want: `{"column_1":"0","a":"x","b":"y"}`},
		{text: "a,b\n\" x \", y ", want: `{"a":" x ","b":"y"}`},
		{text: "a,b\n x , y ", opts: Options{Verbatim: true}, want: `{"a":" x ","b":" y "}`},
		{text: "Order ID,Cafe\u0301\n1,2", want: `{"order_id":"1","café":"2"}`, note: `"Order ID" as "order_id"`},
		{text: "Order ID,b\n1,2", opts: Options{KeepNames: true, Key: "order-id"}, want: `1 {"Order ID":"1","b":"2"}`},
		{text: "a;b,c\n1,5;2,5", want: `{"a":"1,5","b,c":"2,5"}`},
		{text: "a\tb,c\n1\t2,5", opts: Options{Name: "a.tsv"}, want: `{"a":"1","b,c":"2,5"}`},
		{text: "a¦b\n1¦2", opts: Options{Delimiter: "¦"}, want: `{"a":"1","b":"2"}`},
		{text: "name\nAnn\n\nBob", opts: Options{Name: "a.CSV"}, want: `{"name":"Ann"}` + "\n" + `{"name":"Bob"}`},
		{text: "Guests\nname\nAnn", opts: Options{Key: "name"}, want: `Ann {"name":"Ann"}`, note: "The header is on line 2"},
		{text: "land,2024\nFI,3", opts: Options{Key: "land"}, want: `FI {"land":"FI","2024":"3"}`},
		{text: "a,b\n\ufffd,1", opts: Options{Encoding: "utf8"}, want: `{"a":"` + "\ufffd" + `","b":"1"}`},
		{text: "a,b,c\n \"x\ny \"  , 5\" \"z\" ,\"\" \n", want: `{"a":"x\ny ","b":"5\" \"z\"","c":""}`},
		{text: "a\tb\tc\n \" x\" \t\t y\" ", opts: Options{Verbatim: true}, want: `{"a":" x","b":"","c":" y\" "}`},
		{text: `{ "a" : "\u0041\/ <" , "a" : 1E2 }`, want: `{"a":"\u0041\/ <","a":1E2}`},
		{text: encode(markedUTF16BE, `{"a":"🙂"}`), want: `{"a":"🙂"}`},
		{text: encode(japanese.ShiftJIS, "a,b\n表示,ソ"), opts: Options{Encoding: "Shift_JIS"}, want: `{"a":"表示","b":"ソ"}`},
	} {
		got := read(t, c.text, c.opts)
		if got.err != nil || got.String() != c.want || !strings.Contains(got.notes, c.note) || c.note == "" && got.notes != "" {
			t.Errorf("%q: got %v after\n%s\n%s", c.text, got.err, got, got.notes)
		}
	}
}

func TestWhereTwoReadingsDifferItStopsAndNamesTheFlagThatSettlesIt(t *testing.T) {
	for _, c := range []struct {
		text, says string
		opts       Options
		settled    Options
		// want is the last record, once that is settled.
		want string
	}{
		{"a;b,c\n1;2,3", `line 1: its cells may be divided by "," or by ";"; say which with --delimiter`, Options{}, Options{Delimiter: ";"}, `{"a":"1","b,c":"2,3"}`},
		{"1,Ann\n2,Bob\n3,Cy", "--columns", Options{}, Options{Columns: []string{"id", "Name"}}, `{"id":"3","Name":"Cy"}`},
		{"land,2024\nFI,3", "line 1: it does not look like a header", Options{}, Options{HeaderRow: 1}, `{"land":"FI","2024":"3"}`},
		{"Shop,North\nBy,Ann\n\na,b,c\n1,2,3", "line 1: the header may be this line or line 4; say which with --header-row", Options{}, Options{HeaderRow: 4}, `{"a":"1","b":"2","c":"3"}`},
		{"a,b\nAnn,Rome,x\nBob,Oslo,y", "line 1: the header may be this line or line 2", Options{}, Options{HeaderRow: 1, Columns: []string{"a", "b", "c"}}, `{"a":"Bob","b":"Oslo","c":"y"}`},
		{"Guests, by age\nname,age\nAnn,9", "line 1: the header may be this line or line 2", Options{}, Options{HeaderRow: 2}, `{"name":"Ann","age":"9"}`},
		{"what,is\nname,Ann\nage,Ten", "line 1: the header may be", Options{Key: "name"}, Options{HeaderRow: 1}, `{"what":"age","is":"Ten"}`},
		{"\"Q1\" report\na,b\n1,2", "--header-row", Options{}, Options{HeaderRow: 2}, `{"a":"1","b":"2"}`},
		{"hello\nworld", "--format csv", Options{}, Options{Format: CSV}, `{"hello":"world"}`},
		{"1\n2", "--format ndjson", Options{}, Options{Format: NDJSON}, "2"},
		{"id,x, ID\n1,2,3", `line 1: columns 1 and 3 are both named "id"; rename one, or name them all with --header-row 1 --columns`, Options{}, Options{HeaderRow: 1, Columns: []string{"a", "b", "c"}}, `{"a":"1","b":"2","c":"3"}`},
		{"a_b,a-b\n1,2", `"ab" may be the column "a_b" or "a-b"`, Options{Key: "ab"}, Options{Key: "a-b"}, `2 {"a_b":"1","a-b":"2"}`},
		{"a,b,c\n1,2,3\n4,5", "line 3: it has 2 of the 3 cells that a row needs; to take the rest as empty, add --pad-rows", Options{}, Options{PadRows: true}, `{"a":"4","b":"5","c":""}`},
		{"a\tb\n\"Hi\" she said\t2", "line 2: cell 1 goes on after its closing quote", Options{}, Options{NoQuotes: true}, `{"a":"\"Hi\" she said","b":"2"}`},
		{"a,b,c\n1,2,3\nTotal,,3", "line 3: it looks like a row of totals; to store it as a record, add --verbatim", Options{}, Options{Verbatim: true}, `{"a":"Total","b":"","c":"3"}`},
		{"a,b\n9.0072E+15,2", "--verbatim", Options{Key: "a"}, Options{Key: "a", Verbatim: true}, `9.0072E+15 {"a":"9.0072E+15","b":"2"}`},
		{"[1,2]", "line 1: the array may be one record or many: --format", Options{}, Options{Format: NDJSON}, "[1,2]"},
		{"[{}]\n[{\"a\":1}]", "--format json", Options{}, Options{Format: JSON}, `{"a":1}`},
		{"{}\n[{\"a\":1}]", "line 2: an array is not the whole of the input", Options{}, Options{Format: NDJSON}, `[{"a":1}]`},
		{"a,b\n1,Zürich\n2,Z\xfcrich", "line 3: after `2,Z`, it is not UTF-8", Options{}, Options{Encoding: "windows-1252", Skip: 1}, `{"a":"2","b":"Zürich"}`},
		{"a,b\n1,Z\xfcrich", "like --encoding windows-1252", Options{}, Options{Encoding: "latin1"}, `{"a":"1","b":"Zürich"}`},
		{"a,b\n1,Zürich", "line 2: after `1,Z`, it is valid UTF-8, which this --encoding would garble", Options{Encoding: "latin1"}, Options{}, `{"a":"1","b":"Zürich"}`},
		{"a,b\n1,2\n", "line 1: it is valid UTF-8", Options{Name: "a.csv", Encoding: "utf-16le"}, Options{}, `{"a":"1","b":"2"}`},
		{encode(utf16LE, "a,b\n1,2"), "line 1: after `a`, it has a NUL character", Options{}, Options{Encoding: "utf-16le"}, `{"a":"1","b":"2"}`},
		{encode(utf16LE, `{"a":1}`), "--encoding utf-16le", Options{}, Options{Encoding: "utf-16"}, `{"a":1}`},
		{encode(utf16BE, "a,b\n1,2"), "line 1: it has a NUL character", Options{Encoding: "latin1"}, Options{Encoding: "utf-16be"}, `{"a":"1","b":"2"}`},
		{"a,b\n1,Zo\xc3\n", "--encoding", Options{}, Options{Encoding: "windows-1252"}, `{"a":"1","b":"ZoÃ"}`},
		{encode(charmap.Windows1251, "a,b\n1,Москва"), "--encoding", Options{}, Options{Encoding: "windows-1251"}, `{"a":"1","b":"Москва"}`},
	} {
		if got := read(t, c.text, c.opts); got.err == nil || !strings.Contains(got.err.Error(), c.says) {
			t.Errorf("%q: got %v after\n%s", c.text, got.err, got)
		}
		if got := read(t, c.text, c.settled); got.err != nil || !strings.HasSuffix(got.String(), c.want) {
			t.Errorf("%q, settled: got %v after\n%s", c.text, got.err, got)
		}
	}
}

func TestALateEncodingErrorNamesItsLineAndKeepsTheRecordsBeforeIt(t *testing.T) {
	const rows = readBytes / 2
	plain := "a,b\n" + strings.Repeat("1,x\n", rows)
	for _, file := range []savedFile{
		{plain + "2,\xfc\n", ""},
		{"\n" + strings.Repeat("{}\n", rows) + "{\"a\":\"\xfc\"}\n", ""},
		{plain + "2,ü\n", "windows-1252"},
		{encode(markedUTF16LE, plain+"2,x") + "y", ""},
	} {
		got := read(t, file.bytes, Options{Encoding: file.encoding})
		if lineErr, ok := errors.AsType[*LineError](got.err); !ok || lineErr.Line != rows+2 || len(got.records) != rows || lineErr.Skippable || !strings.Contains(lineErr.Problem, "--encoding") {
			t.Errorf("%q: got %v after %d records", file.bytes[len(file.bytes)-5:], got.err, len(got.records))
		}
	}
}

func TestCharactersSurviveTheEdgesOfEveryBuffer(t *testing.T) {
	cell := strings.Repeat("é表🙂x", readBytes/3)
	text := "a,b\r\n1,\"" + cell + "\r\n\"\r\n"
	for _, saved := range []string{text, encode(markedUTF16LE, text)} {
		if got := read(t, saved, Options{}); got.err != nil || got.String() != `{"a":"1","b":"`+cell+`\n"}` {
			t.Errorf("got %v after %.50q", got.err, got)
		}
	}
}

func TestABadLineIsNamedAndNothingOfItIsARecord(t *testing.T) {
	type bad struct {
		says      string
		skippable bool
	}
	check := func(before, after string, cases map[string]bad) {
		for line, want := range cases {
			text := before + line + "\r\n" + after
			got := read(t, text, Options{Key: "a.b"})
			lineErr, ok := errors.AsType[*LineError](got.err)
			if !ok || lineErr.Line != 4 || len(got.records) != 1 || !strings.Contains(lineErr.Problem, want.says) || lineErr.Skippable != want.skippable {
				t.Errorf("%.60q: got %d records, %#v", line, len(got.records), got.err)
			} else if rest := read(t, text, Options{Key: "a.b", Skip: 2}); want.skippable != (rest.err == nil && slices.Equal(rest.lines, []int{5})) {
				t.Errorf("%.60q, skipped: got %v after the lines %v", line, rest.err, rest.lines)
			}
		}
	}
	check("{\"a.b\":\r\n1}\r\n\r\n", `{"a.b":2}`, map[string]bad{
		`{"a":{"b":1}`:             {"breaks on line 5", true},
		`{"a.b":1}}`:               {`"}" follows the value`, true},
		`{"a.b":1 2}`:              {"not JSON", true},
		`{"a.b":NaN}`:              {`at "NaN}"`, true},
		`2025-03-14 started`:       {"follows the value", true},
		"id,\x1b[2J":               {`"id,\x1b[2J"`, true},
		`{`:                        {"breaks on line 5", false},
		`{"a.b":"\ud800"}`:         {"surrogate", true},
		`7`:                        {"is not an object", true},
		`{"a":{"c":1,"d":2}}`:      {`there is no field "a.b"; a has "c", "d"`, true},
		`{"a":null,"\u001b":1}`:    {`the record has "a", "\x1b"`, true},
		`{"a":{"b":null}}`:         {"is null", true},
		`{"a":{"b":""}}`:           {`is ""`, true},
		`{"a":{"b":[1]}}`:          {"text or a number", true},
		`{"a":{"b":1,"b":2}}`:      {"twice", true},
		`{"a":{"b":1},"a.b":2}`:    {"twice", true},
		"{\"c\":{\"d\":\"\xfc\"}}": {"not UTF-8", false},
		"{\"a.b\":\"\x81\"}":       {"not UTF-8", false},
		`{"a.b":"` + strings.Repeat("k", api.MaxKeyBytes+1) + `"}`:                    {"the limit is 1024", true},
		`{"a.b":1,"c":"` + strings.Repeat("v", api.MaxValueBytes) + `"}`:              {"a value may have", true},
		`{"a.b":1,"c":"` + strings.Repeat("v", 3*maxTextBytes) + `"}`:                 {"more than 4 MiB", false},
		`{"a.b":1,"c":` + strings.Repeat("[", 1000) + strings.Repeat("]", 1000) + `}`: {"nested 1001 deep", true},
	})
	check("[\r\n{\"a.b\":1},\r\n\r\n", `{"a.b":2}]`, map[string]bad{
		`{"a":1},`:            {"no field", true},
		`{"a.b":1,},`:         {"not JSON", false},
		`{"a.b":1} {"a.b":1}`: {"follows the value", false},
	})
	check("a.b,c,d\r\n1,\"x\r\ny\",\r\n", "2,y,z", map[string]bad{
		"1,Smith, Ann,z": {"it has 4 cells, for 3 columns", true},
		"1,Smith, Ann,":  {"it has 4 cells, for 3 columns", true},
		" ,y,z":          {`the cell under "a.b" is empty`, true},
		`1,"y,z`:         {"the quote that opens cell 2 is never closed", false},
		`1,"` + strings.Repeat("y\n", maxTextBytes): {"more than 4 MiB", false},
	})
}

func TestAnInputThatCannotBeReadSaysWhy(t *testing.T) {
	for _, c := range []struct {
		text, says string
		opts       Options
	}{
		{"[{},\n{}", "line 2: the input ends before its array does", Options{}},
		{"[{}\n{}]", "line 2: a comma is missing", Options{}},
		{"{}\n{\"a\":", "line 2: the input ends before the JSON", Options{}},
		{"```json\n{}\n```", "line 1: it is a Markdown code fence", Options{}},
		{"\x1f\x8b\x08\x00", "gzip -dc", Options{}},
		{"a,b\n1,Zo\xc3", "line 2: after `1,Zo`, it is not UTF-8", Options{}},
		{"\ufeffa,b\n1,\xfc\n", "line 2: after `1,`, it is not UTF-8", Options{}},
		{"a,b\n1,2\n" + encode(utf16LE, "3,4\n"), "line 3: after `3`, it has a NUL", Options{}},
		{"PK\x03\x04", "save the sheet as CSV", Options{}},
		{"\xff\xfe{\x00}\x00\n\x00{", "line 2: it has a character that is cut short", Options{}},
		{"\xff\xfe\n\x00\x00\xd8a\x00", "line 2: it has a character that is cut short", Options{}},
		{"a,b\n1,\x81 \n", "name another --encoding", Options{Encoding: "sjis"}},
		{"Report\na,b\n1,2", `line 2: there is no column "c"; the header has "a", "b"`, Options{Key: "c"}},
		{"a,b\n\n1,2", "line 2: there is nothing on it", Options{HeaderRow: 2}},
		{"a,b\n1,2", "line 9: there is nothing on it", Options{HeaderRow: 9}},
		{"{}{}", "--skip is 3, but the input has only 2", Options{Skip: 3}},
		{"", "--skip is 3, but the input has only 0", Options{Skip: 3}},
		{"", `--format is "xml"`, Options{Format: "xml"}},
		{"", `--encoding is "utf-9"`, Options{Encoding: "utf-9"}},
		{"", `--delimiter is ";;"`, Options{Delimiter: ";;"}},
		{"", `--time-zone is "Mars"`, Options{TimeZone: "Mars"}},
		{"", "do not go with --format json", Options{Format: JSON, HeaderRow: 1}},
	} {
		if got := read(t, c.text, c.opts); got.err == nil || !strings.Contains(got.err.Error(), c.says) {
			t.Errorf("%q: got %v after\n%s", c.text, got.err, got)
		}
	}
	for name, text := range map[string]string{"a.csv": "a,b\n1,2\n3,4", "a.json": "[1,2"} {
		got := readFrom(io.MultiReader(strings.NewReader(text), iotest.ErrReader(iotest.ErrTimeout)), Options{Name: name})
		if !errors.Is(got.err, iotest.ErrTimeout) || len(got.records) != 1 {
			t.Errorf("%q, then a failure: got %v after\n%s", text, got.err, got)
		}
	}
}

// idle is a pipe on which nothing more comes for now.
type idle struct{ asked bool }

func (i *idle) Read([]byte) (int, error) {
	i.asked = true
	return 0, io.EOF
}

func TestARecordIsReturnedWithoutWaitingForTheNext(t *testing.T) {
	for text, key := range map[string]string{
		"{}\n": "", "{\n\"a\":1}\n": "a", "[{\"a\":1}": "a", "{\"a\":\"ü\"}\r": "", "a,b\n1,ü\n": "", "a;b\r1;ü\r": "a", "Title\n\na,b\n1,2\n": "", "a\n1\n": "a",
	} {
		var pipe idle
		reader, _ := NewReader(io.MultiReader(strings.NewReader(text), &pipe), Options{Key: key})
		if _, err := reader.Next(); err != nil || pipe.asked {
			t.Errorf("%q: waited: %v, %v", text, pipe.asked, err)
		}
	}
}

func TestMemoryDoesNotGrowWithTheInput(t *testing.T) {
	filler := strings.Repeat("x", 4000)
	for start, record := range map[string]string{"": `{"a":"` + filler + `"}` + "\n", "[": `{"a":"` + filler + `"},`, "a,b\n": "1," + filler + "\n"} {
		const records = 2 * maxTextBytes / 4000
		reader, _ := NewReader(strings.NewReader(start+strings.Repeat(record, records)), Options{})
		for range records {
			if _, err := reader.Next(); err != nil {
				t.Fatal(err)
			}
		}
		if held := cap(reader.text.store); held > 4*readBytes {
			t.Errorf("%.10q: the reader holds %d bytes", start+record, held)
		}
	}
}

// FuzzReader checks that no input panics or gives a record that the cluster would
// refuse, and that a run which skips what another has read gives the rest.
func FuzzReader(f *testing.F) {
	for _, seed := range []string{
		`{"a":1,"t":"3/14/2025 5pm"}` + "\n" + `{"a":{"b":[2]},"t":1.5e9}`, `[{"a":"\u00fc"},{}]`, "T\n\na;t\n\"1\"\"\";2025-01-02 10:00+01\n2;\n", "\xff\xfea\x00,\x00t\x00\n\x001\x00,\x00", "a,t\n\xfc,\n",
	} {
		f.Add([]byte(seed), false)
		f.Add([]byte(seed), true)
	}
	f.Fuzz(func(t *testing.T, data []byte, fields bool) {
		opts := Options{AllowEmpty: true}
		if fields {
			opts.Key, opts.EventTime = "a", "t"
		}
		all := readFrom(bytes.NewReader(data), opts)
		opts.Skip = int64(len(all.records) / 2)
		rest := readFrom(iotest.OneByteReader(bytes.NewReader(data)), opts)
		if all.err == nil && (rest.err != nil || !slices.Equal(rest.records, all.records[opts.Skip:])) {
			t.Errorf("got %v after\n%s\nwhere the whole is\n%s", rest.err, rest, all)
		}
	})
}

// Parsing the row again for each such cell would take minutes.
func TestAWideRowOfLooselyQuotedCellsIsReadInOnePass(t *testing.T) {
	const repeats = 50_000
	text := testkit.Must(newText(strings.NewReader(strings.Repeat(" \"a\n \" , 5\" disk ,", repeats)+"end\n"), ""))
	cells, _, err := newRowReader(",", &Options{}).read(text, 0)
	if want := append(slices.Repeat(row{"a\n ", `5" disk`}, repeats), "end"); err != nil || !slices.Equal(cells, want) {
		t.Errorf("got %d cells, beginning %q, and %v", len(cells), cells[:min(len(cells), 2)], err)
	}
}

func BenchmarkReader(b *testing.B) {
	for name, text := range map[string]string{
		"ndjson": strings.Repeat(`{"id":1234567,"user":{"name":"Ann Smith","city":"Zürich"},"at":"2025-03-14T09:30:00Z"}`+"\n", 10_000),
		"csv":    "id,name,city,at\n" + strings.Repeat("1234567,\"Smith, Ann\",Zürich,2025-03-14 09:30:00\r\n", 10_000),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				reader, err := NewReader(strings.NewReader(text), Options{Key: "id", EventTime: "at"})
				for err == nil {
					_, err = reader.Next()
				}
				if !errors.Is(err, io.EOF) {
					b.Fatal(err)
				}
			}
		})
	}
}
