package consume

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
)

const (
	// exitTryAgain is EX_TEMPFAIL of sysexits.h.
	exitTryAgain = 75
	// killGrace is how long a command has between SIGTERM and SIGKILL.
	killGrace = 2 * time.Second
	// keptErrorBytes is how much of the end of a command's standard error is searched
	// for its last line.
	keptErrorBytes = 500

	recordVariablePrefix = "LOGD_RECORD_"
)

// recordCommand runs a program once for each record.
type recordCommand struct {
	args    []string
	timeout time.Duration
	stdout  io.Writer
	// stop ends the consumer, for a fault that every record would meet.
	stop context.CancelCauseFunc

	mu     sync.Mutex
	stderr io.Writer
}

// run returns nil if the program exits with 0, and all its output has been written.
func (c *recordCommand) run(ctx context.Context, m client.Message) error {
	line, err := output.AppendJSONLine(nil, m.Record, false)
	if err != nil {
		return err
	}
	complaint := &errorTail{command: c}
	process := exec.Command(c.args[0], c.args[1:]...)
	process.Env = recordEnvironment(m)
	process.Stdin, process.Stdout, process.Stderr = bytes.NewReader(line), c.stdout, complaint
	isolate(process)
	if err := process.Start(); err != nil {
		c.stop(fmt.Errorf("cannot start the command: %w", err))
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("the command took longer than --timeout %v", c.timeout))
	defer cancel()
	var outcome error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		outcome = process.Wait()
	}()
	select {
	case <-ended:
		err = outcome
	case <-ctx.Done():
		signalAll(process, syscall.SIGTERM)
		select {
		case <-ended:
		case <-time.After(killGrace):
			signalAll(process, syscall.SIGKILL)
		}
		return context.Cause(ctx) // Whatever its status, it may not have finished.
	}
	if last := complaint.lastLine(); err != nil && last != "" {
		err = fmt.Errorf("%w: %s", err, last)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitTryAgain {
		return client.Transient(err)
	}
	return err
}

// recordEnvironment has a prefix that no flag reads, since the program may run logd.
func recordEnvironment(m client.Message) []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, recordVariablePrefix) })
	for name, value := range map[string]any{
		"ID": m.ID(), "ATTEMPT": m.Attempt, "TOPIC": m.Topic, "PARTITION": m.Partition, "POSITION": m.Position, "KEY": m.Key, "TYPE": m.Type,
	} {
		if text := fmt.Sprint(value); !strings.Contains(text, "\x00") { // No variable can hold that.
			env = append(env, recordVariablePrefix+name+"="+text)
		}
	}
	return env
}

// errorTail passes a program's standard error on, and keeps the end of it.
type errorTail struct {
	command *recordCommand
	tail    []byte
}

func (t *errorTail) Write(data []byte) (int, error) {
	t.tail = append(t.tail, data...)
	t.tail = t.tail[max(len(t.tail)-keptErrorBytes, 0):]
	t.command.mu.Lock()
	defer t.command.mu.Unlock()
	_, _ = t.command.stderr.Write(data) // A log that is lost is no fault of the record.
	return len(data), nil
}

func (t *errorTail) lastLine() string {
	text := strings.TrimSpace(string(t.tail))
	return text[strings.LastIndexByte(text, '\n')+1:]
}
