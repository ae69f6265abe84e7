package main

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
)

const redrawInterval = 100 * time.Millisecond

// progress is a bar on standard error if that is a terminal, and otherwise nothing.
// Close it before printing anything else.
type progress struct {
	bar *progressbar.ProgressBar // nil without a terminal
}

// byteProgress counts bytes. A total of 0 is one that is not known.
func byteProgress(cmd *cobra.Command, label string, total int64) progress {
	return newProgress(cmd, label, total, progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true))
}

// newProgress counts things of any kind. A total of 0 is one that is not known.
func newProgress(cmd *cobra.Command, label string, total int64, options ...progressbar.Option) progress {
	if !canRedraw(cmd.ErrOrStderr()) {
		return progress{}
	}
	if total <= 0 {
		total = -1
	}
	return progress{progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(cmd.ErrOrStderr()), progressbar.OptionSetDescription(label),
		progressbar.OptionSetWidth(20), progressbar.OptionShowCount(), progressbar.OptionShowTotalBytes(total > 0),
		progressbar.OptionThrottle(redrawInterval), progressbar.OptionUseANSICodes(true),
		progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish(),
		// With an interval, a goroutine would go on drawing after close.
		progressbar.OptionSetSpinnerChangeInterval(0),
	)...)}
}

// Write counts the bytes, for io.TeeReader and io.MultiWriter. It never fails.
func (p progress) Write(data []byte) (int, error) {
	if p.bar != nil {
		_ = p.bar.Add(len(data)) // A file may grow past its total.
	}
	return len(data), nil
}

// set says how much is done, and what to call it from now on.
func (p progress) set(done int64, label string) {
	if p.bar != nil {
		_ = p.bar.Set64(done)
		p.bar.Describe(label)
	}
}

// close wipes the bar from its line.
func (p progress) close() {
	if p.bar != nil {
		_ = p.bar.Exit()
		_ = p.bar.Clear()
	}
}

// sizeOf returns the size of a regular file, and 0 for any other reader.
func sizeOf(r io.Reader) int64 {
	if f, ok := r.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return 0
}
