package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit/proctest"
)

var faults = []fault{
	{name: "kill", inject: kill},
	{name: "kill-all", inject: killAll},
	{name: "stop", inject: stopNode},
	{name: "pause", inject: pause},
	{name: "power-loss", needsDisks: true, inject: losePower(false)},
	{name: "power-loss-all", needsDisks: true, inject: losePower(true)},

	{name: "isolate", layer: networkLayer, minNodes: 3, inject: isolate},
	{name: "split", layer: networkLayer, minNodes: 5, inject: split},
	{name: "bridge", layer: networkLayer, minNodes: 3, inject: bridge},
	{name: "one-way", layer: networkLayer, minNodes: 3, inject: oneWay},
	{name: "flap", layer: networkLayer, minNodes: 3, inject: flap},
	{name: "delay", layer: networkLayer, minNodes: 3, inject: delay},
	{name: "sever", layer: networkLayer, minNodes: 3, inject: sever},

	{name: "drop-replies", layer: clientLayer, inject: injectRequestFault(dropReply)},
	{name: "late-requests", layer: clientLayer, inject: injectRequestFault(deliverLate)},
	{name: "repeat-requests", layer: clientLayer, inject: injectRequestFault(deliverTwice)},

	{name: "kill-consumer", layer: consumerLayer, needs: hasConsumers, inject: killConsumer},
	{name: "stop-consumer", layer: consumerLayer, needs: hasConsumers, inject: stopConsumer},
	{name: "pause-consumer", layer: consumerLayer, needs: hasConsumers, inject: pauseConsumer},

	{name: "clock", layer: clockLayer, inject: jumpClock},

	{name: "crash-restore", layer: backupLayer, needs: isLog, inject: crashInRestore},

	{name: "lose-bucket", layer: bucketLayer, needs: isArchive, inject: loseBucket},

	{name: "full-disk", layer: scenarioLayer, needsDisks: true, inject: fillDisk},
	{name: "bit-flip", layer: scenarioLayer, minNodes: 3, inject: damage(1, flipBits)},
	{name: "truncate", layer: scenarioLayer, minNodes: 3, inject: damage(1, truncate)},
	{name: "lose-file", layer: scenarioLayer, minNodes: 3, inject: damage(1, loseFile)},
	{name: "damage-two", layer: scenarioLayer, minNodes: 5, inject: damage(2, flipBits, truncate, loseFile)},
	{name: "crash-apply", layer: scenarioLayer, inject: crashAt("applied")},
	{name: "crash-compaction", layer: scenarioLayer, inject: crashAt("compacted")},
	{name: "crash-snapshot", layer: scenarioLayer, inject: crashAt("snapshot-flushed", "snapshot-marked")},
	{name: "crash-install", layer: scenarioLayer, minNodes: 3, inject: crashInInstall},
	{name: "replace-member", layer: scenarioLayer, minNodes: 3, inject: replaceMember},
	{name: "remove-member", layer: scenarioLayer, minNodes: 3, inject: removeMember},
	{name: "partitioned-change", layer: scenarioLayer, minNodes: 3, inject: partitionedChange},
	{name: "transfer", layer: scenarioLayer, minNodes: 3, inject: transfer},
	{name: "interrupted-transfer", layer: scenarioLayer, minNodes: 3, inject: interruptedTransfer},
	{name: "stuck-transfer", layer: scenarioLayer, minNodes: 3, inject: stuckTransfer},
	{name: "deposed-leader", layer: scenarioLayer, minNodes: 3, inject: deposedLeader},
	{name: "divergent-install", layer: scenarioLayer, minNodes: 3, inject: divergentInstall},
}

func isLog(w workload) bool        { return w.name == logWorkload.name }
func hasConsumers(w workload) bool { return w.consumers != nil || w.beside != nil }

// restart returns an undo that starts some nodes again. It fails if any other node is
// down, since starting that one too would hide a crash.
func (r *run) restart(nodes ...*proctest.Node) func() error {
	return func() error {
		if r.noteExits(nodes...) {
			return errors.New("a process has stopped that no fault touched")
		}
		return r.cluster.StartAll()
	}
}

