package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-json-experiment/json/v1"
)

// hangTimeout is the real time after which a seed is taken to spin, which stops fake time.
const hangTimeout = 5 * time.Minute

// suite runs seeds, each in a process of its own: libraries pool timers and channels, which cannot
// pass from one fake clock to another.
type suite struct {
	firstSeed       uint64
	seeds, parallel int
	duration        time.Duration
	repeat          bool
	dir             string
	planted         string
	overrides
	out io.Writer
}

func (s *suite) check(args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%q is no flag; -h lists them", args[0])
	}
	if s.seeds < 1 || s.parallel < 1 || s.duration < 0 || s.workers < 0 || s.nodes < 0 {
		return errors.New("-seeds, -parallel, -workers, -nodes and -duration must be positive")
	}
	for name := range strings.SplitSeq(s.faults, ",") {
		if s.faults != "" && !slices.Contains(faultNames(), name) {
			return fmt.Errorf("there is no fault %q; choose from %s", name, strings.Join(faultNames(), ", "))
		}
	}
	return nil
}

func (s *suite) run(ctx context.Context) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	var sum totals
	err = s.each(ctx, program, func(v *verdict) bool {
		sum.add(v)
		fmt.Fprintln(s.out, v)
		if len(v.Anomalies) > 0 {
			fmt.Fprintf(s.out, "  Run it again with: make simulate SEED=%d ARGS='%s'\n", v.Seed, strings.Join(append(s.flags(), "-repeat"), " "))
		}
		return true
	})
	fmt.Fprintf(s.out, "\n%v\n", &sum)
	if err == nil && len(sum.failed) > 0 {
		err = fmt.Errorf("%d of %d runs failed", len(sum.failed), sum.runs)
	}
	return err
}

// each passes one verdict at a time to take, until that returns false or the seeds or the time run out.
func (s *suite) each(ctx context.Context, program string, take func(*verdict) bool) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var (
		mu      sync.Mutex
		started int
		failure error
		workers sync.WaitGroup
	)
	began := time.Now()
	for range s.parallel {
		workers.Go(func() {
			mu.Lock()
			defer mu.Unlock()
			for ctx.Err() == nil && (s.duration == 0 && started < s.seeds || time.Since(began) < s.duration) {
				seed := s.firstSeed
				if !s.repeat {
					seed += uint64(started)
				}
				started++
				mu.Unlock()
				v, err := s.runSeed(ctx, program, seed)
				mu.Lock()
				if ctx.Err() == nil && (err != nil || !take(v)) {
					failure = err
					stop()
				}
			}
		})
	}
	workers.Wait()
	return failure
}

func (s *suite) runSeed(ctx context.Context, program string, seed uint64) (*verdict, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(s.dir, fmt.Sprint("seed-", seed, "-"))
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, hangTimeout)
	defer cancel()
	cmd := exec.CommandContext(limited, program, append(s.flags(), "-child", fmt.Sprint("-seed=", seed), "-out="+dir)...)
	cmd.Env = append(os.Environ(), "GOMAXPROCS=1", "GOGC=400", plantedVariable+"="+s.planted)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGQUIT) } // It prints its goroutines.
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if cmd.ProcessState == nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	v := &verdict{Seed: seed}
	if err == nil {
		err = json.Unmarshal(stdout, v)
	}
	if err != nil {
		name := "crash"
		if limited.Err() != nil {
			name = "hang"
		}
		first, _, _ := strings.Cut(stderr.String(), "\n")
		v.Anomalies = []anomaly{{name, fmt.Sprintf("%v: %s; stderr.txt has the rest", err, first)}}
		if err := os.WriteFile(filepath.Join(dir, "stderr.txt"), stderr.Bytes(), 0o600); err != nil {
			return nil, err
		}
	}
	v.CPU = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	if ctx.Err() != nil || len(v.Anomalies)+len(v.Slow) == 0 {
		return v, os.RemoveAll(dir)
	}
	v.Dir = dir
	return v, nil
}
