package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/logd/logd/api"
)

// jsonSource reads a sequence of JSON values, or the elements of arrays. The decoder
// starts afresh at each record, so that reading can go on after a bad line.
type jsonSource struct {
	text *text
	// format is "" if neither the options nor the file's name settle what an array means.
	// An array is then allowed only as the whole of the input.
	format Format
	state  arrayState
	begun  bool
	// records is [Options.Records].
	records bool
	// badLine is true if the window begins with a line that was reported as not JSON.
	badLine bool

	in      textReader
	decoder jsontext.Decoder
	fields  jsonFields
}

// arrayState says where the window begins, relative to an array whose elements are records.
type arrayState int

const (
	outsideArray arrayState = iota
	beforeElement
	afterElement
	afterArray
)

const arrayAdvice = "--format json makes a record of each element of an array, and --format ndjson of each whole array"

// asWritten makes jsontext keep repeated names, and the spelling of strings.
var asWritten = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true)}

// textReader reads a [text] from the start of its window, without advancing it.
type textReader struct {
	text   *text
	offset int
}

func (r *textReader) Read(p []byte) (int, error) {
	// The decoder drops what it has read beyond its record, so give it little at a time.
	const maxBytes = 1024
	if !r.text.need(r.offset + 1) {
		return 0, r.text.err
	}
	n := copy(p[:min(len(p), maxBytes)], r.text.buf[r.offset:])
	r.offset += n
	return n, nil
}

// openJSON decides what an array at the start of the input means, unless the options say.
// byName is the format that the file's extension suggests.
func openJSON(t *text, opts *Options, byName Format) (source, error) {
	j := &jsonSource{text: t, format: opts.Format, records: opts.Records, fields: newJSONFields(opts.fields())}
	if j.format != "" {
		return j, nil
	}
	if t.skipBlanks(); t.buf[0] != '[' {
		if byName == NDJSON {
			j.format = NDJSON
		}
		return j, nil
	}
	for len(bytes.TrimLeft(t.buf[1:], blanks)) == 0 && t.more() {
	}
	first := bytes.TrimLeft(t.buf[1:], blanks)
	ofObjects := len(first) == 0 || first[0] == '{' || first[0] == ']'
	array, err := jsontext.NewDecoder(bytes.NewBuffer(t.buf), asWritten...).ReadValue()
	several := err == nil && bytes.HasPrefix(bytes.TrimLeft(t.buf[len(array):], blanks), []byte("["))
	switch {
	case byName == NDJSON && !ofObjects:
		j.format = NDJSON
	case several, !ofObjects && byName != JSON:
		return nil, lineErrorf(t.line, "the array may be one record or many: %s", arrayAdvice)
	}
	return j, nil
}

func (j *jsonSource) next() (value []byte, line int, err error) {
	t := j.text
	if j.badLine {
		j.badLine = false
		t.skipLine()
	}
	if err := j.seekRecord(); err != nil {
		return nil, 0, err
	}
	j.in = textReader{text: t}
	j.decoder.Reset(&j.in, asWritten...)
	err = j.fields.scan(&j.decoder)
	n := int(j.decoder.InputOffset())
	if err == nil {
		err = j.checkEnd(n)
	}
	if err != nil {
		return nil, 0, j.explain(err)
	}
	j.fields.record, line = t.buf[:n], t.line
	t.advance(n)
	if j.state != outsideArray {
		j.state = afterElement
	}
	value = bytes.Clone(j.fields.record)
	if j.records {
		return value, line, nil
	}
	if t.line > line || mayHaveSpacing(value) {
		_ = (*jsontext.Value)(&value).Format(asWritten...) // It has just been validated.
	}
	if depth := excessiveDepth(value); depth > 0 {
		return nil, 0, badRecord(line, "the JSON is nested %d deep, and the limit is %d", depth, api.MaxJSONDepth)
	}
	return value, line, nil
}

func (j *jsonSource) field(path string) (string, error) { return j.fields.text(path) }

// mayHaveSpacing reports whether one line of valid JSON may have spaces between its tokens.
// Such a space is next to punctuation. Most lines have none, and need no second parse.
func mayHaveSpacing(value []byte) bool {
	for rest := value; ; {
		i := bytes.IndexByte(rest, ' ')
		if i < 0 {
			return bytes.IndexByte(value, '\t') >= 0
		}
		if strings.IndexByte("{[,:", rest[i-1]) >= 0 || strings.IndexByte("}],: ", rest[i+1]) >= 0 {
			return true
		}
		rest = rest[i+1:]
	}
}

