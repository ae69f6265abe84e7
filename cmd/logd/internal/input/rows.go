package input

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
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
	trim bool
	csv  *csv.Reader
	rowState
}

// rowState is the row that is being read. The size of the window bounds it.
type rowState struct {
	text *text
	// next is the offset in text of the first line that is not in row.
	next int
	// row is a copy of the row's lines so far, of which csv has read sent bytes.
	row  []byte
	sent int
	// quoted says which cells began with a quote. It is empty if the row has no quote.
	quoted []bool
	// inQuotes is true if row ends within a quoted cell.
	inQuotes bool
	// err says why a further line could not be had.
	err error
}

func newRowReader(delimiter string, opts *Options) *rowReader {
	r := &rowReader{delimiter: delimiter, quotes: !opts.NoQuotes, trim: !opts.Verbatim}
	r.csv = csv.NewReader(r)
	r.csv.Comma, _ = utf8.DecodeRuneInString(delimiter)
	r.csv.FieldsPerRecord, r.csv.ReuseRecord = -1, true
	return r
}

func (r *rowReader) addLine() {
	var line []byte
	if line, r.err = r.text.lineFrom(r.next); r.err != nil {
		return
	}
	r.next += len(line)
	if line = bytes.TrimSuffix(line, newline); len(r.row) == 0 {
		line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	}
	if r.quotes && bytes.IndexByte(line, '"') >= 0 {
		r.addQuotedLine(line)
	} else {
		r.row = append(r.row, line...)
	}
	r.row = append(r.row, '\n')
}

// addQuotedLine adds a line to the row, and corrects two harmless departures from RFC 4180:
// spaces outside a cell's quotes, and a quote within an unquoted cell, like 5" disk. The
// option LazyQuotes would not do, because it silently joins rows after a misplaced quote.
func (r *rowReader) addQuotedLine(line []byte) {
	for {
		if r.inQuotes {
			n := closingQuote(line) + 1
			if n == 0 {
				r.row = append(r.row, line...)
				return
			}
			r.row, line = append(r.row, line[:n]...), line[n:]
		}
		cell, rest, more := bytes.Cut(line, []byte(r.delimiter))
		switch unpadded := r.trimLeft(cell); {
		case r.inQuotes: // Only spaces may follow the closing quote. The csv.Reader refuses anything else.
			r.row, r.inQuotes = append(r.row, bytes.TrimRight(cell, " ")...), false
		case len(unpadded) > 0 && unpadded[0] == '"':
			r.row, r.quoted, r.inQuotes = append(r.row, '"'), append(r.quoted, true), true
			line = line[len(cell)-len(unpadded)+1:]
			continue
		case bytes.IndexByte(cell, '"') >= 0:
			r.row = fmt.Appendf(r.row, `"%s"`, bytes.ReplaceAll(cell, []byte(`"`), []byte(`""`)))
			r.quoted = append(r.quoted, false)
		default:
			r.row, r.quoted = append(r.row, cell...), append(r.quoted, false)
		}
		if !more {
			return
		}
		r.row, line = append(r.row, r.delimiter...), rest
	}
}

// trimLeft drops the padding that may come before a cell's opening quote.
func (r *rowReader) trimLeft(cell []byte) []byte {
	if r.trim && !unicode.IsSpace(r.csv.Comma) {
		return bytes.TrimLeftFunc(cell, unicode.IsSpace)
	}
	return bytes.TrimLeft(cell, " ")
}

// closingQuote returns the offset of the first quote that is not doubled, or -1.
func closingQuote(line []byte) int {
	for from := 0; ; {
		i := bytes.IndexByte(line[from:], '"')
		if i < 0 {
			return -1
		}
		if from += i + 2; from > len(line) || line[from-1] != '"' {
			return from - 2
		}
	}
}

// Read gives the csv.Reader one line at a time, so that it never reads past its row.
func (r *rowReader) Read(p []byte) (int, error) {
	if r.sent == len(r.row) {
		r.addLine()
	}
	n := copy(p, r.row[r.sent:])
	r.sent += n
	return n, r.err
}

// read parses the row at an offset into t, and returns the offset of the next row. The
// slice of cells is valid until the next call.
func (r *rowReader) read(t *text, offset int) (cells row, next int, err error) {
	r.rowState = rowState{text: t, next: offset, row: r.row[:0], quoted: r.quoted[:0]}
	r.addLine()
	switch {
	case r.err != nil:
		err = r.err
	case r.quotes && len(r.row) > 1: // A csv.Reader would skip an empty line, and wait for another.
		cells, err = r.csv.Read()
	default:
		cells = strings.Split(string(firstLine(r.row)), r.delimiter)
	}
	const orPlain = "; if quotation marks are ordinary characters in this input, add --no-quotes"
	switch {
	case errors.Is(r.err, errTooLong):
		return nil, offset, lineErrorf(t.lineAt(offset), "the row goes on for more than %d MiB, perhaps for a quote that is never closed"+orPlain, maxTextBytes>>20)
	case errors.Is(err, csv.ErrQuote) && errors.Is(r.err, io.EOF):
		return nil, offset, lineErrorf(t.lineAt(offset), "the quote that opens cell %d is never closed"+orPlain, len(cells)+1)
	case r.err != nil:
		return nil, offset, r.err
	case err != nil:
		return nil, offset, lineErrorf(t.lineAt(offset), "cell %d goes on after its closing quote, on line %d; a quote within quotes is written twice"+orPlain,
			len(cells)+1, t.lineAt(r.next-1))
	}
	for i, cell := range cells {
		if trimmed := strings.TrimSpace(cell); r.trim && len(trimmed) < len(cell) && (i >= len(r.quoted) || !r.quoted[i]) {
			cells[i] = trimmed
		}
	}
	return cells, r.next, nil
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
