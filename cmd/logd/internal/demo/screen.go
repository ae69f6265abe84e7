package demo

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"

	"github.com/logd/logd/cmd/logd/internal/cli/output"
)

// display prints a line for each step of the demo. It shows progress as a bar on a
// terminal, and otherwise as a line for each quarter.
type display struct {
	out   io.Writer
	began time.Time
	total int
	// bar is nil unless out is a terminal.
	bar      *progressbar.ProgressBar
	quarters int
}

func newDisplay(out io.Writer, total int) *display {
	s := &display{out: out, began: time.Now(), total: total}
	if output.CanRedraw(out) {
		s.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(out), progressbar.OptionSetWidth(20),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
			progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionUseANSICodes(true))
	}
	return s
}

func (s *display) printf(format string, args ...any) {
	s.clear()
	fmt.Fprintf(s.out, "%5.1fs  %s\n", time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}

func (s *display) progress(appended, applied int) {
	text := fmt.Sprintf("%s appended, %s applied", Number(appended), Number(applied))
	if applied == s.total {
		s.printf("%s", text)
	} else if s.bar != nil {
		s.bar.Describe(text)
		_ = s.bar.Set(applied)
	} else if quarters := 4 * applied / s.total; quarters > s.quarters {
		s.quarters = quarters
		s.printf("%s", text)
	}
}

func (s *display) clear() {
	if s.bar != nil {
		_ = s.bar.Clear()
	}
}

// Number formats a count with commas between its thousands.
func Number(n int) string { return humanize.Comma(int64(n)) }
