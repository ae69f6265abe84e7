package consumers

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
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
		Settings: mergeSettings(defaults(env, req.Type), req.ConsumerSettings),
	}
	c.Queue = jobs.NewQueue(uint64(c.ID), c.Key.String())
	if c.Key.Type == api.Saga {
		return c, c.startSaga(env)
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
	for _, in := range slices.Clone(c.Instances) {
		if c.CheckVersion(in.Version) != nil {
			c.OldLeasesUntil = max(c.OldLeasesUntil, cmp.Or(in.Expires, env.Now.Add(in.TTL)))
			c.dropInstance(in, false)
		}
	}
	if c.Key.Type == api.Saga { // An added topic's earlier records would arrive out of order.
		return c.setTopics(env, api.Latest())
	}
	if c.Key.Type != api.Projection {
		return c.setTopics(env, s.Start)
	}
	if err := c.setTopics(env, api.Earliest()); err != nil {
		return err
	}
	return c.startRebuild(env, force)
}
