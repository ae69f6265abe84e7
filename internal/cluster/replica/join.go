package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/v1"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/membership"
	"github.com/logd/logd/internal/cluster/peer"
)

// adopt records this node's cluster, unless it already has one.
func (r *Replica) adopt(cluster string) error {
	return r.dir.UpdateIdentity(func(id *datadir.Identity) {
		if id.Cluster == "" {
			id.Cluster = cluster
		}
	})
}

// probeResult is the outcome of asking a peer address for its status.
type probeResult struct {
	address string
	node    peer.Identity // Set if the node answered, even with a refusal.
	status  nodeStatus
	err     error
}

// probePeers asks the configured peers and the listed members, except this node, for their
// status.
func (r *Replica) probePeers(ctx context.Context) []probeResult {
	addresses := slices.Clone(r.cfg.Peers)
	for _, m := range r.members() {
		if m.ID != r.id && m.Address != "" {
			addresses = append(addresses, m.Address)
		}
	}
	slices.Sort(addresses)
	addresses = slices.DeleteFunc(slices.Compact(addresses), func(a string) bool { return a == r.cfg.PeerAdvertise })

	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	seen := make([]probeResult, len(addresses))
	var wg sync.WaitGroup
	for i, address := range addresses {
		wg.Go(func() {
			s := &seen[i]
			s.address = address
			var reply []byte
			if s.node, reply, s.err = r.network.CallAddress(ctx, address, peer.KindStatus, nil); s.err == nil {
				s.err = json.Unmarshal(reply, &s.status)
			}
		})
	}
	wg.Wait()
	return slices.DeleteFunc(seen, func(s probeResult) bool { return s.node.RunID == r.runID })
}

// commonCluster returns the one cluster that any of the nodes belongs to.
func commonCluster(nodes []peer.Identity) (string, error) {
	var first peer.Identity
	for _, node := range nodes {
		switch {
		case first.Cluster == "":
			first = node
		case node.Cluster != "" && node.Cluster != first.Cluster:
			return "", api.ErrWrongState.Errorf("%s belongs to cluster %s, and %s to cluster %s; take one off the list of peers, or empty its data directory",
				first.Name, first.Cluster, node.Name, node.Cluster)
		}
	}
	return first.Cluster, nil
}

// joinRequest is what a node without a leader sends to a leader that it has found. Its
// field names are part of the peer protocol.
type joinRequest struct {
	// Joined keeps a node that was removed from being added again.
	Joined bool
}

// findLeaderAndJoin looks for a leader among the peers, and asks it to add this node. It
// returns why this node cannot take part, or "". The probes also tell every member this
// node's current address.
func (r *Replica) findLeaderAndJoin() (problem string) {
	seen := slices.DeleteFunc(r.probePeers(r.ctx), func(s probeResult) bool { return s.err != nil })
	nodes := []peer.Identity{r.self()}
	leader := ""
	for _, s := range seen {
		if nodes = append(nodes, s.node); s.status.LeaderAddress != "" {
			leader = s.status.LeaderAddress
		}
	}
	cluster, err := commonCluster(nodes)
	r.reconfig.peersHaveCluster.Store(cluster != "")
	if err == nil && leader != "" {
		ctx, cancel := context.WithTimeout(r.ctx, r.cfg.LeaderWait)
		defer cancel()
		body, _ := json.Marshal(joinRequest{Joined: r.dir.Identity().Joined}) // A flag cannot fail.
		var reply []byte
		if _, reply, err = r.network.CallAddress(ctx, leader, peer.KindJoin, body); err == nil {
			_, err = decodeReply(reply)
		}
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.ErrWrongState {
		return refusal.Detail
	}
	if problem := r.setVoteFloor(seen); leader == "" {
		return problem
	}
	return ""
}

// handleJoin adds a new node to the membership, as a non-voter.
func (r *Replica) handleJoin(ctx context.Context, node peer.Identity, body []byte) error {
	var a joinRequest
	if json.Unmarshal(body, &a) != nil || node.ID == "" || !membership.IsValidName(node.Name) || checkAddress(node.Address) != nil {
		return api.ErrInvalid.Errorf("the request to join is malformed")
	}
	if r.members().Has(node.ID) {
		return nil
	}
	return r.reconfigure(ctx, func(members membership.List, index uint64) error {
		if members.Has(node.ID) {
			return nil
		}
		if a.Joined {
			return api.ErrWrongState.Errorf("it was removed from its cluster; to add it again, empty its data directory")
		}
		if old, taken := members.Conflict(node); taken {
			r.reconfig.recordReplacement(old.ID, node)
			return api.ErrWrongState.Errorf("it has the name or address of member %s, but not its data; run `logd cluster replace %s` if that member is gone for good",
				old.Name, old.Name)
		}
		r.cfg.Logger.Info("adding a member, without a vote until it has caught up", "member", node.Name, "address", node.Address)
		return r.putMember(ctx, node, false, index)
	})
}

// explainNoLeader returns the rest of a sentence that starts with this node's name.
func (r *Replica) explainNoLeader() string {
	if problem := r.reconfig.problem.Load(); problem != nil && *problem != "" {
		return "cannot take part: " + *problem
	}
	if r.self().Cluster == "" && r.reconfig.peersHaveCluster.Load() {
		return "is waiting for a leader of its peers' cluster to add it; start a majority of that cluster's members, " +
			"or run `logd cluster recover` on a survivor if they are gone for good"
	}
	if r.self().Cluster == "" {
		return "belongs to no cluster yet; run `logd cluster init` once all its peers are up"
	}
	return fmt.Sprintf("found no working leader within %v; check that a majority of the nodes is up and connected", r.cfg.LeaderWait)
}
