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
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
)

// recordWriter is a consumer's standard output. It serializes writes, and a failed write
// stops the consumer.
type recordWriter struct {
	terminal bool
	// pipe is w if w is a pipe, and otherwise nil.
	pipe *os.File
	stop context.CancelCauseFunc

	mu  sync.Mutex
	w   io.Writer
	err error
}

func newRecordWriter(w io.Writer, stop context.CancelCauseFunc) *recordWriter {
	o := &recordWriter{w: w, terminal: output.IsTerminal(w), stop: stop}
	if file, ok := w.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
			o.pipe = file
		}
	}
	return o
}

func (o *recordWriter) Write(data []byte) (n int, err error) {
	err = o.serialize(func() error {
		n, err = o.w.Write(data)
		return err
	})
	return n, err
}

// serialize calls write under the lock, unless an earlier write has failed.
func (o *recordWriter) serialize(write func() error) error {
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

// print returns nil once every record is written and, in a pipe, read. It returns
// early if ctx ends, and leaves a blocked write behind.
func (o *recordWriter) print(ctx context.Context, messages ...client.Message) (err error) {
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
	_, err = command.Interruptible(ctx, func() (any, error) {
		return nil, o.serialize(func() error { return o.writeAndWait(ctx, lines) })
	})
	return err
}

// writeAndWait writes lines, and waits until a pipe's reader has read them.
//
// An empty pipe does not prove that the lines were handled: "head -1" reads a whole buffer
// and drops the rest. But a reader asks for more only after using the lines in its buffer,
// so the last line is written separately, once the others have been read. The wait never
// falls within a line, because other processes may write to the same pipe.
func (o *recordWriter) writeAndWait(ctx context.Context, lines []byte) error {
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
		if err := waitUntilRead(ctx, o.pipe); err != nil {
			return err
		}
	}
	return nil
}
