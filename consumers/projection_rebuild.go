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

// Rebuild is the state of a rebuild in progress.
type Rebuild struct {
	// Hidden holds the hidden topic for each of Settings.Tables. Package fsm creates them.
	Hidden []log.TopicID `json:"hidden,omitzero"`
	// Clear is set until the reset hook has succeeded, and Clearer is the one
	// instance that may run it.
	Clear   bool                  `json:"clear,omitzero"`
	Clearer partitions.InstanceID `json:"clearer,omitzero"`
	// Staged says that the hook left the old read models visible, and Switched that an instance
	// has since replaced them. SwitchError is why the last switch failed.
	Staged      bool   `json:"staged,omitzero"`
	Switched    bool   `json:"switched,omitzero"`
	SwitchError string `json:"switch_error,omitzero"`
	// Emptied says that a hook has emptied the read models, in this rebuild or in an unfinished
	// one that it replaced.
	Emptied bool `json:"emptied,omitzero"`
}

// RebuildTimes is when a rebuild began and ended, in Unix milliseconds.
type RebuildTimes struct {
	Started  int64 `json:"started,omitzero"`
	Finished int64 `json:"finished,omitzero"`
}

// StartRebuild replays a projection from the start. Any other consumer only changes to the
// requested version, and keeps its checkpoints.
func (c *Consumer) StartRebuild(env *Env, req *command.Rebuild) *api.Error {
	if err := RefuseKafka(c.Key.Type, "rebuilt"); err != nil {
		return err
	}
	if c.Key.Type == api.Saga && c.CheckVersion(req.Version) == nil {
		return c.WrongState(env, "a saga's state records its decisions, so it cannot be rebuilt")
	}
	if c.Key.Type != api.Projection && (!env.Uses(2) || c.CheckVersion(req.Version) == nil) {
		return c.WrongState(env, "only a projection can be rebuilt; use reset")
	}
	if req.EmitAgain && c.Rollout.OldVersion != 0 {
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
	for _, d := range c.FormerVersions {
		if d.Version == req.Version {
			s.Topics, s.Types, s.Tables, handled = d.Topics, d.Types, d.Tables, d.Handled
		}
	}
	for _, name := range s.Topics {
		if c.Key.Type != api.Projection && !req.Force && !slices.Contains(c.Settings.Topics, name) {
			return validate.Invalid("force", "version %d of %s reads topic %q, where it no longer has a checkpoint; force it, to begin there at the consumer's start", s.Version, c.Key, name)
		}
	}
	if !req.EmitAgain { // In a rollout, the new version would not emit for what the old one has applied.
		c.startRollout(env, s)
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
		c.Sources[i].Loss, c.Sources[i].RebuildTarget = nil, t.HighWaterMark
	}
	c.attachRecreatedTopics(env)
	c.clearDivergence()

	// The counts of undelivered records describe the read model that is being replaced.
	if c.Undelivered.Poison > 0 {
		env.Writes.DeletePrefix(store.Skipped.Key(uint64(c.ID)))
	}
	c.Undelivered, c.Missing, c.PassedOver, c.Lookups = Undelivered{}, nil, nil, nil
	c.Generation, c.Barrier = env.Serial(), env.Serial()
	for p := range c.SlotRefs(env) {
		if c.Rebuild == nil {
			p.Visible = p.Checkpoint
		}
		p.reset(p.Topic.RemovedThrough, c.Generation)
		c.recordTrimmed(env, p.Topic, p.Partition)
	}
	c.fenceAll(env)
	c.Rebuild = &Rebuild{Clear: isTrue(c.Settings.ResetHook), Emptied: c.Rebuild != nil && c.Rebuild.Emptied && !c.Rebuild.Switched}
	if env.Uses(2) {
		c.LastRebuild, c.Hold = RebuildTimes{Started: env.Time}, Hold{}
		c.Rollout = Rollout{OldVersion: c.Rollout.OldVersion}
	}
	return nil
}

// awaitsClear reports whether a rebuild is waiting for the reset hook.
func (c *Consumer) awaitsClear() bool {
	return c.Rebuild != nil && c.Rebuild.Clear && isTrue(c.Settings.ResetHook)
}

// chooseClearer picks the instance that runs the reset hook. It waits until no page of the old
// generation is in flight, because that page's writes could land after the hook. The choice
// lasts as long as the instance, because a second hook could wipe what was written after the
// first.
func (c *Consumer) chooseClearer() {
	if !c.awaitsClear() || c.Instance(c.Rebuild.Clearer) != nil {
		return
	}
	if c.Rebuild.Clearer = 0; c.Drained() && !c.Paused && len(c.Instances) > 0 {
		c.Rebuild.Clearer = c.Instances[0].ID
	}
}

// Cleared records the outcome of the reset hook, or of a switch.
func (c *Consumer) Cleared(env *Env, req *command.Cleared) *api.Error {
	in := c.InstanceNamed(req.Instance)
	if in == nil || req.Generation != c.Generation || c.awaitsClear() && c.Rebuild.Clearer != in.ID {
		return api.ErrFenced.Errorf("instance %q is not the one to clear generation %d of %s; poll again", req.Instance, req.Generation, c.Key)
	}
	c.noteProgress(env, in)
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

// replayed reports whether a rebuild has reached the RebuildTarget of every source.
func (c *Consumer) replayed(env *Env) bool {
	return c.Rebuild != nil && !c.following() && !c.awaitsClear() && c.Halt(env) == nil &&
		!slices.ContainsFunc(c.Sources, func(s Source) bool { return s.Topic == 0 }) &&
		c.hasNoRecords(env, func(p SlotRef) log.Window { return p.requiredWindow(p.Checkpoint, p.Source.RebuildTarget) })
}

// FinishRebuild ends a rebuild for which [Consumer.Rebuilt] is true. The caller switches the
// tables.
func (c *Consumer) FinishRebuild(env *Env) {
	if c.Rebuild = nil; env.Uses(2) {
		c.LastRebuild.Finished, c.Rollout = env.Time, Rollout{}
	}
	for i := range c.Slots {
		c.Slots[i].Visible = 0
	}
	for i := range c.Sources {
		c.Sources[i].RebuildTarget = 0
	}
}

// WriteTarget returns the topic that receives the projection's writes to a table: the hidden one
// during a rebuild.
func (c *Consumer) WriteTarget(env *Env, table *log.Topic) *log.Topic {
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
		for p := range c.SlotRefs(env) {
			out.Records += p.count(env, log.Window{Through: p.Source.RebuildTarget})
			out.Remaining += p.count(env, log.Window{After: p.Checkpoint, Through: p.Source.RebuildTarget})
		}
	})
	if err != nil {
		unreadable(err)
	}
	return out
}

// Incomplete reports whether a rebuild may have emptied the read models that readers see.
func (c *Consumer) Incomplete() bool {
	r := c.Rebuild
	return r != nil && isTrue(c.Settings.ResetHook) && len(r.Hidden) == 0 && !r.Switched && (!r.Staged || r.Emptied)
}

// staging reports whether a rebuild is writing to a staging area in the projection's own
// database.
func (c *Consumer) staging() bool { return c.Rebuild != nil && c.Rebuild.Staged && !c.Rebuild.Switched }
