package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/proctest"
	"github.com/logd/logd/internal/wire"
)

const (
	// aimLimit is how long a scenario waits for its moment.
	aimLimit = 10 * time.Second
	// absenceLimit is how long a leader keeps its log for a follower that has gone silent.
	absenceLimit = 3 * time.Second
	// ballastBytes is twice the log after which a node with the tag "faults" takes a snapshot.
	ballastBytes = 512 << 10
)

func (r *run) backendOf(node *proctest.Node) wire.Backend {
	return r.gateways[slices.Index(r.cluster.Nodes, node)].direct
}

// writeBallast makes the Raft log grow, through one node.
func (p *process) writeBallast(ctx context.Context, node *proctest.Node) error {
	for range 8 {
		record := draft(pulseTopic, "", p.newID(), ballastBytes/8)
		if _, err := commitOn(ctx, p.backendOf(node), wire.Once{}, api.Commit{Records: []api.Draft{record}}); err != nil {
			return err
		}
	}
	return nil
}

// steps counts how often a node has passed a step of a snapshot or an install.
func steps(node *proctest.Node, step string) int { return strings.Count(node.Log(), "step="+step) }

// outrun writes until the leader has dropped the log that an absent node needs.
func (p *process) outrun(ctx context.Context, absent *proctest.Node) error {
	leader, err := p.awaitLeader(ctx, aimLimit, absent)
	if err != nil {
		return missed(err)
	}
	goal := steps(leader, "snapshot-marked") + 2
	err = eventually(ctx, aimLimit, func(ctx context.Context) error {
		if steps(leader, "snapshot-marked") >= goal {
			return nil
		}
		return errors.Join(p.writeBallast(ctx, leader), errors.New("the leader took too few snapshots"))
	})
	if err != nil {
		return missed(err)
	}
	return nil
}

