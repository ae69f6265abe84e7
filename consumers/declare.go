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

// Definition is the settings that belong to one version.
type Definition struct {
	Version int      `json:"version"`
	Topics  []string `json:"topics"`
	Types   []string `json:"types,omitzero"`
	Tables  []string `json:"tables,omitzero"`
	// Handled is kept for a rollback, after which the version's instances do not declare again.
	Handled Handled `json:"handled,omitzero"`
}

func (c *Consumer) definition() Definition {
	s := &c.Settings
	d := Definition{Version: s.Version, Topics: s.Topics, Types: s.Types, Tables: s.Tables}
	if c.Handled.Version == s.Version {
		d.Handled = c.Handled
	}
	return d
}

// mergeSettings returns s updated with the fields that next sets. It sorts lists and removes
// duplicates.
func mergeSettings(s, next api.ConsumerSettings) api.ConsumerSettings {
	set := func(old, list []string) []string {
		if list == nil {
			return old
		}
		return slices.Compact(slices.Sorted(slices.Values(list)))
	}
	return api.ConsumerSettings{
		Topics: set(s.Topics, next.Topics), Types: set(s.Types, next.Types), Tables: set(s.Tables, next.Tables),
		Distribution:    cmp.Or(next.Distribution, s.Distribution),
		Start:           cmp.Or(next.Start, s.Start),
		Version:         cmp.Or(next.Version, s.Version),
		ResetHook:       cmp.Or(next.ResetHook, s.ResetHook),
		ReadAgain:       cmp.Or(next.ReadAgain, s.ReadAgain),
		LeaseTTL:        cmp.Or(next.LeaseTTL, s.LeaseTTL),
		HandoverTimeout: cmp.Or(next.HandoverTimeout, s.HandoverTimeout),
		MaxPollInterval: cmp.Or(next.MaxPollInterval, s.MaxPollInterval),
		MaxAttempts:     cmp.Or(next.MaxAttempts, s.MaxAttempts),
		Backoff:         api.Backoff{Initial: cmp.Or(next.Backoff.Initial, s.Backoff.Initial), Max: cmp.Or(next.Backoff.Max, s.Backoff.Max)},
		OnPoison:        cmp.Or(next.OnPoison, s.OnPoison),
		OnGap:           cmp.Or(next.OnGap, s.OnGap),
		AckTimeout:      cmp.Or(next.AckTimeout, s.AckTimeout),
		MaxInFlight:     cmp.Or(next.MaxInFlight, s.MaxInFlight),
		MaxDeadLetters:  cmp.Or(next.MaxDeadLetters, s.MaxDeadLetters),
		OrderedByKey:    cmp.Or(next.OrderedByKey, s.OrderedByKey),
	}
}

// New creates a consumer from its first declaration.
func New(env *Env, req *command.Declare) (*Consumer, *api.Error) {
	c := &Consumer{
		ID: ID(env.Serial()), Key: req.ConsumerKey, Generation: env.Serial(),
		Settings: mergeSettings(defaults(req.Type), req.ConsumerSettings),
	}
	if err := c.setTopics(env, c.Settings.Start); err != nil {
		return nil, err
	}
	// Replaying into tables that already hold rows would apply records twice, so rebuild them.
	filled := slices.ContainsFunc(c.Settings.Tables, func(name string) bool {
		t := env.Named(name)
		return t != nil && t.Keys > 0
	})
	if kind := c.Settings.Start.Kind; filled && (kind == "" || kind == api.StartEarliest) {
		return c, c.startRebuild(env, req.Force)
	}
	return c, nil
}

