package consumers

import (
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

// Move is a checkpoint in a commit, under a lease that the consumer Holds.
type Move struct {
	Slot     int
	From, To api.Position
}

// Commit moves checkpoints.
func (c *Consumer) Commit(env *Env, moves []Move) *api.Error {
	var cut api.Position
	for _, m := range moves {
		p := c.part(env, m.Slot)
		if m.From != p.Checkpoint {
			if err := env.CheckNotLost("from", m.From); err != nil {
				return err
			}
			err := api.ErrCheckpointMoved.Errorf("the checkpoint of %s on partition %d of topic %q is at %d, not at %d; poll again, and go on from there",
				c.Key, p.Partition, p.Source.Name, p.Checkpoint, m.From)
			err.Topic, err.Position = p.Source.Name, p.Checkpoint
			return err
		}
		if err := env.CheckPosition("to", m.To); err != nil {
			return err
		}
		if m.To > m.From {
			c.noteEmitted(env, p, m)
			p.Checkpoint, p.Committed = m.To, m.To
			if p.Lease.Whole {
				cut = max(cut, m.To)
			}
		}
		owner := c.Group.Instance(p.Lease.Owner)
		owner.Turn = partitions.Turn{}
		c.heardFrom(env, owner)
	}
	return c.checkCut(env, cut)
}

// checkCut holds a single owner to position order: its commit must move every
// checkpoint that has a record below the cut. To move those for it would lose
// their records if it had not applied them after all. Behind a long run of other
// types it stops looking: such a record is then applied late, but not lost.
func (c *Consumer) checkCut(env *Env, cut api.Position) *api.Error {
	if cut == 0 {
		return nil
	}
	budget := env.Budget()
	for rec, matched := range env.Scan(false, c.Ranges(env, func(p Part) log.Window { return log.Window{After: p.Checkpoint, Through: cut} })...) {
		if matched && !c.slotOf(env, rec).Skips.has(rec.Position) {
			return validate.Invalid("checkpoints", "a single owner applies in position order, but this commit passes %d and leaves %d; send every lease, with its to lowered to the last record applied", cut, rec.Position)
		}
		if !budget.Spend(rec) && env.Uses(2) {
			break
		}
	}
	return nil
}

// MustYield reports whether the owner of a slot must let another instance commit
// first. Without turns, an instance with long pages would lose every race for a
// hot key to one with short pages.
func (c *Consumer) MustYield(env *Env, slot int) bool {
	own := c.Group.Instance(c.Group.Leases[slot].Owner).Turn
	return slices.ContainsFunc(c.Group.Instances, func(in partitions.Instance) bool {
		return in.Turn.Ticket != 0 && in.Turn.Until > env.Now && (own.Ticket == 0 || in.Turn.Ticket < own.Ticket)
	})
}

// Conflicted notes that a commit by the owner of a slot was refused as a
// conflict: a real one, or because it had to yield.
func (c *Consumer) Conflicted(env *Env, slot int, yielded bool) {
	in := c.Group.Instance(c.Group.Leases[slot].Owner)
	c.heardFrom(env, in)
	t := &in.Turn
	if !yielded || t.Conflicts < turnConflicts {
		t.Conflicts = min(t.Conflicts+1, int(maxTurn/turnStep))
	}
	if t.Ticket == 0 && t.Conflicts >= turnConflicts {
		t.Ticket = env.Serial()
	}
	t.Until = env.Now.Add(time.Duration(t.Conflicts) * turnStep)
}

// Applied reports whether readers can see the effect of every record through a
// position.
func (c *Consumer) Applied(env *Env, position api.Position) bool {
	if c.awaitsClear() || c.Incomplete() || c.Diverged != nil || slices.ContainsFunc(c.Sources, func(s Source) bool { return s.Loss != nil }) {
		return false
	}
	outOfSight := c.Rebuild != nil && len(c.Rebuild.Hidden) > 0 || c.staging()
	for p := range c.Parts(env) {
		if p.Unset || p.Gap.Records > 0 && p.Gap.From <= position {
			return false
		}
	}
	if c.IsQueue() {
		return !slices.ContainsFunc(c.Jobs, func(j Job) bool { return j.Position <= position }) &&
			!slices.ContainsFunc(c.Retries, func(l RetryList) bool { return l.First <= position }) &&
			c.holdsNone(env, func(p Part) log.Window { return p.owed(p.Frontier, position) })
	}
	return c.holdsNone(env, func(p Part) log.Window {
		if outOfSight {
			return p.owed(p.Visible, position)
		}
		return p.owed(p.Checkpoint, position)
	})
}

// owed returns what a consumer at after must apply for its effects to reach
// through. Where compaction may have removed such a record, that takes in the
// later state which stands for it.
func (p Part) owed(after, through api.Position) log.Window {
	if after < min(through, p.Topic.CompactedThrough) {
		through = max(through, p.Topic.CompactedBy)
	}
	return log.Window{After: after, Through: through}
}
