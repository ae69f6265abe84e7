package partitions

import (
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// InstanceID names one membership: an instance that joins again gets a new one.
type InstanceID uint64

// Group is the instances of one consumer, and a lease for each of its partitions.
type Group struct {
	// Instances are in the order in which they joined.
	Instances []Instance
	Leases    []Lease
}

// Instance is one process that runs the consumer.
type Instance struct {
	ID   InstanceID `json:"id"`
	Name string     `json:"name"`
	Host string     `json:"host,omitzero"`
	// Store names the database that it writes to, if it has said.
	Store string `json:"store,omitzero"`
	// Version is 0 if the instance names none.
	Version int           `json:"version,omitzero"`
	TTL     time.Duration `json:"ttl"`
	// The instance is dropped at Expires unless it renews, and at PollBy unless
	// it polls or commits.
	Expires store.Elapsed `json:"expires"`
	PollBy  store.Elapsed `json:"poll_by"`

	// Sequence is the instance's own number for its latest poll, and Poll is ours.
	Sequence uint64 `json:"sequence,omitzero"`
	Poll     uint64 `json:"poll"`
	// Limit is that poll's page size.
	Limit int `json:"limit"`
	// Barrier is the consumer's barrier when the instance last came with nothing
	// in hand.
	Barrier uint64 `json:"barrier,omitzero"`
	// Isolated is the one record that it was given to see whether that kills it.
	Isolated IsolatedRecord `json:"trial,omitzero"`
	Turn     Turn           `json:"turn,omitzero"`
}

// IsolatedRecord is a record, and the lease under which it was handed out.
type IsolatedRecord struct {
	Epoch    api.Epoch    `json:"epoch"`
	Position api.Position `json:"position"`
}

// Turn is an instance's claim to commit next, earned by losing conflicts.
type Turn struct {
	Conflicts int `json:"conflicts"`
	// Ticket orders the claims, and is 0 until one is earned.
	Ticket uint64        `json:"ticket,omitzero"`
	Until  store.Elapsed `json:"until,omitzero"`
}

// Lease is the ownership of one partition.
type Lease struct {
	// Owner is 0 if there is none.
	Owner InstanceID `json:"owner,omitzero"`
	Epoch api.Epoch  `json:"epoch,omitzero"`
	// RevokeBy is when an owner that was asked to release loses the lease.
	RevokeBy store.Elapsed `json:"revoke_by,omitzero"`
	// SingleOwner says that it was granted to a single owner, with all the others.
	SingleOwner bool `json:"whole,omitzero"`
	// Seen says that the owner has polled since the grant.
	Seen bool `json:"seen,omitzero"`
	// LostBy and LostHost name the last owner, if it went without leaving.
	LostBy   string `json:"lost_by,omitzero"`
	LostHost string `json:"lost_host,omitzero"`
}

// Revoking reports whether the owner has been asked to release.
func (l *Lease) Revoking() bool { return l.RevokeBy != 0 }

// Release leaves the lease without an owner.
func (l *Lease) Release() { *l = Lease{Epoch: l.Epoch} }

// Clone returns a copy that can be changed.
func (g Group) Clone() Group {
	return Group{Instances: slices.Clone(g.Instances), Leases: slices.Clone(g.Leases)}
}

// Named returns the instance with this name, or nil.
func (g *Group) Named(name string) *Instance {
	return g.find(func(in *Instance) bool { return in.Name == name })
}

// Instance returns the instance with this ID, or nil.
func (g *Group) Instance(id InstanceID) *Instance {
	return g.find(func(in *Instance) bool { return in.ID == id })
}

func (g *Group) find(match func(*Instance) bool) *Instance {
	for i := range g.Instances {
		if match(&g.Instances[i]) {
			return &g.Instances[i]
		}
	}
	return nil
}

// Join adds an instance. The result, like every *Instance, is valid until the
// next Join or Drop.
func (g *Group) Join(id InstanceID, name string) *Instance {
	g.Instances = append(g.Instances, Instance{ID: id, Name: name})
	return &g.Instances[len(g.Instances)-1]
}

// Renew gives the instance its TTL from now.
func (in *Instance) Renew(now store.Elapsed) { in.Expires = now.Add(in.TTL) }

// Deadline returns when the instance is dropped unless it is heard from.
func (in *Instance) Deadline() store.Elapsed { return in.Expires.Sooner(in.PollBy) }

// Drop removes an instance and frees its leases, as orphans if it was lost.
func (g *Group) Drop(id InstanceID, lost bool) {
	in := g.Instance(id)
	for i := range g.Leases {
		if l := &g.Leases[i]; l.Owner == id {
			l.Release()
			if lost {
				l.LostBy, l.LostHost = in.Name, in.Host
			}
		}
	}
	g.Instances = slices.DeleteFunc(g.Instances, func(in Instance) bool { return in.ID == id })
}

// Deadline returns when an instance or a revoking lease is next due to go.
func (g *Group) Deadline() (due store.Elapsed) {
	for i := range g.Instances {
		due = due.Sooner(g.Instances[i].Deadline())
	}
	for i := range g.Leases {
		due = due.Sooner(g.Leases[i].RevokeBy)
	}
	return due
}
