package consumers

import (
	"iter"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

// Holds reports whether a token names a current lease.
func (c *Consumer) Holds(t Token) bool {
	if t.Consumer != c.ID || c.IsKafka() || t.Index >= uint64(len(c.Leases)) {
		return false
	}
	l := c.Leases[t.Index]
	return l.Owner != 0 && uint64(l.Epoch) == t.Serial
}

// Owners yields the owners of some of a topic's partitions. It may repeat one.
func (c *Consumer) Owners(topic log.TopicID, parts []int) iter.Seq[partitions.InstanceID] {
	return func(yield func(partitions.InstanceID) bool) {
		first, last := 0, partitions.InstanceID(0)
		for _, s := range c.Sources {
			for _, p := range parts {
				if s.Topic != topic || p >= s.Partitions {
					break
				}
				if owner := c.Leases[first+p].Owner; owner != 0 && owner != last {
					if last = owner; !yield(owner) {
						return
					}
				}
			}
			first += s.Partitions
		}
	}
}

// leasedSlot returns the slot that a lease token is for, or a fenced error.
func (c *Consumer) leasedSlot(env *Env, text string) (SlotRef, *api.Error) {
	t, err := env.DecodeToken(LeaseToken, text)
	if err != nil {
		return SlotRef{}, err
	}
	if !c.Holds(t) {
		return SlotRef{}, Fenced([]string{text}, nil)
	}
	return c.slotRef(env, int(t.Index)), nil
}

// TableForLease returns the topic that a table's name refers to for the holder of a lease.
// During a rebuild that is the hidden table.
func (cat *Catalog) TableForLease(env *Env, lease string, table *log.Topic) (*log.Topic, *api.Error) {
	t, err := env.DecodeToken(LeaseToken, lease)
	if err != nil {
		return nil, err
	}
	c := cat.Get(t.Consumer)
	if c == nil || !c.Holds(t) {
		return nil, Fenced([]string{lease}, nil)
	}
	return c.WriteTarget(env, table), nil
}

// ownedSlots returns an instance and the slots of the leases. It refuses if the instance does
// not own all of them.
func (c *Consumer) ownedSlots(env *Env, name string, leases []api.Lease) (*Instance, []int, *api.Error) {
	in, notMember := c.Member(name)
	var slots []int
	var lost []string
	for _, l := range leases {
		t, err := env.DecodeToken(LeaseToken, l.Token)
		switch {
		case err != nil:
			return nil, nil, err
		case in != nil && c.Holds(t) && c.Leases[t.Index].Owner == in.ID:
			slots = append(slots, int(t.Index))
		default:
			lost = append(lost, l.Token)
		}
	}
	switch {
	case notMember != nil:
		notMember.Leases = lost
		return nil, nil, notMember
	case lost != nil:
		return nil, nil, Fenced(lost, nil)
	}
	return in, slots, nil
}

// Release gives leases back.
func (c *Consumer) Release(env *Env, req *command.Release) *api.Error {
	in, slots, err := c.ownedSlots(env, req.Instance, req.Leases)
	if err != nil {
		return err
	}
	in.Renew(env)
	// A single owner's leases are granted together, and released together.
	all := len(slots) == 0 || c.Leases[slots[0]].SingleOwner
	for i := range c.Leases {
		if l := &c.Leases[i]; all && l.Owner == in.ID {
			l.Release()
		}
	}
	for _, i := range slots {
		c.Leases[i].Release()
	}
	return nil
}

// DropLeases drops every instance and delivery, when a restore starts a new history.
func (c *Consumer) DropLeases() {
	c.Instances, c.Leases = nil, make([]partitions.Lease, len(c.Slots))
	c.WithdrawAll()
}

// fence invalidates a lease's token by giving it a new epoch. The owner stays the same.
func fence(env *Env, l *partitions.Lease) {
	if l.Owner != 0 {
		l.Epoch, l.Seen = api.Epoch(env.Serial()), false
	}
}

func (c *Consumer) fenceAll(env *Env) {
	for i := range c.Leases {
		fence(env, &c.Leases[i])
	}
}

// balance moves the leases towards an even spread over the instances.
func (c *Consumer) balance(env *Env) {
	var layout partitions.Layout
	if c.singleOwner() || !env.Uses(2) {
		layout = partitions.NewLayout(c.partitionCounts(), c.singleOwner())
	} else {
		layout = partitions.LaneLayout(c.partitionCounts())
	}
	members := make([]partitions.InstanceID, len(c.Instances))
	for i := range c.Instances {
		members[i] = c.Instances[i].ID
	}
	layout.Balance(c.Leases, members, env.Now.Add(c.Settings.HandoverTimeout), func() api.Epoch { return api.Epoch(env.Serial()) })
}
