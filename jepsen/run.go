package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit/proctest"
)

// The bounds are far above what an idle machine needs, so that only a hang passes them.
const (
	// recoveryLimit is for the cluster to take writes again once a fault is undone.
	recoveryLimit = time.Minute
	// settleLimit is for a workload's consumers to catch up.
	settleLimit = 2 * time.Minute
	// overtimeLimit is for a slow run to reach its quotas.
	overtimeLimit = 2 * time.Minute
)

// compareInterval is between comparisons of the replicas. One at the end alone would
// miss a difference that a later install or replacement has wiped out.
const compareInterval = 3 * time.Second

// gcPercent is for the suite, its consumers and the nodes. Their heaps are so small that Go's
// default has them collect many times a second.
const gcPercent = 400

// The files of a run's directory.
const (
	planFile     = "plan.json"
	historyFile  = "history.ndjson"
	verdictFile  = "verdict.json"
	timelineFile = "timeline.html"
)

// plan is all that a run is made from.
type plan struct {
	Seed  uint64 `json:"seed"`
	Nodes int    `json:"nodes"`
	// RaftLog is the nodes' kind of Raft log.
	RaftLog string `json:"raft_log"`
	// Duration is the least time under faults. A run goes on until each fault has
	// fired, and each workload has reached its quota.
	Duration  time.Duration `json:"duration"`
	Workloads []string      `json:"workloads"`
	Faults    []string      `json:"faults"`
	// Writers is how many the flood has.
	Writers int `json:"writers"`
	// Upgrade starts the nodes on the last release. Duration then counts anew after each node's upgrade.
	Upgrade bool `json:"upgrade,omitzero"`
}

func (p plan) workloads() []workload {
	return slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return !slices.Contains(p.Workloads, w.name) })
}

func (p plan) faults() []fault {
	return slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !slices.Contains(p.Faults, f.name) })
}

// String returns the flags that repeat the plan.
func (p plan) String() string {
	return fmt.Sprintf("-seed %d -nodes %d -raft-log %s -duration %v -writers %d -upgrade=%t -workloads %s -faults=%s",
		p.Seed, p.Nodes, p.RaftLog, p.Duration, p.Writers, p.Upgrade, strings.Join(p.Workloads, ","), strings.Join(p.Faults, ","))
}

// run is one cluster under load and faults.
type run struct {
	plan plan
	dir  string
	programs
	recorder *recorder

	cluster       *proctest.Cluster
	disks         map[string]*disk // by node, if a fault needs them
	gateways      []*gateway
	requestFaults requestFaults
	consumers     []*consumerProcess
	children      child.Group
	// client goes through the gateways, as the workloads do. Direct does not.
	client, direct *client.Client

	// watch is nil unless a recovery is being timed.
	watch *recoveryWatch

	generating context.Context
	processes  sync.WaitGroup
	cleanups   []func() error
}

