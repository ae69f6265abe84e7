// Package output writes tables, messages, JSON and progress bars.
//
// Keys, values and errors come from other users, and may hold control characters. Print
// them through [Row], [Linef] or [JSON], which keep those from reaching a terminal.
package output

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/httpwire"
)

// The most characters that a table shows of a key, and of an error or a note.
const (
	MaxKeyRunes  = 40
	MaxCellRunes = 80
)

// JSON writes v as one line of JSON.
func JSON(out io.Writer, v any) error {
	line, err := AppendJSONLine(nil, v, IsTerminal(out))
	if err == nil {
		_, err = out.Write(line)
	}
	return err
}

// AppendJSONLine appends v and a newline. JSON allows some control characters in a
// string. With forTerminal those are escaped too, which does not change the value.
func AppendJSONLine(dst []byte, v any, forTerminal bool) ([]byte, error) {
	data, err := httpwire.Marshal(v)
	if !forTerminal {
		return append(append(dst, data...), '\n'), err
	}
	for _, r := range string(data) {
		if strconv.IsGraphic(r) {
			dst = utf8.AppendRune(dst, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			dst = fmt.Appendf(dst, `\u%04x`, unit)
		}
	}
	return append(dst, '\n'), err
}

// Table calls text with a writer that aligns the columns of its rows.
func Table(out io.Writer, text func(io.Writer)) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	text(w)
	return w.Flush()
}

// Row writes one line of a table. An empty or nil cell shows as "-". A cell that could
// move the cursor or break the table is quoted.
func Row(w io.Writer, cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		switch text := CellText(cell); {
		case text == "":
			texts[i] = "-"
		case !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }):
			texts[i] = strconv.Quote(text)
		default:
			texts[i] = text
		}
	}
	fmt.Fprintln(w, strings.Join(texts, "\t"))
}

// CellText formats a value as [Row] does, before quoting.
func CellText(cell any) string {
	switch v := cell.(type) {
	case []string:
		return strings.Join(v, ",")
	case time.Time:
		return v.UTC().Format(time.RFC3339)
	case *int64:
		if v == nil {
			return ""
		}
		return strconv.FormatInt(*v, 10)
	case *time.Duration:
		if v == nil {
			return ""
		}
		return jsonform.FormatDuration(v.Truncate(time.Second))
	}
	return fmt.Sprint(cell)
}

// Linef writes a message and a newline, with its control characters escaped.
func Linef(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, Escape(fmt.Sprintf(format, args...)))
}

// Escape replaces invalid UTF-8, and control characters other than newline, with Go escapes.
func Escape(text string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == '\n' || strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(text[:size])
		} else {
			b.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return b.String()
}

// Truncate shortens text to at most limit characters.
func Truncate(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	end := 0
	for range limit - 3 {
		_, size := utf8.DecodeRuneInString(text[end:])
		end += size
	}
	return text[:end] + "..."
}

// Count returns text like "1 record" or "2 records".
func Count[N int | int64](n N, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// Bytes returns text like "1.5 GiB".
func Bytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// OrZero returns the value of an optional field, or the zero value if it is not set.
func OrZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// IsTerminal reports whether a reader or a writer is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// CanRedraw reports whether stream is a terminal whose cursor can be moved.
func CanRedraw(stream any) bool { return IsTerminal(stream) && os.Getenv("TERM") != "dumb" }
