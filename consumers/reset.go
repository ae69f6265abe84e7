package consumers

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/wire"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

// Reset moves checkpoints, and fences the pages that are out on them.
func (c *Consumer) Reset(env *Env, req *api.Reset) *api.Error {
	if req.Topic != "" && !slices.Contains(c.Settings.Topics, req.Topic) {
		return wire.Invalid("topic", "%s reads %q, and not %.200q", c.Key, c.Settings.Topics, req.Topic)
	}
	if req.Topic != "" && c.Diverged != nil {
		return c.WrongState(env, "the reset must cover every topic")
	}
	for i := range c.Sources {
		if s := &c.Sources[i]; req.Topic == "" || req.Topic == s.Name {
			c.passLoss(s)
		}
	}
	c.bind(env)
	c.disown()

	revision, found := env.Serial(), req.Partition == nil
	var at []api.Position
	for p := range c.Parts(env) {
		if req.Topic != "" && req.Topic != p.Source.Name {
			continue
		}
		if p.Partition == 0 {
			at = locate(env, p.Topic, req.To)
		}
		if req.Partition != nil && *req.Partition != p.Partition {
			continue
		}
		found = true
		if err := checkReachable(env, p.Topic, p.Partition, "to", req.To); err != nil {
			return err
		}
		if err := c.checkRewind(env, p, at[p.Partition], req); err != nil {
			return err
		}
		c.passGap(p)
		p.reset(at[p.Partition], revision)
		c.Jobs = slices.DeleteFunc(c.Jobs, func(j Job) bool { return !j.Redriven && j.Topic == p.Topic.ID && j.Partition == p.Partition })
		fence(env, p.Lease)
	}
	if !found {
		return wire.Invalid("partition", "topic %q has no partition %d", req.Topic, *req.Partition)
	}
	if c.singleOwner() {
		c.fenceAll(env)
	} else {
		c.fenceLanes(env, revision)
	}
	return nil
}

func (c *Consumer) checkRewind(env *Env, p Part, to api.Position, req *api.Reset) *api.Error {
	if c.Key.Type != api.Projection || req.Force || req.DryRun || p.Unset ||
		c.holdsNone(env, only(p.Index, log.Window{After: to, Through: p.Checkpoint})) {
		return nil
	}
	err := api.ErrWrongState.Errorf(
		"%s has applied partition %d of topic %q through position %d, so going back to %d would apply records twice; use rebuild, or force",
		c.Key, p.Partition, p.Source.Name, p.Checkpoint, to)
	err.State, err.Field = c.State(env), "force"
	return err
}

// fence gives a lease a new epoch, and leaves it with its owner.
func fence(env *Env, l *partitions.Lease) {
	if l.Owner != 0 {
		l.Epoch, l.Seen = api.Epoch(env.Serial()), false
	}
}

func (c *Consumer) fenceAll(env *Env) {
	for i := range c.Group.Leases {
		fence(env, &c.Group.Leases[i])
	}
}

func (c *Consumer) disown() {
	if c.Diverged != nil && c.Diverged.Foreign != "" {
		c.Disowned = keepLast(c.Disowned, c.Diverged.Foreign, keptHistories)
	}
	c.Diverged = nil
}

// Rebuild is a replay that is under way.
type Rebuild struct {
	// Hidden has the topic that is being written for each of the tables. The state
	// machine creates them.
	Hidden []log.TopicID `json:"hidden,omitzero"`
	// Clear is set until the reset hook has succeeded, and Clearer is the one
	// instance that may run it.
	Clear   bool                  `json:"clear,omitzero"`
	Clearer partitions.InstanceID `json:"clearer,omitzero"`
}

// StartRebuild replays a projection from the start.
func (c *Consumer) StartRebuild(env *Env, req *api.Rebuild) *api.Error {
	if c.Key.Type != api.Projection {
		return c.WrongState(env, "only a projection can be rebuilt; use reset")
	}
	if c.CheckVersion(req.Version) == nil {
		return c.startRebuild(env, req.Force)
	}
	s := c.Settings
	s.Version = req.Version
	for _, d := range c.Former {
		if d.Version == req.Version {
			s.Topics, s.Types, s.Tables = d.Topics, d.Types, d.Tables
		}
	}
	return c.changeVersion(env, s, req.Force)
}

