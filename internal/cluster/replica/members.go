package replica

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
)

// Member is a node, as the cluster lists it.
type Member struct {
	Name string
	// ID is made with the node's data directory.
	ID string
	// Address is its peer address. A node that has always been alone has none.
	Address string
	Voter   bool
}

func (m Member) target() peer.Target { return peer.Target{ID: m.ID, Address: m.Address} }

// Raft has no field for a name, so it is listed with the address.
func joinAddress(who peer.Identity) raft.ServerAddress {
	return raft.ServerAddress(who.Name + "@" + who.Address)
}

func splitAddress(listed raft.ServerAddress) (name, address string) {
	name, address, _ = strings.Cut(string(listed), "@")
	return name, address
}

func membersOf(c raft.Configuration) []Member {
	members := make([]Member, len(c.Servers))
	for i, s := range c.Servers {
		members[i] = Member{ID: string(s.ID), Voter: s.Suffrage == raft.Voter}
		members[i].Name, members[i].Address = splitAddress(s.Address)
	}
	return members
}

// members returns the newest membership in this node's log, committed or not.
func (r *Replica) members() []Member { return membersOf(r.raft.GetConfiguration().Configuration()) }

func votersOf(members []Member) []Member {
	return slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return !m.Voter })
}

func (r *Replica) soleVoter(members []Member) bool {
	voters := votersOf(members)
	return len(voters) == 1 && voters[0].ID == r.id
}

func byID(id string) func(Member) bool { return func(m Member) bool { return m.ID == id } }

func byName(name string) func(Member) bool { return func(m Member) bool { return m.Name == name } }

// displacedBy matches another member that has who's name or address.
func displacedBy(who peer.Identity) func(Member) bool {
	return func(m Member) bool { return m.ID != who.ID && (m.Name == who.Name || m.Address == who.Address) }
}

func findMember(members []Member, match func(Member) bool) (Member, bool) {
	if i := slices.IndexFunc(members, match); i >= 0 {
		return members[i], true
	}
	return Member{}, false
}

// target works for a node that is not listed yet, if it has ever connected.
func (r *Replica) target(id string) peer.Target {
	m, _ := findMember(r.members(), byID(id))
	return peer.Target{ID: id, Address: m.Address}
}

// configurationOf returns the first membership of a cluster of these nodes.
func configurationOf(founders ...peer.Identity) (c raft.Configuration) {
	for _, who := range founders {
		c.Servers = append(c.Servers, raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(who.ID), Address: joinAddress(who)})
	}
	slices.SortFunc(c.Servers, func(a, b raft.Server) int { return strings.Compare(string(a.ID), string(b.ID)) })
	return c
}

// clusterID is a hash of the first membership. Nodes that found a cluster at the
// same time therefore found the same one, or refuse to talk.
func clusterID(first raft.Configuration) string {
	sum := sha256.New()
	for _, s := range first.Servers {
		fmt.Fprintln(sum, s.ID)
		if len(first.Servers) > 1 { // A lone founder may have moved since it crashed.
			fmt.Fprintln(sum, s.Address)
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}
