package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// candidate is a row that may be the header, split by the delimiter that fits it best.
type candidate struct {
	rows  *rowReader
	cells row
	// start and end are offsets into the text.
	start, end int
	// below is the next row that is not blank, and gap is true if a blank row comes first.
	below row
	gap   bool
	// prose is true if the row is written like a comment or a sentence, unlike the row below.
	prose bool
	// otherDelimiter is set if a second delimiter fits equally well.
	otherDelimiter string
}

// headerSearch finds a table's header and delimiter. So that a slow pipe is not held up,
// it reads as little as it can: for a clean table, only the header and the first record.
type headerSearch struct {
	text *text
	opts *Options
	// readers has a reader for each delimiter that is possible.
	readers []*rowReader
	// declared is true if the options, the file's name or a sep= line say that it is a table.
	declared bool
}

var (
	// excelDelimiter is the line by which a file tells Excel its delimiter.
	excelDelimiter = regexp.MustCompile(`^"?sep=([^"\n\x{fffd}])"?\s*$`)
	// dataLike matches numbers, dates and times.
	dataLike = regexp.MustCompile(`^[-+$€£]?\d[-+\d.,:/ TZ]*%?$`)
)

// findHeader returns the header and its line, and advances the text to the first record.
// With Options.Columns and no HeaderRow there is no header, so it returns the first record.
func findHeader(t *text, opts *Options, byName Format) (header candidate, line int, err error) {
	s := headerSearch{text: t, opts: opts}
	delimiters := []string{",", ";", "\t", "|"}
	s.declared = byName == CSV || byName == TSV || opts.Format != "" || opts.describesTable()
	top, _ := t.lineFrom(0) // An error comes again when the line is read as a row.
	if found := excelDelimiter.FindSubmatch(top); found != nil {
		delimiters, s.declared = []string{string(found[1])}, true
		t.skipLine()
	}
	if d := opts.delimiter(); d != "" {
		delimiters = []string{d}
	} else if byName == TSV && bytes.Contains(firstLine(t.buf), []byte("\t")) {
		delimiters = []string{"\t"}
	}
	for _, delimiter := range delimiters {
		s.readers = append(s.readers, newRowReader(delimiter, opts))
	}

	for t.line < opts.HeaderRow && t.skipLine() {
	}
	if opts.HeaderRow > 0 || len(opts.Columns) > 0 {
		header, err = s.candidateAt(0)
	} else {
		header, err = s.search()
	}
	switch line = t.lineAt(header.start); {
	case opts.HeaderRow > 0 && (errors.Is(err, io.EOF) || err == nil && line != opts.HeaderRow):
		return header, 0, lineErrorf(opts.HeaderRow, "there is nothing on it, so it cannot be the --header-row")
	case err != nil:
		return header, 0, err
	case header.otherDelimiter != "":
		return header, 0, lineErrorf(line, "its cells may be divided by %q or by %q; say which with --delimiter", header.rows.delimiter, header.otherDelimiter)
	case opts.HeaderRow > 0 || len(opts.Columns) == 0:
		t.advance(header.end)
	}
	return header, line, nil
}

// candidateAt reads the first row that is not blank, at or after an offset. It prefers a
// delimiter that gives several cells, then one that gives the fields that the options name,
// then one that gives as many cells as the row below.
func (s *headerSearch) candidateAt(offset int) (best candidate, err error) {
	bestScore := -1
	var misquoted error
	for _, rows := range s.readers {
		c := candidate{rows: rows}
		if c.cells, c.start, c.end, err = rows.readNonBlank(s.text, offset); err != nil {
			misquoted = err
			continue
		}
		var belowStart, belowEnd int
		c.below, belowStart, belowEnd, _ = rows.readNonBlank(s.text, c.end) // An error comes again when it is read as a record.
		c.gap = belowStart > c.end
		own, next := s.text.buf[c.start:c.end], s.text.buf[belowStart:belowEnd]
		c.prose = bytes.HasPrefix(own, []byte("# ")) || rows.delimiter == "," && bytes.Contains(own, []byte(", ")) && !bytes.Contains(next, []byte(", "))
		score := 0
		for i, evidence := range []bool{len(c.below) == len(c.cells), s.namesFields(c.cells), len(c.cells) > 1} {
			if evidence {
				score += 1 << i
			}
		}
		switch {
		case bestScore >= 0 && c.start < best.start: // The best delimiter sees this row as blank.
		case score > bestScore, c.start > best.start:
			best, bestScore = c, score
		case score == bestScore && len(c.cells) > 1:
			best.otherDelimiter = rows.delimiter
		}
	}
	if bestScore < 0 {
		return best, misquoted
	}
	return best, nil
}