// Declare applies a later declaration.
func (c *Consumer) Declare(env *Env, req *command.Declare) *api.Error {
	old, s := c.Settings, mergeSettings(c.Settings, req.ConsumerSettings)
	switch {
	case s.Version < old.Version:
		return c.CheckVersion(s.Version)
	case isTrue(s.OrderedByKey) != isTrue(old.OrderedByKey):
		return validate.Invalid("ordered_by_key", "it cannot change; declare another queue")
	case s.Version > old.Version:
		c.startRollout(env, s)
		return c.changeVersion(env, s, req.Force)
	}
	for _, list := range []struct {
		field    string
		was, now []string
	}{{"topics", old.Topics, s.Topics}, {"types", old.Types, s.Types}, {"tables", old.Tables, s.Tables}} {
		if !slices.Equal(list.was, list.now) {
			return validate.Invalid(list.field, "version %d of %s has %q; changing them needs a higher version", old.Version, c.Key, list.was)
		}
	}
	c.Settings = s
	return nil
}

// CheckVersion refuses an instance of another version. Version 0 matches any.
func (c *Consumer) CheckVersion(version int) *api.Error {
	if version == 0 || version == c.Settings.Version {
		return nil
	}
	err := api.ErrSuperseded.Errorf("%s is at version %d, and this instance has version %d; it should idle until it is replaced", c.Key, c.Settings.Version, version)
	err.Version = c.Settings.Version
	return err
}

func (c *Consumer) changeVersion(env *Env, s api.ConsumerSettings, force bool) *api.Error {
	c.Hold, c.NonMembers = Hold{}, nil
	c.FormerVersions = keepLast(c.FormerVersions, c.definition(), keptVersions)
	c.Settings = s
	for _, in := range slices.Clone(c.Group.Instances) {
		if c.CheckVersion(in.Version) != nil {
			c.OldLeasesUntil = max(c.OldLeasesUntil, in.Expires)
			c.Group.Drop(in.ID, false)
		}
	}
	if c.Key.Type != api.Projection {
		return c.setTopics(env, s.Start)
	}
	if err := c.setTopics(env, api.Earliest()); err != nil {
		return err
	}
	return c.startRebuild(env, force)
}

// setTopics gives the consumer a source for each topic in its settings. Topics that it did not
// read before begin at start.
func (c *Consumer) setTopics(env *Env, start api.Start) *api.Error {
	if len(c.Settings.Topics) == 0 {
		return errNoTopics()
	}
	var sources []Source
	var slots []Slot
	for _, name := range c.Settings.Topics {
		if slices.Contains(c.Settings.Tables, name) {
			return validate.Invalid("tables", "%q is also one of the topics; a projection cannot read its own table as events", name)
		}
		if i := slices.IndexFunc(c.Sources, func(s Source) bool { return s.Name == name }); i >= 0 {
			sources, slots = append(sources, c.Sources[i]), append(slots, c.SlotsOf(c.Sources[i].Topic)...)
			continue
		}
		t, err := env.Find(name)
		if err != nil {
			return err
		}
		if start.Kind == "" && t.Records > 0 && (c.Key.Type == api.Route || c.IsQueue()) {
			return validate.Invalid("start", `topic %q holds %d records already; say "earliest" to have this %s handle them all, or "latest" to leave them`, name, t.Records, c.Key.Type)
		}
		fresh, err := newSlots(env, t, "start", start)
		if err != nil {
			return err
		}
		c.restoreEmitMarks(env, t.ID, fresh)
		sources, slots = append(sources, Source{Name: name, Topic: t.ID, Partitions: len(fresh)}), append(slots, fresh...)
	}
	if len(slots) > validate.MaxConsumerPartitions {
		return validate.TooLarge("topics", len(slots), validate.MaxConsumerPartitions, "partitions for one consumer")
	}
	c.saveEmitMarks(env, c.Settings.Topics)
	c.setSources(sources, slots)
	return nil
}

// setSources drops every lease, because a lease token names its slot by index.
func (c *Consumer) setSources(sources []Source, slots []Slot) {
	c.Sources, c.Slots, c.Group.Leases = sources, slots, make([]partitions.Lease, len(slots))
	c.Jobs = slices.DeleteFunc(c.Jobs, func(j Job) bool { return !j.Redriven && c.SlotsOf(j.Topic) == nil })
}

