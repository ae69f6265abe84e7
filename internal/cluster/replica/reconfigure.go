package replica

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"

	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/membership"
	"github.com/logd/logd/internal/cluster/peer"
)

// reconfigState is the state of membership changes and leadership transfers.
type reconfigState struct {
	// changing is held during a membership change or a leadership transfer.
	changing *semaphore.Weighted
	// problem is why this node cannot take part in the cluster, or empty.
	problem atomic.Pointer[string]
	// peersHaveCluster says that the last search for a leader found a member of a cluster.
	peersHaveCluster atomic.Bool

	mu sync.Mutex
	// replacements are the empty nodes that are waiting, by the ID of the member that each
	// would replace.
	replacements map[string]replacement
	// transferFirst and transferLast bound the current run of entries that Raft has
	// refused because of a leadership transfer.
	transferFirst, transferLast time.Time
}

type replacement struct {
	node peer.Identity
	seen time.Time
}

func (m *reconfigState) recordReplacement(replaces string, node peer.Identity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.replacements == nil {
		m.replacements = map[string]replacement{}
	}
	m.replacements[replaces] = replacement{node, time.Now()}
}

func (m *reconfigState) replacementFor(id string) (peer.Identity, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a := m.replacements[id]
	return a.node, time.Since(a.seen) < contactTimeout
}

// recordTransferRefusal records whether Raft refused an entry because it is transferring
// leadership. If a transfer gets stuck, Raft refuses entries forever.
func (m *reconfigState) recordTransferRefusal(refused bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !refused {
		m.transferFirst, m.transferLast = time.Time{}, time.Time{}
		return
	}
	now := time.Now()
	if now.Sub(m.transferLast) > outcomeTimeout { // That was another transfer.
		m.transferFirst = now
	}
	m.transferLast = now
}

func (m *reconfigState) transferringFor() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.transferLast.Sub(m.transferFirst)
}

// Member is a node, as the cluster lists it.
type Member = membership.Member

// members returns the newest membership in this node's log, committed or not.
func (r *Replica) members() membership.List {
	return membership.FromRaft(r.raft.GetConfiguration().Configuration())
}

func (r *Replica) isOnlyVoter() bool {
	voters := r.members().Voters()
	return len(voters) == 1 && voters[0].ID == r.id
}

// target returns where to call a node. It also works for one that is not listed yet, if
// that node has ever connected.
func (r *Replica) target(id string) peer.Target {
	m, _ := r.members().ByID(id)
	return peer.Target{ID: id, Address: m.Address}
}

// maintainMembership joins a cluster while this node has no leader, and keeps the
// membership up to date while it leads.
func (r *Replica) maintainMembership() {
	caughtUpAt := uint64(0)
	r.repeat(membershipInterval, func() {
		r.recordJoined()
		problem := ""
		switch leader := r.leaderView.Load().leader; {
		case leader == r.id:
			r.updateMembers(caughtUpAt)
		case leader == "" && r.cfg.PeerListener != nil:
			problem = r.findLeaderAndJoin()
		}
		if before := r.reconfig.problem.Swap(&problem); problem != "" && (before == nil || *before != problem) {
			r.cfg.Logger.Warn("this node cannot take part: " + problem)
		}
		caughtUpAt = r.applier.position().Index
	})
}

func (r *Replica) recordJoined() {
	if !r.dir.Identity().Joined && membership.Decode(r.applier.position().Configuration).Has(r.id) {
		_ = r.dir.UpdateIdentity(func(id *datadir.Identity) { id.Joined = true }) // It is tried again.
	}
}

// updateMembers steps down if this node should not lead, and otherwise makes at most one
// membership change. A member has caught up when it has applied caughtUpAt, the leader's
// applied index at the previous check.
func (r *Replica) updateMembers(caughtUpAt uint64) {
	ctx, cancel := context.WithTimeout(r.ctx, r.cfg.LeaderWait)
	defer cancel()
	if reason := r.reasonToStepDown(); reason != "" {
		r.cfg.Logger.Warn("this node gives up leadership: "+reason, "error", r.transferLeadership(ctx, ""))
		return
	}
	if _, _, due := r.nextMemberUpdate(r.members(), caughtUpAt); !due {
		return
	}
	_ = r.reconfigure(ctx, func(members membership.List, index uint64) error { // It is tried again.
		node, voter, due := r.nextMemberUpdate(members, caughtUpAt)
		if !due {
			return nil
		}
		r.cfg.Logger.Info("updating a member", "member", node.Name, "address", node.Address, "voter", voter)
		return r.putMember(ctx, node, voter, index)
	})
}

// nextMemberUpdate finds a member that has a new address or name, or that has caught up
// and should become a voter.
func (r *Replica) nextMemberUpdate(members membership.List, caughtUpAt uint64) (node peer.Identity, voter, due bool) {
	for _, m := range members {
		node, known := r.network.LastSeen(m.ID)
		if m.ID == r.id {
			node = r.self()
		} else if !known || !r.isResponsive(m.ID) {
			continue
		}
		if _, taken := members.Find(func(other Member) bool { return other.ID != m.ID && other.Name == node.Name }); taken {
			node.Name = m.Name
		}
		applied := r.transport.Progress(m.ID).Report.Applied
		voter := m.Voter || caughtUpAt > 0 && applied >= caughtUpAt
		if voter != m.Voter || node.Name != m.Name || node.Address != m.Address {
			return node, voter, true
		}
	}
	return node, false, false
}

// isResponsive reports whether a member is answering this node. Only a leader knows.
func (r *Replica) isResponsive(id string) bool {
	p := r.transport.Progress(id)
	return id == r.id || p.Err == nil && time.Since(p.Replied) < r.cfg.ElectionTimeout
}

// holdsLog reports whether a follower is answering, and has acknowledged the entries up to
// index to this node, in term.
func (r *Replica) holdsLog(id string, term, index uint64) bool {
	p := r.transport.Progress(id)
	return r.isResponsive(id) && p.Term == term && p.Match >= index
}

// reconfigure runs change on the leader, with the committed membership and its index. Raft
// refuses a change with that index if another came first. The index comes from the
// applier, because the one that Raft reports is always zero.
func (r *Replica) reconfigure(ctx context.Context, change func(members membership.List, index uint64) error) error {
	if r.reconfig.changing.Acquire(ctx, 1) != nil {
		return errRetry
	}
	defer r.reconfig.changing.Release(1)
	index, err := r.leadershipChecks.join(ctx)
	if err != nil || r.WaitApplied(ctx, index) != nil {
		return errRetry
	}
	applied := r.applier.position()
	return change(membership.Decode(applied.Configuration), applied.ConfigurationIndex)
}

// putMember adds or updates a member.
func (r *Replica) putMember(ctx context.Context, node peer.Identity, voter bool, index uint64) error {
	add := r.raft.AddNonvoter
	if voter {
		add = r.raft.AddVoter
	}
	return classifyRaftError(r.await(ctx, func() raft.Future {
		return add(raft.ServerID(node.ID), membership.RaftAddress(node), index, r.cfg.LeaderWait)
	}))
}
