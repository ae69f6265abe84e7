package replica

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/peer"
)

// ErrNotLeader is returned by a leader's answer to have the question asked again, of whichever
// node leads then.
var ErrNotLeader = errRetry

// LeaderTerm returns the term in which this node believes that it leads, or else 0. It also
// returns a channel that is closed when this node next learns or loses a leader.
func (r *Replica) LeaderTerm() (term uint64, changed <-chan struct{}) {
	current, term := r.leaderView.Load(), r.raft.CurrentTerm()
	// Raft steps down before it adopts another node's term.
	if current.leader != r.id || r.raft.State() != raft.Leader || r.raft.CurrentTerm() != term {
		term = 0
	}
	return term, current.ctx.Done()
}

// OnAskLeader sets the function with which this node answers another's [Replica.AskLeader].
func (r *Replica) OnAskLeader(answer func(ctx context.Context, question []byte) ([]byte, error)) {
	r.leaderAnswer.Store(&answer)
}

// AskLeader calls local if this node leads, and then returns no answer. Otherwise it sends the
// leader a question, and returns once this node has applied all that the leader had when it
// answered. The question may be asked more than once. Every member must support format 2.
func (r *Replica) AskLeader(ctx context.Context, local func() error, question func() []byte) (answer []byte, err error) {
	err = r.withLeader(ctx, func(current *leaderView) error {
		if current.leader == r.id {
			return local()
		}
		ctx, cancel := context.WithTimeout(ctx, 2*r.cfg.LeaderWait)
		defer cancel()
		reply, err := r.callLeader(ctx, current, peer.Control, peer.KindAskLeader, question())
		switch {
		case errors.Is(err, api.ErrOutcomeUnknown):
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				r.network.Drop(current.leader, peer.Control) // The connection may be broken in this direction only.
			}
			return errRetry
		case err != nil:
			return err
		case len(reply) < 8:
			return errMalformedReply
		case r.WaitApplied(ctx, binary.BigEndian.Uint64(reply)) != nil:
			return api.ErrUnavailable.Errorf("node %s is behind its leader; try again, or ask another node", r.self().Name)
		}
		answer = reply[8:]
		return nil
	})
	return answer, err
}

func (r *Replica) answerAsLeader(ctx context.Context, call peer.Request) [][]byte {
	answer := r.leaderAnswer.Load()
	if answer == nil {
		return encodeReply(errRetry)
	}
	body, err := (*answer)(ctx, call.Body)
	index := r.applier.position().Index
	r.transport.ExpectCommit(call.From.ID, index)
	return encodeReply(err, binary.BigEndian.AppendUint64(nil, index), body)
}
