package consumers

import (
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

// Rebuild is a replay that is under way.
type Rebuild struct {
	// Hidden has the topic that is being written for each of the tables. The state
	// machine creates them.
	Hidden []log.TopicID `json:"hidden,omitzero"`
	// Clear is set until the reset hook has succeeded, and Clearer is the one
	// instance that may run it.
	Clear   bool                  `json:"clear,omitzero"`
	Clearer partitions.InstanceID `json:"clearer,omitzero"`
	// Staged says that the hook left the read models in sight, and Switched that an
	// instance has replaced them since. SwitchError is why the last one could not.
	Staged      bool   `json:"staged,omitzero"`
	Switched    bool   `json:"switched,omitzero"`
	SwitchError string `json:"switch_error,omitzero"`
	// Emptied says that a hook has emptied them, in this rebuild or one that it cut short.
	Emptied bool `json:"emptied,omitzero"`
}

// RebuildTimes is when a rebuild began and ended, in Unix milliseconds.
type RebuildTimes struct {
	Started  int64 `json:"started,omitzero"`
	Finished int64 `json:"finished,omitzero"`
}

// StartRebuild replays a projection from the start. Any other consumer only takes
// the version that is named, and keeps its checkpoints.
func (c *Consumer) StartRebuild(env *Env, req *command.Rebuild) *api.Error {
	if c.Key.Type != api.Projection && (!env.Uses(2) || c.CheckVersion(req.Version) == nil) {
		return c.WrongState(env, "only a projection can be rebuilt; use reset")
	}
	if req.EmitAgain && c.Succession.Outgoing != 0 {
		return c.WrongState(env, "cannot emit again until its change of version is over")
	}
	if req.EmitAgain {
		c.emitAgain(env)
	}
	if c.CheckVersion(req.Version) == nil {
		return c.startRebuild(env, req.Force)
	}
	s := c.Settings
	s.Version = req.Version
	var handled Handled
	for _, d := range c.Former {
		if d.Version == req.Version {
			s.Topics, s.Types, s.Tables, handled = d.Topics, d.Types, d.Tables, d.Handled
		}
	}
	for _, name := range s.Topics {
		if c.Key.Type != api.Projection && !req.Force && !slices.Contains(c.Settings.Topics, name) {
			return validate.Invalid("force", "version %d of %s reads topic %q, where it no longer has a checkpoint; force it, to begin there at the consumer's start", s.Version, c.Key, name)
		}
	}
	if !req.EmitAgain { // A version that follows another emits for nothing that one has applied.
		c.succeed(env, s)
	}
	err := c.changeVersion(env, s, req.Force)
	c.Handled = handled
	return err
}

func (c *Consumer) startRebuild(env *Env, force bool) *api.Error {
	if err := c.checkRepeatable(env); err != nil {
		return err
	}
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
	c.Undelivered, c.Missing, c.PassedOver, c.Consulted = Undelivered{}, nil, nil, nil
	c.Generation, c.Barrier = env.Serial(), env.Serial()
	for p := range c.Parts(env) {
		if c.Rebuild == nil {
			p.Visible = p.Checkpoint
		}
		p.reset(p.Topic.RemovedThrough, c.Generation)
		c.accountTrimmed(env, p.Topic, p.Partition)
	}
	c.fenceAll(env)
	c.Rebuild = &Rebuild{Clear: isTrue(c.Settings.ResetHook), Emptied: c.Rebuild != nil && c.Rebuild.Emptied && !c.Rebuild.Switched}
	if env.Uses(2) {
		c.LastRebuild, c.Hold = RebuildTimes{Started: env.Time}, Hold{}
		c.Succession = Succession{Outgoing: c.Succession.Outgoing}
	}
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

// Cleared takes the outcome of the reset hook, or of a switch.
func (c *Consumer) Cleared(env *Env, req *command.Cleared) *api.Error {
	in := c.Group.Named(req.Instance)
	if in == nil || req.Generation != c.Generation || c.awaitsClear() && c.Rebuild.Clearer != in.ID {
		return api.ErrFenced.Errorf("instance %q is not the one to clear generation %d of %s; poll again", req.Instance, req.Generation, c.Key)
	}
	c.heardFrom(env, in)
	switch r, failed := c.Rebuild, req.Error != ""; {
	case req.Switch && c.staging():
		r.Switched, r.SwitchError = !failed, req.Error
	case !req.Switch && c.awaitsClear():
		if r.Clear, c.LastError = failed, req.Error; !failed && env.Uses(2) {
			r.Staged, r.Emptied = req.Staged, r.Emptied || !req.Staged
		}
	}
	return nil
}

// Rebuilt reports whether a rebuild can end.
func (c *Consumer) Rebuilt(env *Env) bool { return !c.staging() && c.replayed(env) }

// replayed reports whether a rebuild has reached its marks.
func (c *Consumer) replayed(env *Env) bool {
	return c.Rebuild != nil && !c.following() && !c.awaitsClear() && c.Halt(env) == nil &&
		!slices.ContainsFunc(c.Sources, func(s Source) bool { return s.Topic == 0 }) &&
		c.holdsNone(env, func(p Part) log.Window { return p.owed(p.Checkpoint, p.Source.Mark) })
}

// FinishRebuild ends a rebuild.
func (c *Consumer) FinishRebuild(env *Env) {
	if c.Rebuild = nil; env.Uses(2) {
		c.LastRebuild.Finished, c.Succession = env.Time, Succession{}
	}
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

// rebuildProgress returns nil if the consumer has never been rebuilt.
func (c *Consumer) rebuildProgress(env *Env, unreadable func(error)) *api.RebuildProgress {
	if c.Rebuild == nil && c.LastRebuild == (RebuildTimes{}) {
		return nil
	}
	at := func(ms int64) (t time.Time) {
		if ms != 0 {
			t = time.UnixMilli(ms).UTC()
		}
		return t
	}
	out := &api.RebuildProgress{Started: at(c.LastRebuild.Started), Finished: at(c.LastRebuild.Finished)}
	if c.Rebuild == nil {
		return out
	}
	out.Incomplete = c.Incomplete()
	err := tryReading(func() {
		for p := range c.Parts(env) {
			out.Records += p.count(env, log.Window{Through: p.Source.Mark})
			out.Remaining += p.count(env, log.Window{After: p.Checkpoint, Through: p.Source.Mark})
		}
	})
	if err != nil {
		unreadable(err)
	}
	return out
}
