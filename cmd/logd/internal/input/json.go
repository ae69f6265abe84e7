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

// jsonSource reads a sequence of JSON values, or the elements of arrays.
type jsonSource struct {
	text *text
	// format is "" while an array is only allowed as the whole of the input.
	format Format
	place  place
	begun  bool
	// broken says that the text begins with a line that was not JSON.
	broken bool
	value  []byte

	in      bytes.Buffer
	decoder jsontext.Decoder
}

type place int

const (
	outside place = iota
	arrayStart
	afterElement
	afterComma
	afterArray
)

const whichArrays = "--format json makes a record of each element of an array, and --format ndjson of each whole array"

var repeatsAllowed = []jsontext.Options{jsontext.AllowDuplicateNames(true)}

// openJSON decides what an array at the start stands for. Named is the format of
// the file's extension.
func openJSON(t *text, named Format) (source, error) {
	j := &jsonSource{text: t}
	if t.skipBlanks(); t.buf[0] != '[' {
		if named == NDJSON {
			j.format = NDJSON
		}
		return j, nil
	}
	for len(bytes.TrimLeft(t.buf[1:], blanks)) == 0 && t.more() {
	}
	first := bytes.TrimLeft(t.buf[1:], blanks)
	objects := len(first) == 0 || first[0] == '{' || first[0] == ']'
	n, err := j.measure()
	several := err == nil && bytes.HasPrefix(bytes.TrimLeft(t.buf[n:], blanks), []byte("["))
	switch {
	case named == NDJSON && !objects:
		j.format = NDJSON
	case several, !objects && named != JSON:
		return nil, faultf(t.line, "the array may be one record or many: %s", whichArrays)
	}
	return j, nil
}

func (j *jsonSource) next() (value []byte, line int, err error) {
	t := j.text
	if j.broken {
		j.broken = false
		t.skipLine()
	}
	if err := j.seekValue(); err != nil {
		return nil, 0, err
	}
	line = t.line
	n, err := j.measure()
	// What follows a value may spoil it. Only an object in an array is sure without.
	for errors.Is(err, io.ErrUnexpectedEOF) || err == nil && j.follower(n) == 0 && (j.place == outside || t.buf[0] != '{') {
		if !t.more() && !t.ended() {
			return nil, 0, j.cutOff()
		}
		if n, err = j.measure(); t.ended() {
			break
		}
	}
	if err == nil {
		err = j.checkFollower(n)
	}
	if err != nil {
		return nil, 0, j.malformed(err)
	}
	value, depth := compact(t.buf[:n])
	t.advance(n)
	if j.value = value; j.place != outside {
		j.place = afterElement
	}
	if depth > api.MaxJSONDepth {
		return nil, 0, badRecord(line, "the JSON is nested %d deep, and the limit is %d", depth, api.MaxJSONDepth)
	}
	return value, line, nil
}

// seekValue passes the brackets and commas of the arrays that hold records.
func (j *jsonSource) seekValue() error {
	for t := j.text; ; t.advance(1) {
		if !t.skipBlanks() {
			if t.ended() && j.place != outside && j.place != afterArray {
				return faultf(t.line, "the input ends before its array does, so it may have been cut short")
			}
			return t.err
		}
		c, begun := t.buf[0], j.begun
		switch j.begun = true; {
		case j.place == afterArray, j.place == outside && c == '[' && j.format == "" && begun:
			return faultf(t.line, "an array is not the whole of the input: %s", whichArrays)
		case j.place == outside && c == '[' && j.format != NDJSON:
			j.place = arrayStart
		case j.place != outside && c == ']':
			if j.place = afterArray; j.format == JSON {
				j.place = outside
			}
		case j.place == afterElement && c == ',':
			j.place = afterComma
		case j.place == afterElement:
			return faultf(t.line, "a comma is missing before %.20q", firstLine(t.buf))
		default:
			return nil
		}
	}
}

// measure checks the value that the text begins with, and returns its length.
func (j *jsonSource) measure() (int, error) {
	j.in = *bytes.NewBuffer(j.text.buf) // The decoder reads a bytes.Buffer in place.
	j.decoder.Reset(&j.in, repeatsAllowed...)
	value, err := j.decoder.ReadValue()
	return len(value), err
}

// follower returns the first byte from offset on that is no space, or 0.
func (j *jsonSource) follower(offset int) byte {
	for _, c := range j.text.buf[offset:] {
		if c != ' ' && c != '\t' {
			return max(c, 1)
		}
	}
	return 0
}

// checkFollower keeps the first part of a bad line from passing for a record.
func (j *jsonSource) checkFollower(n int) error {
	buf := j.text.buf
	switch c := j.follower(n); {
	case c == 0, c == '\n', j.place != outside && (c == ',' || c == ']'):
	case j.place == outside && (buf[0] == '{' || buf[0] == '[') && (c == '{' || c == '[' || c == byteOrderMark[0]):
	default:
		return &jsontext.SyntacticError{ByteOffset: int64(n), Err: fmt.Errorf("%.20q follows the value", firstLine(buf[n:]))}
	}
	return nil
}

