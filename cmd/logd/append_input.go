package main

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd/cmd/logd/internal/input"
	"github.com/logd/logd/internal/rpc"
)

// interruptDelay is how much later than the end of a pipe the Ctrl-C that ended its
// writer may be noticed here.
const interruptDelay = 100 * time.Millisecond

// appendInput is a file or standard input.
type appendInput struct {
	name   string
	reader *input.Reader
	// size is 0 unless it is a regular file.
	size int64

	ctx  context.Context
	src  io.Reader
	file *os.File // nil for standard input
	// midLine says that the last byte so far was no line end.
	midLine bool

	mu     sync.Mutex
	stderr io.Writer
	bar    progress
}

func openAppendInput(cmd *cobra.Command, args []string, opts input.Options) (_ *appendInput, err error) {
	in := &appendInput{name: "standard input", ctx: cmd.Context(), src: cmd.InOrStdin(), stderr: cmd.ErrOrStderr()}
	if len(args) > 0 && args[0] != "-" {
		if in.file, err = os.Open(args[0]); err != nil {
			return nil, err
		}
		in.name, opts.Name, in.src = args[0], args[0], in.file
	}
	if file, ok := in.src.(*os.File); ok && sizeOf(file) > 0 {
		start, _ := file.Seek(0, io.SeekCurrent) // A regular file can seek.
		in.size = sizeOf(file) - start
		opts.Again = func() io.Reader { return io.NewSectionReader(file, start, in.size) }
	}
	opts.Notify = in.note
	if in.reader, err = input.NewReader(in, opts); err != nil {
		in.close()
		return nil, usageError{err}
	}
	return in, nil
}

// Read does not take a line that Ctrl-C cut short for the input's last.
func (in *appendInput) Read(p []byte) (int, error) {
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

func (in *appendInput) showProgress(cmd *cobra.Command) {
	if file, ok := in.src.(*os.File); ok && isTerminal(file) {
		in.note("Type one JSON value a line, and end with Ctrl-D.")
		return
	}
	in.bar = byteProgress(cmd, "Appending", in.size)
}

func (in *appendInput) note(text string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.bar.bar != nil {
		_ = in.bar.bar.Clear() // It is drawn again as it moves.
	}
	say(in.stderr, "%s", text)
}

// close may be repeated. A read that is still waiting prints nothing afterwards.
func (in *appendInput) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.bar.close()
	in.bar, in.stderr = progress{}, io.Discard
	if in.file != nil {
		_ = in.file.Close()
	}
}
