package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit/proctest"
)

const (
	// setupLimit is how long a scenario waits for the state that it needs.
	setupLimit = 10 * time.Second
	// absenceLimit is how long a leader keeps its log for a follower that has gone silent.
	absenceLimit = 3 * time.Second
	// fillerBytes is twice the log after which a node with the tag "faults" takes a snapshot.
	fillerBytes = 512 << 10
)

// writeFiller makes the Raft log grow, through one node.
func (p *process) writeFiller(ctx context.Context, node *proctest.Node) error {
	for range 8 {
		record := draft(probeTopic, "", p.newID(), fillerBytes/8)
		if _, err := p.backendOf(node).commit(ctx, wire.RequestID{}, api.Commit{Records: []api.Draft{record}}); err != nil {
			return err
		}
	}
	return nil
}

// countSteps returns how often a node has passed a step of a snapshot or an install.
func countSteps(node *proctest.Node, step string) int { return strings.Count(node.Log(), "step="+step) }

// writePastFollower writes until the leader has dropped the log that an absent node needs.
func (p *process) writePastFollower(ctx context.Context, absent *proctest.Node) error {
	leader, err := p.awaitLeader(ctx, setupLimit, absent)
	if err != nil {
		return missed(err)
	}
	goal := countSteps(leader, "snapshot-marked") + 2
	err = eventually(ctx, setupLimit, func(ctx context.Context) error {
		if countSteps(leader, "snapshot-marked") >= goal {
			return nil
		}
		return errors.Join(p.writeFiller(ctx, leader), errors.New("the leader took too few snapshots"))
	})
	if err != nil {
		return missed(err)
	}
	return nil
}

// awaitCrash waits for a node to crash as its control file says, and calls provoke
// meanwhile. A node on a disk image then loses its unsynced data too.
func (p *process) awaitCrash(ctx context.Context, node *proctest.Node, provoke func(context.Context)) error {
	_ = eventually(ctx, setupLimit, func(ctx context.Context) error {
		if provoke(ctx); node.Running() {
			return errMissed
		}
		return nil
	})
	if err := p.clearControl(node.Name, "crash"); err != nil {
		if !node.Running() {
			return fmt.Errorf("%s stopped before it reached the step", node.Name)
		}
		return err
	}
	_ = node.Wait() // It has killed itself.
	if d := p.disks[node.Name]; d != nil {
		return d.cutPower()
	}
	return nil
}

// crashAt makes a node kill itself at one of some steps. Writing filler causes each of
// them, compaction included, since the filler's topic has a size limit.
func crashAt(names ...string) func(context.Context, *process) (string, func() error, error) {
	return func(ctx context.Context, p *process) (string, func() error, error) {
		node, step := p.victim(ctx), pick(p, names)
		err := p.setControl(node.Name, "crash", step)
		if err == nil {
			writer := p.process(p.newID())
			err = p.awaitCrash(ctx, node, func(ctx context.Context) {
				_ = writer.writeFiller(ctx, node)
				rpc.Sleep(ctx, 300*time.Millisecond)
			})
		}
		return node.Name + " " + step, p.restart(node), err
	}
}

// crashInInstall makes a node need a snapshot, and kill itself while it takes it in.
func crashInInstall(ctx context.Context, p *process) (string, func() error, error) {
	node := p.victim(ctx)
	step := "install-" + pick(p, []string{p.randomReadStep(), "staged", "marked", "loaded", "finished"})
	node.Kill()
	rpc.Sleep(ctx, absenceLimit)
	err := p.writePastFollower(ctx, node)
	if err == nil {
		err = p.setControl(node.Name, "crash", step)
	}
	if err == nil {
		_ = node.Start() // It may reach the step before it answers.
		err = p.awaitCrash(ctx, node, func(context.Context) {})
	}
	return node.Name + " " + step, p.restart(node), err
}

// randomReadStep names one of the reads by which a snapshot or a backup is taken in. The
// first two get its list of files, and it has at least four files and a checksum.
func (p *process) randomReadStep() string { return fmt.Sprint("receiving ", p.IntN(7)) }
