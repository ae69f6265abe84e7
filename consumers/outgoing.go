package consumers

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

// While a new version of a projection fills its tables out of sight, the outgoing version
// keeps those in sight current. Each is a Consumer with its own ID, instances and
// checkpoints. They share a key, which finds the new one.
//
// One of the two leads: only it is given records that neither has applied, so only it
// emits. The outgoing version leads first, and the new one follows in rounds, each
// through a position that the other has wholly applied. When little is left, the
// outgoing version stops and the new one leads to the switch, so readers never go back
// in time. If the new one fails or loses its instances on the way, they change back.
// Whoever gives up the lead is fenced, and the other inherits what counts as a replay.

// Role is a consumer's part in a change of version. The current version's is empty.
type Role string

// The roles of an outgoing version.
const (
	Serving Role = "serving"
	Stopped Role = "stopped"
)

// Succession is the new version's side of a change of version.
type Succession struct {
	Outgoing ID `json:"outgoing"`
	// Through is the last position that it may be given, and Began is when that was set.
	// Neither applies while Leading.
	Through api.Position  `json:"through,omitzero"`
	Began   store.Elapsed `json:"began,omitzero"`
	Leading bool          `json:"leading,omitzero"`
}

// following reports whether an outgoing version has the lead.
func (c *Consumer) following() bool { return c.Succession.Outgoing != 0 && !c.Succession.Leading }

// ceiling returns the last position that any of the consumer's pages may cover.
func (c *Consumer) ceiling() api.Position {
	if c.following() {
		return c.Succession.Through
	}
	return log.End
}

// onlyTables reports whether all of a projection's read models are rebuilt out of sight.
func onlyTables(s api.ConsumerSettings) bool { return len(s.Tables) > 0 && !isTrue(s.ResetHook) }

// succeed makes c a consumer of its own, if its present version can go on beside the
// next. The caller of the operation then finds that the ID has changed, and stores the
// original as [Consumer.AsOutgoing].
func (c *Consumer) succeed(env *Env, next api.ConsumerSettings) {
	switch {
	case !env.Uses(2) || !onlyTables(next):
		c.Succession = Succession{}
	case c.Rebuild == nil && onlyTables(c.Settings):
		c.ID, c.Succession = ID(env.Serial()), Succession{Outgoing: c.ID}
		c.Group = partitions.Group{Leases: make([]partitions.Lease, len(c.Slots))}
	}
}

// AsOutgoing returns a copy of c that serves while another version is rebuilt.
func (c *Consumer) AsOutgoing() *Consumer {
	old := c.Clone()
	old.Role, old.Hold, old.Sightings = Serving, Hold{}, nil
	for _, in := range c.Group.Instances {
		if in.Version == 0 { // It runs whichever is current.
			old.Group.Drop(in.ID, false)
		}
	}
	return old
}

// Reinstate makes an outgoing version the current one again, in place of its successor.
func (c *Consumer) Reinstate(env *Env, successor *Consumer) {
	c.Role, c.Former = "", keepLast(successor.Former, successor.definition(), keptVersions)
	c.Inherit(env, successor)
}

// Inherit makes replays of the records that another version has been past.
func (c *Consumer) Inherit(env *Env, from *Consumer) {
	for p := range c.Parts(env) {
		if slots := from.SlotsOf(p.Topic.ID); slots != nil {
			p.DeliveredThrough = max(p.DeliveredThrough, slots[p.Partition].DeliveredThrough)
		}
	}
}

// Rebound reports whether c has started on a topic that it was not reading before.
func (c *Consumer) Rebound(before *Consumer) bool {
	return !slices.EqualFunc(c.Sources, before.Sources, func(now, was Source) bool { return now.Topic == 0 || now.Topic == was.Topic })
}

// Advance takes the next step of a change of version. It returns changed copies of c and
// of its outgoing version, or nil if no step is due. Rebound says that one of the two has
// just started on a topic.
func (c *Consumer) Advance(env *Env, outgoing *Consumer, rebound bool) (next, old *Consumer) {
	// A record that fails is a reason to change back only if the other version can go on.
	able := c.atWork(env) && (c.LastError == "" || !outgoing.atWork(env) || outgoing.LastError != "")
	switch {
	case rebound && c.following(): // The round's end was set without regard to that topic.
		return c.giveLead(env, outgoing)
	case c.Paused != outgoing.Paused:
		if old = outgoing.Clone(); c.Paused {
			old.Pause(env)
		} else {
			old.endPause()
		}
		return c.Clone(), old
	case c.Succession.Leading && !able && !c.Rebuilt(env), c.following() && outgoing.Role == Stopped:
		return c.giveLead(env, outgoing)
	case !c.following() || c.Halt(env) != nil || !c.hasApplied(env, c.Succession.Through):
		return nil, nil
	}

	through := outgoing.appliedThrough(env)
	if c.nearlyThere(env, through) {
		if next, old = c.takeLead(env, outgoing); able || next.Rebuilt(env) {
			return next, old
		}
	}
	if through <= c.Succession.Through {
		return nil, nil
	}
	next = c.Clone()
	next.Succession.Through, next.Succession.Began = through, env.Now
	next.aimAtHead(env, outgoing)
	return next, outgoing.Clone()
}

