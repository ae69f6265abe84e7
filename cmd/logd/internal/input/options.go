package input

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// readBytes is how much is read from the input at a time.
	readBytes = 64 << 10
	// maxTextBytes bounds the text of one record, and so the reader's memory. It leaves
	// room for the indentation of the largest value.
	maxTextBytes = 4 << 20
	// maxTitleRows is how far down a header is looked for.
	maxTitleRows = 30
	// maxTimeBytes is several times the longest spelling of a time.
	maxTimeBytes = 200
	// maxNamesShown bounds a list of fields in a message.
	maxNamesShown = 40
)

// Format is a way to divide text into records.
type Format string

const (
	// NDJSON makes a record of each JSON value, including an array.
	NDJSON Format = "ndjson"
	// JSON is the same, but makes a record of each element of an array.
	JSON Format = "json"
	// CSV and TSV make a JSON object of strings from each row.
	CSV Format = "csv"
	TSV Format = "tsv"
)

var extensions = map[string]Format{".ndjson": NDJSON, ".jsonl": NDJSON, ".json": JSON, ".csv": CSV, ".tsv": TSV, ".tab": TSV}

// The values that the options of the same names take.
var (
	Formats    = []string{string(NDJSON), string(JSON), string(CSV), string(TSV)}
	DateOrders = []string{"dmy", "mdy", "ymd"}
	TimeUnits  = []string{"s", "ms", "us", "ns", "excel"}
)

// Options says how to read. The zero value works everything out from the input.
type Options struct {
	// Name is the file's name, whose extension hints at the format.
	Name string
	// Again, if the input can be read twice, returns it from its start.
	Again func() io.Reader
	// Notify is called once for each thing that is inferred about the input.
	Notify func(note string)
	// Skip is the number of records to skip at the start.
	Skip int64
	// Skipped is called with each skipped record, or with an empty Record for a bad one.
	Skipped func(Record)

	// Key, Type and EventTime name fields, by dotted path or by column.
	Key, Type, EventTime string
	// AllowEmpty lets a record lack any of those.
	AllowEmpty bool
	// Records says that each JSON object is a whole record, and not only a value.
	Records bool

	Format Format
	// Encoding is a name from the WHATWG Encoding Standard. The default is UTF-8, and a
	// byte order mark overrides it.
	Encoding string

	// Delimiter is one character, or "tab".
	Delimiter string
	// HeaderRow is the line that names the columns.
	HeaderRow int
	// Columns gives the columns' names. If HeaderRow is not set too, every row is a record.
	Columns []string
	// PadRows takes the cells that a short row lacks as empty.
	PadRows bool
	// NoQuotes makes a quotation mark an ordinary character.
	NoQuotes bool
	// KeepNames stores the names of columns as they are spelled.
	KeepNames bool
	// Verbatim keeps the spaces around cells, rows that look like totals, and keys that
	// look rounded.
	Verbatim bool

	// DateOrder is one of [DateOrders].
	DateOrder string
	// TimeZone, a name or an offset, applies to times that have none. The default is UTC.
	TimeZone string
	// TimeUnit, one of [TimeUnits], applies to times that are numbers.
	TimeUnit string
}

func (o *Options) check() error {
	problems := []error{
		checkChoice("--format", string(o.Format), Formats),
		checkChoice("--date-order", o.DateOrder, DateOrders),
		checkChoice("--time-unit", o.TimeUnit, TimeUnits),
	}
	if d := o.delimiter(); d != "" && (utf8.RuneCountInString(d) != 1 || !utf8.ValidString(d) || strings.ContainsAny(d, "\"\r\n\x00\ufffd")) {
		problems = append(problems, fmt.Errorf(`--delimiter is %q; give one character, or "tab"`, d))
	}
	if o.Skip < 0 || o.HeaderRow < 0 {
		problems = append(problems, errors.New("--skip and --header-row cannot be negative"))
	}
	if (o.Format == JSON || o.Format == NDJSON) && o.describesTable() {
		problems = append(problems, fmt.Errorf("--delimiter, --header-row and --columns do not go with --format %s", o.Format))
	}
	if o.Records && (len(o.fields()) > 0 || o.describesTable() || o.Format == CSV || o.Format == TSV) {
		problems = append(problems, errors.New("--records reads JSON that has its own keys, types and event times; leave out the flags for those, and for tables"))
	}
	if slices.ContainsFunc(o.Columns, func(name string) bool { return !utf8.ValidString(name) }) {
		problems = append(problems, errors.New("--columns is not UTF-8"))
	}
	return errors.Join(problems...)
}

func checkChoice(flag, value string, choices []string) error {
	if value != "" && !slices.Contains(choices, value) {
		return fmt.Errorf("%s is %q; give one of %s", flag, value, strings.Join(choices, ", "))
	}
	return nil
}

func (o *Options) describesTable() bool {
	return o.Delimiter != "" || o.HeaderRow > 0 || len(o.Columns) > 0
}

// delimiter returns "" if the options leave it open.
func (o *Options) delimiter() string {
	if o.Delimiter == "tab" || o.Delimiter == `\t` || o.Delimiter == "" && o.Format == TSV {
		return "\t"
	}
	return o.Delimiter
}

// fields returns the names that Key, Type and EventTime give.
func (o *Options) fields() []string {
	return slices.DeleteFunc([]string{o.Key, o.Type, o.EventTime}, func(name string) bool { return name == "" })
}
