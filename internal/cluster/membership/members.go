// Package membership describes the members of a cluster: how they are stored in a Raft
// configuration, how to look them up, and how the first ones determine the cluster's ID.
package membership

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
)

// Member is a node, as the cluster lists it.
type Member struct {
	Name string
	// ID is created with the node's data directory.
	ID string
	// Address is its peer address. A node that has always been alone has none.
	Address string
	Voter   bool
}

// Target returns where to call m.
func (m Member) Target() peer.Target { return peer.Target{ID: m.ID, Address: m.Address} }

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$`)

// IsValidName reports whether a node may have this name.
func IsValidName(name string) bool { return validName.MatchString(name) }

// RaftAddress returns a node's address in a Raft configuration. It is NAME@ADDRESS,
// because Raft has no field for a name.
func RaftAddress(node peer.Identity) raft.ServerAddress {
	return raft.ServerAddress(node.Name + "@" + node.Address)
}

// SplitRaftAddress reverses [RaftAddress].
func SplitRaftAddress(listed raft.ServerAddress) (name, address string) {
	name, address, _ = strings.Cut(string(listed), "@")
	return name, address
}

// List is the members of a cluster, in Raft's order. Its methods do not change it.
type List []Member

// FromRaft returns the members of a configuration.
func FromRaft(c raft.Configuration) List {
	members := make(List, len(c.Servers))
	for i, s := range c.Servers {
		members[i] = Member{ID: string(s.ID), Voter: s.Suffrage == raft.Voter}
		members[i].Name, members[i].Address = SplitRaftAddress(s.Address)
	}
	return members
}

// Decode returns the members of an encoded configuration, or none if it is empty.
func Decode(configuration []byte) List {
	if len(configuration) == 0 {
		return nil
	}
	return FromRaft(raft.DecodeConfiguration(configuration))
}

// Find returns the first member that matches.
func (l List) Find(match func(Member) bool) (Member, bool) {
	if i := slices.IndexFunc(l, match); i >= 0 {
		return l[i], true
	}
	return Member{}, false
}

// ByID returns the member with this ID.
func (l List) ByID(id string) (Member, bool) {
	return l.Find(func(m Member) bool { return m.ID == id })
}

// ByName returns the member with this name.
func (l List) ByName(name string) (Member, bool) {
	return l.Find(func(m Member) bool { return m.Name == name })
}

// Has reports whether a member has this ID.
func (l List) Has(id string) bool {
	_, ok := l.ByID(id)
	return ok
}

// Conflict returns another member that has node's name or address.
func (l List) Conflict(node peer.Identity) (Member, bool) {
	return l.Find(func(m Member) bool { return m.ID != node.ID && (m.Name == node.Name || m.Address == node.Address) })
}

// Filter returns the members that match.
func (l List) Filter(match func(Member) bool) List {
	return slices.DeleteFunc(slices.Clone(l), func(m Member) bool { return !match(m) })
}

// Voters returns the members that have a vote.
func (l List) Voters() List { return l.Filter(func(m Member) bool { return m.Voter }) }

// Without returns the members other than the one with this ID.
func (l List) Without(id string) List { return l.Filter(func(m Member) bool { return m.ID != id }) }

// Majority returns how many of a number of voters are a majority.
func Majority(voters int) int { return voters/2 + 1 }

// Initial returns the first configuration of a cluster of these nodes, in any order.
func Initial(founders ...peer.Identity) (c raft.Configuration) {
	for _, node := range founders {
		c.Servers = append(c.Servers, raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(node.ID), Address: RaftAddress(node)})
	}
	slices.SortFunc(c.Servers, func(a, b raft.Server) int { return strings.Compare(string(a.ID), string(b.ID)) })
	return c
}

// ClusterID returns the ID of a cluster, which is a hash of its initial configuration. So
// nodes that bootstrap at the same time either create the same cluster, or refuse to talk.
func ClusterID(initial raft.Configuration) string {
	sum := sha256.New()
	for _, s := range initial.Servers {
		fmt.Fprintln(sum, s.ID)
		if len(initial.Servers) > 1 { // A single founder may restart at another address.
			fmt.Fprintln(sum, s.Address)
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}
