// Package input turns NDJSON, JSON, CSV and TSV into records, in constant memory.
//
// Make a [Reader] and call [Reader.Next] until it fails. If the input is ambiguous, Next
// returns a [*LineError] that names the flag of `logd append` that resolves it. What the
// Reader infers from the input, it reports to [Options.Notify].
//
// The input must be UTF-8, unless it has a byte order mark or [Options.Encoding] is set.
// Its bytes are decoded into a sliding window (text.go), from which json.go and table.go
// take records. header.go finds a table's header and delimiter, and times.go reads times.
package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/logd/logd/api"
)

// Record is a record of the input. Its Topic is not set.
type Record struct {
	api.Draft
	// Line is where it begins, counted from 1.
	Line int
}

// LineError is an error at a line of the input.
type LineError struct {
	Line    int
	Problem string
	// Skippable is true if only one record is bad. That record counts for [Options.Skip],
	// and Next may be called again.
	Skippable bool
	// Empty is true if [Options.AllowEmpty] would accept the record.
	Empty bool
}

func (f *LineError) Error() string { return fmt.Sprintf("line %d: %s", f.Line, f.Problem) }

func lineErrorf(line int, format string, args ...any) *LineError {
	return &LineError{Line: line, Problem: fmt.Sprintf(format, args...)}
}

func badRecord(line int, format string, args ...any) *LineError {
	return &LineError{Line: line, Problem: fmt.Sprintf(format, args...), Skippable: true}
}

// source reads the records of one format.
type source interface {
	// next moves to the next record, and returns its value as JSON, which the caller
	// may keep. It can be called again after a skippable error.
	next() (value []byte, line int, err error)
	// field returns the text of a field of that record, or an [emptyFieldError].
	field(name string) (string, error)
}

// emptyFieldError means that a field is missing, null or empty.
type emptyFieldError struct{ error }

// Reader reads records. It is for use by one goroutine.
type Reader struct {
	opts   Options
	text   *text
	source source
	times  *timeParser
	// skipped counts towards [Options.Skip].
	skipped int64
}

// NewReader fails if the options are wrong. It reads nothing yet.
func NewReader(r io.Reader, opts Options) (*Reader, error) {
	if opts.Notify == nil {
		opts.Notify = func(string) {}
	}
	if opts.Skipped == nil {
		opts.Skipped = func(Record) {}
	}
	text, err1 := newText(r, opts.Encoding)
	times, err2 := newTimeParser(opts)
	if err := errors.Join(opts.check(), err1, err2); err != nil {
		return nil, err
	}
	return &Reader{opts: opts, text: text, times: times}, nil
}

// Next returns the next record, which is within the limits of package api, as soon
// as its line has been read. The error is [io.EOF] at the end.
func (r *Reader) Next() (Record, error) {
	if r.source == nil {
		source, err := r.open()
		if err != nil {
			return Record{}, r.endedEarly(err)
		}
		r.source = source
	}
	for ; r.skipped < r.opts.Skip; r.skipped++ {
		record, err := r.read()
		if lineErr, _ := errors.AsType[*LineError](err); err != nil && (lineErr == nil || !lineErr.Skippable) {
			return Record{}, r.endedEarly(err)
		}
		r.opts.Skipped(record)
	}
	return r.read()
}

func (r *Reader) read() (Record, error) {
	value, line, err := r.source.next()
	if err != nil {
		return Record{}, err
	}
	if r.opts.Records {
		return wholeRecord(value, line)
	}
	record := Record{Draft: api.Draft{Value: value, JSON: true}, Line: line}
	if err := r.readFields(&record); err != nil {
		lineErr := badRecord(line, "%v", err)
		_, lineErr.Empty = errors.AsType[emptyFieldError](err)
		return Record{}, lineErr
	}
	return record, nil
}

// endedEarly replaces io.EOF with an error if the input has fewer records than are to be skipped.
func (r *Reader) endedEarly(err error) error {
	if errors.Is(err, io.EOF) && r.skipped < r.opts.Skip {
		return fmt.Errorf("--skip is %d, but the input has only %d records", r.opts.Skip, r.skipped)
	}
	return err
}

