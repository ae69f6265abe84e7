package jsonform

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

const whitespace = " \t\r\n"

// Reader reads one or more JSON documents from memory, token by token. The bytes that it
// returns alias the input. It cannot be used after an error.
type Reader struct {
	// Decoder is exported so that a caller can leave part of the input to package json.
	Decoder *jsontext.Decoder
	src     []byte
}

// NewReader returns a reader of data. It skips a byte-order mark.
func NewReader(data []byte) *Reader {
	data = bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))
	// The decoder reads a bytes.Buffer in place. A record's value may repeat a
	// name, so the callers of Object check for duplicates themselves.
	return &Reader{src: data, Decoder: jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))}
}

// Peek returns the kind of the next token: one of `{}[]"0tfn`, or 0 at an error.
func (r *Reader) Peek() jsontext.Kind { return r.Decoder.PeekKind() }

// More reports whether anything but whitespace is left.
func (r *Reader) More() bool {
	return len(bytes.TrimLeft(r.src[r.Decoder.InputOffset():], whitespace)) > 0
}

// End returns an error unless only whitespace is left.
func (r *Reader) End() *Error {
	if r.More() {
		return &Error{Problem: fmt.Sprintf("more follows the JSON document, which ends on line %d", r.Line()), HasLine: true}
	}
	return nil
}

// Line returns the number of the line on which the last thing read ends.
func (r *Reader) Line() int { return r.line(r.Decoder.InputOffset()) }

func (r *Reader) line(offset int64) int {
	return 1 + bytes.Count(r.src[:min(offset, int64(len(r.src)))], []byte("\n"))
}

// decoderDepth is just below the nesting depth at which the decoder fails.
const decoderDepth = 9990

// Malformed turns a syntax error of the decoder into one that names the line.
func (r *Reader) Malformed(err error) *Error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case ok && strings.Count(string(syntax.JSONPointer), "/") > decoderDepth:
		return &Error{Problem: "the JSON is nested too deeply", TooDeep: true}
	case ok && errors.Is(err, jsontext.ErrDuplicateName):
		return Repeated().In(syntax.JSONPointer.LastToken())
	case !ok || errors.Is(err, io.ErrUnexpectedEOF):
		return Errorf("the JSON ends too soon")
	}
	return &Error{Problem: fmt.Sprintf("malformed JSON on line %d: %v", r.line(syntax.ByteOffset), syntax.Err), HasLine: true}
}

// Locate adds to e's path the first depth steps of the path to the last thing read.
func (r *Reader) Locate(e *Error, depth int) *Error {
	steps := slices.Collect(r.Decoder.StackPointer().Tokens())
	for i := min(depth, len(steps)); i > 0; i-- {
		if kind, length := r.Decoder.StackIndex(i); kind == '[' {
			e = e.At(int(length) - 1)
		} else {
			e = e.In(steps[i-1])
		}
	}
	return e
}

// EmptyListIsNext reports whether the next value is [], without reading it.
func (r *Reader) EmptyListIsNext() bool {
	if r.Peek() != '[' {
		return false
	}
	_, items, _ := bytes.Cut(r.src[r.Decoder.InputOffset():], []byte("["))
	return bytes.HasPrefix(bytes.TrimLeft(items, whitespace), []byte("]"))
}

// Raw reads any value, and returns it as it was written.
func (r *Reader) Raw() ([]byte, *Error) {
	v, err := r.Decoder.ReadValue()
	if err != nil {
		return nil, r.Malformed(err)
	}
	end := int(r.Decoder.InputOffset())
	return r.src[end-len(v) : end : end], nil
}

func (r *Reader) token() *Error {
	if _, err := r.Decoder.ReadToken(); err != nil {
		return r.Malformed(err)
	}
	return nil
}

// Expected reads a value of the wrong kind, and returns an error that names the right kind.
func (r *Reader) Expected(want string) *Error {
	raw, err := r.Raw()
	if err != nil {
		return err
	}
	return mismatch(want, raw)
}

func mismatch(want string, raw []byte) *Error {
	got := "a number"
	switch raw[0] {
	case '{':
		got = "an object"
	case '[':
		got = "a list"
	case '"':
		got = "a string"
	case 't', 'f', 'n':
		got = string(raw)
	}
	return Errorf("expected %s, not %s", want, got)
}

// Null reads a null if one is next, and reports whether it did.
func (r *Reader) Null() bool { return r.Peek() == 'n' && r.token() == nil }

// Object reads an object. It calls field with each name, and field must read the value.
func (r *Reader) Object(field func(name []byte) *Error) *Error {
	if r.Peek() != '{' {
		return r.Expected("an object")
	}
	if err := r.token(); err != nil {
		return err
	}
	for r.Peek() != '}' {
		name, err := r.text("a name")
		if err != nil {
			return err
		}
		if err := field(name); err != nil {
			return err.In(string(name))
		}
	}
	return r.token()
}

// List reads a list. It calls item with each index, and item must read the value.
func (r *Reader) List(item func(i int) *Error) *Error {
	if r.Peek() != '[' {
		return r.Expected("a list")
	}
	if err := r.token(); err != nil {
		return err
	}
	for i := 0; r.Peek() != ']'; i++ {
		if err := item(i); err != nil {
			return err.At(i)
		}
	}
	return r.token()
}

func (r *Reader) text(want string) ([]byte, *Error) {
	raw, err := r.Raw()
	switch {
	case err != nil:
		return nil, err
	case raw[0] != '"':
		return nil, mismatch(want, raw)
	case bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1], nil
	}
	text, _ := jsontext.AppendUnquote(nil, raw) // The decoder has checked it.
	return text, nil
}

// String reads a string.
func (r *Reader) String() (string, *Error) {
	text, err := r.text("a string")
	return string(text), err
}

// Bool reads true or false.
func (r *Reader) Bool() (bool, *Error) {
	kind := r.Peek()
	if kind != 't' && kind != 'f' {
		return false, r.Expected("true or false")
	}
	return kind == 't', r.token()
}

// Number reads a number, and returns it as it was written.
func (r *Reader) Number() (string, *Error) {
	if r.Peek() != '0' {
		return "", r.Expected("a number")
	}
	raw, err := r.Raw()
	return string(raw), err
}

// Uint reads a whole number from 0 to limit.
func (r *Reader) Uint(limit uint64) (uint64, *Error) {
	text, err := r.Number()
	if err != nil {
		return 0, err
	}
	return ParseUint(text, limit)
}

// Scalar reads a string, or a number as it was written.
func (r *Reader) Scalar(want string) (string, *Error) {
	if r.Peek() == '0' {
		return r.Number()
	}
	text, err := r.text(want)
	return string(text), err
}

// Time reads a string or a number that [ParseTime] takes.
func (r *Reader) Time() (time.Time, *Error) {
	text, err := r.Scalar("a time")
	if err != nil {
		return time.Time{}, err
	}
	return ParseTime(text)
}
