package consumers

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/log"
)

// Consulted is a topic that a projection's handlers have read since its last rebuild,
// other than its own tables through their transaction.
type Consulted struct {
	Name string `json:"name"`
	// Past is the topic's ID, while no read has gone further than the record in hand.
	Past log.TopicID `json:"past,omitzero"`
}

// maxConsulted bounds the list. A read beyond it counts as one of every topic.
const maxConsulted = 64

// anyTopic stands for a read that names no topic.
const anyTopic = "*"

// repeatable reports whether a rebuild would get the answers that the handlers got.
func (r Consulted) repeatable(env *Env) bool {
	t := env.Named(r.Name)
	return t != nil && t.ID == r.Past && !t.IsReadModel() && t.RemovedThrough == 0 && t.MaxAge == 0 && t.MaxBytes == 0 && !t.UntilConsumed
}

// Consult notes a read by a handler.
func (c *Consumer) Consult(env *Env, req *command.Consult) *api.Error {
	_, err := c.leased(env, req.Lease)
	if err == nil {
		c.consult(env, cmp.Or(req.Topic, anyTopic), req.Past)
	}
	return err
}

// DependOn notes the reads that a commit's conditions give away, in any language.
func (c *Consumer) DependOn(env *Env, conditions []api.Condition) {
	for i := range conditions {
		topic := conditions[i].Topic
		if (i == 0 || topic != conditions[i-1].Topic) && c.emits(env) && !slices.Contains(c.Settings.Tables, topic) {
			c.consult(env, topic, false)
		}
	}
}

func (c *Consumer) consult(env *Env, name string, past bool) {
	read := Consulted{Name: name}
	if t := env.Named(name); t != nil && past {
		read.Past = t.ID
	}
	find := func() int {
		return slices.IndexFunc(c.Consulted, func(r Consulted) bool { return r.Name == read.Name })
	}
	if find() < 0 && len(c.Consulted) >= maxConsulted {
		read = Consulted{Name: anyTopic}
	}
	if i := find(); i < 0 {
		c.Consulted = append(slices.Clip(c.Consulted), read)
	} else if had := c.Consulted[i]; had != read && had.Past != 0 {
		c.Consulted = slices.Clone(c.Consulted)
		c.Consulted[i].Past = 0
	}
}

// unrepeatable lists the topics whose reads a rebuild would answer differently.
func (c *Consumer) unrepeatable(env *Env) (names []string) {
	for _, r := range c.Consulted {
		if !r.repeatable(env) {
			names = append(names, r.Name)
		}
	}
	slices.Sort(names)
	return names
}

// checkRepeatable refuses a rebuild whose handlers would decide on other data than they
// did, unless the projection was declared to allow that.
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
