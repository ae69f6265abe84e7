package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/v1"

	"github.com/logd/logd/e2e/simulation/simnet"
	"github.com/logd/logd/internal/archive/bucket/buckettest"
)

// epoch is when each run begins. Fake time starts in 2000, but a restore derives its positions from
// the time since 2026, and Pebble measures from the real start of the process.
var epoch = time.Date(2050, 1, 1, 0, 0, 0, 0, time.UTC)

func now() time.Duration { return time.Since(epoch) }

// run is one seed's world.
type run struct {
	plan    plan
	dir     string
	logger  *slog.Logger
	network *simnet.Network
	bucket  *buckettest.Faulty
	nodes   []*node
	history history
	// lastSlowExit is when a node that had failed last gave up waiting for its store to close.
	lastSlowExit atomic.Int64

	mu      sync.Mutex
	verdict verdict
}

// runChild runs a plan, prints its verdict and ends the process. It returns only an error.
func runChild(p plan, dir, profile string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	events, err := os.Create(filepath.Join(dir, "events.log"))
	if err != nil {
		return err
	}
	if profile != "" {
		f, err := os.Create(profile)
		if err != nil {
			return err
		}
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
	}
	finished := make(chan *run)
	failed := make(chan error)
	go func() {
		failed <- onFakeTime(func() {
			time.Sleep(time.Until(epoch))
			r := newRun(p, dir, slog.New(slog.NewTextHandler(events, &slog.HandlerOptions{ReplaceAttr: showElapsed})))
			r.runEras()
			r.mu.Lock() // For good, so that the verdict stands still.
			r.verdict.Simulated = now()
			finished <- r
			<-finished // Waiting for a channel from outside stops the fake clock.
		})
	}()
	select {
	case err := <-failed:
		return err
	case r := <-finished:
		pprof.StopCPUProfile()
		if len(r.verdict.Anomalies) == 0 {
			r.verdict.Timeline = nil
		} else if err := r.history.save(filepath.Join(dir, "history.txt")); err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(r.verdict)
	}
}

func showElapsed(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey && a.Value.Kind() == slog.KindTime {
		return slog.String("t", seconds(a.Value.Time().Sub(epoch)))
	}
	return a
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.4fs", d.Seconds()) }

func newRun(p plan, dir string, logger *slog.Logger) *run {
	r := &run{plan: p, dir: dir, logger: logger, network: simnet.New(newRandom(p.Seed), p.Latency), bucket: buckettest.Wrap(newMemoryBucket())}
	r.verdict.Seed, r.verdict.Nodes = p.Seed, p.Nodes
	for i := range p.Nodes {
		r.nodes = append(r.nodes, newNode(r, fmt.Sprint("n", i+1)))
	}
	r.logger.Info("the plan", "plan", fmt.Sprintf("%+v", p))
	return r
}

func (r *run) runEras() {
	for _, n := range r.nodes {
		go n.supervise()
	}
	var next restorePoint
	for i, p := range r.plan.Eras {
		e := newEra(r, p, i == len(r.plan.Eras)-1)
		if i == 0 && !e.found() || i > 0 && !e.restore(next) {
			return
		}
		if next = e.live(); r.failed() {
			return
		}
	}
}

// record changes the verdict.
func (r *run) record(change func(*verdict)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.verdict)
}

// note adds a line to the timeline.
func (r *run) note(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	r.logger.Info("== " + text)
	r.record(func(v *verdict) { v.Timeline = append(v.Timeline, seconds(now())+" "+text) })
}

// report fails the run.
func (r *run) report(name, format string, args ...any) {
	r.record(func(v *verdict) {
		same := 0
		for _, a := range v.Anomalies {
			if a.Name == name {
				same++
			}
		}
		if same < maxAnomalies {
			v.Anomalies = append(v.Anomalies, anomaly{name, fmt.Sprintf(format, args...)})
		}
	})
}

func (r *run) failed() (failed bool) {
	r.record(func(v *verdict) { failed = len(v.Anomalies) > 0 })
	return failed
}

const (
	// progressLimit is how long anything that must succeed may take.
	progressLimit = 2 * time.Minute
	retryPause    = 50 * time.Millisecond
)

// insist repeats try until it succeeds. After progressLimit it fails the run, and returns false.
func (r *run) insist(what string, try func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(context.Background(), progressLimit)
	defer cancel()
	var last error
	for ctx.Err() == nil {
		err := try(ctx)
		if err == nil {
			return true
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		time.Sleep(retryPause)
	}
	r.report("no-progress", "%s has not succeeded in the %v before %s: %v", what, progressLimit, seconds(now()), last)
	return false
}
