package consumers

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/log"
)

// A saga owns tables, as a projection does. But its rows record decisions, and a replay would
// take them again. So it is never rebuilt, a new version keeps its tables and checkpoints, and
// only a forced reset gives it a record that it may have handled.

// MayHaveTables reports whether a type of consumer can own tables.
func MayHaveTables(t api.ConsumerType) bool { return t == api.Projection || t == api.Saga }

// TimersTopic returns the name of the topic for a saga's timers, and "" for other consumers.
func TimersTopic(key api.ConsumerKey) string {
	if key.Type != api.Saga {
		return ""
	}
	return key.Name + api.TimersSuffix
}

// startSaga gives a new saga its checkpoints. If its tables show that it has run before, nobody
// knows how far it got, so it halts until an operator resets it.
func (c *Consumer) startSaga(env *Env) *api.Error {
	ranBefore := slices.ContainsFunc(c.Settings.Tables, func(name string) bool {
		t := env.Named(name)
		return t != nil && (t.Keys > 0 || t.LastOwner == log.OwnerOf(c.Key))
	})
	if !ranBefore {
		return c.setTopics(env, c.Settings.Start)
	}
	err := c.setTopics(env, api.Latest())
	for i := range c.Slots {
		c.Slots[i].Unset = true
	}
	return err
}
