package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/v1"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/peer"
)

// adopt gives this node a cluster, unless it has one.
func (r *Replica) adopt(cluster string) error {
	return r.storage.update(func(id *identity) {
		if id.Cluster == "" {
			id.Cluster = cluster
		}
	})
}

// sighting is the outcome of a visit to a peer address.
type sighting struct {
	address string
	who     peer.Identity // Set if the node answered, even with a refusal.
	status  nodeStatus
	err     error
}

// visitPeers visits the configured peers and the listed members, except this node.
func (r *Replica) visitPeers(ctx context.Context) []sighting {
	addresses := slices.Clone(r.cfg.Peers)
	for _, m := range r.members() {
		if m.ID != r.id && m.Address != "" {
			addresses = append(addresses, m.Address)
		}
	}
	slices.Sort(addresses)
	addresses = slices.DeleteFunc(slices.Compact(addresses), func(a string) bool { return a == r.cfg.PeerAdvertise })

	ctx, cancel := context.WithTimeout(ctx, visitTimeout)
	defer cancel()
	seen := make([]sighting, len(addresses))
	var wg sync.WaitGroup
	for i, address := range addresses {
		wg.Go(func() {
			s := &seen[i]
			s.address = address
			var reply []byte
			if s.who, reply, s.err = r.network.CallAddress(ctx, address, peer.KindStatus, nil); s.err == nil {
				s.err = json.Unmarshal(reply, &s.status)
			}
		})
	}
	wg.Wait()
	return slices.DeleteFunc(seen, func(s sighting) bool { return s.who.RunID == r.run })
}

// commonCluster returns the one cluster that any of the nodes belongs to.
func commonCluster(nodes []peer.Identity) (string, error) {
	var first peer.Identity
	for _, who := range nodes {
		switch {
		case first.Cluster == "":
			first = who
		case who.Cluster != "" && who.Cluster != first.Cluster:
			return "", api.ErrWrongState.Errorf("%s belongs to cluster %s, and %s to cluster %s; take one off the list of peers, or empty its data directory",
				first.Name, first.Cluster, who.Name, who.Cluster)
		}
	}
	return first.Cluster, nil
}

// application is what a node without a leader tells one that it has found.
type application struct {
	// Joined keeps a node that was removed from being added again.
	Joined bool
}

// seekLeader looks for a leader among the peers, and asks it to list this node.
// The visits also tell every member where this one is now.
func (r *Replica) seekLeader() (problem string) {
	seen := slices.DeleteFunc(r.visitPeers(r.ctx), func(s sighting) bool { return s.err != nil })
	nodes := []peer.Identity{r.self()}
	leader := ""
	for _, s := range seen {
		if nodes = append(nodes, s.who); s.status.LeaderAddress != "" {
			leader = s.status.LeaderAddress
		}
	}
	_, err := commonCluster(nodes)
	if err == nil && leader != "" {
		ctx, cancel := context.WithTimeout(r.ctx, r.cfg.LeaderWait)
		defer cancel()
		body, _ := json.Marshal(application{Joined: r.storage.identity().Joined}) // A flag cannot fail.
		var reply []byte
		if _, reply, err = r.network.CallAddress(ctx, leader, peer.KindJoin, body); err == nil {
			_, err = decodeReply(reply)
		}
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.ErrWrongState {
		return refusal.Detail
	}
	if problem := r.surveyVoters(seen); leader == "" {
		return problem
	}
	return ""
}

// admit lists a new node, without a vote.
func (r *Replica) admit(ctx context.Context, who peer.Identity, body []byte) error {
	var a application
	if json.Unmarshal(body, &a) != nil || who.ID == "" || !validName.MatchString(who.Name) || checkAddress(who.Address) != nil {
		return api.ErrInvalid.Errorf("the request to join is malformed")
	}
	if _, listed := findMember(r.members(), byID(who.ID)); listed {
		return nil
	}
	return r.reconfigure(ctx, func(members []Member, index uint64) error {
		if _, listed := findMember(members, byID(who.ID)); listed {
			return nil
		}
		if a.Joined {
			return api.ErrWrongState.Errorf("it was removed from its cluster; to add it again, empty its data directory")
		}
		if old, taken := findMember(members, displacedBy(who)); taken {
			r.membership.noteApplicant(old.ID, who)
			return api.ErrWrongState.Errorf("it has the name or address of member %s, but not its data; run `logd cluster replace %s` if that member is gone for good",
				old.Name, old.Name)
		}
		r.cfg.Logger.Info("adding a member, without a vote until it has caught up", "member", who.Name, "address", who.Address)
		return r.list(ctx, who, false, index)
	})
}

// whyNoLeader completes a sentence about this node.
func (r *Replica) whyNoLeader() string {
	if problem := r.membership.problem.Load(); problem != nil && *problem != "" {
		return "cannot take part: " + *problem
	}
	if r.self().Cluster == "" {
		return "belongs to no cluster yet; run `logd cluster init` once all its peers are up"
	}
	return fmt.Sprintf("found no working leader within %v; check that a majority of the nodes is up and connected", r.cfg.LeaderWait)
}