func kill(ctx context.Context, p *process) (string, func() error, error) {
	nodes := p.minority(ctx)
	for _, node := range nodes {
		node.Kill()
	}
	return namesOf(nodes), p.restart(nodes...), nil
}

func killAll(_ context.Context, p *process) (string, func() error, error) {
	p.cluster.KillAll()
	return "all", p.cluster.StartAll, nil
}

func stopNode(ctx context.Context, p *process) (string, func() error, error) {
	node := p.victim(ctx)
	return node.Name, p.restart(node), node.Stop()
}

func pause(ctx context.Context, p *process) (string, func() error, error) {
	node := p.victim(ctx)
	node.Pause()
	return node.Name, func() error { node.Resume(); return nil }, nil
}

func (r *run) heal() error {
	r.cluster.Heal()
	return nil
}

func (r *run) separate(these, those []*proctest.Node) {
	for _, a := range these {
		for _, b := range those {
			r.cluster.Cut(a, b)
			r.cluster.Cut(b, a)
		}
	}
}

func isolate(ctx context.Context, p *process) (string, func() error, error) {
	leader := p.leader(ctx)
	p.cluster.Isolate(leader)
	return leader.Name, p.heal, nil
}

// split leaves the leader with one follower.
func split(ctx context.Context, p *process) (string, func() error, error) {
	leader := p.leader(ctx)
	others := p.others(leader)
	minority := []*proctest.Node{leader, others[0]}
	p.separate(minority, others[1:])
	return namesOf(minority), p.heal, nil
}

// bridge splits the cluster into two halves and one node that can reach both, so that
// either half could form a majority with it.
func bridge(ctx context.Context, p *process) (string, func() error, error) {
	leader := p.leader(ctx)
	others := p.others(leader)
	sides := append([]*proctest.Node{leader}, others[1:]...)
	p.separate(sides[:len(sides)/2], sides[len(sides)/2:])
	return others[0].Name, p.heal, nil
}

func oneWay(ctx context.Context, p *process) (string, func() error, error) {
	node, deaf := p.victim(ctx), p.oneIn(2)
	for _, other := range p.others(node) {
		if deaf {
			p.cluster.Cut(other, node)
		} else {
			p.cluster.Cut(node, other)
		}
	}
	return node.Name + map[bool]string{true: " deaf", false: " mute"}[deaf], p.heal, nil
}

// flap cuts off one node after another, for about an election timeout each.
func flap(ctx context.Context, p *process) (string, func() error, error) {
	flapper, node := p.process(p.newID()), p.leader(ctx)
	stop := background(ctx, func(ctx context.Context) {
		for ; ctx.Err() == nil; node = pick(flapper, p.cluster.Nodes) {
			p.cluster.Isolate(node)
			rpc.Sleep(ctx, flapper.between(300*time.Millisecond, 900*time.Millisecond))
			p.cluster.Heal()
			rpc.Sleep(ctx, flapper.between(0, 100*time.Millisecond))
		}
	})
	return "all", func() error { stop(); return nil }, nil
}

