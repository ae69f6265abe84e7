package consumers

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/internal/store"
)

// Deleting a topic also erases everything that consumers keep of its records: dead letters,
// redriven jobs, entries for skipped records, and errors, which may quote a record.

// Erasure is a deleted topic whose dead letters or skipped records are still being removed.
// Their number is unbounded, so each tick removes only some.
type Erasure struct {
	Topic   string       `json:"topic"`
	After   api.Position `json:"after,omitzero"`
	Through api.Position `json:"through"`
}

// One step reads eraseStep rows in total, across all consumers. A copy of a record counts as an
// extra row for each eraseRowBytes.
const (
	eraseStep     = 1000
	eraseRowBytes = 16 << 10
)

// MayHaveRead reports whether this or an earlier version may have read a topic.
func (c *Consumer) MayHaveRead(topic string) bool {
	return len(c.FormerVersions) == keptVersions || slices.Contains(c.Settings.Topics, topic) ||
		slices.ContainsFunc(c.FormerVersions, func(d Definition) bool { return slices.Contains(d.Topics, topic) })
}

// PreviewErasure counts what the consumer would lose with a topic.
func (c *Consumer) PreviewErasure(env *Env, topic string) api.ConsumerLoss {
	loss := api.ConsumerLoss{ConsumerKey: c.Key, Reads: slices.Contains(c.Settings.Topics, topic)}
	if !env.Uses(2) || !c.MayHaveRead(topic) {
		return loss
	}
	topicOf := c.TopicsOfCopies(env.Rows)
	loss.DeadLetters, _ = c.Count(func(j jobs.Job) bool { return j.Redriven && topicOf(j.Topic, j.Position) == topic })
	for position, letter := range c.Letters(env.Rows, 0) {
		if topicOf(letter.Topic, position) == topic {
			loss.DeadLetters++
		}
	}
	for r := range c.skippedRecords(env, 0, env.Head) {
		if r.Topic == topic {
			loss.Skipped++
		}
	}
	return loss
}

// EraseTopic starts the erasure of a deleted topic. Call it after [Consumer.NoteRemovedTopic].
func (c *Consumer) EraseTopic(env *Env, topic string) {
	topicOf := c.TopicsOfCopies(env.Rows)
	isCopy := func(j jobs.Job) bool { return j.Redriven && topicOf(j.Topic, j.Position) == topic }
	lost, _ := c.Count(isCopy)
	c.recordMissed(lost)
	c.Drop(&env.Writes, isCopy)
	c.forgetLastError()
	c.Erasing = append(slices.Clip(c.Erasing), Erasure{Topic: topic, Through: env.Head})
	c.eraseSome(env)
}

// forgetLastError replaces the last error with that of a record which is still failing, if any.
func (c *Consumer) forgetLastError() {
	if c.awaitsClear() {
		return // The error came from the reset hook.
	}
	c.LastError = ""
	for i := range c.Slots {
		c.LastError = cmp.Or(c.LastError, c.Slots[i].Failure.Error)
	}
}

// eraseSome does one step of the first erasure, and schedules the next step for the next tick.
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
		if env.ErasureWork >= eraseStep {
			return false
		}
		if r.Topic == e.Topic {
			env.Writes.Delete(store.Skipped.Key(uint64(c.ID), uint64(r.Position)))
		}
		e.After = r.Position
		env.ErasureWork++
	}
	return true
}

// eraseCopies deletes dead letters, and the record copies of redriven jobs.
func (c *Consumer) eraseCopies(env *Env, e *Erasure) (done bool) {
	for key, value := range env.Rows.Rows(c.CopyKey(e.After+1), c.CopyKey(e.Through+1)) {
		if env.ErasureWork >= eraseStep {
			return false
		}
		p := api.Position(store.LastNumber(key))
		if c.ParseCopy(p, value).Topic == e.Topic {
			env.Writes.Delete(c.CopyKey(p))
			if _, listed := env.Rows.Get(c.LetterKey(p)); listed {
				env.Writes.Delete(c.LetterKey(p))
				c.DeadLetters--
			}
		}
		e.After = p
		env.ErasureWork += 1 + len(value)/eraseRowBytes
	}
	return true
}

// AwaitsErasure reports whether a record belongs to a deleted topic that is being erased.
func (c *Consumer) AwaitsErasure(topic string, p api.Position) bool {
	return slices.ContainsFunc(c.Erasing, func(e Erasure) bool { return e.Topic == topic && p <= e.Through })
}

// IsErasing reports whether the erasure of a deleted topic is unfinished.
func (c *Consumer) IsErasing(topic string) bool {
	return slices.ContainsFunc(c.Erasing, func(e Erasure) bool { return e.Topic == topic })
}
