package demo

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// screen tells the story line by line. Progress is a bar under the last line on a
// terminal, and elsewhere a line for each quarter.
type screen struct {
	out   io.Writer
	began time.Time
	total int
	// bar is nil unless out is a terminal.
	bar      *progressbar.ProgressBar
	quarters int
}

func newScreen(out io.Writer, total int) *screen {
	s := &screen{out: out, began: time.Now(), total: total}
	if f, ok := out.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		s.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(out), progressbar.OptionSetWidth(20),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
			progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionUseANSICodes(true))
	}
	return s
}

func (s *screen) say(format string, args ...any) {
	s.clear()
	fmt.Fprintf(s.out, "%5.1fs  %s\n", time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}

func (s *screen) progress(appended, applied int) {
	text := fmt.Sprintf("%s appended, %s applied", Number(appended), Number(applied))
	if applied == s.total {
		s.say("%s", text)
	} else if s.bar != nil {
		s.bar.Describe(text)
		_ = s.bar.Set(applied)
	} else if quarters := 4 * applied / s.total; quarters > s.quarters {
		s.quarters = quarters
		s.say("%s", text)
	}
}

func (s *screen) clear() {
	if s.bar != nil {
		_ = s.bar.Clear()
	}
}

// Number spells a count with commas between its thousands.
func Number(n int) string {
	text := strconv.Itoa(n)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
