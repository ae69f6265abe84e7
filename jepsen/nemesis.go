package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit/proctest"
)

const faultPrefix = "fault."

// A fault is an action and its undoing.
type fault struct {
	name string
	// layer is what it acts on. Faults of different layers are combined.
	layer    layer
	minNodes int
	// needsDisks puts the nodes on loop devices, which takes root.
	needsDisks bool
	// needs, if set, must accept one of the run's workloads.
	needs func(workload) bool
	// inject starts the fault, and returns what it acted on. It may return an undo even with
	// errMissed.
	inject func(ctx context.Context, p *process) (target string, undo func() error, err error)
}

type layer int

const (
	nodeLayer layer = iota
	networkLayer
	clientLayer
	consumerLayer
	clockLayer
	backupLayer
	bucketLayer
	// A scenario works on nodes and network both, and needs a quorum beside its victim.
	scenarioLayer
)

func (l layer) combinesWith(other layer) bool {
	low, high := min(l, other), max(l, other)
	return low != high && (high != scenarioLayer || low == clientLayer || low == consumerLayer || low == backupLayer)
}

// errMissed, from a fault or its undoing, says that it did not fire. It is tried again.
var errMissed = errors.New("the fault did not fire")

func missed(cause error) error { return fmt.Errorf("%w: %w", errMissed, cause) }

const (
	// A fault is held long enough for an election, and at times for a lease to lapse.
	minHold, maxHold = 700 * time.Millisecond, 2500 * time.Millisecond
	maxRest          = time.Second
	// longHoldOneIn of the holds are longer than a node waits for a leader.
	longHoldOneIn = 6
	// maxCombined faults are in force at once.
	maxCombined = 3
	// maxMisses ends the tries at a fault that does not fire.
	maxMisses = 6
)

// injectFaults injects the plan's faults in a seeded order, alone or a few at a time,
// until the time is up and each has fired. It reports whether all were undone.
func (p *process) injectFaults(ctx context.Context) bool {
	all, misses := p.plan.faults(), map[string]int{}
	end := time.Now().Add(p.plan.Duration)
	if len(all) == 0 {
		p.rest(ctx)
		rpc.Sleep(ctx, time.Until(end))
		return true
	}
	var pending []fault
	for ctx.Err() == nil {
		overtime := time.Now().After(end)
		spent := func(f fault) bool {
			return overtime && (p.recorder.succeeded(faultPrefix+f.name) > 0 || misses[f.name] >= maxMisses)
		}
		if pending = slices.DeleteFunc(pending, spent); len(pending) == 0 {
			pending = slices.DeleteFunc(slices.Clone(all), spent)
			p.Shuffle(len(pending), func(i, j int) { pending[i], pending[j] = pending[j], pending[i] })
		}
		if len(pending) == 0 {
			return !p.noteExits()
		}
		if p.rest(ctx); p.noteExits() {
			return false
		}
		round := []fault{pending[0]}
		pending = pending[1:]
		for len(round) < maxCombined && !p.oneIn(3) {
			i := slices.IndexFunc(pending, func(f fault) bool {
				return !slices.ContainsFunc(round, func(other fault) bool { return !f.layer.combinesWith(other.layer) })
			})
			if i < 0 {
				break
			}
			round, pending = append(round, pending[i]), slices.Delete(pending, i, i+1)
		}
		if !p.runRound(ctx, round, 0, misses) {
			return false
		}
	}
	return false
}

// rest pauses between two rounds. It does not wait for a recovery, so that faults also hit
// a cluster that is still recovering.
func (p *process) rest(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, p.between(maxRest/4, maxRest))
	defer cancel()
	if p.watch != nil {
		p.endRecovery(p.awaitRecovery(ctx) == nil)
	}
	<-ctx.Done()
}

// runRound injects a round's faults from the next one on, leaves them in force for a while
// and undoes them. It reports whether the undoing worked.
func (p *process) runRound(ctx context.Context, round []fault, next int, misses map[string]int) (repaired bool) {
	if next == len(round) {
		hold := p.between(minHold, maxHold)
		if p.oneIn(longHoldOneIn) {
			hold *= 3
		}
		rpc.Sleep(ctx, hold)
		p.beginRecovery(ctx, strings.Join(namesIn(round, func(f fault) string { return f.name }), "+"))
		return true
	}
	f := round[next]
	o := op{Kind: faultPrefix + f.name, Process: p.name, Call: p.recorder.now()}
	target, undo, err := f.inject(ctx, p)
	repaired = p.runRound(ctx, round, next+1, misses)
	if undo != nil {
		began := time.Now()
		if undoErr := undo(); err == nil || undoErr != nil && !errors.Is(undoErr, errMissed) {
			err = undoErr
		}
		p.watch.add("the suite", "undoing "+f.name, time.Since(began), nil)
	}
	p.recorder.add(o, target, err)
	if errors.Is(err, errMissed) {
		misses[f.name]++
	} else if err != nil {
		_ = p.record(repairKind, target, f.name, func() error { return fmt.Errorf("%s: %w", f.name, err) })
		return false
	}
	return repaired
}

// leader returns the node that leads, or any node if none does just now.
func (p *process) leader(ctx context.Context) *proctest.Node {
	fallback := pick(p, p.cluster.Nodes)
	if node, err := p.awaitLeader(ctx, time.Second, nil); err == nil {
		return node
	}
	return fallback
}

// victim returns the leader about half of the time.
func (p *process) victim(ctx context.Context) *proctest.Node {
	if node := pick(p, p.cluster.Nodes); p.oneIn(2) {
		return node
	}
	return p.leader(ctx)
}

// others returns the other nodes, shuffled.
func (p *process) others(nodes ...*proctest.Node) []*proctest.Node {
	list := slices.DeleteFunc(slices.Clone(p.cluster.Nodes), func(n *proctest.Node) bool { return slices.Contains(nodes, n) })
	p.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}

// minority returns as many nodes as the cluster can lose, and at least one.
func (p *process) minority(ctx context.Context) []*proctest.Node {
	first := p.victim(ctx)
	return append([]*proctest.Node{first}, p.others(first)[:max(0, (p.plan.Nodes-1)/2-1)]...)
}

func namesOf(nodes []*proctest.Node) string {
	var names []string
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return fmt.Sprint(names)
}
