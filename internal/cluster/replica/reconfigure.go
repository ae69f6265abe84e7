package replica

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
)

// membership is the state of changes to the cluster.
type membership struct {
	// changing holds a token during a change, or a hand-over.
	changing chan struct{}
	// problem is why the cluster will not have this node, or empty.
	problem atomic.Pointer[string]

	mu sync.Mutex
	// applicants are empty nodes, by the ID of the member that each would replace.
	applicants map[string]applicant
	// transferFirst and transferLast span Raft's unbroken refusals of entries on
	// the grounds of a transfer.
	transferFirst, transferLast time.Time
}

type applicant struct {
	who  peer.Identity
	seen time.Time
}

func (m *membership) noteApplicant(replaces string, who peer.Identity) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.applicants == nil {
		m.applicants = map[string]applicant{}
	}
	m.applicants[replaces] = applicant{who, time.Now()}
}

func (m *membership) applicantFor(id string) (peer.Identity, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a := m.applicants[id]
	return a.who, time.Since(a.seen) < contactTimeout
}

// noteTransfer records whether Raft refused an entry because it is transferring
// leadership. A transfer that wedges makes it do so for good.
func (m *membership) noteTransfer(refused bool) {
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

func (m *membership) transferringFor() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.transferLast.Sub(m.transferFirst)
}

func (m *membership) lock(ctx context.Context) (unlock func(), err error) {
	select {
	case m.changing <- struct{}{}:
		return func() { <-m.changing }, nil
	case <-ctx.Done():
		return nil, errRetry
	}
}

// tendMembership joins a cluster, or as its leader keeps the list of members true.
func (r *Replica) tendMembership() {
	caughtUpAt := uint64(0)
	r.every(membershipInterval, func() {
		r.noteJoined()
		problem := ""
		switch leader := r.reign.Load().leader; {
		case leader == r.id:
			r.tendMembers(caughtUpAt)
		case leader == "" && r.cfg.PeerListener != nil:
			problem = r.seekLeader()
		}
		if before := r.membership.problem.Swap(&problem); problem != "" && (before == nil || *before != problem) {
			r.cfg.Logger.Warn("this node cannot take part: " + problem)
		}
		caughtUpAt = r.applier.position().Index
	})
}

func (r *Replica) noteJoined() {
	if r.storage.identity().Joined {
		return
	}
	if applied := r.applier.position(); applied.Configuration != nil {
		if _, listed := findMember(membersOf(raft.DecodeConfiguration(applied.Configuration)), byID(r.id)); listed {
			_ = r.storage.update(func(id *identity) { id.Joined = true }) // It is tried again.
		}
	}
}

// tendMembers makes at most one change that is due. A member has caught up when
// it has applied what the leader had a moment ago.
func (r *Replica) tendMembers(caughtUpAt uint64) {
	ctx, cancel := context.WithTimeout(r.ctx, r.cfg.LeaderWait)
	defer cancel()
	if reason := r.unfitToLead(); reason != "" {
		r.cfg.Logger.Warn("this node gives up leadership: "+reason, "error", r.handOver(ctx, nil))
		return
	}
	if _, _, due := r.dueListing(r.members(), caughtUpAt); !due {
		return
	}
	_ = r.reconfigure(ctx, func(members []Member, index uint64) error { // It is tried again.
		who, voter, due := r.dueListing(members, caughtUpAt)
		if !due {
			return nil
		}
		r.cfg.Logger.Info("updating a member", "member", who.Name, "address", who.Address, "voter", voter)
		return r.list(ctx, who, voter, index)
	})
}

// dueListing finds a member that has moved, been renamed, or earned its vote.
func (r *Replica) dueListing(members []Member, caughtUpAt uint64) (who peer.Identity, voter, due bool) {
	for _, m := range members {
		who, known := r.network.LastSeen(m.ID)
		if m.ID == r.id {
			who = r.self()
		} else if !known || !r.present(m.ID) {
			continue
		}
		if _, taken := findMember(members, func(other Member) bool { return other.ID != m.ID && other.Name == who.Name }); taken {
			who.Name = m.Name
		}
		applied := r.transport.Progress(m.ID).Report.Applied
		voter := m.Voter || caughtUpAt > 0 && applied >= caughtUpAt
		if voter != m.Voter || who.Name != m.Name || who.Address != m.Address {
			return who, voter, true
		}
	}
	return who, false, false
}

// present reports whether a member is answering this node, which leads.
func (r *Replica) present(id string) bool {
	p := r.transport.Progress(id)
	return id == r.id || p.Err == nil && time.Since(p.Replied) < r.cfg.ElectionTimeout
}

// reconfigure runs change on the leader, with the committed membership and the
// index that guards against any other change. Raft's own index is always zero.
func (r *Replica) reconfigure(ctx context.Context, change func(members []Member, index uint64) error) error {
	unlock, err := r.membership.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	index, err := r.leaderRounds.join(ctx)
	if err != nil || r.WaitApplied(ctx, index) != nil {
		return errRetry
	}
	applied := r.applier.position()
	return change(membersOf(raft.DecodeConfiguration(applied.Configuration)), applied.ConfigurationIndex)
}

// list adds or updates a member.
func (r *Replica) list(ctx context.Context, who peer.Identity, voter bool, index uint64) error {
	add := r.raft.AddNonvoter
	if voter {
		add = r.raft.AddVoter
	}
	return classify(r.await(ctx, func() raft.Future { return add(raft.ServerID(who.ID), joinAddress(who), index, r.cfg.LeaderWait) }))
}