// excessiveDepth returns how deeply valid JSON is nested if that is over the limit, or else 0.
func excessiveDepth(value []byte) (depth int) {
	if len(value) <= api.MaxJSONDepth || bytes.Count(value, []byte("["))+bytes.Count(value, []byte("{")) <= api.MaxJSONDepth {
		return 0
	}
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(value), asWritten...); ; {
		if _, err := decoder.ReadToken(); err != nil {
			return depth
		}
		if decoder.StackDepth() > api.MaxJSONDepth {
			depth = max(depth, decoder.StackDepth())
		}
	}
}

// seekRecord advances to the next record, past the brackets and commas of an array of
// records. It allows a comma after the last element.
func (j *jsonSource) seekRecord() error {
	for t := j.text; ; t.advance(1) {
		if !t.skipBlanks() {
			if t.ended() && j.state != outsideArray && j.state != afterArray {
				return lineErrorf(t.line, "the input ends before its array does, so it may have been cut short")
			}
			return t.err
		}
		c, begun := t.buf[0], j.begun
		switch j.begun = true; {
		case j.state == afterArray, j.state == outsideArray && c == '[' && j.format == "" && begun:
			return lineErrorf(t.line, "an array is not the whole of the input: %s", arrayAdvice)
		case j.state == outsideArray && c == '[' && j.format != NDJSON, j.state == afterElement && c == ',':
			j.state = beforeElement
		case j.state != outsideArray && c == ']':
			if j.state = afterArray; j.format == JSON {
				j.state = outsideArray
			}
		case j.state == afterElement:
			return lineErrorf(t.line, "a comma is missing before %.20q", firstLine(t.buf))
		default:
			return nil
		}
	}
}

// checkEnd checks what follows a value of n bytes, so that the start of a bad line, like
// the number in "2025-03-14 started", is not taken for a record.
func (j *jsonSource) checkEnd(n int) error {
	t, inArray := j.text, j.state != outsideArray
	rest := bytes.TrimLeft(t.buf[n:], " \t")
	for ; len(rest) == 0; rest = bytes.TrimLeft(t.buf[n:], " \t") {
		// An object in an array is complete, and its comma may only come with the next one.
		if t.ended() || inArray && t.buf[0] == '{' {
			return nil
		}
		if !t.more() && !t.ended() {
			return t.err
		}
	}
	switch c := rest[0]; {
	case c == '\n', inArray && (c == ',' || c == ']'):
	case !inArray && (t.buf[0] == '{' || t.buf[0] == '[') && (c == '{' || c == '[' || c == byteOrderMark[0]):
	default:
		return &jsontext.SyntacticError{ByteOffset: int64(n), Err: fmt.Errorf("%.20q follows the value", firstLine(t.buf[n:]))}
	}
	return nil
}

// explain turns the failure to read the record at the start of the window into a message.
func (j *jsonSource) explain(err error) error {
	t := j.text
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, errTooLong):
		return lineErrorf(t.line, "the record goes on for more than %d MiB, and a value may have %d MiB; "+
			"if it wraps a list of records, take them out, like `jq -c '.items[]'`", maxTextBytes>>20, api.MaxValueBytes>>20)
	case !isSyntax, errors.Is(err, t.err): // The text could not be read or decoded.
		return t.err
	}
	offset := min(int(syntax.ByteOffset), len(t.buf))
	lineErr := lineErrorf(t.line, "it is not JSON: %v, at %.20q", syntax.Err, firstLine(t.buf[offset:]))
	if errors.Is(err, io.ErrUnexpectedEOF) {
		lineErr.Problem = "the input ends before the JSON that begins here does"
	} else if line := t.lineAt(offset); line != t.line {
		lineErr.Problem = fmt.Sprintf("the JSON that begins here breaks on line %d: %v", line, syntax.Err)
	}
	// The start of the next record is known only if each record has its own line.
	j.badLine = j.state == outsideArray && len(bytes.Trim(firstLine(t.buf), "{[ \t")) > 0
	lineErr.Skippable = j.badLine
	return lineErr
}
