package consumers

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/partitions"
)

// checkStore refuses an instance whose database differs from the other instances'. They share
// the partitions, so each database would get only some of the records. A member may name another
// database later, as all members do when a restore changes its ID.
func (c *Consumer) checkStore(in *partitions.Instance, store string) *api.Error {
	if store == "" || in != nil && in.Store != "" {
		return nil
	}
	for _, other := range c.Group.Instances {
		if other.Store != "" && other.Store != store {
			return validate.Invalid("store", "instance %q on host %q runs %s with another database, and each would get only some of the records; "+
				"have all its instances use one database, or give each database a projection name of its own", other.Name, other.Host, c.Key)
		}
	}
	return nil
}

// Member returns the instance with this name, or a fenced error.
func (c *Consumer) Member(name string) (*partitions.Instance, *api.Error) {
	if in := c.Group.Named(name); in != nil {
		return in, nil
	}
	return nil, api.ErrFenced.Errorf("instance %q is not, or no longer, a member of %s, and holds no lease; poll to join", name, c.Key)
}

// noteProgress renews both deadlines of an instance that has polled or committed.
func (c *Consumer) noteProgress(env *Env, in *partitions.Instance) {
	in.Renew(env.Now)
	in.PollBy = env.Now.Add(c.Settings.MaxPollInterval)
}

// Heartbeat renews an instance.
func (c *Consumer) Heartbeat(env *Env, req *command.Heartbeat) *api.Error {
	in, _, err := c.ownedSlots(env, req.Instance, req.Leases)
	if err == nil {
		in.Renew(env.Now)
	}
	return err
}

// Departure records an instance that left, so that a delayed poll does not make it rejoin.
type Departure struct {
	Instance string `json:"instance"`
	Sequence uint64 `json:"sequence"`
}

// Leave removes an instance, if it is a member.
func (c *Consumer) Leave(req *command.Leave) {
	c.forgetNonMembers(func(s NonMember) bool { return s.Instance == req.Instance })
	sequence := req.Sequence
	if in := c.Group.Named(req.Instance); in != nil {
		if sequence != 0 && sequence < in.Sequence {
			return // It has polled since.
		}
		sequence = cmp.Or(sequence, in.Sequence)
		c.Group.Drop(in.ID, false)
	}
	if d := (Departure{req.Instance, sequence}); sequence != 0 && !slices.Contains(c.Departed, d) {
		c.Departed = keepLast(c.Departed, d, keptDeparted)
	}
}
