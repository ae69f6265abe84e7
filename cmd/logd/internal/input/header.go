package input

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// candidate is a row that may be the header, under the delimiter that suits it best.
type candidate struct {
	dialect
	cells row
	// start and end are offsets into the text.
	start, end int
	// below is the next row that is not blank, and gap says that a blank one is between.
	below row
	gap   bool
	// prose says that it is written as a comment or a sentence, and the row below is not.
	prose bool
	// rival is another delimiter that suits it as well.
	rival []byte
}

// headerSearch finds a table's header and delimiter. It reads no further than it
// must, which for a clean table is the first record, so that a slow pipe is not held up.
type headerSearch struct {
	text       *text
	opts       *Options
	delimiters []string
	// declared says that the input is known to be a table.
	declared bool
}

var (
	// excelDelimiter is the line by which a file tells Excel its delimiter.
	excelDelimiter = regexp.MustCompile(`^"?sep=([^"])"?\s*$`)
	// dataLike matches numbers, dates and times.
	dataLike = regexp.MustCompile(`^[-+$€£]?\d[-+\d.,:/ TZ]*%?$`)
)

// findHeader leaves the text at the first record. With Options.Columns and no
// HeaderRow, the candidate is that record.
func findHeader(t *text, opts *Options, named Format) (header candidate, line int, err error) {
	s := headerSearch{text: t, opts: opts, delimiters: []string{",", ";", "\t", "|"}}
	s.declared = named == CSV || named == TSV || opts.Format != "" || opts.describesTable()
	for !bytes.Contains(t.buf, newline) && t.more() {
	}
	if found := excelDelimiter.FindSubmatch(firstLine(t.buf)); found != nil {
		s.delimiters, s.declared = []string{string(found[1])}, true
		t.skipLine()
	}
	if d := opts.delimiter(); d != "" {
		s.delimiters = []string{d}
	} else if named == TSV && bytes.Contains(firstLine(t.buf), []byte("\t")) {
		s.delimiters = []string{"\t"}
	}

	for t.line < opts.HeaderRow && t.skipLine() {
	}
	if opts.HeaderRow > 0 || len(opts.Columns) > 0 {
		header, err = s.candidateAt(0)
	} else {
		header, err = s.search()
	}
	switch line = t.lineAt(header.start); {
	case opts.HeaderRow > 0 && (isEnd(err) || err == nil && line != opts.HeaderRow):
		return header, 0, faultf(opts.HeaderRow, "there is nothing on it, so it cannot be the --header-row")
	case err != nil:
		return header, 0, err
	case header.rival != nil:
		return header, 0, faultf(line, "its cells may be divided by %q or by %q; say which with --delimiter", header.delimiter, header.rival)
	case opts.HeaderRow > 0 || len(opts.Columns) == 0:
		t.advance(header.end)
	}
	return header, line, nil
}

// candidateAt reads the first row from an offset on that is not blank.
func (s *headerSearch) candidateAt(offset int) (best candidate, err error) {
	bestScore := -1
	var misquoted error
	for _, delimiter := range s.delimiters {
		c := candidate{dialect: dialect{delimiter: []byte(delimiter), quotes: !s.opts.NoQuotes, trim: !s.opts.Verbatim}}
		if c.cells, c.start, c.end, err = c.readFilled(s.text, offset); err != nil {
			misquoted = err
			continue
		}
		var belowStart, belowEnd int
		c.below, belowStart, belowEnd, _ = c.readFilled(s.text, c.end) // Its faults are found when it is read as a record.
		c.gap = belowStart > c.end
		own, next := s.text.buf[c.start:c.end], s.text.buf[belowStart:belowEnd]
		c.prose = bytes.HasPrefix(own, []byte("# ")) || delimiter == "," && bytes.Contains(own, []byte(", ")) && !bytes.Contains(next, []byte(", "))
		score := 0
		for i, evidence := range []bool{len(c.below) == len(c.cells), s.namesFields(c.cells), len(c.cells) > 1} {
			if evidence {
				score += 1 << i
			}
		}
		switch {
		case bestScore >= 0 && c.start < best.start: // To the best, this is a row of bare delimiters.
		case score > bestScore, c.start > best.start:
			best, bestScore = c, score
		case score == bestScore && len(c.cells) > 1:
			best.rival = c.delimiter
		}
	}
	if bestScore < 0 {
		return best, misquoted
	}
	return best, nil
}

// namesFields reports whether fields are asked for, and the row has them all.
func (s *headerSearch) namesFields(cells row) bool {
	fields := s.opts.fields()
	return len(fields) > 0 && !slices.ContainsFunc(fields, func(field string) bool {
		return !slices.ContainsFunc(cells, func(cell []byte) bool { return fold(string(cell)) == fold(field) })
	})
}

