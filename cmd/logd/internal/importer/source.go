package importer

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/cmd/logd/internal/input"
	"github.com/logd/logd/internal/rpc"
)

// interruptDelay is how long to wait for an interrupt after a pipe ends in the middle of a
// line. Ctrl-C reaches both processes, but the writer may exit before this one notices.
const interruptDelay = 100 * time.Millisecond

// source is the file or the standard input that is being imported.
type source struct {
	name   string
	reader *input.Reader
	// size is 0 unless it is a regular file.
	size int64

	ctx  context.Context
	src  io.Reader
	file *os.File // nil for standard input
	// midLine is true if the last byte read was not a line end.
	midLine bool

	mu     sync.Mutex
	stderr io.Writer
	bar    output.Progress
}

func openSource(ctx context.Context, cfg Config) (_ *source, err error) {
	opts := cfg.Input
	in := &source{name: "standard input", ctx: ctx, src: cfg.Stdin, stderr: cfg.Stderr}
	if cfg.File != "-" {
		if in.file, err = os.Open(cfg.File); err != nil {
			return nil, err
		}
		in.name, opts.Name, in.src = cfg.File, cfg.File, in.file
	}
	if file, ok := in.src.(*os.File); ok && output.SizeOf(file) > 0 {
		start, _ := file.Seek(0, io.SeekCurrent) // A regular file can seek.
		in.size = output.SizeOf(file) - start
		opts.Again = func() io.Reader { return io.NewSectionReader(file, start, in.size) }
	}
	opts.Notify = in.note
	if in.reader, err = input.NewReader(in, opts); err != nil {
		in.close()
		return nil, exit.Usage(err)
	}
	return in, nil
}

// Read feeds the progress bar. If Ctrl-C has cut the last line short, it returns an error
// in place of io.EOF, so that the partial line is not stored.
func (in *source) Read(p []byte) (int, error) {
	n, err := in.src.Read(p)
	if n > 0 {
		in.midLine = p[n-1] != '\n'
	}
	if errors.Is(err, io.EOF) && in.midLine && in.size == 0 && !rpc.Sleep(in.ctx, interruptDelay) {
		err = context.Cause(in.ctx)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	_, _ = in.bar.Write(p[:n]) // It never fails.
	return n, err
}

func (in *source) showProgress() {
	if file, ok := in.src.(*os.File); ok && output.IsTerminal(file) {
		in.note("Type one JSON value a line, and end with Ctrl-D.")
		return
	}
	in.bar = output.ByteProgress(in.stderr, "Appending", in.size)
}

func (in *source) note(text string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.bar.Clear()
	output.Linef(in.stderr, "%s", text)
}

// close may be called more than once. A read that is still blocked prints nothing
// afterwards.
func (in *source) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.bar.Close()
	in.bar, in.stderr = output.Progress{}, io.Discard
	if in.file != nil {
		_ = in.file.Close()
	}
}
