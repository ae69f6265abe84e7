package consumers

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

// A rollout replaces one version of a projection with another. The new version fills hidden
// tables while the old version keeps the visible ones up to date. Each is a Consumer with its
// own ID, instances and checkpoints. They share a key, which finds the new version.
//
// One version leads: only it is given records that neither has applied, so only it emits. The
// old version leads first. The new one follows in rounds, each up to a position that the old one
// has fully applied. When little is left, the old version stops and the new one leads until the
// tables are switched, so readers never see an earlier state. If the new version fails or loses
// its instances before that, the lead goes back. The version that gives up the lead is fenced,
// and the other inherits its DeliveredThrough marks.

// Role is an old version's part in a rollout. The current version's role is empty.
type Role string

// The roles of an old version.
const (
	Serving Role = "serving"
	Stopped Role = "stopped"
)

// Rollout is the new version's state during a rollout.
type Rollout struct {
	OldVersion ID `json:"outgoing"`
	// Through is the end of the current round, and ShortUntil is set for as long as that round
	// counts as short. Neither applies while Leading.
	Through    api.Position  `json:"through,omitzero"`
	ShortUntil store.Elapsed `json:"short_until,omitzero"`
	Leading    bool          `json:"leading,omitzero"`
}

// following reports whether the old version has the lead.
func (c *Consumer) following() bool { return c.Rollout.OldVersion != 0 && !c.Rollout.Leading }

// readLimit returns the last position that any of the consumer's pages may cover.
func (c *Consumer) readLimit() api.Position {
	if c.following() {
		return c.Rollout.Through
	}
	return log.End
}

// onlyTables reports whether all of a projection's read models are tables, which can be rebuilt
// while hidden.
func onlyTables(s api.ConsumerSettings) bool { return len(s.Tables) > 0 && !isTrue(s.ResetHook) }

// startRollout gives c a new ID, if its current version can keep running beside the next one.
// The caller sees that the ID has changed, and stores the original's [Consumer.AsOldVersion].
func (c *Consumer) startRollout(env *Env, next api.ConsumerSettings) {
	switch {
	case !env.Uses(2) || c.Key.Type != api.Projection || !onlyTables(next):
		c.Rollout = Rollout{}
	case c.Rebuild == nil && onlyTables(c.Settings):
		c.ID, c.Rollout = ID(env.Serial()), Rollout{OldVersion: c.ID}
		c.Queue = jobs.NewQueue(uint64(c.ID), c.Key.String())
		c.Instances, c.Leases = nil, make([]partitions.Lease, len(c.Slots))
	}
}

// AsOldVersion returns a copy of c that serves readers while the new version is rebuilt.
func (c *Consumer) AsOldVersion() *Consumer {
	old := c.Clone()
	old.Role, old.Hold, old.NonMembers = Serving, Hold{}, nil
	for _, in := range c.Instances {
		if in.Version == 0 { // An instance without a version runs the current one.
			old.dropInstance(in, false)
		}
	}
	return old
}

// Reinstate makes an old version the current one again, in place of its successor.
func (c *Consumer) Reinstate(env *Env, successor *Consumer) {
	c.Role, c.FormerVersions = "", keepLast(successor.FormerVersions, successor.definition(), keptVersions)
	c.InheritDelivered(env, successor)
}

// InheritDelivered marks the records that another version has passed as replays.
func (c *Consumer) InheritDelivered(env *Env, from *Consumer) {
	for p := range c.SlotRefs(env) {
		if slots := from.SlotsOf(p.Topic.ID); slots != nil {
			p.DeliveredThrough = max(p.DeliveredThrough, slots[p.Partition].DeliveredThrough)
		}
	}
}

// StartedNewTopic reports whether c reads a topic that its earlier state did not.
func (c *Consumer) StartedNewTopic(before *Consumer) bool {
	return !slices.EqualFunc(c.Sources, before.Sources, func(now, was Source) bool { return now.Topic == 0 || now.Topic == was.Topic })
}

// AdvanceRollout takes the next step of a rollout. It returns changed copies of c and of its old
// version, or nil if no step is due. newTopic says that one of the two has just started on a
// topic.
func (c *Consumer) AdvanceRollout(env *Env, oldVersion *Consumer, newTopic bool) (next, old *Consumer) {
	// A failing record is a reason to give the lead back only if the old version can continue.
	canLead := c.isActive(env) && (c.LastError == "" || !oldVersion.isActive(env) || oldVersion.LastError != "")
	switch {
	case newTopic && c.following(): // The round's end did not take that topic into account.
		return c.giveLead(env, oldVersion)
	case c.Paused != oldVersion.Paused:
		if old = oldVersion.Clone(); c.Paused {
			old.Pause(env)
		} else {
			old.endPause()
		}
		return c.Clone(), old
	case c.Rollout.Leading && !canLead && !c.Rebuilt(env), c.following() && oldVersion.Role == Stopped:
		return c.giveLead(env, oldVersion)
	case !c.following() || c.Halt(env) != nil || !c.hasApplied(env, c.Rollout.Through):
		return nil, nil
	}

	through := oldVersion.appliedThrough(env)
	if c.nextRoundIsShort(env, through) {
		if next, old = c.takeLead(env, oldVersion); canLead || next.Rebuilt(env) {
			return next, old
		}
	}
	if through <= c.Rollout.Through {
		return nil, nil
	}
	next = c.Clone()
	next.Rollout.Through, next.Rollout.ShortUntil = through, env.Now.Add(shortRound)
	next.extendRebuild(env, oldVersion)
	return next, oldVersion.Clone()
}

