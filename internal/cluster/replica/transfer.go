package replica

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/api"
)

// handOver transfers leadership to a voter that matches, or to any if match is
// nil. Proposals are turned away meanwhile, and go to the next leader.
//
// Raft's transfer can wedge while it waits for the successor to catch up. So it
// is asked once, when the successor already holds the whole log.
func (r *Replica) handOver(ctx context.Context, match func(Member) bool) error {
	ctx, cancel := context.WithTimeout(ctx, 4*r.cfg.ElectionTimeout+r.cfg.LeaderWait)
	defer cancel()
	unlock, err := r.membership.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	current := r.reign.Load()
	if current.leader != r.id {
		return errRetry
	}
	r.queue.pause()
	defer r.queue.resume()
	patience := min(r.cfg.ElectionTimeout, time.Second)
	r.poll(current.ctx, patience, r.queue.idle)
	if r.soleVoter(r.members()) {
		return api.ErrWrongState.Errorf("%s is the only voter; add another node first", r.self().Name)
	}

	var successor Member
	if !r.poll(current.ctx, patience, func() (ok bool) {
		successor, ok = findMember(r.members(), func(m Member) bool { return (match == nil || match(m)) && r.canSucceed(m) })
		return ok
	}) {
		if current.ctx.Err() != nil {
			return errRetry
		}
		return api.ErrWrongState.Errorf("no such voter is up, has caught up and has the right time; see `logd cluster status`")
	}
	err = r.await(ctx, func() raft.Future {
		return r.raft.LeadershipTransferToServer(raft.ServerID(successor.ID), raft.ServerAddress("@"+successor.Address))
	})
	// Raft's success says only that this node no longer leads.
	if err == nil && r.poll(ctx, 2*r.cfg.ElectionTimeout, func() bool { return r.reign.Load().leader == successor.ID }) {
		return nil
	}
	if r.reign.Load() != current {
		return errRetry
	}
	return api.ErrOutcomeUnknown.Errorf("%s has not taken over yet: %v", successor.Name, err)
}

func (r *Replica) canSucceed(m Member) bool {
	if !m.Voter || m.ID == r.id || !r.present(m.ID) {
		return false
	}
	p := r.transport.Progress(m.ID)
	reading, _ := r.clockOf(m.ID)
	_, trusted := r.voterClocks().choose(reading)
	return trusted && p.Term == r.raft.CurrentTerm() && p.Match >= r.raft.LastIndex()
}
