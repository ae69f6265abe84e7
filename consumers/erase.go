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

// Erasure is a deleted topic whose dead letters or skipped records are still being removed.
// There can be any number of those, so each tick takes a step.
type Erasure struct {
	Topic   string       `json:"topic"`
	After   api.Position `json:"after,omitzero"`
	Through api.Position `json:"through"`
}

// A step looks at eraseStep rows, over all consumers. A copy of a record counts as one
// more for each eraseRowBytes.
const (
	eraseStep     = 1000
	eraseRowBytes = 16 << 10
)

// MayHaveRead reports whether this or an earlier version may have read a topic.
func (c *Consumer) MayHaveRead(topic string) bool {
	return len(c.Former) == keptVersions || slices.Contains(c.Settings.Topics, topic) ||
		slices.ContainsFunc(c.Former, func(d Definition) bool { return slices.Contains(d.Topics, topic) })
}

// copiesOf returns a test for whether a copy is of a topic's record.
func (c *Consumer) copiesOf(env *Env, topic string) func(log.TopicID, api.Position) bool {
	topicOf := c.TopicsOfCopies(env)
	return func(id log.TopicID, position api.Position) bool { return topicOf(id, position) == topic }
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
	c.Jobs = slices.DeleteFunc(c.Jobs, func(j Job) bool {
		lost := j.Redriven && isCopy(j.Topic, j.Position)
		if lost {
			c.account(1)
		}
		return lost
	})
	c.dropRetryLists(env, func(l *RetryList) bool {
		lost := l.Redriven && isCopy(l.Topic, l.First)
		if lost {
			c.account(l.Jobs)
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
	e, rest, erase := c.Erasing[0], c.Erasing[1:], c.eraseSkipped
	if c.IsQueue() {
		erase = c.eraseCopies
	}
	if done := erase(env, &e); !done {
		rest = append([]Erasure{e}, rest...)
	}
	if c.Erasing, c.WakeAt = nil, 0; len(rest) > 0 {
		c.Erasing, c.WakeAt = rest, max(env.Now, 1)
	}
}

func (c *Consumer) eraseSkipped(env *Env, e *Erasure) (done bool) {
	env.Writes = append(env.Writes, func(b *store.Batch) { b.Purge(store.Skipped.Key(uint64(c.ID))) })
	for r := range c.skippedRecords(env, e.After, e.Through) {
		if env.Erased >= eraseStep {
			return false
		}
		if r.Topic == e.Topic {
			env.Writes.Delete(store.Skipped.Key(uint64(c.ID), uint64(r.Position)))
		}
		e.After = r.Position
		env.Erased++
	}
	return true
}

// eraseCopies takes dead letters, and the copies that redriven jobs have left behind.
func (c *Consumer) eraseCopies(env *Env, e *Erasure) (done bool) {
	for key, value := range env.Rows.Rows(c.CopyKey(e.After+1), c.CopyKey(e.Through+1)) {
		if env.Erased >= eraseStep {
			return false
		}
		p := api.Position(store.LastNumber(key))
		if c.parseCopy(p, value).Topic == e.Topic {
			env.Writes.Delete(c.CopyKey(p))
			if _, listed := env.Rows.Get(c.LetterKey(p)); listed {
				env.Writes.Delete(c.LetterKey(p))
				c.DeadLetters--
			}
		}
		e.After = p
		env.Erased += 1 + len(value)/eraseRowBytes
	}
	return true
}

// AwaitsErasure reports whether a record belongs to a deleted topic that is being erased.
func (c *Consumer) AwaitsErasure(topic string, p api.Position) bool {
	return slices.ContainsFunc(c.Erasing, func(e Erasure) bool { return e.Topic == topic && p <= e.Through })
}

// IsErasing reports whether some of what the consumer kept of a deleted topic is left.
func (c *Consumer) IsErasing(topic string) bool {
	return slices.ContainsFunc(c.Erasing, func(e Erasure) bool { return e.Topic == topic })
}
