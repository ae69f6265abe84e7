package input

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"
)

const (
	byteOrderMark = "\ufeff"
	// blanks includes the byte order mark because concatenated files have one each.
	blanks = " \t\n" + byteOrderMark
)

var (
	newline = []byte("\n")
	// errTooLong means that the window is full. Each format turns it into a message,
	// since only the format knows where the record began.
	errTooLong = errors.New("too long")
)

// text is a sliding window on the input, as UTF-8 with "\n" for every kind of line end.
// The formats look ahead in it to find a header or the end of a record, and then advance
// it. It reads only when asked to, so a record from a slow pipe is never held back.
type text struct {
	// buf is the window, and line is the number of the line that it begins on.
	buf  []byte
	line int
	// err says why the window cannot grow. The text before a bad byte is delivered first.
	err error

	raw     *bufio.Reader
	decoded io.Reader
	// transcoded is true if the input is not UTF-8.
	transcoded bool
	// store is the array that buf is a part of.
	store []byte
	// afterCR is true if the last character was "\r", which a "\n" may complete.
	afterCR bool
}

func newText(src io.Reader, encodingName string) (*text, error) {
	decoder, legacy, err := newDecoder(encodingName)
	if err != nil {
		return nil, err
	}
	raw := bufio.NewReaderSize(src, readBytes)
	return &text{line: 1, raw: raw, decoded: transform.NewReader(raw, decoder), transcoded: legacy}, nil
}

// checkStart looks at the input's first bytes, and sets err if they are not those of text.
func (t *text) checkStart() {
	head, err := t.raw.Peek(2)
	if err != nil && (len(head) == 0 || !errors.Is(err, io.EOF)) {
		t.err = err
		return
	}
	head, _ = t.raw.Peek(t.raw.Buffered()) // It cannot fail.
	for _, format := range unreadableFormats {
		if bytes.HasPrefix(head, []byte(format.magic)) {
			t.err = lineErrorf(1, "the input is %s", format.advice)
		}
	}
	if bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff")) {
		t.transcoded = true
	}
}

// more makes buf longer and returns true, or sets err. Offsets into buf stay valid, but
// slices of it do not.
func (t *text) more() bool {
	had := len(t.buf)
	if had > maxTextBytes && t.err == nil {
		t.err = errTooLong
	}
	if t.err != nil {
		return false
	}
	t.buf = append(t.store[:0], t.buf...)
	// Block only for the first new character. Then take what has arrived already, apart
	// from a tail so short that it may be an incomplete character.
	for t.err == nil && (len(t.buf) == had || t.raw.Buffered() > utf8.UTFMax && len(t.buf) < had+readBytes) {
		t.decodeBlock()
	}
	t.store = t.buf
	return len(t.buf) > had
}

// decodeBlock appends the decoder's next output to buf. The room that it offers is more
// than the decoder fills at once, so a block never ends within a character.
func (t *text) decodeBlock() {
	t.buf = slices.Grow(t.buf, readBytes)
	block := t.buf[len(t.buf):cap(t.buf)]
	n, err := t.decoded.Read(block)
	damaged, problem := findDamage(block[:n], t.transcoded)
	if damaged >= 0 {
		n = damaged
	}
	t.buf = t.buf[:len(t.buf)+t.unifyLineEnds(block[:n])]
	switch {
	case damaged >= 0:
		t.err = t.errorAtEnd(problem)
	case errors.Is(err, encoding.ErrInvalidUTF8):
		t.err = t.errorAtEnd(notUTF8)
	case errors.Is(err, errIsUTF8):
		t.err = t.errorAtEnd(err.Error())
	default:
		t.err = err
	}
}

// errorAtEnd reports a problem with the character after the window.
func (t *text) errorAtEnd(problem string) error {
	const shownBytes = 20
	lineErr := lineErrorf(t.lineAt(len(t.buf)), "%s", problem)
	before := t.buf[max(len(t.buf)-shownBytes, bytes.LastIndexByte(t.buf, '\n')+1):]
	if len(before) > 0 {
		lineErr = lineErrorf(lineErr.Line, "after %#q, %s", bytes.ToValidUTF8(before, nil), problem)
	}
	return lineErr
}

// unifyLineEnds rewrites "\r\n" and "\r" as "\n" in place, and returns the new length.
func (t *text) unifyLineEnds(b []byte) (n int) {
	if !t.afterCR && bytes.IndexByte(b, '\r') < 0 {
		return len(b)
	}
	for _, c := range b {
		endsCRLF := c == '\n' && t.afterCR
		if t.afterCR = c == '\r'; t.afterCR {
			c = '\n'
		}
		if !endsCRLF {
			b[n] = c
			n++
		}
	}
	return n
}

// need grows buf to at least n bytes, and reports whether it could.
func (t *text) need(n int) bool {
	for len(t.buf) < n && t.more() {
	}
	return len(t.buf) >= n
}

// lineFrom returns the text from offset to the end of its line, with the "\n" if there is
// one. The error is io.EOF if no text is left.
func (t *text) lineFrom(offset int) ([]byte, error) {
	for searched := offset; ; {
		if i := bytes.IndexByte(t.buf[searched:], '\n'); i >= 0 {
			return t.buf[offset : searched+i+1], nil
		}
		if searched = len(t.buf); t.more() {
			continue
		}
		if t.ended() && offset < len(t.buf) {
			return t.buf[offset:], nil
		}
		return nil, t.err
	}
}

// buffered returns a copy of the window that cannot grow, so reading it never blocks.
func (t *text) buffered() *text { return &text{buf: t.buf, line: t.line, err: errTooLong} }

// ended reports whether buf reaches the end of the input.
func (t *text) ended() bool { return errors.Is(t.err, io.EOF) }

func (t *text) lineAt(offset int) int { return t.line + bytes.Count(t.buf[:offset], newline) }

func (t *text) advance(n int) { t.line, t.buf = t.lineAt(n), t.buf[n:] }

// skipBlanks advances to the next character that is not blank, and reports whether there is one.
func (t *text) skipBlanks() bool {
	if bytes.HasPrefix(t.buf, []byte("\n{")) { // This is nearly every call, and TrimLeft is slow beyond ASCII.
		t.line, t.buf = t.line+1, t.buf[1:]
		return true
	}
	for {
		if t.advance(len(t.buf) - len(bytes.TrimLeft(t.buf, blanks))); len(t.buf) > 0 {
			return true
		}
		if !t.more() {
			return false
		}
	}
}

// skipBlankLines advances to the start of a line that is not blank, and reports whether there is one.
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

// skipLine advances past the next line end, however far it is, and reports whether there is one.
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

func firstLine(b []byte) []byte {
	line, _, _ := bytes.Cut(b, newline)
	return line
}