func (c *Consumer) atWork(env *Env) bool { return c.Halt(env) == nil && len(c.Group.Instances) > 0 }

// nearlyThere reports whether a round through a position would be brief. Nothing is
// known of the new version's pace before its first.
func (c *Consumer) nearlyThere(env *Env, through api.Position) bool {
	last := c.Succession
	return through <= last.Through ||
		last.Through != 0 && (env.Now < last.Began.Add(handoverRound) || c.recordsLeft(env, through) <= handoverRecords)
}

func (c *Consumer) takeLead(env *Env, outgoing *Consumer) (next, old *Consumer) {
	next, old = c.Clone(), outgoing.Clone()
	old.Role = Stopped
	old.fenceAll(env)
	next.Succession = Succession{Outgoing: old.ID, Leading: true}
	next.aimAtHead(env, old)
	return next, old
}

func (c *Consumer) giveLead(env *Env, outgoing *Consumer) (next, old *Consumer) {
	next, old = c.Clone(), outgoing.Clone()
	next.Succession = Succession{Outgoing: old.ID}
	next.fenceAll(env)
	old.Role = Serving
	old.Inherit(env, next)
	return next, old
}

// aimAtHead makes the rebuild cover all that the outgoing version can have applied.
func (c *Consumer) aimAtHead(env *Env, outgoing *Consumer) {
	c.Inherit(env, outgoing)
	for p := range c.Parts(env) {
		p.Source.Mark = p.Topic.HighWaterMark
	}
}

// hasApplied reports whether the checkpoints leave no record through a position.
func (c *Consumer) hasApplied(env *Env, through api.Position) bool {
	return c.holdsNone(env, func(p Part) log.Window { return log.Window{After: p.Checkpoint, Through: through} })
}

// appliedThrough returns the position before the first record, of any type, that is left.
func (c *Consumer) appliedThrough(env *Env) api.Position {
	through := env.Head
	for p := range c.Parts(env) {
		if first := env.Backlog(p.Topic, p.Partition, p.Checkpoint).First; first != 0 {
			through = min(through, first-1)
		}
	}
	return through
}

func (c *Consumer) recordsLeft(env *Env, through api.Position) (records int64) {
	for p := range c.Parts(env) {
		records += p.count(env, log.Window{After: p.Checkpoint, Through: through})
	}
	return records
}

// Outgoing returns the version that serves while c is rebuilt, or nil.
func (cat *Catalog) Outgoing(c *Consumer) *Consumer { return cat.Get(c.Succession.Outgoing) }

// InSight returns the version of c whose work readers see.
func (cat *Catalog) InSight(c *Consumer) *Consumer {
	if old := cat.Outgoing(c); old != nil {
		return old
	}
	return c
}

// Route picks which version of a consumer an instance's request is for. It is given
// the current version, and the outgoing one.
type Route func(current, outgoing *Consumer) (isForOutgoing bool)

// ByVersion is for a request that names its version.
func ByVersion(version int) Route {
	return func(_, outgoing *Consumer) bool { return version == outgoing.Settings.Version }
}

// ByInstance is for a request from a member.
func ByInstance(name string) Route {
	return func(current, outgoing *Consumer) bool {
		return current.Group.Named(name) == nil && outgoing.Group.Named(name) != nil
	}
}

// ByLease is for a request under a lease.
func ByLease(env *Env, lease string) Route {
	return func(_, outgoing *Consumer) bool {
		t, _ := env.Open(LeaseToken, lease) // The operation refuses a malformed one.
		return t.Consumer == outgoing.ID
	}
}

// Resolve is [Catalog.Find] for an instance's request.
func (cat *Catalog) Resolve(key api.ConsumerKey, route Route) (*Consumer, *api.Error) {
	c, err := cat.Find(key)
	if err == nil {
		if old := cat.Outgoing(c); old != nil && route(c, old) {
			return old, nil
		}
	}
	return c, err
}
