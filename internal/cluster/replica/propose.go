package replica

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/entrycodec"
	"github.com/logd/logd/internal/cluster/peer"
)

// Propose replicates a command from any node, and returns the leader's result
// and the index of its entry. This node may not have applied that entry yet.
//
// Its errors are *api.Error. Only ErrOutcomeUnknown means that the command may
// have been applied, or still be; Propose never tries again after that. It keeps
// no reference to command.
func (r *Replica) Propose(ctx context.Context, command []byte) (result []byte, index uint64, err error) {
	if len(command) > MaxCommandBytes {
		refusal := api.ErrTooLarge.Errorf("the command has %d bytes, over the limit of %d; send less at a time", len(command), MaxCommandBytes)
		refusal.Limit = MaxCommandBytes
		return nil, 0, refusal
	}
	err = r.withLeader(ctx, func(current *leaderView) (err error) {
		if current.leader == r.id {
			result, index, err = r.submit(ctx, command, true)
			return err
		}
		reply, err := r.callLeader(ctx, current, r.classOf(command).lane(), peer.KindPropose, command)
		if err != nil {
			return err
		}
		if len(reply) < 8 {
			return errMalformedReply
		}
		result, index = reply[8:], binary.BigEndian.Uint64(reply)
		return nil
	})
	return result, index, err
}

// submit proposes a command to this node's Raft, and waits for the result. It returns
// errRetry if this node does not lead, or gives up while the command is still queued.
func (r *Replica) submit(ctx context.Context, command []byte, hasCommand bool) ([]byte, uint64, error) {
	current := r.leaderView.Load()
	if current.leader != r.id || len(command) > MaxCommandBytes {
		return nil, 0, errRetry
	}
	p := &proposal{command: command, class: r.classOf(command), hasCommand: hasCommand, done: make(chan struct{})}
	if err := r.queue.add(p); err != nil {
		return nil, 0, err
	}
	limit := time.NewTimer(outcomeTimeout)
	defer limit.Stop()
	var cause error
	for deposed := current.ctx.Done(); cause == nil; {
		select {
		case <-p.done:
			return p.result, p.index, p.err
		case <-deposed:
			deposed = nil // Withdraw it below. If Raft has it already, wait for Raft's answer.
		case <-ctx.Done():
			cause = ctx.Err()
		case <-r.ctx.Done():
			cause = context.Cause(r.ctx)
		case <-limit.C:
			cause = errors.New("a majority did not store it in time")
		}
		if r.queue.withdraw(p) {
			return nil, 0, errRetry
		}
	}
	select {
	case <-p.done:
		return p.result, p.index, p.err
	default:
		return nil, 0, errUnknown(cause)
	}
}

// batchProposals turns the queued proposals into an entry whenever another entry may be in
// flight. It never waits for more proposals: they accumulate while earlier entries are
// synced.
func (r *Replica) batchProposals() {
	encoder := entrycodec.Encoder{Expansion: r.applier.machine.Expansion}
	var lastStamp time.Time
	for {
		taken := r.queue.take(&encoder, r.dir.Identity().Cluster)
		if taken == nil {
			select {
			case <-r.queue.wake:
				continue
			case <-r.ctx.Done():
				return
			}
		}
		current := r.leaderView.Load()
		wall, trusted := r.entryTime()
		if current.leader != r.id || !trusted {
			r.queue.complete(taken, nil, 0, errRetry)
			continue
		}
		var elapsed time.Duration
		if slices.ContainsFunc(taken, func(p *proposal) bool { return p.hasCommand }) {
			now := time.Now()
			elapsed = min(now.Sub(lastStamp), now.Sub(current.since))
			lastStamp = now
		}
		future := r.raft.Apply(encoder.Finish(wall, elapsed), 0)
		go func() { // Close does not wait for this goroutine, because Raft may never resolve the future.
			results, err := r.awaitEntry(future)
			r.queue.complete(taken, results, future.Index(), err)
		}()
	}
}

// awaitEntry waits until an entry is applied, and returns its results.
func (r *Replica) awaitEntry(future raft.ApplyFuture) ([][]byte, error) {
	err := future.Error()
	r.reconfig.recordTransferRefusal(errors.Is(err, raft.ErrLeadershipTransferInProgress))
	if err != nil {
		return nil, classifyRaftError(err)
	}
	results, ok := future.Response().([][]byte)
	if !ok {
		return nil, errUnknown(context.Cause(r.ctx))
	}
	return results, nil
}

// classifyRaftError returns errRetry if Raft certainly did not append the entry, and
// api.ErrOutcomeUnknown if it may have.
func classifyRaftError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrEnqueueTimeout), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return errRetry
	}
	return errUnknown(err)
}
