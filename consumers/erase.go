package consumers

import (
	"cmp"
	"iter"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// A topic's deletion takes all that consumers keep of its records: dead letters,
// redriven jobs, the entries of skipped records, and errors, which may quote a record.

// Erasure is a deleted topic whose skipped records are still being removed. There can be
// any number of those, so each tick takes a step.
type Erasure struct {
	Topic   string       `json:"topic"`
	After   api.Position `json:"after,omitzero"`
	Through api.Position `json:"through"`
}

// eraseStep is how many skipped records a step looks at.
const eraseStep = 1000

// MayHaveRead reports whether this or an earlier version may have read a topic.
func (c *Consumer) MayHaveRead(topic string) bool {
	return len(c.Former) == keptVersions || slices.Contains(c.Settings.Topics, topic) ||
		slices.ContainsFunc(c.Former, func(d Definition) bool { return slices.Contains(d.Topics, topic) })
}

// copiesOf returns a test for whether a copy is of a topic's record. It goes by name,
// since a table has another ID after each rebuild.
func (c *Consumer) copiesOf(env *Env, topic string) func(log.TopicID, api.Position) bool {
	names := map[log.TopicID]string{}
	return func(id log.TopicID, position api.Position) bool {
		if names[id] == "" {
			rec, _ := c.Copy(env, position)
			names[id] = rec.Topic
		}
		return names[id] == topic
	}
}

func (c *Consumer) skippedRecords(env *Env, after, through api.Position) iter.Seq[api.SkippedRecord] {
	return func(yield func(api.SkippedRecord) bool) {
		for _, value := range env.Rows.Rows(store.Skipped.Key(uint64(c.ID), uint64(after)+1), store.Skipped.Key(uint64(c.ID), uint64(through)+1)) {
			if !yield(store.Decode[api.SkippedRecord](value)) {
				return
			}
		}
	}
}

// PreviewErasure counts what the consumer would lose with a topic.
func (c *Consumer) PreviewErasure(env *Env, topic string) api.ConsumerLoss {
	loss := api.ConsumerLoss{ConsumerKey: c.Key, Reads: slices.Contains(c.Settings.Topics, topic)}
	if !env.Uses(2) || !c.MayHaveRead(topic) {
		return loss
	}
	isCopy := c.copiesOf(env, topic)
	for position, letter := range c.Letters(env, 0) {
		if isCopy(letter.Topic, position) {
			loss.DeadLetters++
		}
	}
	for _, j := range c.Jobs {
		if j.Redriven && isCopy(j.Topic, j.Position) {
			loss.DeadLetters++
		}
	}
	for _, l := range c.Retries {
		if l.Redriven && isCopy(l.Topic, l.First) {
			loss.DeadLetters += l.Jobs
		}
	}
	for r := range c.skippedRecords(env, 0, env.Head) {
		if r.Topic == topic {
			loss.Skipped++
		}
	}
	return loss
}

// EraseTopic comes after [Consumer.LoseTopic], when the topic has been deleted.
func (c *Consumer) EraseTopic(env *Env, topic string) {
	isCopy := c.copiesOf(env, topic)
	for position, letter := range c.Letters(env, 0) {
		if isCopy(letter.Topic, position) {
			env.Writes.Delete(c.LetterKey(position))
			env.Writes.Delete(c.CopyKey(position))
			c.DeadLetters--
		}
	}
	lose := func(j Job) {
		env.Writes.Delete(c.CopyKey(j.Position))
		c.account(1)
	}
	c.Jobs = slices.DeleteFunc(c.Jobs, func(j Job) bool {
		lost := j.Redriven && isCopy(j.Topic, j.Position)
		if lost {
			lose(j)
		}
		return lost
	})
	c.dropRetryLists(env, func(l *RetryList) bool {
		lost := l.Redriven && isCopy(l.Topic, l.First)
		if lost {
			for j := range c.retries(env, l, 0, env.Head) {
				lose(j)
			}
		}
		return lost
	})

	if !c.awaitsClear() { // Then the error is the reset hook's.
		c.LastError = ""
		for i := range c.Slots {
			c.LastError = cmp.Or(c.LastError, c.Slots[i].Failure.Error)
		}
	}
	c.Erasing = append(slices.Clip(c.Erasing), Erasure{Topic: topic, Through: env.Head})
	c.eraseSome(env)
}

// eraseSome takes a step of the first erasure, and has the next tick take another.
func (c *Consumer) eraseSome(env *Env) {
	if len(c.Erasing) == 0 {
		return
	}
	e, rest, seen := c.Erasing[0], c.Erasing[1:], 0
	for r := range c.skippedRecords(env, e.After, e.Through) {
		if r.Topic == e.Topic {
			env.Writes.Delete(store.Skipped.Key(uint64(c.ID), uint64(r.Position)))
		}
		if e.After, seen = r.Position, seen+1; seen == eraseStep {
			rest = append([]Erasure{e}, rest...)
			break
		}
	}
	env.Writes = append(env.Writes, func(b *store.Batch) { b.Purge(store.Skipped.Key(uint64(c.ID))) })
	if c.Erasing, c.WakeAt = nil, 0; len(rest) > 0 {
		c.Erasing, c.WakeAt = rest, max(env.Now, 1)
	}
}

// IsErasing reports whether some of what the consumer kept of a deleted topic is left.
func (c *Consumer) IsErasing(topic string) bool {
	return slices.ContainsFunc(c.Erasing, func(e Erasure) bool { return e.Topic == topic })
}
