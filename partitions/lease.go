package partitions

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// InstanceID identifies one membership. An instance that joins again gets a new one.
type InstanceID uint64

// Lease is the ownership of one partition.
type Lease struct {
	// Owner is 0 if there is none.
	Owner InstanceID `json:"owner,omitzero"`
	// Epoch changes with every grant, which fences earlier owners.
	Epoch api.Epoch `json:"epoch,omitzero"`
	// RevokeBy is when an owner that was asked to release the lease loses it.
	RevokeBy store.Elapsed `json:"revoke_by,omitzero"`
	// SingleOwner says that the lease was granted together with all the others.
	SingleOwner bool `json:"whole,omitzero"`
	// Seen says that the owner has polled since the grant.
	Seen bool `json:"seen,omitzero"`
	// LostBy and LostHost name the last owner, if it expired instead of leaving.
	LostBy   string `json:"lost_by,omitzero"`
	LostHost string `json:"lost_host,omitzero"`
}

// Revoking reports whether the owner has been asked to release the lease.
func (l *Lease) Revoking() bool { return l.RevokeBy != 0 }

// Release leaves the lease without an owner.
func (l *Lease) Release() { *l = Lease{Epoch: l.Epoch} }
