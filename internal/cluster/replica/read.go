package replica

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/membership"
	"github.com/logd/logd/internal/cluster/peer"
)

// Sync returns once this node has applied everything that was committed before
// the call, so that a read after it is linearizable. Its only error is
// api.ErrUnavailable.
func (r *Replica) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*r.cfg.LeaderWait)
	defer cancel()
	index, err := r.readIndexRequests.join(ctx)
	if err == nil {
		if err = r.WaitApplied(ctx, index); err != nil && r.ctx.Err() == nil {
			return api.ErrUnavailable.Errorf("node %s has applied entry %d of %d (%v); try again, or ask another node",
				r.self().Name, r.applier.position().Index, index, err)
		}
	}
	return err
}

// readBatcher lets concurrent readers share one call of run, which finds a read index. A
// reader only joins a round that has not begun, since an earlier index might miss a write.
type readBatcher struct {
	r   *Replica
	run func() (index uint64, err error)

	mu      sync.Mutex
	next    *readRound
	running bool
}

type readRound struct {
	done  chan struct{} // Closed once the fields below are set.
	index uint64
	err   error
}

func (s *readBatcher) join(ctx context.Context) (uint64, error) {
	s.mu.Lock()
	if s.next == nil {
		s.next = &readRound{done: make(chan struct{})}
	}
	mine := s.next
	if !s.running {
		s.running = s.r.spawn(s.work)
	}
	s.mu.Unlock()
	select {
	case <-mine.done:
		return mine.index, mine.err
	case <-s.r.ctx.Done():
		return 0, s.r.errStopped()
	case <-ctx.Done():
		return 0, api.ErrUnavailable.Errorf("node %s could not confirm that it is up to date: %v", s.r.self().Name, ctx.Err())
	}
}

func (s *readBatcher) work() {
	for {
		s.mu.Lock()
		current := s.next
		s.next, s.running = nil, current != nil
		s.mu.Unlock()
		if current == nil {
			return
		}
		current.index, current.err = s.run()
		close(current.done)
	}
}

// fetchReadIndex gets a read index from whichever node leads.
func (r *Replica) fetchReadIndex() (index uint64, err error) {
	ctx, cancel := context.WithTimeout(r.ctx, 2*r.cfg.LeaderWait)
	defer cancel()
	err = r.withLeader(ctx, func(current *leaderView) (err error) {
		if current.leader == r.id {
			index, err = r.leadershipChecks.join(ctx)
			return err
		}
		reply, err := r.callLeader(ctx, current, peer.Control, peer.KindReadIndex, nil)
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			r.network.Drop(current.leader, peer.Control) // The connection may be broken in this direction only.
		}
		if err != nil || len(reply) != 8 {
			return errRetry // Reading twice does no harm.
		}
		index = binary.BigEndian.Uint64(reply)
		return nil
	})
	return index, err
}

// confirmReadIndex runs on the leader. It returns an index that covers everything
// committed before the call, and that the state machine will reach. Its only error is
// errRetry.
//
// Once the leader has applied an entry of its own term, its commit index is such an index,
// unless another node has been elected. That takes a majority in a higher term. So it is
// enough that a majority of the voters, each asked after the call began, is not in a
// higher term. Raft's VerifyLeader does not ensure this: it counts replies to older
// requests, and from non-voters.
func (r *Replica) confirmReadIndex() (uint64, error) {
	current := r.leaderView.Load()
	term := r.raft.CurrentTerm()
	if current.leader != r.id || r.leaderView.Load() != current {
		return 0, errRetry
	}
	ctx, cancel := context.WithTimeout(current.ctx, r.cfg.LeaderWait)
	defer cancel()
	if r.applier.position().Term != term {
		// The no-op with which Raft opens a term never reaches the state machine, so
		// commit an entry that does. That also confirms the leadership.
		_, index, err := r.submit(ctx, nil, false)
		if err != nil {
			return 0, errRetry
		}
		return index, nil
	}
	index := r.raft.CommitIndex()
	if !r.confirmTerm(ctx, term) || r.raft.CurrentTerm() != term {
		return 0, errRetry
	}
	return index, nil
}

// confirmTerm reports whether a majority of voters says that it is not past term.
func (r *Replica) confirmTerm(ctx context.Context, term uint64) bool {
	voters := r.members().Voters()
	answers := make(chan error, len(voters))
	for _, m := range voters {
		if m.ID == r.id {
			answers <- nil
			continue
		}
		asked := r.spawn(func() {
			theirs, err := r.transport.AskTerm(ctx, m.Target())
			if err == nil && theirs > term {
				err = errors.New("it is in a later term")
			}
			answers <- err
		})
		if !asked {
			return false
		}
	}
	agreed := 0
	for range voters {
		if <-answers == nil {
			if agreed++; agreed >= membership.Majority(len(voters)) {
				return true
			}
		}
	}
	return false
}