func (c *Consumer) startRebuild(env *Env, force bool) *api.Error {
	for i := range c.Sources {
		t, err := env.Find(c.Sources[i].Name)
		if err != nil {
			return err
		}
		if t.RemovedThrough != 0 && !force {
			return env.HistoryMissing(t, "topic %q no longer holds the records through position %d, so a rebuild of %s would leave them out; force it to go ahead", t.Name, t.RemovedThrough, c.Key)
		}
		c.Sources[i].Loss, c.Sources[i].Mark = nil, t.HighWaterMark
	}
	c.bind(env)
	c.disown()

	// The account of what was skipped describes the read model that is going.
	if c.Undelivered.Poison > 0 {
		env.Writes.DeletePrefix(store.Skipped.Key(uint64(c.ID)))
	}
	c.Undelivered, c.Missing = api.Undelivered{}, nil
	c.Generation, c.Barrier = env.Serial(), env.Serial()
	for p := range c.Parts(env) {
		if c.Rebuild == nil {
			p.Visible = p.Checkpoint
		}
		p.reset(p.Topic.RemovedThrough, c.Generation)
		c.accountTrimmed(env, p.Topic, p.Partition)
	}
	c.fenceAll(env)
	c.Rebuild = &Rebuild{Clear: isTrue(c.Settings.ResetHook)}
	return nil
}

func (c *Consumer) awaitsClear() bool {
	return c.Rebuild != nil && c.Rebuild.Clear && isTrue(c.Settings.ResetHook)
}

// chooseClearer waits until no page of the old generation is in hand, whose writes
// could land after the hook. The choice stands while the instance does, since two
// hooks at once could wipe what follows the first.
func (c *Consumer) chooseClearer() {
	if !c.awaitsClear() || c.Group.Instance(c.Rebuild.Clearer) != nil {
		return
	}
	if c.Rebuild.Clearer = 0; c.Quiet() && !c.Paused && len(c.Group.Instances) > 0 {
		c.Rebuild.Clearer = c.Group.Instances[0].ID
	}
}

// Cleared takes the outcome of the reset hook.
func (c *Consumer) Cleared(env *Env, req *wire.ClearedRequest) *api.Error {
	in := c.Group.Named(req.Instance)
	if in == nil || req.Generation != c.Generation || c.awaitsClear() && c.Rebuild.Clearer != in.ID {
		return api.ErrFenced.Errorf("instance %q is not the one to clear generation %d of %s; poll again", req.Instance, req.Generation, c.Key)
	}
	c.heardFrom(env, in)
	if c.awaitsClear() {
		c.Rebuild.Clear, c.LastError = req.Error != "", req.Error
	}
	return nil
}

// Rebuilt reports whether a rebuild has reached its marks.
func (c *Consumer) Rebuilt(env *Env) bool {
	return c.Rebuild != nil && !c.awaitsClear() && c.Halt(env) == nil &&
		!slices.ContainsFunc(c.Sources, func(s Source) bool { return s.Topic == 0 }) &&
		c.holdsNone(env, func(p Part) log.Window { return p.owed(p.Checkpoint, p.Source.Mark) })
}

// FinishRebuild ends a rebuild.
func (c *Consumer) FinishRebuild() {
	c.Rebuild = nil
	for i := range c.Slots {
		c.Slots[i].Visible = 0
	}
	for i := range c.Sources {
		c.Sources[i].Mark = 0
	}
}

// Writes returns the topic that the projection's writes to one of its tables go to.
func (c *Consumer) Writes(env *Env, table *log.Topic) *log.Topic {
	if i := slices.Index(c.Settings.Tables, table.Name); i >= 0 && c.Rebuild != nil {
		return env.Topic(c.Rebuild.Hidden[i])
	}
	return table
}