func (j *jsonSource) cutOff() error {
	if errors.Is(j.text.err, errTooLong) {
		return faultf(j.text.line, "the record goes on for more than %d MiB, and a value may have %d MiB; "+
			"if it wraps a list of records, take them out, like `jq -c '.items[]'`", maxTextBytes>>20, api.MaxValueBytes>>20)
	}
	return j.text.err
}

func (j *jsonSource) malformed(err error) error {
	t := j.text
	fault := faultf(t.line, "it is not JSON: %v", err)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); errors.Is(err, io.ErrUnexpectedEOF) {
		fault.Problem = "the input ends before the JSON that begins here does"
	} else if ok {
		offset := min(int(syntax.ByteOffset), len(t.buf))
		fault.Problem = fmt.Sprintf("it is not JSON: %v, at %.20q", syntax.Err, firstLine(t.buf[offset:]))
		if line := t.lineAt(offset); line != t.line {
			fault.Problem = fmt.Sprintf("the JSON that begins here breaks on line %d: %v", line, syntax.Err)
		}
	}
	// Only where each record has a line is it known where the next begins.
	j.broken = j.place == outside && len(bytes.Trim(firstLine(t.buf), "{[ \t")) > 0
	fault.Skippable = j.broken
	return fault
}

func firstLine(b []byte) []byte {
	line, _, _ := bytes.Cut(b, newline)
	return line
}

// compact copies valid JSON without the spaces between its tokens. Numbers, escapes
// and repeated names stay as they are.
func compact(src []byte) (dst []byte, deepest int) {
	dst = make([]byte, 0, len(src))
	from, depth := 0, 0
	for i := 0; i < len(src); i++ {
		switch src[i] {
		case '"':
			i += stringLength(src[i:]) - 1
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			depth--
		case ' ', '\t', '\n':
			dst, from = append(dst, src[from:i]...), i+1
		}
	}
	return append(dst, src[from:]...), deepest
}

// stringLength measures the valid JSON string that b begins with.
func stringLength(b []byte) int {
	for i := 1; ; i++ {
		switch b[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
}

// members calls visit with each member of value, which is valid and compact, if it
// is an object.
func members(value []byte, visit func(name, value []byte)) {
	if value[0] != '{' {
		return
	}
	for rest := value[1:]; len(rest) > 1; {
		start := stringLength(rest) + 1
		end := start
		for depth := 0; depth > 0 || rest[end] != ',' && rest[end] != '}'; end++ {
			switch rest[end] {
			case '"':
				end += stringLength(rest[end:]) - 1
			case '{', '[':
				depth++
			case '}', ']':
				depth--
			}
		}
		visit(unquote(rest[:start-1]), rest[start:end])
		rest = rest[end+1:]
	}
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // It has been checked.
	return text
}

// find calls found with each value at a dotted path. There can be several, since a
// name may be repeated, or have dots of its own.
func find(object []byte, path string, found func(value []byte)) {
	members(object, func(name, value []byte) {
		switch n := len(name); {
		case n > len(path) || path[:n] != string(name):
		case n == len(path):
			found(value)
		case path[n] == '.':
			find(value, path[n+1:], found)
		}
	})
}

func (j *jsonSource) field(path string) (string, error) {
	var value, other []byte
	find(j.value, path, func(v []byte) {
		if value == nil {
			value = v
		} else if !bytes.Equal(v, value) {
			other = v
		}
	})
	switch {
	case value == nil:
		return "", absent{missingField{j.value, path}}
	case other != nil:
		return "", fmt.Errorf("the field %q is there twice, as %#.40q and as %#.40q; remove one", path, value, other)
	case value[0] == 'n', string(value) == `""`:
		return "", absent{fmt.Errorf("the field %q is %s", path, value)}
	case value[0] == '{', value[0] == '[':
		return "", fmt.Errorf("the field %q is %#.40q; name one that holds text or a number", path, value)
	case value[0] == '"':
		return string(unquote(value)), nil
	}
	return string(value), nil
}

// missingField lists the fields at the last step of a path that the record has.
type missingField struct {
	record []byte
	path   string
}

func (m missingField) Error() string {
	object, where := m.record, "the record"
	for i := range len(m.path) {
		if m.path[i] == '.' {
			find(m.record, m.path[:i], func(value []byte) {
				if value[0] == '{' {
					object, where = value, m.path[:i]
				}
			})
		}
	}
	if object[0] != '{' {
		return fmt.Sprintf("there is no field %q, since %#.40q is not an object", m.path, object)
	}
	var names []string
	members(object, func(name, _ []byte) { names = append(names, string(name)) })
	return fmt.Sprintf("there is no field %q; %s has %s", m.path, where, listNames(names))
}

func listNames(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	var quoted []string
	for _, name := range names[:min(len(names), maxNamesShown)] {
		quoted = append(quoted, fmt.Sprintf("%.40q", name))
	}
	if more := len(names) - len(quoted); more > 0 {
		quoted = append(quoted, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(quoted, ", ")
}
