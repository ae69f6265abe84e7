package consumers

import (
	"cmp"
	"fmt"
	"iter"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/policy"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Failure is the record at which a partition is stuck. Pages end at that record, so a partition
// has at most one.
type Failure struct {
	Position api.Position `json:"position"`
	policy.Failures
	// RetryAt is set until the back-off ends.
	RetryAt store.Elapsed `json:"retry_at,omitzero"`
	Poison  bool          `json:"poison,omitzero"`
	// Halt overrides a policy of skipping poison records.
	Halt bool `json:"halt,omitzero"`
}

// Fail counts a failed attempt at a record, and returns the lease's owner.
func (c *Consumer) Fail(env *Env, req *command.Fail) (*Instance, *api.Error) {
	p, err := c.leasedSlot(env, req.Lease)
	if err != nil {
		return nil, err
	}
	if err := env.CheckPosition("position", req.Position); err != nil {
		return nil, err
	}
	owner := c.Instance(p.Lease.Owner)
	c.noteProgress(env, owner)

	f := p.Failure
	repeated := f.Position == req.Position && (f.Poison || req.Attempt != 0 && req.Attempt <= f.Attempts)
	if repeated || req.Position <= p.Checkpoint || p.Skips.has(req.Position) {
		return owner, nil
	}
	if skip, _ := p.Skips.first(); skip != 0 && req.Position > skip {
		return nil, validate.Invalid("position", "record %d was skipped, and those before it are not committed; commit them before going on to %d", skip, req.Position)
	}
	rec, held := env.Get(p.Topic, req.Position)
	if !held && req.Position <= max(p.Topic.RemovedThrough, p.Topic.CompactedThrough, p.Topic.ErasedThrough) {
		return owner, nil // It was removed, so it will not be delivered again.
	}
	if !held || rec.Partition != p.Partition {
		return nil, validate.Invalid("position", "%d is not a record of partition %d of topic %q, which the lease is for", req.Position, p.Partition, p.Topic.Name)
	}

	owner.Isolated, owner.Turn = IsolatedRecord{}, Turn{}
	c.countFailure(p, req.Position, req.Attempt, cmp.Or(req.Error, "no error was given"), req.Transient)
	if req.Halt {
		p.Failure.Poison, p.Failure.Halt = true, true
	}
	if !p.Failure.Poison {
		p.Failure.RetryAt = env.Now.Add(max(policy.Backoff(c.Settings.Backoff, p.Failure.Attempts), req.Delay))
	}
	return owner, nil
}

func (c *Consumer) countFailure(p SlotRef, position api.Position, attempt int, text string, transient bool) {
	f := &p.Failure
	if f.Position != position {
		*f = Failure{Position: position}
	}
	f.Poison, f.RetryAt = f.Add(attempt, text, transient, c.Settings.MaxAttempts), 0
	c.LastError = text
}

// dropLostInstance drops an instance that stopped responding, and narrows down which record may
// have crashed it. Most losses are not caused by a record, so the first loss only marks the
// records that the instance may have been processing. If the next owner is also lost before it
// passes the mark, those records are delivered one per page. A loss counts as a failure only for
// a record that was delivered alone in this way.
func (c *Consumer) dropLostInstance(env *Env, in Instance) {
	defer c.dropInstance(in, true)
	for p := range c.SlotRefs(env) {
		if p.Lease.Owner == in.ID && p.Lease.Epoch == in.Isolated.Epoch && p.Checkpoint < in.Isolated.Position {
			if !p.Skips.has(in.Isolated.Position) {
				c.countFailure(p, in.Isolated.Position, 0, fmt.Sprintf("instance %q was lost while it had only this record in hand", in.Name), false)
			}
			return
		}
	}

	ranges := c.Ranges(env, func(p SlotRef) log.Window {
		if p.Lease.Owner != in.ID || !p.Lease.Seen {
			return log.Window{}
		}
		if p.Isolating = p.SuspectThrough != 0; p.Isolating {
			return log.Window{}
		}
		return log.Window{After: p.Checkpoint, Through: p.readableThrough()}
	})
	limit, budget := in.Limit, env.Budget()
	for rec, matched := range env.Scan(false, ranges...) {
		if matched {
			c.slotOf(env, rec).SuspectThrough = rec.Position
			limit--
		}
		if limit == 0 || !budget.Spend(rec) {
			return
		}
	}
}

// ResumePastPoison skips a poison record.
func (c *Consumer) ResumePastPoison(env *Env, position api.Position) *api.Error {
	for p := range c.SlotRefs(env) {
		if p.Failure.Poison && p.Failure.Position == position {
			c.skip(env, p)
			return nil
		}
	}
	return cmp.Or(env.CheckNotLost("position", position), c.WrongState(env, "it is not halted on a poison record at position %d", position))
}

func (c *Consumer) skip(env *Env, p SlotRef) {
	f := p.Failure
	p.Failure, p.Skips = Failure{}, listOf(f.Position)+p.Skips // The failure is before every earlier skip, so the list stays sorted.
	for i := range c.Slots {
		c.Slots[i].Isolating = false // Assume that this record was the cause, until another instance is lost.
	}
	c.markSkipUnemitted(env, p, f.Position)
	c.Undelivered.Poison++
	env.Writes.Set(store.Skipped.Key(uint64(c.ID), uint64(f.Position)), store.Encode(skippedRow{api.SkippedRecord{
		Topic: p.Source.Name, Partition: p.Partition, Position: f.Position,
		Attempts: f.Attempts, Error: f.Error, Time: time.UnixMilli(env.Time).UTC(),
	}, keyHashAt(env, p.Topic, f.Position)}))
}

// reconcileFailure applies the poison policy, and moves the checkpoint past the skipped records
// that have no other record before them.
func (c *Consumer) reconcileFailure(env *Env, p SlotRef) {
	f := &p.Failure
	if f.Position > p.Checkpoint && f.Poison && !f.Halt && c.Settings.OnPoison == api.PolicySkip {
		c.skip(env, p)
	}
	for p.Skips.dropThrough(p.Checkpoint); p.Skips != "" && p.Gap.Records == 0; p.Skips.dropThrough(p.Checkpoint) {
		skip, _ := p.Skips.first()
		if !c.slotHasNoRecords(env, p.Index, p.Checkpoint, skip-1) {
			break
		}
		p.Checkpoint = skip
	}
	if f.Position <= p.Checkpoint {
		*f = Failure{}
	}
}

// Skipped lists the skipped records after a position.
func (c *Consumer) Skipped(env *Env, after api.Position, limit int) reads.SkippedList {
	var list reads.SkippedList
	for r := range c.skippedRecords(env, min(after, log.End), log.End) {
		if list.More = len(list.Skipped) == limit; list.More {
			break
		}
		list.Skipped = append(list.Skipped, r.SkippedRecord)
	}
	return list
}

func (c *Consumer) skippedRecords(env *Env, after, through api.Position) iter.Seq[skippedRow] {
	return func(yield func(skippedRow) bool) {
		for _, value := range env.Rows.Rows(store.Skipped.Key(uint64(c.ID), uint64(after)+1), store.Skipped.Key(uint64(c.ID), uint64(through)+1)) {
			if !yield(store.Decode[skippedRow](value)) {
				return
			}
		}
	}
}
