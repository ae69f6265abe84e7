package consumers

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

// A poll is a command, [Consumer.Poll], followed by a read, [Consumer.Page]. While the poll
// waits for records, the command is repeated whenever the page sets NeedsRenewal. Format 1 also
// repeats it to keep the instance alive. Format 2 leaves it out unless [Consumer.EffectOf]
// finds that it would change something.

// inFlightWork is what a polling instance says that it is still processing.
type inFlightWork struct {
	bySlot map[int]command.HeldLease
	// inLane holds the slots in bySlot, and the other slots of their lanes. It is filled in only
	// while the instance has a revoking lease.
	inLane map[int]bool
	// uncommitted says that some of the work is beyond its checkpoint. stale says that some is
	// under a lost lease.
	uncommitted, stale bool
}

func (c *Consumer) inFlightWork(env *Env, in *Instance, held []command.HeldLease) (inFlightWork, *api.Error) {
	work := inFlightWork{bySlot: map[int]command.HeldLease{}}
	for _, item := range held {
		t, err := env.DecodeToken(LeaseToken, item.Lease)
		if err != nil {
			return work, err
		}
		if !c.Holds(t) || c.Leases[t.Index].Owner != in.ID {
			work.stale = true
			continue
		}
		if err := env.CheckPosition("held.after", item.After); err != nil {
			return work, err
		}
		if uncommitted := item.After > c.Slots[t.Index].Checkpoint; uncommitted || item.Busy {
			work.bySlot[int(t.Index)], work.uncommitted = item, work.uncommitted || uncommitted
		}
	}
	if slices.ContainsFunc(c.Leases, func(l partitions.Lease) bool { return l.Owner == in.ID && l.Revoking() }) {
		work.inLane = c.lanesWith(env, func(p SlotRef) bool {
			_, held := work.bySlot[p.Index]
			return held
		})
	}
	return work, nil
}

// mustRelease reports whether a poll gives a slot's lease back.
func (work inFlightWork) mustRelease(in *Instance, slot int, l *partitions.Lease) bool {
	return l.Owner == in.ID && l.Revoking() && !work.inLane[slot] && (!l.SingleOwner || len(work.bySlot) == 0)
}

// PollEffect is what a member's poll must log. Each effect includes those before it.
type PollEffect int

const (
	// OnlyRenews is the effect of a poll that needs no command.
	OnlyRenews PollEffect = iota
	// Records is the effect of one that brings the state up to date.
	Records
	// GivesUp is the effect of one that releases a lease or passes a barrier. It rests on the
	// poll's list of held leases, so only the instance's latest poll may have it.
	GivesUp
)

// EffectOf returns what [Consumer.Poll] would do for a member, or why it would refuse.
func (c *Consumer) EffectOf(env *Env, in *Instance, req *command.Poll) (PollEffect, *api.Error) {
	work, err := c.inFlightWork(env, in, req.Held)
	if err = cmp.Or(c.checkStore(in, req.Store), err); err != nil {
		return OnlyRenews, err
	}
	effect := c.leaseEffect(in, work)
	if in.Store != req.Store || in.Version != req.Version || in.Host != cmp.Or(req.Host, in.Host) ||
		in.TTL != cmp.Or(req.LeaseTTL, c.Settings.LeaseTTL) || in.Limit < cmp.Or(req.Limit, validate.DefaultPageRecords) ||
		in.Isolated.Position != 0 && !work.uncommitted || c.AdvancesByPolls(env) {
		effect = max(effect, Records)
	}
	return effect, nil
}

// leaseEffect returns a poll's effect on the instance's leases and barrier.
func (c *Consumer) leaseEffect(in *Instance, work inFlightWork) (effect PollEffect) {
	if in.Barrier != c.Barrier && !work.uncommitted && !work.stale {
		return GivesUp
	}
	for i := range c.Leases {
		switch l := &c.Leases[i]; {
		case l.Owner != in.ID:
		case work.mustRelease(in, i, l):
			return GivesUp
		case !l.Seen:
			effect = Records
		}
	}
	return effect
}

// AdvancesByPolls reports whether the consumer may have a step to take that none of its own
// commands has caused, such as a rollout's next round. A logged poll takes that step.
func (c *Consumer) AdvancesByPolls(env *Env) bool {
	if c.Rollout.OldVersion != 0 || c.Rebuilt(env) {
		return true
	}
	for i, s := range c.unusualSlots() {
		if s.awaitsScan() {
			return true
		} else if s.PendingStart != nil {
			if _, reached := c.slotRef(env, i).floor(env); reached {
				return true
			}
		}
	}
	return false
}

// Poll joins or renews an instance, and returns the poll's number. A renewal passes that number
// in Renews. If a later poll has overtaken this one, Poll changes nothing and returns 0.
func (c *Consumer) Poll(env *Env, req *command.Poll) (uint64, *api.Error) {
	if err := c.CheckVersion(req.Version); err != nil {
		return 0, err
	}
	in := c.InstanceNamed(req.Instance)
	if req.Renews != 0 && (in == nil || in.Poll != req.Renews) || req.Renews == 0 && c.isOvertaken(in, req) {
		return 0, nil
	}
	if err := c.checkStore(in, req.Store); err != nil {
		return 0, err
	}
	if in == nil {
		if len(c.Instances) >= maxInstances {
			return 0, validate.TooLarge("instance", maxInstances+1, maxInstances, "instances of a consumer")
		}
		c.Instances = append(c.Instances, Instance{ID: partitions.InstanceID(env.Serial()), Name: req.Instance})
		in = &c.Instances[len(c.Instances)-1]
	}
	work, err := c.inFlightWork(env, in, req.Held)
	if err != nil {
		return 0, err
	}
	if req.Renews == 0 {
		in.Store = req.Store
		in.Poll, in.Sequence, in.Version, in.Host = env.Serial(), req.Sequence, req.Version, cmp.Or(req.Host, in.Host)
		in.TTL, in.Limit = cmp.Or(req.LeaseTTL, c.Settings.LeaseTTL), cmp.Or(req.Limit, validate.DefaultPageRecords)
	}
	c.noteProgress(env, in)
	if !work.uncommitted && !work.stale && !req.MayBeLate {
		in.Barrier = c.Barrier
	}
	for i := range c.Leases {
		if l := &c.Leases[i]; work.mustRelease(in, i, l) && !req.MayBeLate {
			l.Release()
		}
	}

	c.Reconcile(env)
	for i := range c.Leases {
		if l := &c.Leases[i]; l.Owner == in.ID {
			l.Seen = true
		}
	}
	if !work.uncommitted {
		in.Isolated = IsolatedRecord{}
		if plan := c.planPage(env, in, work); plan.oneAtATime {
			in.Isolated = c.readPage(env, in, plan, log.PageLimit{}).isolated
		}
	}
	return in.Poll, nil
}

// isOvertaken reports whether the instance has polled again or left since it sent req. A poll
// that repeats the latest sequence number is a retry, and is allowed.
func (c *Consumer) isOvertaken(in *Instance, req *command.Poll) bool {
	if req.Sequence == 0 {
		return false
	}
	if in != nil {
		return req.Sequence < in.Sequence
	}
	return slices.ContainsFunc(c.Departed, func(d Departure) bool { return d.Instance == req.Instance && req.Sequence <= d.Sequence })
}