// execute runs a plan, and leaves its files in dir. An error
// is the suite's own; what logd does wrong is in the history.
func execute(ctx context.Context, p plan, built programs, dir string) (err error) {
	r := &run{plan: p, dir: dir, programs: built}
	if err := writeJSON(filepath.Join(dir, planFile), p); err != nil {
		return err
	}
	if r.recorder, err = newRecorder(filepath.Join(dir, historyFile)); err != nil {
		return err
	}
	defer func() {
		r.children.Close()
		for _, cleanup := range slices.Backward(r.cleanups) {
			err = errors.Join(err, cleanup())
		}
		err = errors.Join(err, r.recorder.close(), context.Cause(ctx))
	}()
	if err := r.startCluster(ctx); err != nil {
		return err
	}

	generating, stop := context.WithCancel(ctx)
	r.generating = generating
	defer r.processes.Wait()
	defer stop()
	settle := map[string]func(context.Context) error{}
	for _, w := range p.workloads() {
		if settle[w.name], err = w.start(ctx, r); err != nil {
			return fmt.Errorf("start the workload %s: %w", w.name, err)
		}
	}
	if !p.Upgrade {
		if err := r.startConsumers(); err != nil {
			return err
		}
	}
	r.processes.Go(r.noteStalls)
	if !slices.ContainsFunc(p.workloads(), isArchive) { // That one compares the hashes that it notes.
		r.each("comparer", 1, compareInterval, func(ctx context.Context, p *process) { p.compareReplicas(ctx) })
	}

	// If a power loss could take the topics, it would hide what became of their records.
	for _, d := range r.disks {
		if err := d.sync(); err != nil {
			return err
		}
	}

	self := r.process("run")
	inject := r.process("nemesis").injectFaults
	if p.Upgrade {
		inject = r.process("nemesis").upgradeUnderFaults
	}
	underFaults := op{Kind: underFaultsKind, Process: self.name, Call: r.recorder.now()}
	repaired := inject(ctx)
	r.recorder.add(underFaults, nil, nil)
	if repaired && r.watch == nil {
		r.beginRecovery(ctx, "no fault")
	}
	recovered := repaired && self.record(recoverKind, "", nil, func() error { return r.finishRecovery(ctx) }) == nil
	r.endRecovery(false)
	if recovered {
		// A quota that is still not met shows in the verdict.
		_ = eventually(ctx, overtimeLimit, r.quotasMet)
	}
	stop()
	r.processes.Wait()
	r.requestFaults.late.Wait()
	if recovered {
		for _, w := range p.workloads() {
			_ = self.record(settleKind, "", w.name, func() error { return eventually(ctx, settleLimit, settle[w.name]) })
		}
		_ = self.record(verifyKind, "", nil, func() error { return r.verify(ctx) })
	}
	r.noteExits()
	r.notePanics()
	return nil
}

func (r *run) onClose(cleanup func() error) { r.cleanups = append(r.cleanups, cleanup) }

// probeTopic takes the writes with which the suite checks that the cluster works.
const probeTopic = "probe"

func (r *run) startCluster(ctx context.Context) (err error) {
	if slices.ContainsFunc(r.plan.faults(), func(f fault) bool { return f.needsDisks }) {
		if err := r.mountDisks(); err != nil {
			return err
		}
	}
	archiveArgs, err := r.archiveArgs()
	if err != nil {
		return err
	}
	r.cluster, err = proctest.New(r.dir, proctest.Config{
		Nodes: r.plan.Nodes, Proxied: true, Kafka: !r.plan.Upgrade, Program: cmp.Or(r.firstLogd, r.logd),
		Args: append(archiveArgs, "--raft-log", r.plan.RaftLog), Env: []string{"LOGD_FAULTS=" + r.dir, fmt.Sprint("GOGC=", gcPercent)},
	})
	if err != nil {
		return err
	}
	r.onClose(func() error { r.cluster.Close(); return nil })
	for _, node := range r.cluster.Nodes {
		g, err := newGateway(node, &r.requestFaults)
		if err != nil {
			return err
		}
		r.gateways = append(r.gateways, g)
		r.onClose(g.close)
	}
	if r.client, err = r.connect(r.gatewayAddrs()); err != nil {
		return err
	}
	if r.direct, err = r.connect(r.cluster.Addrs()); err != nil {
		return err
	}
	return r.declare(ctx, api.TopicSettings{Retention: api.Retention{MaxBytes: new(int64(64 << 10))}}, probeTopic)
}

func (r *run) gatewayAddrs() (addrs []string) {
	for _, g := range r.gateways {
		addrs = append(addrs, g.addr)
	}
	return addrs
}

