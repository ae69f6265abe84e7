package replica

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/api"
)

// transferLeadership transfers leadership to the voter with this ID, or to any if to is
// empty. Meanwhile proposals get errRetry, and so go to the next leader.
//
// Raft's transfer can get stuck forever while it waits for the successor to catch up. So
// Raft is asked only once the successor holds the whole log.
func (r *Replica) transferLeadership(ctx context.Context, to string) error {
	ctx, cancel := context.WithTimeout(ctx, 4*r.cfg.ElectionTimeout+r.cfg.LeaderWait)
	defer cancel()
	if r.reconfig.changing.Acquire(ctx, 1) != nil {
		return errRetry
	}
	defer r.reconfig.changing.Release(1)
	current := r.leaderView.Load()
	if current.leader != r.id {
		return errRetry
	}
	r.queue.pause()
	defer r.queue.resume()
	maxWait := min(r.cfg.ElectionTimeout, time.Second)
	r.poll(current.ctx, maxWait, r.queue.idle)
	if r.isOnlyVoter() {
		return api.ErrWrongState.Errorf("%s is the only voter; add another node first", r.self().Name)
	}

	var successor Member
	if !r.poll(current.ctx, maxWait, func() (ok bool) {
		successor, ok = r.members().Find(func(m Member) bool { return (to == "" || m.ID == to) && r.canTakeOver(m) })
		return ok
	}) {
		if current.ctx.Err() != nil {
			return errRetry
		}
		return api.ErrWrongState.Errorf("no such voter is up, has caught up and has the right time; see `logd cluster status`")
	}
	err := r.await(ctx, func() raft.Future {
		return r.raft.LeadershipTransferToServer(raft.ServerID(successor.ID), raft.ServerAddress("@"+successor.Address))
	})
	// Raft's success says only that this node no longer leads.
	if err == nil && r.poll(ctx, 2*r.cfg.ElectionTimeout, func() bool { return r.leaderView.Load().leader == successor.ID }) {
		return nil
	}
	if r.leaderView.Load() != current {
		return errRetry
	}
	return api.ErrOutcomeUnknown.Errorf("%s has not taken over yet: %v", successor.Name, err)
}

func (r *Replica) canTakeOver(m Member) bool {
	if !m.Voter || m.ID == r.id || !r.holdsLog(m.ID, r.raft.CurrentTerm(), r.raft.LastIndex()) {
		return false
	}
	reading, _ := r.clockOf(m.ID)
	_, trusted := r.voterClocks().choose(reading)
	return trusted
}
