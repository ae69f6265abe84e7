package input

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// row is the cells of one row of a table.
type row []string

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

// used returns the number of cells, not counting the blank ones at the end.
func (r row) used() int {
	n := len(r)
	for n > 0 && isBlank(r[n-1]) {
		n--
	}
	return n
}

// filled returns the number of cells that are not blank.
func (r row) filled() (n int) {
	for _, cell := range r {
		if !isBlank(cell) {
			n++
		}
	}
	return n
}

// rowReader parses rows with encoding/csv at any offset of a [text], so that the search
// for a header can try several delimiters on the same lines.
type rowReader struct {
	delimiter string
	quotes    bool
	// trim drops the spaces around a cell that is not quoted.
	trim   bool
	csv    *csv.Reader
	source rowSource
}

func newRowReader(delimiter string, opts *Options) *rowReader {
	r := &rowReader{delimiter: delimiter, quotes: !opts.NoQuotes, trim: !opts.Verbatim}
	r.csv = csv.NewReader(&r.source)
	r.csv.Comma, _ = utf8.DecodeRuneInString(delimiter)
	r.csv.FieldsPerRecord, r.csv.ReuseRecord = -1, true
	r.csv.TrimLeadingSpace = r.trim && !unicode.IsSpace(r.csv.Comma) // It would drop such a delimiter too.
	return r
}

// rowSource gives a csv.Reader one line at a time, so that it never reads past its row.
// The size of the window bounds the row.
type rowSource struct {
	text *text
	// next is the offset in text of the first line that is not in row.
	next int
	// row is a copy of the row's lines so far, of which sent bytes have been read.
	row  []byte
	sent int
	// err says why a further line could not be had.
	err error
}

func (s *rowSource) addLine() {
	var line []byte
	if line, s.err = s.text.lineFrom(s.next); s.err == nil {
		s.row = append(append(s.row, bytes.TrimSuffix(line, newline)...), '\n')
		s.next += len(line)
	}
}

func (s *rowSource) Read(p []byte) (int, error) {
	if s.sent == len(s.row) {
		s.addLine()
	}
	n := copy(p, s.row[s.sent:])
	s.sent += n
	return n, s.err
}

// read parses the row at an offset into t, and returns the offset of the next row. The
// slice of cells is valid until the next call.
func (r *rowReader) read(t *text, offset int) (cells row, next int, err error) {
	s := &r.source
	*s = rowSource{text: t, next: offset, row: s.row[:0]}
	s.addLine()
	s.row = bytes.TrimPrefix(s.row, []byte(byteOrderMark))
	switch {
	case s.err != nil:
		err = s.err
	case r.quotes && len(s.row) > 1: // A csv.Reader would skip an empty line, and wait for another.
		cells, err = r.csv.Read()
		for s.err == nil && r.fixQuoting(err) {
			s.sent = 0
			cells, err = r.csv.Read()
		}
	default:
		cells = strings.Split(string(firstLine(s.row)), r.delimiter)
	}
	const orPlain = "; if quotation marks are ordinary characters in this input, add --no-quotes"
	switch {
	case errors.Is(s.err, errTooLong):
		return nil, offset, lineErrorf(t.lineAt(offset), "the row goes on for more than %d MiB, perhaps for a quote that is never closed"+orPlain, maxTextBytes>>20)
	case errors.Is(err, csv.ErrQuote) && errors.Is(s.err, io.EOF):
		return nil, offset, lineErrorf(t.lineAt(offset), "the quote that opens cell %d is never closed"+orPlain, len(cells)+1)
	case s.err != nil:
		return nil, offset, s.err
	case err != nil:
		return nil, offset, lineErrorf(t.lineAt(offset), "cell %d goes on after its closing quote, on line %d; a quote within quotes is written twice"+orPlain,
			len(cells)+1, t.lineAt(s.next-1))
	}
	for i, cell := range cells {
		if trimmed := strings.TrimSpace(cell); r.trim && len(trimmed) < len(cell) && !r.isQuoted(i) {
			cells[i] = trimmed
		}
	}
	return cells, s.next, nil
}

// fixQuoting rewrites the place in the row that err points at, and returns true, if it
// is one of two harmless departures from RFC 4180: spaces outside a cell's quotes, or a
// quote within an unquoted cell, like 5" disk. The option LazyQuotes would not do,
// because it silently joins rows after a misplaced quote.
func (r *rowReader) fixQuoting(err error) bool {
	parse, ok := errors.AsType[*csv.ParseError](err)
	if !ok {
		return false
	}
	text, delimiter := r.source.row, []byte(r.delimiter)
	lineStart := bytes.LastIndexByte(text[:len(text)-1], '\n') + 1 // The error is in the last line read.
	quote := lineStart + parse.Column - 1
	after, _, _ := bytes.Cut(text[quote+1:len(text)-1], delimiter)
	end := quote + 1 + len(after)
	if errors.Is(err, csv.ErrQuote) {
		if len(after) == 0 || len(bytes.TrimLeft(after, " ")) > 0 {
			return false
		}
		r.source.row = slices.Delete(text, quote+1, end)
		return true
	}
	start := lineStart
	if i := bytes.LastIndex(text[lineStart:quote], delimiter); i >= 0 {
		start += i + len(delimiter)
	}
	if len(bytes.TrimLeft(text[start:quote], " ")) == 0 {
		r.source.row = slices.Delete(text, start, quote)
		return true
	}
	cell := string(text[start:end])
	if r.trim {
		cell = strings.TrimSpace(cell)
	}
	r.source.row = slices.Replace(text, start, end, []byte(`"`+strings.ReplaceAll(cell, `"`, `""`)+`"`)...)
	return true
}

// isQuoted reports whether a cell of the last row read was in quotes.
func (r *rowReader) isQuoted(cell int) bool {
	if !r.quotes {
		return false
	}
	text := r.source.row
	first, _ := r.csv.FieldPos(0)
	line, column := r.csv.FieldPos(cell)
	for range line - first {
		_, text, _ = bytes.Cut(text, newline)
	}
	return text[column-1] == '"'
}

// readNonBlank is like read, but skips blank rows. It also returns the offset at which the
// row begins, and the caller may keep the cells.
func (r *rowReader) readNonBlank(t *text, offset int) (cells row, start, next int, err error) {
	for next = offset; err == nil && cells.used() == 0; {
		start = next
		cells, next, err = r.read(t, start)
	}
	return slices.Clone(cells), start, next, err
}
