package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/peer"
)

// initTimeout bounds Init when its context does not.
const initTimeout = time.Minute

// found starts this node's log with the first membership of its cluster.
func (r *Replica) found(ctx context.Context, first raft.Configuration) error {
	cluster := clusterID(first)
	if err := r.adopt(cluster); err != nil {
		return err
	}
	if r.self().Cluster != cluster {
		return nil // Another cluster came first, and lists this node.
	}
	return r.transport.Bootstrap(ctx, first)
}

// Init founds a cluster of this node and its peers, once they all answer, and
// returns when this node can serve. It does no harm to repeat it, or to run it
// on several nodes at once. It refuses if a peer belongs to another cluster.
func (r *Replica) Init(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, initTimeout)
	defer cancel()
	for waitingFor := "a leader"; ; {
		missing, err := r.tryInit(ctx)
		if ctx.Err() == nil && (err != nil || missing == "") {
			return err
		}
		if ctx.Err() == nil {
			waitingFor = missing
		}
		select {
		case <-time.After(watchInterval):
		case <-r.ctx.Done():
			return r.errStopped()
		case <-ctx.Done():
			return api.ErrUnavailable.Errorf("still waiting for %s; start every peer, and run `logd cluster init` again", waitingFor)
		}
	}
}

// tryInit returns what it is waiting for, or "" when it is done.
func (r *Replica) tryInit(ctx context.Context) (missing string, err error) {
	seen := r.visitPeers(ctx)
	founders := []peer.Identity{r.self()}
	var absent []string
	for _, s := range seen {
		refusal, refused := errors.AsType[*peer.RefusedError](s.err)
		switch {
		case refused:
			return "", api.ErrWrongState.Errorf("peer %s is %v; take it off the list of peers, or empty its data directory", s.address, refusal)
		case s.err != nil:
			absent = append(absent, fmt.Sprintf("%s (%v)", s.address, s.err))
		case slices.ContainsFunc(founders, func(who peer.Identity) bool { return who.ID == s.who.ID && who.RunID != s.who.RunID }):
			return "", api.ErrWrongState.Errorf("peer %s has a copy of another peer's data directory; empty it", s.address)
		case !slices.ContainsFunc(founders, func(who peer.Identity) bool { return who.RunID == s.who.RunID }):
			founders = append(founders, s.who)
		}
	}
	cluster, err := commonCluster(founders)
	if err != nil {
		return "", err
	}
	if first := configurationOf(founders...); len(absent) == 0 && (cluster == "" || cluster == clusterID(first)) && r.raft.CurrentTerm() <= 1 {
		for _, who := range founders {
			if other, taken := findMember(membersOf(first), displacedBy(who)); taken {
				return "", api.ErrInvalid.Errorf("two peers share a name or an address: %s at %s, and %s at %s; give each its own",
					who.Name, who.Address, other.Name, other.Address)
			}
		}
		if err := r.found(ctx, first); err != nil {
			return "", api.ErrUnavailable.Errorf("found the cluster: %v", err)
		}
		if _, listed := findMember(r.members(), byID(r.id)); listed && r.raft.CurrentTerm() == 1 {
			_ = r.transport.Campaign(ctx) // Or else its timer will.
		}
	}
	if problem := r.membership.problem.Load(); problem != nil && *problem != "" {
		return "", api.ErrWrongState.Errorf("node %s %s", r.self().Name, r.whyNoLeader())
	}
	if (cluster != "" || len(absent) == 0) && r.Sync(ctx) == nil {
		return "", nil
	}
	if len(absent) > 0 {
		return strings.Join(absent, ", "), nil
	}
	return "a leader: this node " + r.whyNoLeader(), nil
}

// leadAlone founds a cluster if the node has neither one nor any sign of peers, and
// takes office at once if nobody else can.
func (r *Replica) leadAlone(ctx context.Context) error {
	if len(r.members()) == 0 && r.cfg.PeerListener == nil {
		if r.cfg.PeerTLS != nil {
			return fmt.Errorf("%s is empty, and this node has a certificate for peers but no peer address; "+
				"give it its address and its peers, or take the certificate away to run it alone", r.storage.path)
		}
		// A node that has begun to join another cluster does not.
		alone := configurationOf(r.self())
		if cluster := r.self().Cluster; cluster == "" || cluster == clusterID(alone) {
			if err := r.found(ctx, alone); err != nil {
				return err
			}
		}
	}
	members := r.members()
	if r.cfg.PeerListener == nil && len(members) != 1 {
		return fmt.Errorf("%s belongs to cluster %s, which has other nodes; give this one its peer address, "+
			"or run `logd cluster recover` if they are gone for good", r.storage.path, r.self().Cluster)
	}
	if !r.soleVoter(members) {
		return nil
	}
	if err := r.transport.Campaign(ctx); err != nil {
		return err
	}
	for { // Replay takes as long as it takes.
		err := r.Sync(ctx)
		if err == nil || ctx.Err() != nil || r.ctx.Err() != nil {
			return err
		}
		if r.disk.low.Load() && !r.Leading() {
			return fmt.Errorf("the disk of %s is too full to write the Raft log; free some space on it, and start again", r.storage.path)
		}
	}
}
