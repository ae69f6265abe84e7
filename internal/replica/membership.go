package replica

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/replica/peer"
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
		who, known := r.network.Known(m.ID)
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

// change is an operator's request to the leader. Repeating one does no harm.
type change struct {
	Op string
	// ID is the member to remove or replace, or the one to lead.
	ID string
	// From is the leader that should hand over, when any successor will do.
	From string
}

const (
	opRemove   = "remove"
	opReplace  = "replace"
	opTransfer = "transfer"
)

// Remove takes a member out of the cluster. It refuses if the voters that are
// up would no longer be a majority. The member never rejoins with its data.
func (r *Replica) Remove(ctx context.Context, name string) error {
	return r.requestChange(ctx, opRemove, name)
}

// Replace gives a lost member's place to the empty node that is waiting under
// its name or address. That node gets its vote when it has caught up.
func (r *Replica) Replace(ctx context.Context, name string) error {
	return r.requestChange(ctx, opReplace, name)
}

// Transfer makes the named voter lead or, without a name, any other than now.
func (r *Replica) Transfer(ctx context.Context, name string) error {
	return r.requestChange(ctx, opTransfer, name)
}

func (r *Replica) requestChange(ctx context.Context, op, name string) error {
	if err := r.Sync(ctx); err != nil {
		return err
	}
	c := change{Op: op, From: r.reign.Load().leader}
	if name != "" || op != opTransfer {
		m, ok := findMember(r.members(), byName(name))
		if !ok {
			return api.ErrInvalid.Errorf("the cluster has no member named %q; `logd cluster status` lists them", name)
		}
		c.ID = m.ID
	}
	body, _ := json.Marshal(c) // Strings cannot fail.
	var unknown error
	err := r.viaLeader(ctx, func(current *reign) (err error) {
		if current.leader == r.id {
			err = r.makeChange(ctx, c)
		} else {
			_, err = r.callLeader(ctx, current, peer.Control, peer.KindChange, body)
		}
		if errors.Is(err, api.ErrOutcomeUnknown) {
			unknown = err
			return errRetry
		}
		return err
	})
	if unknown != nil && errors.Is(err, api.ErrUnavailable) {
		return unknown
	}
	return err
}

func (r *Replica) makeChange(ctx context.Context, c change) error {
	ctx, cancel := context.WithTimeout(ctx, outcomeTimeout)
	defer cancel()
	switch {
	case !r.Leading():
		return errRetry
	case c.Op == opTransfer && (c.ID == r.id || c.ID == "" && c.From != r.id):
		return nil
	case c.Op == opTransfer && c.ID != "":
		return r.handOver(ctx, byID(c.ID))
	case c.Op == opTransfer:
		return r.handOver(ctx, nil)
	case c.Op == opRemove && c.ID == r.id:
		if err := r.checkRemoval(r.members(), c.ID); err != nil {
			return err
		}
		if err := r.handOver(ctx, nil); err != nil {
			return err
		}
		return errRetry // The next leader does it.
	case c.Op == opRemove:
		return r.reconfigure(ctx, func(members []Member, index uint64) error {
			_, err := r.remove(ctx, members, c.ID, index)
			return err
		})
	case c.Op == opReplace:
		return r.replace(ctx, c.ID)
	}
	return api.ErrInvalid.Errorf("the leader does not know the change %q; upgrade it", c.Op)
}

func (r *Replica) checkRemoval(members []Member, id string) error {
	rest := slices.DeleteFunc(votersOf(members), byID(id))
	if len(rest) == 0 {
		return api.ErrWrongState.Errorf("the last voter cannot be removed; add another node first")
	}
	// A leader that is new may not have heard from everyone yet.
	up := 0
	r.poll(r.ctx, r.cfg.ElectionTimeout, func() bool {
		up = len(slices.DeleteFunc(slices.Clone(rest), func(m Member) bool { return !r.present(m.ID) }))
		return up >= majority(len(rest))
	})
	if up < majority(len(rest)) {
		return api.ErrWrongState.Errorf("only %d of the %d other voters are up, which would be no majority; start or remove those that are down first", up, len(rest))
	}
	return nil
}

// remove returns the index of the membership that it leaves.
func (r *Replica) remove(ctx context.Context, members []Member, id string, index uint64) (uint64, error) {
	m, listed := findMember(members, byID(id))
	if !listed {
		return index, nil
	}
	if err := r.checkRemoval(members, id); err != nil {
		return 0, err
	}
	r.cfg.Logger.Info("removing a member", "member", m.Name)
	err := r.await(ctx, func() raft.Future { return r.raft.RemoveServer(raft.ServerID(id), index, r.cfg.LeaderWait) })
	return r.applier.position().ConfigurationIndex, classify(err)
}

func (r *Replica) replace(ctx context.Context, id string) error {
	var who peer.Identity
	waiting := r.poll(ctx, contactTimeout, func() (ok bool) {
		who, ok = r.membership.applicantFor(id)
		return ok
	})
	if waiting { // A member that went a moment ago still counts as present.
		r.poll(ctx, 2*r.cfg.ElectionTimeout, func() bool { return !r.present(id) })
	}
	return r.reconfigure(ctx, func(members []Member, index uint64) error {
		old, listed := findMember(members, byID(id))
		switch {
		case !listed:
			return nil // The newcomer joins by itself.
		case r.present(id):
			return api.ErrWrongState.Errorf("member %s is up, with its data; stop it first, or give the new node another name", old.Name)
		case !waiting:
			return api.ErrWrongState.Errorf("no empty node is waiting to replace %s; start one with that name and the cluster's peers", old.Name)
		}
		index, err := r.remove(ctx, members, id, index)
		if err != nil {
			return err
		}
		if err := r.list(ctx, who, false, index); !errors.Is(err, errRetry) {
			return err
		}
		return errUnknown(errors.New("the lost member is removed, and its successor not listed yet"))
	})
}
