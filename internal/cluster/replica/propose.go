package replica

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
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

// proposal is a command on its way into an entry.
type proposal struct {
	command []byte
	// hasCommand is false for one that only wants some entry to be applied.
	hasCommand bool

	done   chan struct{} // Closed once the rest is set.
	result []byte
	index  uint64
	err    error
}

func (p *proposal) size() int { return len(p.command) + proposalOverheadBytes }

// queue holds the proposals that wait for an entry.
type queue struct {
	wake chan struct{}

	mu       sync.Mutex
	waiting  []*proposal
	bytes    int
	inFlight int // Entries that Raft has not answered.
	pauses   int // While there are any, proposals are turned away.
}

func (q *queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *queue) add(p *proposal) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.pauses > 0:
		return errRetry
	case q.bytes+p.size() > maxQueuedBytes:
		return api.ErrOverloaded.Errorf("%d MiB of writes are waiting for the disks; try again shortly", q.bytes>>20)
	}
	q.waiting, q.bytes = append(q.waiting, p), q.bytes+p.size()
	q.signal()
	return nil
}

// withdraw reports whether p was still waiting.
func (q *queue) withdraw(p *proposal) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.waiting, p)
	if i >= 0 {
		q.waiting, q.bytes = slices.Delete(q.waiting, i, i+1), q.bytes-p.size()
	}
	return i >= 0
}

// take moves the next entry's commands into e, if there is room for an entry.
// It copies them under the lock, so that a caller who finds its proposal taken
// may reuse its command at once.
func (q *queue) take(e *entryEncoder, cluster string) []*proposal {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 || q.inFlight >= maxEntriesInFlight {
		return nil
	}
	e.start(cluster)
	n := 0
	for _, p := range q.waiting {
		if n > 0 && len(e.body)+len(p.command) > entryTargetBytes {
			break
		}
		if p.hasCommand {
			e.add(p.command)
		}
		q.bytes -= p.size()
		p.command = nil
		n++
	}
	taken := slices.Clone(q.waiting[:n])
	q.waiting = slices.Delete(q.waiting, 0, n)
	q.inFlight++
	return taken
}

// settle answers the proposals of one entry.
func (q *queue) settle(taken []*proposal, results [][]byte, index uint64, err error) {
	for _, p := range taken {
		if p.index, p.err = index, err; err == nil && p.hasCommand {
			p.result, results = results[0], results[1:]
		}
		close(p.done)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.inFlight--
	q.signal()
}

// pause turns away the waiting proposals, and new ones until resume.
func (q *queue) pause() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pauses++
	for _, p := range q.waiting {
		p.err = errRetry
		close(p.done)
	}
	q.waiting, q.bytes = nil, 0
}

func (q *queue) resume() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pauses--
}

func (q *queue) idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.inFlight == 0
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
