package input

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

const (
	byteOrderMark = "\ufeff"
	// blanks has the mark because files that were joined have one each.
	blanks = " \t\n" + byteOrderMark
)

var (
	newline = []byte("\n")
	// errTooLong is for the formats to explain, since they know where a record began.
	errTooLong = errors.New("too long")
)

// text is a window on the input, as UTF-8 with "\n" for every kind of line end. A
// format parses what is in buf, and if that ends too soon asks for more and parses
// it again. So nothing waits for bytes that it does not need.
type text struct {
	// buf begins on line number line.
	buf  []byte
	line int
	// err says why there is no more. The text before a fault is delivered first.
	err error

	src     io.Reader
	srcErr  error
	raw     []byte // read, and not yet decoded
	store   []byte // buf's array
	decoder *decoder
	afterCR bool
}

func newText(src io.Reader, encoding string, notify func(string)) (*text, error) {
	decoder, err := newDecoder(encoding, notify)
	return &text{src: src, line: 1, decoder: decoder}, err
}

// more makes buf longer, or else sets err. Offsets into buf stay valid, and slices
// of it do not.
func (t *text) more() bool {
	t.store = append(t.store[:0], t.buf...)
	t.buf = t.store
	for had := len(t.buf); t.err == nil; {
		if had > maxTextBytes || len(t.raw) > maxTextBytes {
			t.err = errTooLong
			break
		}
		ended := errors.Is(t.srcErr, io.EOF)
		decoded, used, err := t.decoder.decode(t.buf, t.raw, ended, t.line)
		t.raw = append(t.raw[:0], t.raw[used:]...)
		t.store = decoded[:had+t.unifyLineEnds(decoded[had:])]
		t.buf = t.store
		switch {
		case len(t.buf) > had:
			return true
		case used > 0:
		case err != nil:
			t.err = faultf(t.lineAt(had), "%v", err)
		case t.srcErr != nil:
			t.err = t.srcErr
		default:
			n := max(readBytes, had) // A long record is then parsed only a few times.
			t.raw = slices.Grow(t.raw, n)
			n, t.srcErr = t.src.Read(t.raw[len(t.raw):][:n])
			t.raw = t.raw[:len(t.raw)+n]
		}
	}
	return false
}

// unifyLineEnds works in place, and returns the new length.
func (t *text) unifyLineEnds(b []byte) (n int) {
	if !t.afterCR && bytes.IndexByte(b, '\r') < 0 {
		return len(b)
	}
	for _, c := range b {
		second := c == '\n' && t.afterCR
		if t.afterCR = c == '\r'; t.afterCR {
			c = '\n'
		}
		if !second {
			b[n] = c
			n++
		}
	}
	return n
}

// need reports whether buf could be made n bytes long.
func (t *text) need(n int) bool {
	for len(t.buf) < n && t.more() {
	}
	return len(t.buf) >= n
}

// ended reports whether buf is all that is left of a sound input.
func (t *text) ended() bool { return errors.Is(t.err, io.EOF) }

func (t *text) lineAt(offset int) int { return t.line + bytes.Count(t.buf[:offset], newline) }

func (t *text) advance(n int) { t.line, t.buf = t.lineAt(n), t.buf[n:] }

// skipBlanks reports whether anything follows them.
func (t *text) skipBlanks() bool {
	for {
		if len(t.buf) > 0 && t.buf[0] == '{' {
			return true
		}
		if t.advance(len(t.buf) - len(bytes.TrimLeft(t.buf, blanks))); len(t.buf) > 0 {
			return true
		}
		if !t.more() {
			return false
		}
	}
}

// skipBlankLines stops at the start of a line that is not blank, if there is one.
func (t *text) skipBlankLines() bool {
	for {
		blank := len(t.buf) - len(bytes.TrimLeft(t.buf, blanks))
		found := blank < len(t.buf)
		if t.advance(bytes.LastIndexByte(t.buf[:blank], '\n') + 1); found {
			return true
		}
		if !t.more() {
			return false
		}
	}
}

// skipLine drops the rest of a line, however long.
func (t *text) skipLine() bool {
	for {
		if i := bytes.IndexByte(t.buf, '\n'); i >= 0 {
			t.advance(i + 1)
			return true
		}
		if t.buf = nil; !t.more() {
			return false
		}
	}
}
