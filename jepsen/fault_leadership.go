package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/testkit/proctest"
)

// divergentInstall tests for hashicorp/raft issue 697. A leader is cut off with entries
// that never commit. It then returns, installs a snapshot, and must continue from there.
func divergentInstall(ctx context.Context, p *process) (string, func() error, error) {
	old, err := p.awaitLeader(ctx, setupLimit, nil)
	if err != nil {
		return "", nil, missed(err)
	}
	installs := countSteps(old, "install-finished")
	p.cluster.Isolate(old)
	brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	_ = p.writeFiller(brief, old)
	cancel()
	err = p.writePastFollower(ctx, old)
	return old.Name, func() error {
		p.cluster.Heal()
		// A later restart or install would hide a node that is stuck now.
		if err := p.awaitRecovery(ctx); err != nil {
			return err
		}
		if countSteps(old, "install-finished") == installs {
			return errMissed
		}
		return nil
	}, err
}

// deposedLeader tests for hashicorp/raft issue 695. A leader is frozen until another is
// elected, and then receives that one's heartbeats in the middle of its own writes.
func deposedLeader(ctx context.Context, p *process) (string, func() error, error) {
	var deposed []*proctest.Node
	for range 3 {
		old, err := p.awaitLeader(ctx, setupLimit, nil)
		if err != nil {
			return namesOf(deposed), nil, missed(err)
		}
		old.Pause()
		_, err = p.awaitLeader(ctx, setupLimit, old)
		rpc.Sleep(ctx, heartbeatWait)
		old.Resume()
		if deposed = append(deposed, old); err != nil {
			return namesOf(deposed), nil, missed(err)
		}
		p.beginRecovery(ctx, "deposed-leader")
		if err := p.finishRecovery(ctx); err != nil {
			return namesOf(deposed), nil, err
		}
		p.compareReplicas(ctx)
	}
	return namesOf(deposed), nil, nil
}

// heartbeatWait is enough for a new leader to have sent one.
const heartbeatWait = 150 * time.Millisecond

func (r *run) askTransfer(ctx context.Context, from, to *proctest.Node) error {
	ctx, cancel := context.WithTimeout(ctx, setupLimit)
	defer cancel()
	_, err := wire.Transfer.Call(ctx, r.backendOf(from), &wire.TransferRequest{To: to.Name})
	return err
}

func transfer(ctx context.Context, p *process) (string, func() error, error) {
	leader := p.leader(ctx)
	to := p.others(leader)[0]
	if err := p.askTransfer(ctx, leader, to); err != nil {
		return to.Name, nil, missed(err)
	}
	return to.Name, nil, nil
}

// interruptedTransfer freezes the successor as a transfer begins.
func interruptedTransfer(ctx context.Context, p *process) (string, func() error, error) {
	old := p.leader(ctx)
	to := p.others(old)[0]
	stop := background(ctx, func(ctx context.Context) { _ = p.askTransfer(ctx, old, to) })
	rpc.Sleep(ctx, p.between(0, 5*time.Millisecond))
	to.Pause()
	return to.Name, func() error { to.Resume(); stop(); return nil }, nil
}

// stuckTransfer tests for hashicorp/raft issue 696. A leader is twice asked to hand over
// to a node that is frozen and behind, and is then deposed. Raft would block for ever on
// the second request, and refuse all writes when that node next leads.
func stuckTransfer(ctx context.Context, p *process) (string, func() error, error) {
	old, err := p.awaitLeader(ctx, setupLimit, nil)
	if err != nil {
		return "", nil, missed(err)
	}
	to := p.others(old)[0]
	to.Pause()
	if err = p.probeWrite(ctx, old); err == nil {
		err = errors.Join(refused(p.askTransfer(ctx, old, to)), refused(p.askTransfer(ctx, old, to)))
	}
	p.cluster.Isolate(old)
	// The successor stays frozen until then, or it would let Raft take up the requests.
	err = errors.Join(err, eventually(ctx, setupLimit, func(ctx context.Context) error {
		if p.leads(ctx, old, time.Second) {
			return errors.New(old.Name + " still leads")
		}
		return nil
	}))
	to.Resume()
	if err != nil {
		err = missed(err)
	}
	return to.Name, func() error {
		p.cluster.Heal()
		err := eventually(ctx, recoveryLimit, func(ctx context.Context) error {
			_, err := p.direct.TransferLeadership(ctx, old.Name)
			return err
		})
		if err != nil {
			return fmt.Errorf("make %s lead again: %w", old.Name, err)
		}
		return p.awaitRecovery(ctx)
	}, err
}

// refused returns nil if a transfer reached a leader and failed there.
func refused(err error) error {
	if errors.Is(err, api.ErrWrongState) || errors.Is(err, api.ErrOutcomeUnknown) {
		return nil
	}
	return errors.Join(errors.New("the transfer was not refused"), err)
}
