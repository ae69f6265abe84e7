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

	"golang.org/x/term"

	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/httpwire"
)

// How much a listing shows of a key, and of an error or a note.
const (
	MaxKeyRunes  = 40
	MaxCellRunes = 80
)

func JSON(out io.Writer, v any) error {
	line, err := AppendJSONLine(nil, v, IsTerminal(out))
	if err == nil {
		_, err = out.Write(line)
	}
	return err
}

func Table(out io.Writer, text func(io.Writer)) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	text(w)
	return w.Flush()
}

// AppendJSONLine appends v and a newline. JSON lets a string hold some characters that
// steer a terminal, so for one it escapes those too, which keeps the meaning.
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

// Row writes one line of a table. An empty or unknown cell shows as "-", and one that
// could move the cursor or break the table is quoted.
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

// Linef writes a sentence and a newline, whatever its arguments hold.
func Linef(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, Escape(fmt.Sprintf(format, args...)))
}

// Escape escapes whatever could steer a terminal, but for newlines.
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

// Truncate shortens a text to at most limit characters.
func Truncate(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-3]) + "..."
	}
	return text
}

// Count is "1 record" or "2 records".
func Count[N int | int64](n N, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// CanRedraw reports whether stream is a terminal whose cursor can be moved.
func CanRedraw(stream any) bool { return IsTerminal(stream) && os.Getenv("TERM") != "dumb" }

func Bytes(n int64) string {
	size, unit := float64(n), "B"
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if size >= 1024 {
			size, unit = size/1024, next
		}
	}
	if unit == "B" {
		return fmt.Sprintf("%d B", n)
	}
	return fmt.Sprintf("%.1f %s", size, unit)
}

func OrZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
