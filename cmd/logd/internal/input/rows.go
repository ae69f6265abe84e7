package input

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// dialect is how a table's text divides into cells. Package encoding/csv would not
// do: it has no bound on a row, and does not say which cells were quoted.
type dialect struct {
	delimiter []byte
	quotes    bool
	// trim drops the spaces around a cell, outside its quotes.
	trim bool
}

// row is a row's cells. They may alias the text, and so last until it is next asked
// for more.
type row [][]byte

var (
	errShort      = errors.New("the row goes on")
	errAfterQuote = errors.New("text follows a closing quote")
	quote         = []byte(`"`)
)

// read parses the row at an offset into the text, and returns where the next begins.
// It reuses cells.
func (d *dialect) read(t *text, offset int, cells row) (_ row, next int, _ error) {
	if !t.need(offset + 1) {
		return nil, offset, t.err
	}
	for {
		cells, n, err := d.split(t.buf[offset:], t.ended(), cells[:0])
		const orPlain = "; if quotation marks are ordinary characters in this input, add --no-quotes"
		switch {
		case err == nil:
			return cells, offset + n, nil
		case errors.Is(err, errAfterQuote):
			return nil, offset, faultf(t.lineAt(offset), "cell %d goes on after its closing quote, on line %d; a quote within quotes is written twice"+orPlain,
				len(cells)+1, t.lineAt(offset+n))
		case t.ended():
			return nil, offset, faultf(t.lineAt(offset), "the quote that opens cell %d is never closed"+orPlain, len(cells)+1)
		case t.more(), t.ended():
		case errors.Is(t.err, errTooLong):
			return nil, offset, faultf(t.lineAt(offset), "the row goes on for more than %d MiB, perhaps for a quote that is never closed"+orPlain, maxTextBytes>>20)
		default:
			return nil, offset, t.err
		}
	}
}

// split parses the row that b begins with. Last says that nothing follows b.
func (d *dialect) split(b []byte, last bool, cells row) (_ row, n int, _ error) {
	i := len(b) - len(bytes.TrimPrefix(b, []byte(byteOrderMark)))
	for lineEnd := -1; ; i += len(d.delimiter) {
		var cell []byte
		start := d.skipSpaces(b, i)
		quoted := d.quotes && start < len(b) && b[start] == '"'
		if quoted {
			end := closingQuote(b, start+1)
			if end < 0 {
				return cells, 0, errShort
			}
			if cell, i = b[start+1:end], d.skipSpaces(b, end+1); bytes.Contains(cell, quote) {
				cell = bytes.ReplaceAll(cell, []byte(`""`), quote)
			}
		}
		if lineEnd < i {
			if lineEnd = i + len(firstLine(b[i:])); lineEnd == len(b) && !last {
				return cells, 0, errShort
			}
		}
		rest, _, more := bytes.Cut(b[i:lineEnd], d.delimiter)
		switch {
		case quoted && len(rest) > 0:
			return cells, i, errAfterQuote
		case quoted:
		case d.trim:
			cell = bytes.TrimSpace(rest)
		default:
			cell = rest
		}
		if cells, i = append(cells, cell), i+len(rest); !more {
			return cells, min(lineEnd+1, len(b)), nil
		}
	}
}

func (d *dialect) skipSpaces(b []byte, i int) int {
	for i < len(b) && b[i] == ' ' && d.delimiter[0] != ' ' {
		i++
	}
	return i
}

func closingQuote(b []byte, from int) int {
	for {
		i := bytes.IndexByte(b[from:], '"')
		if i < 0 {
			return -1
		}
		if from += i + 1; from == len(b) || b[from] != '"' {
			return from - 1
		}
		from++
	}
}

// readFilled is read, but passes over blank rows. It also returns where the row
// begins, and the cells are the caller's to keep.
func (d *dialect) readFilled(t *text, offset int) (cells row, start, next int, err error) {
	for next = offset; err == nil && cells.used() == 0; {
		start = next
		cells, next, err = d.read(t, start, cells)
	}
	for i := range cells {
		cells[i] = slices.Clone(cells[i])
	}
	return cells, start, next, err
}

func isBlank(cell []byte) bool { return len(bytes.TrimSpace(cell)) == 0 }

// used is the number of cells without the blank ones at the end.
func (r row) used() int {
	n := len(r)
	for n > 0 && isBlank(r[n-1]) {
		n--
	}
	return n
}

// filled is the number of cells that are not blank.
func (r row) filled() (n int) {
	for _, cell := range r {
		if !isBlank(cell) {
			n++
		}
	}
	return n
}

func (r row) strings() []string {
	texts := make([]string, len(r))
	for i, cell := range r {
		texts[i] = string(cell)
	}
	return texts
}

// isEnd reports whether err is only the end of the input.
func isEnd(err error) bool { return errors.Is(err, io.EOF) }