// background runs work until stop is called, which waits for it.
func background(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func delay(_ context.Context, p *process) (string, func() error, error) {
	most := p.between(20*time.Millisecond, 400*time.Millisecond).Round(time.Millisecond)
	p.cluster.Delay(most)
	return most.String(), func() error { p.cluster.Delay(0); return nil }, nil
}

// sever keeps closing the connections between nodes. A small delay ensures that data is
// in flight each time.
func sever(ctx context.Context, p *process) (string, func() error, error) {
	breaker, broken := p.process(p.newID()), 0
	p.cluster.Delay(10 * time.Millisecond)
	stop := background(ctx, func(ctx context.Context) {
		for rpc.Sleep(ctx, breaker.between(20*time.Millisecond, 400*time.Millisecond)) {
			broken += p.cluster.Sever()
		}
	})
	return "all", func() error {
		stop()
		if p.cluster.Delay(0); broken == 0 {
			return errMissed
		}
		return nil
	}, nil
}

func injectRequestFault(t requestFault) func(context.Context, *process) (string, func() error, error) {
	return func(_ context.Context, p *process) (string, func() error, error) {
		before := p.requestFaults.injected.Load()
		p.requestFaults.current.Store(int32(t))
		return "all", func() error {
			p.requestFaults.current.Store(int32(noRequestFault))
			if p.requestFaults.injected.Load() == before {
				return errMissed
			}
			return nil
		}, nil
	}
}

func killConsumer(_ context.Context, p *process) (string, func() error, error) {
	c := pick(p, p.consumers)
	c.Kill()
	return c.name, c.start, nil
}

// stopConsumer asks a consumer to hand over and end. The next one starts when it has.
func stopConsumer(ctx context.Context, p *process) (string, func() error, error) {
	c := pick(p, p.consumers)
	c.stopping = true
	c.Signal(syscall.SIGTERM)
	return c.name, func() error {
		err := eventually(ctx, recoveryLimit, func(context.Context) error {
			if c.Running() {
				return errors.New(c.name + " has not ended")
			}
			return nil
		})
		if err != nil {
			return err
		}
		return c.start()
	}, nil
}

// pauseConsumer freezes a consumer until its leases have lapsed.
func pauseConsumer(ctx context.Context, p *process) (string, func() error, error) {
	c, until := pick(p, p.consumers), time.Now().Add(consumerTTL*3/2)
	c.Signal(syscall.SIGSTOP)
	return c.name, func() error {
		rpc.Sleep(ctx, time.Until(until))
		c.Signal(syscall.SIGCONT)
		return nil
	}, nil
}

// controlPath returns the file that tells a node built with the tag "faults" to
// misbehave. The node deletes the file once it has done so.
func (r *run) controlPath(node, what string) string { return filepath.Join(r.dir, node+"."+what) }

func (r *run) setControl(node, what, value string) error {
	path := r.controlPath(node, what)
	return errors.Join(os.WriteFile(path+".new", []byte(value), 0o600), os.Rename(path+".new", path))
}

// clearControl deletes a control file. It fails with errMissed if the node had not acted
// on it.
func (r *run) clearControl(node, what string) error {
	if os.Remove(r.controlPath(node, what)) == nil {
		return errMissed
	}
	return nil
}

// jumpClock moves one node's wall clock, and then back. A lone node has nobody to
// correct it, so its jumps stay far within the window of idempotency keys.
func jumpClock(ctx context.Context, p *process) (string, func() error, error) {
	jumps := []time.Duration{3 * time.Second, 20 * time.Second, time.Hour, 400 * 24 * time.Hour}
	if p.plan.Nodes == 1 {
		jumps = jumps[:2]
	}
	node, jump := p.victim(ctx), pick(p, jumps)
	if p.oneIn(2) {
		jump = -jump
	}
	return fmt.Sprint(node.Name, " ", jump), func() error {
		return errors.Join(p.clearControl(node.Name, "clock"), p.setControl(node.Name, "clock", "0s"))
	}, p.setControl(node.Name, "clock", jump.String())
}

// awaitLeader returns a node, other than not, that says that it leads.
func (r *run) awaitLeader(ctx context.Context, limit time.Duration, not *proctest.Node) (leader *proctest.Node, _ error) {
	err := eventually(ctx, limit, func(ctx context.Context) error {
		for _, node := range r.cluster.Nodes {
			if node != not && r.leads(ctx, node, min(limit/3, time.Second)) {
				leader = node
				return nil
			}
		}
		return errors.New("no node leads")
	})
	return leader, err
}

// leads reports whether a node says that it leads. A paused one says nothing.
func (r *run) leads(ctx context.Context, node *proctest.Node, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	view, err := wire.GetCluster.Call(ctx, r.backendOf(node), &wire.Empty{})
	return err == nil && view.Leader == node.Name
}