// setSlots replaces the slots of one source.
func (c *Consumer) setSlots(source int, topic log.TopicID, slots []Slot) {
	first := 0
	for _, s := range c.Sources[:source] {
		first += s.Partitions
	}
	all := slices.Concat(c.Slots[:first], slots, c.Slots[first+c.Sources[source].Partitions:])
	c.Sources[source].Topic, c.Sources[source].Partitions = topic, len(slots)
	c.setSources(c.Sources, all)
}

// attachRecreatedTopics starts reading the topics that exist again after a deletion, once the
// consumer has passed the gap that the deletion left.
func (c *Consumer) attachRecreatedTopics(env *Env) {
	for i, s := range c.Sources {
		if s.Topic != 0 || s.Loss != nil {
			continue
		}
		if t := env.Named(s.Name); t != nil {
			slots, _ := newSlots(env, t, "", api.Earliest())
			for p := range slots {
				slots[p].PendingStart = s.PendingStart
			}
			c.restoreEmitMarks(env, t.ID, slots) // Another version may already have read it.
			c.setSlots(i, t.ID, slots)
			c.Sources[i].PendingStart = nil
			for p := range slots {
				c.recordTrimmed(env, t, p)
			}
			if c.Rebuild != nil {
				c.Sources[i].RebuildTarget = t.HighWaterMark
			}
		}
	}
}

func newSlots(env *Env, t *log.Topic, field string, start api.Start) ([]Slot, *api.Error) {
	slots := make([]Slot, len(t.Partitions))
	at, revision := startCheckpoints(env, t, start), env.Serial()
	for p := range slots {
		if err := checkReachable(env, t, p, field, start); err != nil {
			return nil, err
		}
		slots[p].reset(at[p], revision)
		SlotRef{Slot: &slots[p], Topic: t, Partition: p}.deferStart(env, start)
		slots[p].Unset = start.Kind == api.StartNone
	}
	return slots, nil
}

// reset moves the checkpoint, and clears the slot's gap, failure and skips.
func (s *Slot) reset(to api.Position, revision uint64) {
	*s = Slot{
		Checkpoint: to, Frontier: to, Committed: to, ResetTo: to, Revision: revision,
		DeliveredThrough: s.DeliveredThrough, Visible: s.Visible,
	}
}

// startCheckpoints returns, for each partition, the checkpoint from which delivery begins at
// start.
func startCheckpoints(env *Env, t *log.Topic, start api.Start) []api.Position {
	var all api.Position
	switch start.Kind {
	case api.StartLatest:
		all = t.HighWaterMark
	case api.StartAfter:
		all = start.Position
	case api.StartFrom:
		all = max(start.Position, 1) - 1
	case api.StartSince:
		at := env.Seek(t, start.Time, start.By)
		for p, first := range at {
			at[p] = cmp.Or(first, t.HighWaterMark+1) - 1
		}
		return at
	default:
		all = t.RemovedThrough
	}
	return slices.Repeat([]api.Position{all}, len(t.Partitions))
}

// checkReachable refuses a start that is beyond the head, or whose records have been removed.
func checkReachable(env *Env, t *log.Topic, partition int, field string, start api.Start) *api.Error {
	removed := t.Partitions[partition].RemovedThrough
	if t.IsReadModel() {
		removed = 0
	}
	var missing bool
	switch start.Kind {
	case api.StartAfter:
		missing = start.Position < removed
	case api.StartFrom:
		missing = max(start.Position, 1) <= removed
	case api.StartSince:
		missing = removed != 0 && t.RemovedSince(start.Time)
	}
	if missing {
		return env.HistoryMissing(t, `%s: topic %q no longer holds the records through position %d; start later, or at "earliest"`, field, t.Name, t.RemovedThrough)
	}
	return env.CheckPosition(field, start.Position)
}