func (r *run) connect(addrs []string) (*client.Client, error) {
	c, err := client.Connect(client.Config{Addrs: addrs, Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		r.onClose(c.Close)
	}
	return c, err
}

// retryingBackend returns the direct client as a backend, for operations that it has no
// method for.
func (r *run) retryingBackend() wire.Backend { return (*rpc.Conn)(r.direct) }

func (r *run) readTopic(ctx context.Context, topic string) ([]entry, error) {
	records, err := collect(r.direct.Read(ctx, client.Query{Topic: topic}))
	return entriesOf(records), err
}

func (r *run) quotasMet(context.Context) error {
	for _, w := range r.plan.workloads() {
		if list := w.shortfalls(r.recorder.succeeded); list != nil {
			return errors.New(list[0])
		}
	}
	return nil
}

func (r *run) backendOf(node *proctest.Node) binaryClient {
	return r.gateways[slices.Index(r.cluster.Nodes, node)].direct
}

// probeWrite tries one write on a node.
func (r *run) probeWrite(ctx context.Context, node *proctest.Node) error {
	_, err := r.backendOf(node).commit(ctx, wire.RequestID{}, api.Commit{Records: []api.Draft{draft(probeTopic, "", "probe", 0)}})
	return err
}

// compareReplicas compares the hashes of those nodes that give one just now.
func (p *process) compareReplicas(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, opTimeout)
	defer cancel()
	var v api.Verification
	err := p.record("cluster.compare", "", nil, func() (err error) {
		v, err = p.direct.VerifyCluster(ctx)
		return err
	})
	if err == nil {
		p.noteDifference(v)
	}
}

// noteDifference records an anomaly if the hashes that were given differ.
func (p *process) noteDifference(v api.Verification) {
	if err := sameHashes(v); err != nil {
		_ = p.record(verifyKind, "", nil, func() error { return err })
	}
}

// verify compares the hashes of all the nodes. It asks again if one gave none, but
// never because they differ.
func (r *run) verify(ctx context.Context) error {
	var v api.Verification
	err := eventually(ctx, recoveryLimit, func(ctx context.Context) (err error) {
		v, err = r.direct.VerifyCluster(ctx)
		if err == nil && (len(v.Members) != r.plan.Nodes || slices.ContainsFunc(v.Members, func(m api.MemberHash) bool { return m.Hash == "" })) {
			err = fmt.Errorf("not all of the %d nodes gave a hash: %+v", r.plan.Nodes, v.Members)
		}
		return err
	})
	if err != nil {
		return err
	}
	return sameHashes(v)
}

// sameHashes compares the hashes that were given.
func sameHashes(v api.Verification) error {
	hashes := map[string]bool{}
	for _, m := range v.Members {
		if m.Hash != "" {
			hashes[m.Hash] = true
		}
	}
	if len(hashes) > 1 {
		return fmt.Errorf("the hashes at entry %d differ: %+v", v.Index, v.Members)
	}
	return nil
}

// noteExits records each process that has exited, except for the expected nodes and the
// consumers that a fault has ended.
func (r *run) noteExits(expected ...*proctest.Node) (found bool) {
	note := func(name, logFile string) {
		found = true
		_ = r.process("run").record(exitKind, name, nil, func() error {
			text, _ := os.ReadFile(logFile)
			return fmt.Errorf("it stopped by itself, and last printed: %s", text[max(0, len(text)-600):])
		})
	}
	for _, node := range r.cluster.Nodes {
		if !node.Running() && !slices.Contains(expected, node) {
			note(node.Name, node.LogFile)
		}
	}
	for _, c := range r.consumers {
		if !c.Running() && !c.Killed() && !c.stopping {
			note(c.name, c.logFile)
		}
	}
	return found
}

// noteStalls records each time that the suite itself got no CPU. That helps to tell an
// overloaded machine from a hung cluster, but never excuses an anomaly.
func (r *run) noteStalls() {
	const tick, worthNoting = 100 * time.Millisecond, 500 * time.Millisecond
	for last := r.recorder.now(); rpc.Sleep(r.generating, tick); last = r.recorder.now() {
		if due := last + tick; r.recorder.now()-due > worthNoting {
			r.recorder.add(op{Kind: stallKind, Process: "run", Call: due}, nil, nil)
		}
	}
}

var panicMark = regexp.MustCompile(`\ngoroutine |panic serving`)

// notePanics records each log that holds a stack trace, which no fault should cause.
func (r *run) notePanics() {
	logs, _ := filepath.Glob(filepath.Join(r.dir, "*.log"))
	for _, path := range logs {
		text, _ := os.ReadFile(path)
		if at := panicMark.FindIndex(text); at != nil {
			_ = r.process("run").record(exitKind, filepath.Base(path), nil, func() error {
				return fmt.Errorf("it panicked: %s", text[max(0, at[0]-400):min(len(text), at[1]+200)])
			})
		}
	}
}
