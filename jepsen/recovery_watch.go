package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit/proctest"
)

const (
	// sampleInterval is between two looks at a recovering node.
	sampleInterval = 100 * time.Millisecond
	// answerLimit is how long one look waits for the node.
	answerLimit = time.Second
)

// recoveryWatch times one recovery, and notes where each node spends that time.
type recoveryWatch struct {
	began        time.Duration
	pressure     pressure
	stopSampling func()

	mu       sync.Mutex
	recovery recovery
	// probing has the stage of each node that the suite is waiting for.
	probing map[string]string
}

// beginRecovery starts to time a recovery. One goroutine at a time may begin, await and end them.
func (r *run) beginRecovery(ctx context.Context, after string) {
	r.endRecovery(false)
	w := &recoveryWatch{began: r.recorder.now(), pressure: readPressure(), recovery: recovery{After: after}, probing: map[string]string{}}
	ctx, cancel := context.WithCancel(ctx)
	var samplers sync.WaitGroup
	for _, node := range r.cluster.Nodes {
		pid := node.PID()
		samplers.Go(func() { r.sample(ctx, w, node, pid) })
	}
	w.stopSampling = func() { cancel(); samplers.Wait() }
	r.watch = w
}

// endRecovery records the recovery that is being timed, if there is one.
func (r *run) endRecovery(finished bool) {
	w := r.watch
	if r.watch = nil; w == nil {
		return
	}
	o := op{Kind: recoveryKind, Process: "run", Call: w.began, Return: r.recorder.now()}
	w.stopSampling()
	w.recovery.Finished, w.recovery.Pressure = finished, readPressure().since(w.pressure)
	r.recorder.add(o, w.recovery, nil)
}

// finishRecovery waits for the cluster until ctx ends, and ends the recovery if it is back.
func (r *run) finishRecovery(ctx context.Context) error {
	err := r.awaitRecovery(ctx)
	if err == nil {
		r.endRecovery(true)
	}
	return err
}

// awaitRecovery returns once each node has taken a write, and served a
// linearizable read after it.
func (r *run) awaitRecovery(ctx context.Context) error {
	errs := make([]error, len(r.cluster.Nodes))
	var probes sync.WaitGroup
	for i, node := range r.cluster.Nodes {
		probes.Go(func() {
			if err := eventually(ctx, recoveryLimit, func(ctx context.Context) error { return r.probe(ctx, node) }); err != nil {
				errs[i] = fmt.Errorf("%s: %w", node.Name, err)
			}
		})
	}
	probes.Wait()
	return errors.Join(errs...)
}

func (r *run) probe(ctx context.Context, node *proctest.Node) error {
	stage := "first write"
	r.watch.setProbing(node.Name, stage)
	err := r.probeWrite(ctx, node)
	if err == nil {
		stage = "first read"
		r.watch.setProbing(node.Name, stage)
		_, err = wire.Ready.Call(ctx, r.backendOf(node), &wire.Empty{})
	}
	if err == nil {
		r.watch.setProbing(node.Name, "")
	} else if ctx.Err() == nil {
		r.watch.add(node.Name, stage, 0, err)
	}
	return err
}

// sample gives the time since its last look at a node to the stage that it finds. Started
// is the ID of a process of the node that is known to have finished starting.
func (r *run) sample(ctx context.Context, w *recoveryWatch, node *proctest.Node, started int) {
	for last := w.began; rpc.Sleep(ctx, sampleInterval); {
		pid := node.PID()
		brief, cancel := context.WithTimeout(ctx, answerLimit)
		view, err := wire.GetCluster.Call(brief, r.backendOf(node), &wire.Empty{})
		if cancel(); ctx.Err() != nil {
			return
		}
		now, stage := r.recorder.now(), w.probingOf(node.Name)
		self := -1
		if err == nil {
			started, self = pid, slices.IndexFunc(view.Members, func(m api.Member) bool { return m.Name == node.Name })
		}
		switch {
		case !node.Running():
			stage, err = "down", nil
		case node.PID() != started:
			stage, err = "process start", nil
		case isInstalling(node.Log()):
			stage = "snapshot install"
		case err != nil:
			stage = "no answer"
		case self < 0:
			stage = "joining"
		case !view.Members[self].Voter:
			stage = "catching up"
		case view.Leader == "":
			stage = "election"
		}
		if stage != "" {
			w.add(node.Name, stage, now-last, err)
		}
		last = now
	}
}

// installEnds are the lines of a node's log that show that no install is under way. One that
// Raft turns down has no line of its own, and the node's next snapshot stands in for that.
var installEnds = []string{"installed a snapshot", "could not receive a snapshot", "msg=serving", "step=snapshot-marked"}

// isInstalling reports whether a node's log ends within the install of a snapshot.
func isInstalling(log string) bool {
	at := strings.LastIndex(log, `msg="receiving a snapshot"`)
	return at >= 0 && !slices.ContainsFunc(installEnds, func(end string) bool { return strings.Contains(log[at:], end) })
}

func (w *recoveryWatch) setProbing(node, stage string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.probing[node] = stage
}

func (w *recoveryWatch) probingOf(node string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.probing[node]
}

// add gives a stage more time, and an error unless that is nil.
func (w *recoveryWatch) add(node, name string, took time.Duration, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	stages := &w.recovery.Stages
	i := slices.IndexFunc(*stages, func(s stage) bool { return s.Node == node && s.Name == name })
	if i < 0 {
		i, *stages = len(*stages), append(*stages, stage{Node: node, Name: name})
	}
	if (*stages)[i].Took += took; err != nil {
		(*stages)[i].Error = err.Error()
	}
}
