package input

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/unicode/norm"
)

// table reads CSV and TSV.
type table struct {
	rows *rowReader
	text *text
	opts Options

	// header is nil if the input has none.
	header     row
	headerLine int
	// labels has each column's name as a JSON string and a colon, or nil if it has no name.
	labels [][]byte
	// columns has the index of each field that the options name.
	columns map[string]int
	// width is the number of cells in the first record. Extra blank cells are accepted only
	// if every row has them. Otherwise a stray delimiter has shifted the row's cells.
	width int

	cells   row
	scratch []byte
	// notifiedRepeat is true once a repeated header has been reported.
	notifiedRepeat bool
}

func openTable(t *text, opts Options, byName Format) (source, error) {
	header, line, err := findHeader(t, &opts, byName)
	if err != nil {
		return nil, err
	}
	tb := &table{rows: header.rows, text: t, opts: opts, headerLine: line}
	names := opts.Columns
	if len(names) == 0 || opts.HeaderRow > 0 {
		tb.header = header.cells
	}
	if len(names) == 0 {
		names = header.cells[:header.cells.used()]
	}
	if err := tb.nameColumns(names); err != nil {
		return nil, err
	}
	return tb, nil
}

// normalizeName spells a column's name in lower case, with underscores for its spaces.
func normalizeName(name string) string {
	return strings.Join(strings.Fields(norm.NFC.String(strings.ToLower(name))), "_")
}

// nameColumns sets labels and columns from the names as they are written.
func (tb *table) nameColumns(written []string) error {
	stored, seen, changed := slices.Clone(written), map[string]int{}, -1
	for i, name := range written {
		if !tb.opts.KeepNames && len(tb.opts.Columns) == 0 {
			if stored[i] = normalizeName(name); stored[i] != name && changed < 0 {
				changed = i
			}
		}
		if stored[i] == "" {
			tb.labels = append(tb.labels, nil)
			stored[i] = unnamed(i)
		} else {
			label, _ := jsontext.AppendQuote(nil, stored[i]) // It is UTF-8.
			tb.labels = append(tb.labels, append(label, ':'))
		}
		if first, taken := seen[stored[i]]; taken {
			return lineErrorf(tb.headerLine, "columns %d and %d are both named %.40q; rename one, or name them all with --header-row %d --columns A,B,...",
				first+1, i+1, stored[i], tb.headerLine)
		}
		seen[stored[i]] = i
	}
	tb.columns = map[string]int{}
	for _, field := range tb.opts.fields() {
		column, exact := seen[field]
		if !exact {
			matches := func(name string) bool { return matchKey(name) == matchKey(field) }
			if column = slices.IndexFunc(stored, matches); column < 0 {
				return lineErrorf(tb.headerLine, "there is no column %q; the header has %s. If that is not the header, give --header-row or --columns", field, listNames(written))
			}
			if other := slices.IndexFunc(stored[column+1:], matches); other >= 0 {
				return lineErrorf(tb.headerLine, "%q may be the column %.40q or %.40q; spell it as one of them", field, stored[column], stored[column+1+other])
			}
		}
		tb.columns[field] = column
	}
	if changed >= 0 {
		tb.opts.Notify(fmt.Sprintf("Column names are stored in lower case and without spaces: %.40q as %.40q. --keep-names keeps them.", written[changed], stored[changed]))
	}
	return nil
}

func unnamed(column int) string { return fmt.Sprintf("column_%d", column+1) }

func (tb *table) next() (value []byte, line int, err error) {
	for {
		var n int
		line = tb.text.line
		if tb.cells, n, err = tb.rows.read(tb.text, 0); err != nil {
			if errors.Is(err, io.EOF) && tb.width == 0 {
				tb.opts.Notify(fmt.Sprintf("Line %d is read as a table's header, and no rows follow it.", tb.headerLine))
			}
			return nil, 0, err
		}
		switch tb.text.advance(n); {
		case tb.cells.used() == 0:
		case tb.repeatsHeader():
			if !tb.notifiedRepeat {
				tb.opts.Notify(fmt.Sprintf("Line %d repeats the header, so it and others like it are left out.", line))
			}
			tb.notifiedRepeat = true
		default:
			if err := tb.checkRow(line); err != nil {
				return nil, 0, err
			}
			return tb.value(), line, nil
		}
	}
}

// repeatsHeader reports whether the row is the header again, as in concatenated files.
func (tb *table) repeatsHeader() bool {
	return len(tb.labels) > 1 && slices.Equal(tb.cells, tb.header)
}

var totalsLabel = regexp.MustCompile(`(?i)^((grand )?totals?|sum):?$`)

func (tb *table) checkRow(line int) error {
	cells, columns := len(tb.cells), len(tb.labels)
	if tb.width == 0 {
		tb.width = cells
	}
	switch {
	case cells < columns && !tb.opts.PadRows:
		return badRecord(line, "it has %d of the %d cells that a row needs; to take the rest as empty, add --pad-rows", cells, columns)
	case tb.cells.used() > columns, cells > columns && cells != tb.width && cells != len(tb.header):
		return badRecord(line, "it has %d cells, for %d columns; put quotes around a cell that holds %q, or correct --delimiter or --header-row",
			cells, columns, tb.rows.delimiter)
	case !tb.opts.Verbatim && len(tb.cells[0]) <= len("grand totals:") && tb.cells.filled() < columns && totalsLabel.MatchString(tb.cells[0]):
		return badRecord(line, "it looks like a row of totals; to store it as a record, add --verbatim")
	}
	for len(tb.cells) < columns {
		tb.cells = append(tb.cells, "")
	}
	return nil
}

// value returns the current row as a JSON object. It leaves out an empty cell of an unnamed column.
func (tb *table) value() []byte {
	b := append(tb.scratch[:0], '{')
	for i, label := range tb.labels {
		if label == nil && len(tb.cells[i]) == 0 {
			continue
		} else if label == nil {
			label = fmt.Appendf(nil, "%q:", unnamed(i))
		}
		if len(b) > 1 {
			b = append(b, ',')
		}
		b, _ = jsontext.AppendQuote(append(b, label...), tb.cells[i]) // It is UTF-8.
	}
	tb.scratch = append(b, '}')
	return slices.Clone(tb.scratch)
}

func (tb *table) field(name string) (string, error) {
	cell := tb.cells[tb.columns[name]]
	if isBlank(cell) {
		return "", emptyFieldError{fmt.Errorf("the cell under %q is empty", name)}
	}
	return cell, nil
}
