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
	"unicode/utf8"

	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/jsonform"
)

const (
	// statusTryAgain is EX_TEMPFAIL of sysexits.h.
	statusTryAgain = 75
	// killGrace is how long a command has between SIGTERM and SIGKILL.
	killGrace = 2 * time.Second
	// errorTailBytes is how much of the end of a command's standard error is searched
	// for its last line.
	errorTailBytes = 500

	recordVariablePrefix = "LOGD_RECORD_"
)

// program is the user's COMMAND, which runs once for each record.
type program struct {
	args    []string
	timeout time.Duration
	stdout  io.Writer
	// stop ends the consumer. It is for a failure that every record would repeat.
	stop context.CancelCauseFunc

	mu     sync.Mutex
	stderr io.Writer
}

// run returns nil if the program exits with 0, and all its output has been written.
func (p *program) run(ctx context.Context, m client.Message) error {
	line, err := output.AppendJSONLine(nil, m.Record, false)
	if err != nil {
		return err
	}
	stderr := &errorTail{program: p}
	process := exec.Command(p.args[0], p.args[1:]...)
	process.Env = recordEnvironment(m)
	process.Stdin, process.Stdout, process.Stderr = bytes.NewReader(line), p.stdout, stderr
	setProcessGroup(process)
	if err := process.Start(); err != nil {
		p.stop(fmt.Errorf("cannot start the command: %w", err))
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.timeout, fmt.Errorf("the command took longer than --timeout %v", p.timeout))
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
		signalGroup(process, syscall.SIGTERM)
		select {
		case <-ended:
		case <-time.After(killGrace):
			signalGroup(process, syscall.SIGKILL)
		}
		return context.Cause(ctx) // Even if it exited with 0, it may not have finished its work.
	}
	if last := stderr.lastLine(); err != nil && last != "" {
		err = fmt.Errorf("%w: %s", err, last)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == statusTryAgain {
		return client.Transient(err)
	}
	return err
}

// recordEnvironment returns the program's environment. No flag's variable has the prefix
// of the record's variables, so the program can safely run logd itself.
func recordEnvironment(m client.Message) []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, recordVariablePrefix) })
	variables := map[string]any{
		"ID": m.ID(), "ATTEMPT": m.Attempt, "TOPIC": m.Topic, "PARTITION": m.Partition, "POSITION": m.Position, "KEY": m.Key, "TYPE": m.Type,
	}
	if !utf8.ValidString(m.Key) || strings.Contains(m.Key, "\x00") {
		delete(variables, "KEY")
		variables["KEY_BASE64"] = jsonform.EncodeKey(m.Key)
	}
	for name, value := range variables {
		if text := fmt.Sprint(value); !strings.Contains(text, "\x00") { // A variable cannot hold a NUL.
			env = append(env, recordVariablePrefix+name+"="+text)
		}
	}
	return env
}

// errorTail forwards a program's standard error, and keeps the end of it.
type errorTail struct {
	program *program
	tail    []byte
}

func (t *errorTail) Write(data []byte) (int, error) {
	t.tail = append(t.tail, data...)
	t.tail = t.tail[max(len(t.tail)-errorTailBytes, 0):]
	t.program.mu.Lock()
	defer t.program.mu.Unlock()
	_, _ = t.program.stderr.Write(data) // Losing log output must not fail the record.
	return len(data), nil
}

func (t *errorTail) lastLine() string {
	text := strings.TrimSpace(string(t.tail))
	return text[strings.LastIndexByte(text, '\n')+1:]
}
