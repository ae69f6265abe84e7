package consumers

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/log"
)

// Lookup is a topic that a projection's handlers have read since its last rebuild. Reads of the
// projection's own tables inside its transaction do not count.
type Lookup struct {
	Name string `json:"name"`
	// PastOnly is the topic's ID if no read went beyond the record being handled, and 0
	// otherwise.
	PastOnly log.TopicID `json:"past,omitzero"`
}

// maxLookups bounds the list. Further topics are recorded as anyTopic.
const maxLookups = 64

// anyTopic stands for a read that names no topic.
const anyTopic = "*"

// repeatable reports whether the same reads would give the same results during a rebuild.
func (r Lookup) repeatable(env *Env) bool {
	t := env.Named(r.Name)
	return t != nil && t.ID == r.PastOnly && !t.IsReadModel() && t.RemovedThrough == 0 && t.MaxAge == 0 && t.MaxBytes == 0 && !t.UntilConsumed
}

// NoteLookup records a read by a handler.
func (c *Consumer) NoteLookup(env *Env, req *command.Consult) *api.Error {
	_, err := c.leasedSlot(env, req.Lease)
	if err == nil {
		c.addLookup(env, cmp.Or(req.Topic, anyTopic), req.Past)
	}
	return err
}

// NoteConditionLookups records the topics of a commit's conditions as lookups. This covers
// clients that do not report their reads.
func (c *Consumer) NoteConditionLookups(env *Env, conditions []api.Condition) {
	for i := range conditions {
		topic := conditions[i].Topic
		if (i == 0 || topic != conditions[i-1].Topic) && c.emits(env) && !slices.Contains(c.Settings.Tables, topic) {
			c.addLookup(env, topic, false)
		}
	}
}

func (c *Consumer) addLookup(env *Env, name string, past bool) {
	read := Lookup{Name: name}
	if t := env.Named(name); t != nil && past {
		read.PastOnly = t.ID
	}
	find := func() int {
		return slices.IndexFunc(c.Lookups, func(r Lookup) bool { return r.Name == read.Name })
	}
	if find() < 0 && len(c.Lookups) >= maxLookups {
		read = Lookup{Name: anyTopic}
	}
	if i := find(); i < 0 {
		c.Lookups = append(slices.Clip(c.Lookups), read)
	} else if had := c.Lookups[i]; had != read && had.PastOnly != 0 {
		c.Lookups = slices.Clone(c.Lookups)
		c.Lookups[i].PastOnly = 0
	}
}

// unrepeatable lists the topics whose reads could give different results during a rebuild.
func (c *Consumer) unrepeatable(env *Env) (names []string) {
	for _, r := range c.Lookups {
		if !r.repeatable(env) {
			names = append(names, r.Name)
		}
	}
	slices.Sort(names)
	return names
}

// checkRepeatable refuses a rebuild whose handlers could read different data than they did the
// first time, unless the projection was declared with ReadAgain.
func (c *Consumer) checkRepeatable(env *Env) *api.Error {
	names := c.unrepeatable(env)
	if len(names) == 0 || isTrue(c.Settings.ReadAgain) {
		return nil
	}
	err := api.ErrWrongState.Errorf("the handlers of %s have read %q, and a rebuild would decide again on what is there today, so its rows could differ; declare it with read_again, or ReadAgain in Go, to accept that",
		c.Key, names)
	err.State, err.Field = c.State(env), "read_again"
	return err
}
