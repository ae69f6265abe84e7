package output

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

const redrawInterval = 100 * time.Millisecond

// Progress is a bar on standard error. It draws nothing unless that is a terminal.
// Close it before printing anything else.
type Progress struct {
	bar *progressbar.ProgressBar // nil without a terminal
}

// ByteProgress returns a bar that counts bytes. A total of 0 means unknown.
func ByteProgress(stderr io.Writer, label string, total int64) Progress {
	return NewProgress(stderr, label, total, progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true))
}

// NewProgress returns a bar that counts items. A total of 0 means unknown.
func NewProgress(stderr io.Writer, label string, total int64, options ...progressbar.Option) Progress {
	if !CanRedraw(stderr) {
		return Progress{}
	}
	if total <= 0 {
		total = -1
	}
	return Progress{progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(stderr), progressbar.OptionSetDescription(label),
		progressbar.OptionSetWidth(20), progressbar.OptionShowCount(), progressbar.OptionShowTotalBytes(total > 0),
		progressbar.OptionThrottle(redrawInterval), progressbar.OptionUseANSICodes(true),
		progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish(),
		// With an interval, a goroutine would keep drawing after Close.
		progressbar.OptionSetSpinnerChangeInterval(0),
	)...)}
}

// Write counts the bytes, for io.TeeReader and io.MultiWriter. It never fails.
func (p Progress) Write(data []byte) (int, error) {
	if p.bar != nil {
		_ = p.bar.Add(len(data)) // A file may grow past its total.
	}
	return len(data), nil
}

// Set updates the count and the label.
func (p Progress) Set(done int64, label string) {
	if p.bar != nil {
		_ = p.bar.Set64(done)
		p.bar.Describe(label)
	}
}

// Close wipes the bar from its line.
func (p Progress) Close() {
	if p.bar != nil {
		_ = p.bar.Exit()
		_ = p.bar.Clear()
	}
}

// SizeOf returns the size of a regular file, and 0 for any other reader.
func SizeOf(r io.Reader) int64 {
	if f, ok := r.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return 0
}

// Clear wipes the bar until it next moves.
func (p Progress) Clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
