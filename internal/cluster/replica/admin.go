package replica

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/v1"
	"github.com/hashicorp/raft"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/peer"
)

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
		if !ok && op != opTransfer && r.hasLeft(name) {
			return nil
		}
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
		case r.present(id) && !waiting && r.hasLeft(old.Name):
			return nil // This is the successor.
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