// awaitCrash waits for a node to obey its order to crash, and calls provoke meanwhile.
// A node on a disk image loses its power too.
func (p *process) awaitCrash(ctx context.Context, node *proctest.Node, provoke func(context.Context)) error {
	_ = eventually(ctx, aimLimit, func(ctx context.Context) error {
		if provoke(ctx); node.Running() {
			return errMissed
		}
		return nil
	})
	if err := p.withdraw(node, "crash"); err != nil {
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

// crashAt makes a node kill itself at one of some steps. Ballast brings them all
// about, since its topic has a retention.
func crashAt(names ...string) func(context.Context, *process) (string, func() error, error) {
	return func(ctx context.Context, p *process) (string, func() error, error) {
		node, step := p.victim(ctx), pick(p, names)
		err := p.tell(node, "crash", step)
		if err == nil {
			writer := p.process(p.newID())
			err = p.awaitCrash(ctx, node, func(ctx context.Context) {
				_ = writer.writeBallast(ctx, node)
				sleep(ctx, 300*time.Millisecond)
			})
		}
		return node.Name + " " + step, p.cluster.StartAll, err
	}
}

// crashInInstall makes a node need a snapshot, and kill itself while it takes it in.
func crashInInstall(ctx context.Context, p *process) (string, func() error, error) {
	node := p.victim(ctx)
	step := "install-" + pick(p, []string{"receiving", "staged", "marked", "loaded", "finished"})
	node.Kill()
	sleep(ctx, absenceLimit)
	err := p.outrun(ctx, node)
	if err == nil {
		err = p.tell(node, "crash", step)
	}
	if err == nil {
		_ = node.Start() // It may reach the step before it answers.
		err = p.awaitCrash(ctx, node, func(context.Context) {})
	}
	return node.Name + " " + step, p.cluster.StartAll, err
}

// divergentInstall aims at hashicorp/raft issue 697. A leader is cut off with entries
// that never commit, and comes back to a snapshot.
func divergentInstall(ctx context.Context, p *process) (string, func() error, error) {
	old, err := p.awaitLeader(ctx, aimLimit, nil)
	if err != nil {
		return "", nil, missed(err)
	}
	installs := steps(old, "install-finished")
	p.cluster.Isolate(old)
	doomed, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	_ = p.writeBallast(doomed, old)
	cancel()
	err = p.outrun(ctx, old)
	return old.Name, func() error {
		p.cluster.Heal()
		return eventually(ctx, aimLimit, func(context.Context) error {
			if err == nil && steps(old, "install-finished") == installs {
				return errMissed
			}
			return nil
		})
	}, err
}

// deposedLeader aims at hashicorp/raft issue 695. A leader is frozen until it has a
// successor, and wakes to that one's heartbeats and its own clients' writes at once.
func deposedLeader(ctx context.Context, p *process) (string, func() error, error) {
	var deposed []*proctest.Node
	for range 3 {
		old, err := p.awaitLeader(ctx, aimLimit, nil)
		if err != nil {
			return namesOf(deposed), nil, missed(err)
		}
		old.Pause()
		writer := p.process(p.newID())
		stop := background(ctx, func(ctx context.Context) { _ = writer.writeBallast(ctx, old) })
		_, err = p.awaitLeader(ctx, aimLimit, old)
		old.Resume()
		sleep(ctx, 300*time.Millisecond)
		stop()
		if deposed = append(deposed, old); err != nil {
			return namesOf(deposed), nil, missed(err)
		}
	}
	return namesOf(deposed), nil, nil
}

func transfer(ctx context.Context, p *process) (string, func() error, error) {
	leader := p.leader(ctx)
	to := p.others(leader)[0]
	ctx, cancel := context.WithTimeout(ctx, aimLimit)
	defer cancel()
	if _, err := wire.Transfer.Call(ctx, p.backendOf(leader), &wire.TransferRequest{To: to.Name}); err != nil {
		return to.Name, nil, missed(err)
	}
	return to.Name, nil, nil
}

// stuckTransfer aims at hashicorp/raft issue 696. The successor freezes as a transfer
// begins. Afterwards the old leader is made to lead again, and must take writes.
func stuckTransfer(ctx context.Context, p *process) (string, func() error, error) {
	old, err := p.awaitLeader(ctx, aimLimit, nil)
	if err != nil {
		return "", nil, missed(err)
	}
	to := p.others(old)[0]
	stop := background(ctx, func(ctx context.Context) {
		_, _ = wire.Transfer.Call(ctx, p.backendOf(old), &wire.TransferRequest{To: to.Name})
	})
	sleep(ctx, p.between(0, 5*time.Millisecond))
	to.Pause()
	return to.Name, func() error {
		to.Resume()
		stop()
		err := eventually(ctx, recoveryLimit, func(ctx context.Context) error {
			_, err := p.direct.TransferLeadership(ctx, old.Name)
			return err
		})
		if err != nil {
			return fmt.Errorf("make %s lead again: %w", old.Name, err)
		}
		return p.awaitRecovery(ctx)
	}, nil
}

func replaceMember(ctx context.Context, p *process) (string, func() error, error) {
	node := p.victim(ctx)
	node.Kill()
	return node.Name, func() error { return p.replace(ctx, node) }, nil
}

// removeMember takes a running node out, and later lets it join as a new one.
func removeMember(ctx context.Context, p *process) (string, func() error, error) {
	node := p.victim(ctx)
	helper := p.backendOf(p.others(node)[0])
	err := eventually(ctx, recoveryLimit, func(ctx context.Context) error {
		_, err := wire.RemoveMember.Call(ctx, helper, &wire.MemberRequest{Name: node.Name})
		if m, viewErr := memberNamed(ctx, helper, node.Name); viewErr == nil && m.ID == "" {
			return nil // An earlier try may have done it.
		}
		return errors.Join(err, errors.New("it is still a member"))
	})
	return node.Name, func() error { return p.rejoin(ctx, node, func(context.Context) error { return nil }) }, err
}

// memberNamed returns a member as the cluster has committed it, or the zero Member.
func memberNamed(ctx context.Context, node wire.Backend, name string) (api.Member, error) {
	if _, err := wire.Ready.Call(ctx, node, &wire.Empty{}); err != nil {
		return api.Member{}, err
	}
	view, err := wire.GetCluster.Call(ctx, node, &wire.Empty{})
	if err != nil {
		return api.Member{}, err
	}
	for _, m := range view.Members {
		if m.Name == name {
			return m, nil
		}
	}
	return api.Member{}, nil
}

// replace empties a node, and gives it the place that it had.
func (p *process) replace(ctx context.Context, node *proctest.Node) error {
	helper := p.backendOf(p.others(node)[0])
	return p.rejoin(ctx, node, func(ctx context.Context) error {
		_, err := wire.ReplaceMember.Call(ctx, helper, &wire.MemberRequest{Name: node.Name})
		return err
	})
}

// rejoin empties a node and starts it, and calls admit until it has a vote.
func (p *process) rejoin(ctx context.Context, node *proctest.Node, admit func(context.Context) error) error {
	node.Kill()
	files, _ := filepath.Glob(filepath.Join(node.Dir, "*"))
	for _, path := range files {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	if err := node.Start(); err != nil {
		return err
	}
	return eventually(ctx, recoveryLimit, func(ctx context.Context) error {
		admitErr := admit(ctx)
		m, err := memberNamed(ctx, p.backendOf(node), node.Name)
		if err == nil && m.Voter {
			return nil
		}
		return errors.Join(fmt.Errorf("%s has no vote", node.Name), admitErr, err)
	})
}
