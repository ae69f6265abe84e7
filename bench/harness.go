package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/sys/wait"
)

const (
	// roundTimeout, times the number of rounds or three, bounds a workload.
	roundTimeout = 5 * time.Minute
	// waitTimeout bounds a wait for something that should take seconds at most.
	waitTimeout = time.Minute
	// pollInterval paces such waits. No figure is timed by them.
	pollInterval = 50 * time.Millisecond
	// logLines of each process's output are shown when a run fails.
	logLines = 10
)

// harness owns a run's directory, processes and goroutines.
type harness struct {
	options
	ctx      context.Context
	abort    context.CancelCauseFunc
	dir      string
	children child.Group
	cleanups []func()
}

// runIsolated calls run with a harness of its own, and then removes all that it made.
func runIsolated[T any](parent *harness, timeout time.Duration, run func(*harness) (T, error)) (value T, err error) {
	h := &harness{options: parent.options}
	if h.dir, err = os.MkdirTemp(parent.dir, "logd-bench-"); err != nil {
		return value, err
	}
	ctx, cancel := context.WithTimeoutCause(parent.ctx, timeout, fmt.Errorf("not finished after %v", timeout))
	defer cancel()
	h.ctx, h.abort = context.WithCancelCause(ctx)
	defer func() {
		h.abort(nil)
		for _, cleanup := range slices.Backward(h.cleanups) {
			cleanup()
		}
		h.children.Close()
		err = errors.Join(err, os.RemoveAll(h.dir))
	}()
	value, err = run(h)
	if cause := context.Cause(h.ctx); cause != nil && !errors.Is(err, cause) {
		err = errors.Join(cause, err)
	}
	if err != nil {
		err = fmt.Errorf("%w%s", err, h.lastOutput())
	}
	return value, err
}

func (h *harness) cleanup(f func()) { h.cleanups = append(h.cleanups, f) }

func (h *harness) lastOutput() string {
	var out strings.Builder
	paths, _ := filepath.Glob(filepath.Join(h.dir, "*.log"))
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		lines := slices.Collect(strings.Lines(string(text)))
		for _, line := range lines[max(0, len(lines)-logLines):] {
			fmt.Fprintf(&out, "\n  %s: %s", filepath.Base(path), strings.TrimSpace(line))
		}
	}
	return out.String()
}

// background runs work until stop is called, or the run ends. If work fails, so
// does the run.
func (h *harness) background(work func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(h.ctx)
	var done sync.WaitGroup
	done.Go(func() {
		if err := work(ctx); err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
			h.abort(err)
		}
	})
	stop = func() {
		cancel()
		done.Wait()
	}
	h.cleanup(stop)
	return stop
}

// start runs a [child.Command] other than logd. It is killed when the run ends.
func (h *harness) start(name string, cmd *exec.Cmd) (*child.Process, error) {
	return h.children.Start(cmd, filepath.Join(h.dir, name+".log"))
}

// await calls try until it succeeds.
func (h *harness) await(what string, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(h.ctx, waitTimeout)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if wait.For(ctx, pollInterval) != nil {
			return fmt.Errorf("wait for %s: %w", what, err)
		}
	}
}

// awaitAtMost reads a figure until it is at most goal or the time is up, and returns
// the last reading.
func (h *harness) awaitAtMost(goal float64, limit time.Duration, read func() (float64, error)) (float64, error) {
	for deadline := time.Now().Add(limit); ; {
		value, err := read()
		if err != nil || value <= goal || time.Now().After(deadline) {
			return value, err
		}
		if err := wait.For(h.ctx, pollInterval); err != nil {
			return 0, err
		}
	}
}

// repeat takes a measurement once for each round.
func (h *harness) repeat(measure func() (float64, error)) (samples []float64, _ error) {
	for range h.rounds {
		value, err := measure()
		if err != nil {
			return nil, err
		}
		samples = append(samples, value)
	}
	return samples, nil
}