// open works out the format from the options, the name and the first characters.
func (r *Reader) open() (source, error) {
	r.text.checkStart()
	if !r.text.skipBlankLines() {
		return nil, r.text.err
	}
	first := bytes.TrimLeft(r.text.buf, blanks)[0]
	if fence := []byte("```"); first == fence[0] && r.text.need(len(fence)) && bytes.HasPrefix(r.text.buf, fence) {
		return nil, lineErrorf(r.text.line, "it is a Markdown code fence; remove it, and the one at the end")
	}
	byName := extensions[strings.ToLower(filepath.Ext(r.opts.Name))]
	switch format := r.opts.Format; {
	case format == JSON || format == NDJSON || r.opts.Records:
		return openJSON(r.text, &r.opts, byName)
	case format != "" || r.opts.describesTable():
	case first == '{', first == '[' && byName != CSV && byName != TSV, byName == JSON, byName == NDJSON:
		return openJSON(r.text, &r.opts, byName)
	}
	return openTable(r.text, r.opts, byName)
}

// rounded matches a long number as a spreadsheet shows it, like 9.0072E+15.
var rounded = regexp.MustCompile(`^\d[.,]\d+E\+\d\d$`)

func (r *Reader) readFields(record *Record) (err error) {
	if len(record.Value) > api.MaxValueBytes {
		return fmt.Errorf("the record has %d bytes, and a value may have %d", len(record.Value), api.MaxValueBytes)
	}
	if record.Key, err = r.field("--key", r.opts.Key, api.MaxKeyBytes); err != nil {
		return err
	}
	if _, table := r.source.(*table); table && !r.opts.Verbatim && strings.Contains(record.Key, "E+") && rounded.MatchString(record.Key) {
		return fmt.Errorf("the key %q looks like a long number that a spreadsheet has rounded; export the column as text, or keep it with --verbatim", record.Key)
	}
	if record.Type, err = r.field("--type", r.opts.Type, api.MaxTypeBytes); err != nil {
		return err
	}
	return r.readEventTime(record)
}

// field returns the text of the field that a flag names, or "" if the flag is not set.
func (r *Reader) field(flag, name string, limit int) (string, error) {
	if name == "" {
		return "", nil
	}
	text, err := r.source.field(name)
	switch _, missing := errors.AsType[emptyFieldError](err); {
	case missing && r.opts.AllowEmpty:
		return "", nil
	case err != nil:
		return "", fmt.Errorf("%s: %w", flag, err)
	case len(text) > limit:
		return "", fmt.Errorf("%s: %q has %d bytes, and the limit is %d", flag, name, len(text), limit)
	}
	return text, nil
}

func (r *Reader) readEventTime(record *Record) error {
	text, err := r.field("--event-time", r.opts.EventTime, maxTimeBytes)
	if text == "" {
		return err
	}
	record.EventTime, err = r.times.parse(text, record.Line)
	if errors.Is(err, errDateOrder) && r.opts.Again != nil {
		r.lookAheadForDateOrder()
		record.EventTime, err = r.times.parse(text, record.Line)
	}
	if err != nil {
		return fmt.Errorf("--event-time: %.60q %w", text, err)
	}
	return nil
}

// lookAheadForDateOrder reads the input a second time, until its dates allow only
// one order.
func (r *Reader) lookAheadForDateOrder() {
	opts := r.opts
	opts.Again, opts.Notify, opts.Skip = nil, nil, 0
	ahead, err := NewReader(r.opts.Again(), opts)
	r.opts.Again = nil
	for err == nil && len(ahead.times.orders) > 1 {
		_, err = ahead.Next()
		if lineErr, ok := errors.AsType[*LineError](err); ok && lineErr.Skippable {
			err = nil
		}
	}
	if ahead != nil && len(ahead.times.orders) == 1 {
		r.times.narrowOrders(ahead.times.orders, ahead.times.orderReason)
	}
}
