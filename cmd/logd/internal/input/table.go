package input

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/unicode/norm"
)

// table reads CSV and TSV.
type table struct {
	dialect
	text *text
	opts Options

	// header is nil if the input has none.
	header     row
	headerLine int
	// labels has each column's name as JSON, with its colon. It is nil for a column
	// without a name.
	labels [][]byte
	// columns finds the fields that are asked for.
	columns map[string]int
	// width is the number of cells in the first record. Blank ones beyond the columns
	// are harmless only if every row has them: else a stray delimiter has shifted a row.
	width int

	cells    row
	scratch  []byte
	repeated bool
}

func openTable(t *text, opts Options, named Format) (source, error) {
	header, line, err := findHeader(t, &opts, named)
	if err != nil {
		return nil, err
	}
	tb := &table{dialect: header.dialect, text: t, opts: opts, headerLine: line}
	names := opts.Columns
	if len(names) == 0 || opts.HeaderRow > 0 {
		tb.header = header.cells
	}
	if len(names) == 0 {
		names = header.cells[:header.cells.used()].strings()
	}
	if err := tb.nameColumns(names); err != nil {
		return nil, err
	}
	return tb, nil
}

// tidy spells a column's name in lower case, with underscores for its spaces.
func tidy(name string) string {
	return strings.Join(strings.Fields(norm.NFC.String(strings.ToLower(name))), "_")
}

func (tb *table) nameColumns(written []string) error {
	stored, seen, changed := slices.Clone(written), map[string]int{}, -1
	for i, name := range written {
		if !tb.opts.KeepNames && len(tb.opts.Columns) == 0 {
			if stored[i] = tidy(name); stored[i] != name && changed < 0 {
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
			return faultf(tb.headerLine, "columns %d and %d are both named %.40q; rename one, or name them all with --header-row %d --columns A,B,...",
				first+1, i+1, stored[i], tb.headerLine)
		}
		seen[stored[i]] = i
	}
	tb.columns = map[string]int{}
	for _, field := range tb.opts.fields() {
		column, exact := seen[field]
		if !exact {
			matches := func(name string) bool { return fold(name) == fold(field) }
			if column = slices.IndexFunc(stored, matches); column < 0 {
				return faultf(tb.headerLine, "there is no column %q; the header has %s. If that is not the header, give --header-row or --columns", field, listNames(written))
			}
			if other := slices.IndexFunc(stored[column+1:], matches); other >= 0 {
				return faultf(tb.headerLine, "%q may be the column %.40q or %.40q; spell it as one of them", field, stored[column], stored[column+1+other])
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
		if tb.cells, n, err = tb.read(tb.text, 0, tb.cells); err != nil {
			if isEnd(err) && tb.width == 0 {
				tb.opts.Notify(fmt.Sprintf("Line %d is read as a table's header, and no rows follow it.", tb.headerLine))
			}
			return nil, 0, err
		}
		switch tb.text.advance(n); {
		case tb.cells.used() == 0:
		case tb.repeatsHeader():
			if !tb.repeated {
				tb.opts.Notify(fmt.Sprintf("Line %d repeats the header, so it and others like it are left out.", line))
			}
			tb.repeated = true
		default:
			if err := tb.checkRow(line); err != nil {
				return nil, 0, err
			}
			return tb.value(), line, nil
		}
	}
}

// repeatsHeader finds the seams of files that were joined.
func (tb *table) repeatsHeader() bool {
	return len(tb.labels) > 1 && slices.EqualFunc(tb.cells, tb.header, bytes.Equal)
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
			cells, columns, tb.delimiter)
	case !tb.opts.Verbatim && len(tb.cells[0]) <= len("grand totals:") && tb.cells.filled() < columns && totalsLabel.Match(tb.cells[0]):
		return badRecord(line, "it looks like a row of totals; to store it as a record, add --verbatim")
	}
	for len(tb.cells) < columns {
		tb.cells = append(tb.cells, nil)
	}
	return nil
}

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
		return "", absent{fmt.Errorf("the cell under %q is empty", name)}
	}
	return string(cell), nil
}
