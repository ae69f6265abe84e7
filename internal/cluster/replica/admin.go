package replica

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json/v1"
	"github.com/hashicorp/raft"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/membership"
	"github.com/logd/logd/internal/cluster/peer"
)

// adminRequest is an operator's request to the leader. It is idempotent. Its field names
// are part of the peer protocol.
type adminRequest struct {
	Op string
	// ID is the member to remove or replace, or the one to lead.
	ID string
	// From is the leader that should step down, in a transfer to any other voter.
	From string
}

const (
	opRemove   = "remove"
	opReplace  = "replace"
	opTransfer = "transfer"
)

// Remove takes a member out of the cluster. It refuses if the voters that are
// up and have caught up would no longer be a majority. The member never rejoins with its data.
func (r *Replica) Remove(ctx context.Context, name string) error {
	return r.requestChange(ctx, opRemove, name)
}

// Replace replaces a lost member with the empty node that is waiting under its name or
// address. That node becomes a voter when it has caught up.
func (r *Replica) Replace(ctx context.Context, name string) error {
	return r.requestChange(ctx, opReplace, name)
}

// Transfer moves leadership to the named voter or, without a name, to any other voter.
func (r *Replica) Transfer(ctx context.Context, name string) error {
	return r.requestChange(ctx, opTransfer, name)
}

func (r *Replica) requestChange(ctx context.Context, op, name string) error {
	if err := r.Sync(ctx); err != nil {
		return err
	}
	c := adminRequest{Op: op, From: r.leaderView.Load().leader}
	if name != "" || op != opTransfer {
		m, ok := r.members().ByName(name)
		if !ok && op != opTransfer && r.wasRemoved(name) {
			return nil
		}
		if !ok {
			return api.ErrInvalid.Errorf("the cluster has no member named %q; `logd cluster status` lists them", name)
		}
		c.ID = m.ID
	}
	body, _ := json.Marshal(c) // Strings cannot fail.
	var unknown error
	err := r.withLeader(ctx, func(current *leaderView) (err error) {
		if current.leader == r.id {
			err = r.applyChange(ctx, c)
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

func (r *Replica) applyChange(ctx context.Context, c adminRequest) error {
	ctx, cancel := context.WithTimeout(ctx, outcomeTimeout)
	defer cancel()
	switch {
	case !r.Leading():
		return errRetry
	case c.Op == opTransfer && (c.ID == r.id || c.ID == "" && c.From != r.id):
		return nil
	case c.Op == opTransfer:
		return r.transferLeadership(ctx, c.ID)
	case c.Op == opRemove && c.ID == r.id:
		if err := r.checkRemoval(r.members(), c.ID); err != nil {
			return err
		}
		if err := r.transferLeadership(ctx, ""); err != nil {
			return err
		}
		return errRetry // The next leader does it.
	case c.Op == opRemove:
		return r.reconfigure(ctx, func(members membership.List, index uint64) error {
			_, err := r.remove(ctx, members, c.ID, index)
			return err
		})
	case c.Op == opReplace:
		return r.replace(ctx, c.ID)
	}
	return api.ErrInvalid.Errorf("the leader does not know the change %q; upgrade it", c.Op)
}

// checkRemoval makes sure that the other voters can commit without the member. Raft acts on
// a removal before it commits, and allows no other change until then.
func (r *Replica) checkRemoval(members membership.List, id string) error {
	rest := members.Voters().Without(id)
	if len(rest) == 0 {
		return api.ErrWrongState.Errorf("the last voter cannot be removed; add another node first")
	}
	term, last := r.raft.CurrentTerm(), r.raft.LastIndex()
	var ready membership.List
	// A new leader may not have heard from every member yet, and the last entries are on their way.
	if r.poll(r.ctx, r.cfg.ElectionTimeout, func() bool {
		ready = rest.Filter(func(m Member) bool { return m.ID == r.id || r.holdsLog(m.ID, term, last) })
		return len(ready) >= membership.Majority(len(rest))
	}) {
		return nil
	}
	if !r.Leading() {
		return errRetry
	}
	return api.ErrWrongState.Errorf("only %d of the %d other voters are up and have caught up, which would be no majority; "+
		"start, wait for or remove the others first (see `logd cluster status`)", len(ready), len(rest))
}

// remove removes a member, and returns the index of the resulting configuration.
func (r *Replica) remove(ctx context.Context, members membership.List, id string, index uint64) (uint64, error) {
	m, listed := members.ByID(id)
	if !listed {
		return index, nil
	}
	if err := r.checkRemoval(members, id); err != nil {
		return 0, err
	}
	r.cfg.Logger.Info("removing a member", "member", m.Name)
	err := r.await(ctx, func() raft.Future { return r.raft.RemoveServer(raft.ServerID(id), index, r.cfg.LeaderWait) })
	return r.applier.position().ConfigurationIndex, classifyRaftError(err)
}

func (r *Replica) replace(ctx context.Context, id string) error {
	var node peer.Identity
	waiting := r.poll(ctx, contactTimeout, func() (ok bool) {
		node, ok = r.reconfig.replacementFor(id)
		return ok
	})
	if waiting { // A member that stopped a moment ago still counts as responsive.
		r.poll(ctx, 2*r.cfg.ElectionTimeout, func() bool { return !r.isResponsive(id) })
	}
	return r.reconfigure(ctx, func(members membership.List, index uint64) error {
		old, listed := members.ByID(id)
		switch {
		case !listed:
			return nil // The newcomer joins by itself.
		case r.isResponsive(id) && !waiting && r.wasRemoved(old.Name):
			return nil // The replacement has happened, and id is the new node.
		case r.isResponsive(id):
			return api.ErrWrongState.Errorf("member %s is up, with its data; stop it first, or give the new node another name", old.Name)
		case !waiting:
			return api.ErrWrongState.Errorf("no empty node is waiting to replace %s; start one with that name and the cluster's peers", old.Name)
		}
		index, err := r.remove(ctx, members, id, index)
		if err != nil {
			return err
		}
		if err := r.putMember(ctx, node, false, index); !errors.Is(err, errRetry) {
			return err
		}
		return errUnknown(errors.New("the lost member is removed, and its successor not listed yet"))
	})
}
