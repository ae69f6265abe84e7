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
	"github.com/logd/logd/internal/cluster/membership"
	"github.com/logd/logd/internal/cluster/peer"
)

// initTimeout bounds Init when its context does not.
const initTimeout = time.Minute

// bootstrap starts this node's log with the initial configuration of its cluster.
func (r *Replica) bootstrap(ctx context.Context, first raft.Configuration) error {
	cluster := membership.ClusterID(first)
	if err := r.adopt(cluster); err != nil {
		return err
	}
	if r.self().Cluster != cluster {
		return nil // Another cluster has already added this node.
	}
	return r.transport.Bootstrap(ctx, first)
}

// Init creates a cluster of this node and its peers, once they all answer, and returns
// when this node can serve. It is safe to repeat, and to run on several nodes at once. It
// fails if a peer belongs to another cluster.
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
		case <-time.After(checkInterval):
		case <-r.ctx.Done():
			return r.errStopped()
		case <-ctx.Done():
			return api.ErrUnavailable.Errorf("still waiting for %s; start every peer, and run `logd cluster init` again", waitingFor)
		}
	}
}

// tryInit returns what it is waiting for, or "" when it is done.
func (r *Replica) tryInit(ctx context.Context) (missing string, err error) {
	seen := r.probePeers(ctx)
	founders := []peer.Identity{r.self()}
	var absent []string
	for _, s := range seen {
		refusal, refused := errors.AsType[*peer.RefusedError](s.err)
		switch {
		case refused:
			return "", api.ErrWrongState.Errorf("peer %s is %v; take it off the list of peers, or empty its data directory", s.address, refusal)
		case s.err != nil:
			absent = append(absent, fmt.Sprintf("%s (%v)", s.address, s.err))
		case slices.ContainsFunc(founders, func(node peer.Identity) bool { return node.ID == s.node.ID && node.RunID != s.node.RunID }):
			return "", api.ErrWrongState.Errorf("peer %s has a copy of another peer's data directory; empty it", s.address)
		case !slices.ContainsFunc(founders, func(node peer.Identity) bool { return node.RunID == s.node.RunID }):
			founders = append(founders, s.node)
		}
	}
	cluster, err := commonCluster(founders)
	if err != nil {
		return "", err
	}
	if first := membership.Initial(founders...); len(absent) == 0 && (cluster == "" || cluster == membership.ClusterID(first)) && r.raft.CurrentTerm() <= 1 {
		for _, node := range founders {
			if other, taken := membership.FromRaft(first).Conflict(node); taken {
				return "", api.ErrInvalid.Errorf("two peers share a name or an address: %s at %s, and %s at %s; give each its own",
					node.Name, node.Address, other.Name, other.Address)
			}
		}
		if err := r.bootstrap(ctx, first); err != nil {
			return "", api.ErrUnavailable.Errorf("create the cluster: %v", err)
		}
		if r.members().Has(r.id) && r.raft.CurrentTerm() == 1 {
			_ = r.transport.Campaign(ctx) // If this fails, the election timer starts one.
		}
	}
	if problem := r.reconfig.problem.Load(); problem != nil && *problem != "" {
		return "", api.ErrWrongState.Errorf("node %s %s", r.self().Name, r.explainNoLeader())
	}
	if (cluster != "" || len(absent) == 0) && r.Sync(ctx) == nil {
		return "", nil
	}
	if len(absent) > 0 {
		return strings.Join(absent, ", "), nil
	}
	return "a leader: this node " + r.explainNoLeader(), nil
}

// leadIfOnlyVoter creates a cluster of one if the node has no cluster and no peer address.
// If the node is the only voter, it then starts an election at once, and waits for the
// replay of its log.
func (r *Replica) leadIfOnlyVoter(ctx context.Context) error {
	if len(r.members()) == 0 && r.cfg.PeerListener == nil {
		if r.cfg.PeerTLS != nil {
			return fmt.Errorf("%s is empty, and this node has a certificate for peers but no peer address; "+
				"give it its address and its peers, or take the certificate away to run it alone", r.dir.Path)
		}
		// A node that has begun to join another cluster must not create one.
		alone := membership.Initial(r.self())
		if cluster := r.self().Cluster; cluster == "" || cluster == membership.ClusterID(alone) {
			if err := r.bootstrap(ctx, alone); err != nil {
				return err
			}
		}
	}
	if r.cfg.PeerListener == nil && len(r.members()) != 1 {
		return fmt.Errorf("%s belongs to cluster %s, which has other nodes; give this one its peer address, "+
			"or run `logd cluster recover` if they are gone for good", r.dir.Path, r.self().Cluster)
	}
	if !r.isOnlyVoter() {
		return nil
	}
	if err := r.transport.Campaign(ctx); err != nil {
		return err
	}
	for { // The replay has no time limit.
		err := r.Sync(ctx)
		if err == nil || ctx.Err() != nil || r.ctx.Err() != nil {
			return err
		}
		if r.disk.low.Load() && !r.Leading() {
			return fmt.Errorf("the disk of %s is too full to write the Raft log; free some space on it, and start again", r.dir.Path)
		}
	}
}
