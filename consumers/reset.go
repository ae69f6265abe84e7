package consumers

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
)

// bound limits a slot's destination to what the reset's preview counted.
func (c *Consumer) bound(b command.ResetBounds, p SlotRef, to api.Position) api.Position {
	if b.Head != nil {
		to = min(to, max(*b.Head, p.Topic.RemovedThrough))
	}
	if b.Forward && !c.IsQueue() && !p.Unset {
		to = max(to, p.Checkpoint)
	}
	return to
}

func covers(req *command.Reset, topic string, partition int) bool {
	return (req.Topic == "" || req.Topic == topic) && (req.Partition == nil || *req.Partition == partition)
}

// Reset is format 1's reset, which does not count the records that it passes over.
func (c *Consumer) Reset(env *Env, req *command.Reset) *api.Error {
	return c.reset(env, req, command.ResetBounds{}, nil)
}

// reset moves checkpoints, and fences the pages in flight on them. If visit is not nil, it is
// called for each slot before the slot moves.
func (c *Consumer) reset(env *Env, req *command.Reset, bounds command.ResetBounds, visit func(p SlotRef, to api.Position)) *api.Error {
	if req.Topic != "" && !slices.Contains(c.Settings.Topics, req.Topic) {
		return validate.Invalid("topic", "%s reads %q, and not %.200q", c.Key, c.Settings.Topics, req.Topic)
	}
	if err := c.checkKafkaReset(env, req); err != nil {
		return err
	}
	if req.Topic != "" && c.Diverged != nil {
		return c.WrongState(env, "the reset must cover every topic")
	}
	for i := range c.Sources {
		if s := &c.Sources[i]; req.Topic == "" || req.Topic == s.Name {
			if s.Loss != nil && c.rebuildMustFinish(env) {
				return c.errUnfinished(env)
			}
			c.passLoss(s)
			s.deferStart(env, req)
		}
	}
	// A reset that ends a divergence accepts any checkpoint row, so it keeps no PreReset.
	keepsPreReset := env.Uses(2) && c.Key.Type == api.Projection && c.Diverged == nil
	c.attachRecreatedTopics(env)
	c.clearDivergence()
	c.Hold = Hold{}

	revision, found := env.Serial(), req.Partition == nil
	var at []api.Position
	for p := range c.SlotRefs(env) {
		if req.Topic != "" && req.Topic != p.Source.Name {
			continue
		}
		if p.Partition == 0 {
			at = startCheckpoints(env, p.Topic, req.To)
		}
		if req.Partition != nil && *req.Partition != p.Partition {
			continue
		}
		found = true
		if err := checkReachable(env, p.Topic, p.Partition, "to", req.To); err != nil {
			return err
		}
		to := c.bound(bounds, p, at[p.Partition])
		if err := c.checkRewind(env, p, to, req); err != nil {
			return err
		}
		if c.rebuildMustFinish(env) && (p.Gap.Records > 0 || !c.slotHasNoRecords(env, p.Index, p.Checkpoint, to)) {
			return c.errUnfinished(env)
		}
		if visit != nil {
			visit(p, to)
		}
		c.passGap(p)
		preReset := p.nextPreReset(req.Force && !bounds.Forward)
		if p.reset(to, revision); keepsPreReset {
			p.PreReset = preReset
		}
		if p.deferStart(env, req.To); c.IsKafka() {
			p.followReset(env)
		}
		c.Drop(&env.Writes, jobs.InPartition(p.Topic.ID, p.Partition, false))
		fence(env, p.Lease)
	}
	if !found {
		return validate.Invalid("partition", "topic %q has no partition %d", req.Topic, *req.Partition)
	}
	if c.singleOwner() {
		c.fenceAll(env)
	} else {
		c.fenceLanes(env, revision)
	}
	return nil
}

// rebuildMustFinish reports whether a rebuild is in progress that will publish its read models
// when it ends. Such a rebuild must not skip records.
func (c *Consumer) rebuildMustFinish(env *Env) bool {
	return env.Uses(2) && c.Rebuild != nil && (len(c.Settings.Tables) > 0 || isTrue(c.Settings.ResetHook))
}

func (c *Consumer) errUnfinished(env *Env) *api.Error {
	err := api.ErrWrongState.Errorf(
		"%s is being rebuilt, and a reset that passes over records would give readers its unfinished tables; let the rebuild finish, with resume, resume-past-poison or resume-past-gap if it has stopped, or rebuild it again", c.Key)
	err.State = c.State(env)
	return err
}

// checkRewind refuses an unforced reset that would make a projection or saga apply records twice.
func (c *Consumer) checkRewind(env *Env, p SlotRef, to api.Position, req *command.Reset) *api.Error {
	saga := c.Key.Type == api.Saga
	if !MayHaveTables(c.Key.Type) || req.Force || req.DryRun || p.Unset && !saga ||
		c.slotHasNoRecords(env, p.Index, to, p.Checkpoint) {
		return nil
	}
	err := api.ErrWrongState.Errorf(
		"%s has applied partition %d of topic %q through position %d, so going back to %d would apply records twice; use rebuild, or force",
		c.Key, p.Partition, p.Source.Name, p.Checkpoint, to)
	if saga {
		err = api.ErrWrongState.Errorf(
			"%s may have handled partition %d of topic %q through position %d, so going back to %d could repeat its decisions, and what they append; force it to accept that",
			c.Key, p.Partition, p.Source.Name, p.Checkpoint, to)
	}
	err.State, err.Field = c.State(env), "force"
	return err
}

func (c *Consumer) clearDivergence() {
	if c.Diverged != nil && c.Diverged.ForeignHistory != "" {
		c.OverriddenHistories = keepLast(c.OverriddenHistories, c.Diverged.ForeignHistory, keptHistories)
	}
	c.Diverged = nil
}
