package consumers

import (
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Move is one checkpoint of a commit. The caller must have checked its lease with
// [Consumer.Holds].
type Move struct {
	Slot     int
	From, To api.Position
}

// CloneForCommit returns a copy for [Consumer.Commit] to change. If the consumer is settled,
// the copy shares its leases, and must be stored with [Writer.PutCommitted].
func (c *Consumer) CloneForCommit(env *Env) (clone *Consumer, settled bool) {
	if !env.Uses(2) || !c.settled() {
		return c.Clone(), false
	}
	d := *c
	d.Slots, d.Instances = slices.Clone(c.Slots), slices.Clone(c.Instances)
	return &d, true
}

// Commit moves checkpoints, and renews their owners. Each must be at its move's From.
func (c *Consumer) Commit(env *Env, moves []Move) *api.Error {
	var cut api.Position
	for _, m := range moves {
		p := c.slotRef(env, m.Slot)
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
			c.markEmitted(env, p, m)
			p.Checkpoint, p.Committed = m.To, m.To
			if p.Lease.SingleOwner {
				cut = max(cut, m.To)
			}
		}
		owner := c.Instance(p.Lease.Owner)
		owner.Turn = Turn{}
		c.noteProgress(env, owner)
	}
	return c.checkSingleOwnerOrder(env, cut)
}

// checkSingleOwnerOrder makes a single owner commit in position order: a commit that reaches cut
// must move every checkpoint that has a record below cut. Moving those checkpoints automatically
// would lose their records if the owner had not applied them. The check gives up behind a long
// run of records of other types. A record that it misses is applied late, but is not lost.
func (c *Consumer) checkSingleOwnerOrder(env *Env, cut api.Position) *api.Error {
	if cut == 0 {
		return nil
	}
	budget := env.Budget()
	for rec, matched := range env.Scan(false, c.Ranges(env, func(p SlotRef) log.Window { return log.Window{After: p.Checkpoint, Through: cut} })...) {
		if matched && !c.slotOf(env, rec).Skips.has(rec.Position) {
			return validate.Invalid("checkpoints", "a single owner applies in position order, but this commit passes %d and leaves %d; send every lease, with its to lowered to the last record applied", cut, rec.Position)
		}
		if !budget.Spend(rec) && env.Uses(2) {
			break
		}
	}
	return nil
}

// Turn is an instance's claim to commit next, which it gets by losing conflicts.
type Turn struct {
	Conflicts int `json:"conflicts"`
	// Ticket orders the claims. It is 0 until the instance has lost turnConflicts.
	Ticket uint64        `json:"ticket,omitzero"`
	Until  store.Elapsed `json:"until,omitzero"`
}

// turnDeadline returns when the instance's turn ends, so that the elapsed clock runs until
// then. In format 1 the clock runs as long as there is an instance.
func (in *Instance) turnDeadline() store.Elapsed {
	if in.Turn.Ticket == 0 || in.Renewals == 0 {
		return 0
	}
	return in.Turn.Until
}

// MustYield reports whether the owner of a slot must let another instance commit first. Without
// turns, an instance with long pages would lose every race for a hot key to one with short
// pages.
func (c *Consumer) MustYield(env *Env, slot int) bool {
	own := c.Instance(c.Leases[slot].Owner).Turn
	return slices.ContainsFunc(c.Instances, func(in Instance) bool {
		return in.Turn.Ticket != 0 && in.Turn.Until > env.Now && (own.Ticket == 0 || in.Turn.Ticket < own.Ticket)
	})
}

// NoteConflict records that a commit by the owner of a slot was refused as a conflict. Yielded
// says that the cause was another instance's turn, and not a condition.
func (c *Consumer) NoteConflict(env *Env, slot int, yielded bool) {
	in := c.Instance(c.Leases[slot].Owner)
	c.noteProgress(env, in)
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
	hidden := c.Rebuild != nil && len(c.Rebuild.Hidden) > 0 || c.staging()
	for p := range c.SlotRefs(env) {
		if p.Unset || p.Gap.Records > 0 && p.Gap.From <= position {
			return false
		}
	}
	if c.IsQueue() {
		return !slices.ContainsFunc(c.Jobs.Groups(), func(g jobs.Group) bool { return g.First <= position }) &&
			!slices.ContainsFunc(c.Retries, func(l jobs.RetryList) bool { return l.First <= position }) &&
			c.hasNoRecords(env, func(p SlotRef) log.Window { return p.requiredWindow(p.Frontier, position) })
	}
	return c.hasNoRecords(env, func(p SlotRef) log.Window {
		if hidden {
			return p.requiredWindow(p.Visible, position)
		}
		return p.requiredWindow(p.Checkpoint, position)
	})
}

// requiredWindow returns the positions that a consumer at after must still process for its
// effects to reach through. If compaction may have removed one of those records, the window
// extends to the records that superseded them.
func (p SlotRef) requiredWindow(after, through api.Position) log.Window {
	if after < min(through, p.Topic.CompactedThrough) {
		through = max(through, p.Topic.CompactedBy)
	}
	return log.Window{After: after, Through: through}
}
