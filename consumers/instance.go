package consumers

import (
	"cmp"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/partitions"
)

// Instance is one process that runs the consumer.
type Instance struct {
	ID   partitions.InstanceID `json:"id"`
	Name string                `json:"name"`
	Host string                `json:"host,omitzero"`
	// Store identifies the database that the instance writes to, if it has named one.
	Store string `json:"store,omitzero"`
	// Version is 0 if the instance names none.
	Version int           `json:"version,omitzero"`
	TTL     time.Duration `json:"ttl"`
	// The instance is dropped at Expires unless it renews, and at PollBy unless it polls or
	// commits. In format 2 they are 0 until the leader finds the instance overdue.
	Expires store.Elapsed `json:"expires"`
	PollBy  store.Elapsed `json:"poll_by"`
	// Renewals counts the commands that cleared Expires, and Progress those that cleared
	// PollBy. Both are 0 in format 1.
	Renewals uint64 `json:"renewals,omitzero"`
	Progress uint64 `json:"progress,omitzero"`

	// Sequence is the instance's number for its latest logged poll, and Poll is the cluster's. A
	// renewal may raise Sequence alone.
	Sequence uint64 `json:"sequence,omitzero"`
	Poll     uint64 `json:"poll"`
	// Limit is that poll's page size. A poll for a larger page is always logged.
	Limit int `json:"limit"`
	// Barrier is the consumer's barrier when the instance last polled with no work in flight.
	Barrier uint64 `json:"barrier,omitzero"`
	// Isolated is the record that the instance was given alone, to see whether it crashes.
	Isolated IsolatedRecord `json:"trial,omitzero"`
	Turn     Turn           `json:"turn,omitzero"`
	// Kafka is set in a member of a Kafka group.
	Kafka *KafkaMember `json:"kafka,omitzero"`
}

// IsolatedRecord is a suspect record, and the epoch of the lease that it was delivered under.
type IsolatedRecord struct {
	Epoch    api.Epoch    `json:"epoch"`
	Position api.Position `json:"position"`
}

// SequenceWindow is how many sequence numbers, from the logged one, may be given records. So a busy
// instance costs a small command for each window, and may have to poll this often before a new
// leader lets it give up a lease.
const SequenceWindow = 32

// InWindow reports whether a poll may be given records, if logged is its instance's Sequence.
func InWindow(sequence, logged uint64) bool {
	return sequence < logged || sequence-logged < SequenceWindow
}

// Renew records that the instance is alive.
func (in *Instance) Renew(env *Env) {
	if env.Uses(2) {
		in.Expires, in.Renewals = 0, in.Renewals+1
	} else {
		in.Expires = env.Now.Add(in.TTL)
	}
}

// SetDeadline applies the leader's finding that the instance is overdue, unless a later
// command has shown otherwise. It never postpones a deadline.
func (in *Instance) SetDeadline(env *Env, d command.Deadline) (set bool) {
	count, deadline := in.Renewals, &in.Expires
	if d.Progress {
		count, deadline = in.Progress, &in.PollBy
	}
	if count == d.Count {
		*deadline = deadline.Sooner(env.Now.Add(d.Left))
	}
	return count == d.Count
}

// MemberOf returns the name by which commands refer to one of c's instances.
func (c *Consumer) MemberOf(in *Instance) command.Member {
	return command.Member{Consumer: uint64(c.ID), Instance: uint64(in.ID)}
}

// Deadline returns when the instance is dropped unless it renews or polls.
func (in *Instance) Deadline() store.Elapsed { return in.Expires.Sooner(in.PollBy) }

// Instance returns the instance with this ID, or nil. Like every *Instance, it is valid
// until an instance joins or is dropped.
func (c *Consumer) Instance(id partitions.InstanceID) *Instance {
	return c.findInstance(func(in *Instance) bool { return in.ID == id })
}

// InstanceNamed returns the instance with this name, or nil.
func (c *Consumer) InstanceNamed(name string) *Instance {
	return c.findInstance(func(in *Instance) bool { return in.Name == name })
}

func (c *Consumer) findInstance(match func(*Instance) bool) *Instance {
	for i := range c.Instances {
		if match(&c.Instances[i]) {
			return &c.Instances[i]
		}
	}
	return nil
}

// dropInstance removes an instance and frees its leases. If it was lost, they are reported as orphaned.
func (c *Consumer) dropInstance(in Instance, lost bool) {
	for i := range c.Leases {
		if l := &c.Leases[i]; l.Owner == in.ID {
			l.Release()
			if lost {
				l.LostBy, l.LostHost = in.Name, in.Host
			}
		}
	}
	c.Instances = slices.DeleteFunc(c.Instances, func(other Instance) bool { return other.ID == in.ID })
	if c.IsKafka() {
		c.Kafka.departed, c.Kafka.changed = true, true
	}
}

// checkStore refuses an instance whose database differs from the other instances'. They share
// the partitions, so each database would get only some of the records. A member may name another
// database later, as all members do when a restore changes its ID.
func (c *Consumer) checkStore(in *Instance, store string) *api.Error {
	if store == "" || in != nil && in.Store != "" {
		return nil
	}
	for _, other := range c.Instances {
		if other.Store != "" && other.Store != store {
			return validate.Invalid("store", "instance %q on host %q runs %s with another database, and each would get only some of the records; "+
				"have all its instances use one database, or give each database a projection name of its own", other.Name, other.Host, c.Key)
		}
	}
	return nil
}

// Member returns the instance with this name, or a fenced error.
func (c *Consumer) Member(name string) (*Instance, *api.Error) {
	if in := c.InstanceNamed(name); in != nil {
		return in, nil
	}
	return nil, api.ErrFenced.Errorf("instance %q is not, or no longer, a member of %s, and holds no lease; poll to join", name, c.Key)
}

// noteProgress renews both deadlines of an instance that has polled or committed.
func (c *Consumer) noteProgress(env *Env, in *Instance) {
	if in.Renew(env); env.Uses(2) {
		in.PollBy, in.Progress = 0, in.Progress+1
	} else {
		in.PollBy = env.Now.Add(c.Settings.MaxPollInterval)
	}
}

// CheckHolder returns an instance, or a fenced error unless it owns all of the leases.
func (c *Consumer) CheckHolder(env *Env, name string, leases []api.Lease) (*Instance, *api.Error) {
	in, _, err := c.ownedSlots(env, name, leases)
	return in, err
}

// Heartbeat renews an instance.
func (c *Consumer) Heartbeat(env *Env, req *command.Heartbeat) *api.Error {
	in, err := c.CheckHolder(env, req.Instance, req.Leases)
	if err == nil {
		in.Renew(env)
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
	if in := c.InstanceNamed(req.Instance); in != nil {
		if sequence != 0 && sequence < in.Sequence {
			return // It has polled since.
		}
		sequence = cmp.Or(sequence, in.Sequence)
		c.dropInstance(*in, false)
	}
	if d := (Departure{req.Instance, sequence}); sequence != 0 && !slices.Contains(c.Departed, d) {
		c.Departed = keepLast(c.Departed, d, keptDeparted)
	}
}
