package consume

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
)

// outlet is a consumer's standard output. A write that fails stops the consumer.
type outlet struct {
	terminal bool
	// pipe is w, if that is one.
	pipe *os.File
	stop context.CancelCauseFunc

	mu  sync.Mutex
	w   io.Writer
	err error
}

func newOutlet(w io.Writer, stop context.CancelCauseFunc) *outlet {
	o := &outlet{w: w, terminal: output.IsTerminal(w), stop: stop}
	if file, ok := w.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
			o.pipe = file
		}
	}
	return o
}

func (o *outlet) Write(data []byte) (n int, err error) {
	err = o.use(func() error {
		n, err = o.w.Write(data)
		return err
	})
	return n, err
}

// use runs write by itself, unless an earlier one has failed.
func (o *outlet) use(write func() error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err != nil {
		return o.err
	}
	err := write()
	if err != nil && !errors.Is(err, context.Canceled) {
		o.err = err
		o.stop(fmt.Errorf("stopped, and what was not read will be delivered again: %w", err))
	}
	return err
}

// print returns nil once every record is written, and in a pipe read. It gives up when
// ctx ends, since nothing interrupts a write to a pipe that nobody reads.
func (o *outlet) print(ctx context.Context, messages ...client.Message) (err error) {
	var lines []byte
	for _, m := range messages {
		if lines, err = output.AppendJSONLine(lines, m.Record, o.terminal); err != nil {
			o.stop(err)
			return err
		}
	}
	if len(lines) == 0 {
		return nil
	}
	written := make(chan error, 1)
	go func() { written <- o.use(func() error { return o.handOver(ctx, lines) }) }()
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// handOver writes lines. An empty pipe does not show that they were handled: "head -1"
// takes a whole buffer. But a reader asks for more only when it has used up the lines in
// its buffer, so the last line is written by itself, once the rest has been taken. No
// wait falls within a line, since others may write to the same pipe.
func (o *outlet) handOver(ctx context.Context, lines []byte) error {
	if o.pipe == nil {
		_, err := o.w.Write(lines)
		return err
	}
	last := bytes.LastIndexByte(lines[:len(lines)-1], '\n') + 1
	for _, part := range [][]byte{lines[:last], lines[last:]} {
		if len(part) == 0 {
			continue
		}
		if _, err := o.pipe.Write(part); err != nil {
			return err
		}
		if err := awaitRead(ctx, o.pipe); err != nil {
			return err
		}
	}
	return nil
}
