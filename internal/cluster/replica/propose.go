package replica

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/api"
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
	err = r.viaLeader(ctx, func(current *reign) (err error) {
		if current.leader == r.id {
			result, index, err = r.submit(ctx, command, true)
			return err
		}
		reply, err := r.callLeader(ctx, current, peer.Forwarding, peer.KindPropose, command)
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

// submit puts a command into this node's log, or returns errRetry.
func (r *Replica) submit(ctx context.Context, command []byte, hasCommand bool) ([]byte, uint64, error) {
	current := r.reign.Load()
	if current.leader != r.id || len(command) > MaxCommandBytes {
		return nil, 0, errRetry
	}
	p := &proposal{command: command, hasCommand: hasCommand, done: make(chan struct{})}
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
			deposed = nil // If Raft has it, Raft knows best.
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

// pack turns whatever is waiting into an entry whenever there is room for one.
// It never waits for more: entries fill up while earlier ones are synced.
func (r *Replica) pack() {
	var encoder entryEncoder
	var lastStamp time.Time
	for {
		taken := r.queue.take(&encoder, r.storage.identity().Cluster)
		if taken == nil {
			select {
			case <-r.queue.wake:
				continue
			case <-r.ctx.Done():
				return
			}
		}
		current := r.reign.Load()
		wall, trusted := r.stampTime()
		if current.leader != r.id || !trusted {
			r.queue.settle(taken, nil, 0, errRetry)
			continue
		}
		var elapsed time.Duration
		if slices.ContainsFunc(taken, func(p *proposal) bool { return p.hasCommand }) {
			now := time.Now()
			elapsed = min(now.Sub(lastStamp), now.Sub(current.began))
			lastStamp = now
		}
		future := r.raft.Apply(encoder.finish(wall, elapsed), 0)
		go func() { // Not spawned: see await.
			results, err := r.outcome(future)
			r.queue.settle(taken, results, future.Index(), err)
		}()
	}
}

// outcome waits for an entry, and tells "never appended" from "may have been".
func (r *Replica) outcome(future raft.ApplyFuture) ([][]byte, error) {
	err := future.Error()
	r.membership.noteTransfer(errors.Is(err, raft.ErrLeadershipTransferInProgress))
	if err != nil {
		return nil, classify(err)
	}
	results, ok := future.Response().([][]byte)
	if !ok {
		return nil, errUnknown(context.Cause(r.ctx))
	}
	return results, nil
}

// classify maps the error of a future that appends an entry.
func classify(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrEnqueueTimeout), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return errRetry
	}
	return errUnknown(err)
}