func (c *Consumer) isActive(env *Env) bool { return c.Halt(env) == nil && len(c.Instances) > 0 }

// nextRoundIsShort reports whether a round through a position would be brief. Before the first
// round the new version's speed is unknown.
func (c *Consumer) nextRoundIsShort(env *Env, through api.Position) bool {
	last := c.Rollout
	return through <= last.Through ||
		last.Through != 0 && (env.Now < last.ShortUntil || c.recordsLeft(env, through) <= shortRoundRecords)
}

func (c *Consumer) takeLead(env *Env, oldVersion *Consumer) (next, old *Consumer) {
	next, old = c.Clone(), oldVersion.Clone()
	old.Role = Stopped
	old.fenceAll(env)
	next.Rollout = Rollout{OldVersion: old.ID, Leading: true}
	next.extendRebuild(env, old)
	return next, old
}

func (c *Consumer) giveLead(env *Env, oldVersion *Consumer) (next, old *Consumer) {
	next, old = c.Clone(), oldVersion.Clone()
	next.Rollout = Rollout{OldVersion: old.ID}
	next.fenceAll(env)
	old.Role = Serving
	old.InheritDelivered(env, next)
	return next, old
}

// extendRebuild makes the rebuild cover every record that the old version can have applied.
func (c *Consumer) extendRebuild(env *Env, oldVersion *Consumer) {
	c.InheritDelivered(env, oldVersion)
	for p := range c.SlotRefs(env) {
		p.Source.RebuildTarget = p.Topic.HighWaterMark
	}
}

// hasApplied reports whether every record through a position has been applied.
func (c *Consumer) hasApplied(env *Env, through api.Position) bool {
	return c.hasNoRecords(env, func(p SlotRef) log.Window { return log.Window{After: p.Checkpoint, Through: through} })
}

// appliedThrough returns the position before the first unapplied record of any type.
func (c *Consumer) appliedThrough(env *Env) api.Position {
	through := env.Head
	for p := range c.SlotRefs(env) {
		if first := env.Backlog(p.Topic, p.Partition, p.Checkpoint).First; first != 0 {
			through = min(through, first-1)
		}
	}
	return through
}

func (c *Consumer) recordsLeft(env *Env, through api.Position) (records int64) {
	for p := range c.SlotRefs(env) {
		records += p.count(env, log.Window{After: p.Checkpoint, Through: through})
	}
	return records
}

// OldVersion returns the version that serves readers while c is rebuilt, or nil.
func (cat *Catalog) OldVersion(c *Consumer) *Consumer { return cat.Get(c.Rollout.OldVersion) }

// VisibleVersion returns the version of c whose tables readers see.
func (cat *Catalog) VisibleVersion(c *Consumer) *Consumer {
	if old := cat.OldVersion(c); old != nil {
		return old
	}
	return c
}

// VersionSelector decides whether an instance's request is for a consumer's current version or
// for its old one.
type VersionSelector func(current, oldVersion *Consumer) (isForOld bool)

// ByVersion selects the version that a request names.
func ByVersion(version int) VersionSelector {
	return func(_, oldVersion *Consumer) bool { return version == oldVersion.Settings.Version }
}

// ByInstance selects the version that an instance is a member of.
func ByInstance(name string) VersionSelector {
	return func(current, oldVersion *Consumer) bool {
		return current.InstanceNamed(name) == nil && oldVersion.InstanceNamed(name) != nil
	}
}

// ByLease selects the version that granted a lease.
func ByLease(env *Env, lease string) VersionSelector {
	return func(_, oldVersion *Consumer) bool {
		t, _ := env.DecodeToken(LeaseToken, lease) // The operation refuses a malformed one.
		return t.Consumer == oldVersion.ID
	}
}

// Resolve is like [Catalog.Find], but returns the old version if the selector picks it.
func (cat *Catalog) Resolve(key api.ConsumerKey, selector VersionSelector) (*Consumer, *api.Error) {
	c, err := cat.Find(key)
	if err == nil {
		if old := cat.OldVersion(c); old != nil && selector(c, old) {
			return old, nil
		}
	}
	return c, err
}