// search takes the first row that has the fields asked for, or else the first that
// looks like a header, provided that the rows above it look like titles.
func (s *headerSearch) search() (candidate, error) {
	var rows []candidate
	for offset := 0; len(rows) <= maxTitleRows; offset = rows[len(rows)-1].end {
		c, err := s.candidateAt(offset)
		if err != nil && len(rows) == 0 {
			if fault, ok := errors.AsType[*Fault](err); ok && !errors.Is(s.text.err, fault) {
				fault.Problem += ". If this is a title, give the --header-row"
			}
			return c, err
		} else if err != nil {
			break
		}
		rows = append(rows, c)
		if s.namesFields(c.cells) && c.below.used() <= len(c.cells) || len(s.opts.fields()) == 0 && c.looksLikeHeader(len(rows) == 1) {
			return s.accept(rows)
		}
	}
	if i := slices.IndexFunc(rows, func(c candidate) bool { return s.namesFields(c.cells) }); i >= 0 {
		return s.accept(rows[:i+1])
	}
	for i, c := range rows {
		if c.looksLikeHeader(i == 0) {
			return s.accept(rows[:i+1])
		}
	}
	first := rows[0]
	line := s.text.lineAt(first.start)
	wide := slices.ContainsFunc(rows, func(c candidate) bool { return len(c.cells) > 1 })
	switch {
	case !s.declared && !wide:
		return first, faultf(line, "%.40q begins neither JSON nor a table. For a table of one column, add --format csv; "+
			"for one with an unusual delimiter, --delimiter; for JSON that is not objects, --format ndjson", first.cells[0])
	case !first.cells.allNames() || len(first.cells) == 1 && (wide || first.gap && first.below != nil):
		return first, faultf(line, "it does not look like a header: %s. Give the header's line with --header-row or, if there is none, name the columns with --columns",
			listNames(first.cells.strings()))
	}
	return first, nil
}

func (c *candidate) looksLikeHeader(top bool) bool {
	used := c.cells.used()
	// A name over a group of columns leaves gaps. An index leaves only the first cell empty.
	groups := len(c.below) > 0 && c.cells[1:].filled() < c.below[1:].filled()
	switch {
	case c.cells.filled() < 2, !c.cells.allNames(), c.below.used() > used:
		return false
	case (c.prose || groups) && len(c.below) > 0 && c.below.allNames():
		return false
	case top && !c.gap && len(c.below) != 1:
		return true
	}
	return len(c.below) >= used || top && c.below == nil
}

// allNames reports whether no cell is a number, a date, a label or a piece of JSON.
func (r row) allNames() bool {
	return !slices.ContainsFunc(r, func(cell []byte) bool {
		cell = bytes.TrimSpace(cell)
		return dataLike.Match(cell) || bytes.HasSuffix(cell, []byte(":")) || bytes.HasPrefix(cell, []byte("{"))
	})
}

// accept returns the last of the rows, unless one of the others may be the header.
func (s *headerSearch) accept(rows []candidate) (candidate, error) {
	header, titles := rows[len(rows)-1], rows[:len(rows)-1]
	named, line := s.namesFields(header.cells), s.text.lineAt(header.start)
	undecided := func(upper, lower int) error {
		return faultf(upper, "the header may be this line or line %d; say which with --header-row or, if there is none, name the columns with --columns", lower)
	}
	if len(titles) == 0 {
		if wider := s.widerTableBelow(header); !named && wider > 0 {
			return header, undecided(line, wider)
		}
		return header, nil
	}
	apart := titles[len(titles)-1].gap
	for _, title := range titles {
		narrower := title.cells.filled() < header.cells.filled() || !bytes.Equal(title.delimiter, header.delimiter)
		switch {
		case title.cells.filled() == 1, bytes.HasPrefix(title.cells[0], []byte("#")):
		case named && apart, narrower && (named || apart || !header.below.allNames()):
		default:
			return header, undecided(s.text.lineAt(title.start), line)
		}
	}
	s.opts.Notify(fmt.Sprintf("The header is on line %d, and what is above it is left out. --header-row names another line.", line))
	return header, nil
}

// widerTableBelow looks in what has been read for a header that is wider than this
// one and follows a blank row, as it does below a block of details. It returns its line.
func (s *headerSearch) widerTableBelow(header candidate) int {
	rest, blank := s.text.buf[header.end:], false
	for range maxTitleRows {
		cells, n, err := header.split(rest, false, nil)
		if err != nil {
			break
		}
		if blank && cells.used() > header.cells.used() && cells.allNames() {
			return s.text.lineAt(len(s.text.buf) - len(rest))
		}
		rest, blank = rest[n:], cells.used() == 0
	}
	return 0
}

// fold makes equal the names that differ in case, spaces, hyphens or underscores.
func fold(name string) string { return joiners.Replace(tidy(name)) }

var joiners = strings.NewReplacer("_", "", "-", "")