// namesFields reports whether the options name any fields, and the row has them all.
func (s *headerSearch) namesFields(cells row) bool {
	fields := s.opts.fields()
	return len(fields) > 0 && !slices.ContainsFunc(fields, func(field string) bool {
		return !slices.ContainsFunc(cells, func(cell string) bool { return matchKey(cell) == matchKey(field) })
	})
}

// search returns the first row that has the fields that the options name, or else the first
// that looks like a header. The rows above it must look like titles.
func (s *headerSearch) search() (candidate, error) {
	var rows []candidate
	for offset := 0; len(rows) <= maxTitleRows; offset = rows[len(rows)-1].end {
		c, err := s.candidateAt(offset)
		if err != nil && len(rows) == 0 {
			if lineErr, ok := errors.AsType[*LineError](err); ok && !errors.Is(s.text.err, lineErr) {
				lineErr.Problem += ". If this is a title, give the --header-row"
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
		return first, lineErrorf(line, "%.40q begins neither JSON nor a table. For a table of one column, add --format csv; "+
			"for one with an unusual delimiter, --delimiter; for JSON that is not objects, --format ndjson", first.cells[0])
	case !first.cells.allNames() || len(first.cells) == 1 && (wide || first.gap && first.below != nil):
		return first, lineErrorf(line, "it does not look like a header: %s. Give the header's line with --header-row or, if there is none, name the columns with --columns",
			listNames(first.cells))
	}
	return first, nil
}

// looksLikeHeader compares the row with the one below. top is true for the input's first row.
func (c *candidate) looksLikeHeader(top bool) bool {
	used := c.cells.used()
	// A row that labels groups of columns has empty cells. So has a header over an index
	// column, but only the first.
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
	return !slices.ContainsFunc(r, func(cell string) bool {
		cell = strings.TrimSpace(cell)
		return dataLike.MatchString(cell) || strings.HasSuffix(cell, ":") || strings.HasPrefix(cell, "{")
	})
}

// accept returns the last of the rows as the header. It fails if another row could be the header too.
func (s *headerSearch) accept(rows []candidate) (candidate, error) {
	header, titles := rows[len(rows)-1], rows[:len(rows)-1]
	named, line := s.namesFields(header.cells), s.text.lineAt(header.start)
	undecided := func(upper, lower int) error {
		return lineErrorf(upper, "the header may be this line or line %d; say which with --header-row or, if there is none, name the columns with --columns", lower)
	}
	if len(titles) == 0 {
		if wider := s.widerTableBelow(header); !named && wider > 0 {
			return header, undecided(line, wider)
		}
		return header, nil
	}
	apart := titles[len(titles)-1].gap
	for _, title := range titles {
		narrower := title.cells.filled() < header.cells.filled() || title.rows != header.rows
		switch {
		case title.cells.filled() == 1, strings.HasPrefix(title.cells[0], "#"):
		case named && apart, narrower && (named || apart || !header.below.allNames()):
		default:
			return header, undecided(s.text.lineAt(title.start), line)
		}
	}
	s.opts.Notify(fmt.Sprintf("The header is on line %d, and what is above it is left out. --header-row names another line.", line))
	return header, nil
}

// widerTableBelow returns the line of a wider header that follows a blank row, or 0. That is
// how a report with a block of details on top looks. It searches only the text already read.
func (s *headerSearch) widerTableBelow(header candidate) int {
	buffered, offset, blank := s.text.buffered(), header.end, false
	for range maxTitleRows {
		cells, next, err := header.rows.read(buffered, offset)
		if err != nil {
			break
		}
		if blank && cells.used() > header.cells.used() && cells.allNames() {
			return s.text.lineAt(offset)
		}
		offset, blank = next, cells.used() == 0
	}
	return 0
}

// matchKey is the same for names that differ only in case, spaces, hyphens or underscores.
func matchKey(name string) string { return joiners.Replace(normalizeName(name)) }

var joiners = strings.NewReplacer("_", "", "-", "")
