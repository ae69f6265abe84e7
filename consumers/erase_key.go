package consumers

import (
	"iter"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Once an erasure has removed a key's records from their topic, it visits each consumer for what
// that keeps of them: dead letters, redriven jobs, entries for skipped records, and errors, which
// may quote a record. These outlive retention, so they are searched, and not found by position.

// KeyErasure is the erasure of a key, as one consumer sees it.
type KeyErasure struct {
	Topic, Key string
	// Window is the positions that are still to be searched.
	log.Window
	// DeadLetters counts the copies that have been removed.
	DeadLetters int64
}

// skippedRow is a row of the span store.Skipped.
type skippedRow struct {
	api.SkippedRecord
	// KeyHash is zero if the record was skipped under format 1, or was already gone.
	KeyHash log.KeyHash `json:"key_hash,omitzero"`
}

// keyHashAt returns the [skippedRow.KeyHash] of a record.
func keyHashAt(env *Env, t *log.Topic, position api.Position) log.KeyHash {
	if !env.Uses(2) {
		return log.KeyHash{}
	}
	rec, held := env.Get(t, position)
	if !held {
		return log.KeyHash{}
	}
	return log.HashKey(keyOf(&rec))
}

func keyOf(rec *encoded.Record) string {
	var f encoded.Fields
	rec.Body.Parse(&f)
	return string(f.Key)
}

// EraseKey takes one step, and reports whether the consumer keeps nothing more of the key. It
// writes to b at once, so the command must not be refused afterwards.
func (c *Consumer) EraseKey(env *Env, b *store.Batch, e *KeyErasure) (done bool) {
	for p := range c.SlotRefs(env) {
		if at := p.Failure.Position; p.Source.Name == e.Topic && at != 0 && at <= e.Through && !stillHeld(env, p.Topic, at) {
			p.Failure = Failure{}
		}
	}
	c.forgetLastError()
	env.ErasureWork += visitWork + len(c.Slots)/visitWork
	if c.IsQueue() {
		return c.eraseCopiesOfKey(env, b, e)
	}
	return c.eraseSkippedOfKey(env, b, e)
}

// visitWork is the cost of cloning and storing a small consumer, in rows read.
const visitWork = 8

// ErasureStepIsFull reports whether the current command has done enough for erasures.
func (e *Env) ErasureStepIsFull() bool { return e.ErasureWork >= eraseStep }

// copies yields the records of the dead letters and redriven jobs in e's window, and whether each
// is one that e erases.
func (c *Consumer) copies(env *Env, e KeyErasure) iter.Seq2[*encoded.Record, bool] {
	return func(yield func(*encoded.Record, bool) bool) {
		for key, value := range env.Rows.Rows(c.CopyKey(e.After+1), c.CopyKey(e.Through+1)) {
			rec := c.ParseCopy(api.Position(store.LastNumber(key)), value)
			if !yield(&rec, rec.Topic == e.Topic && keyOf(&rec) == e.Key) {
				return
			}
		}
	}
}

// CountCopies counts the dead letters and redriven jobs that an erasure would remove.
func (c *Consumer) CountCopies(env *Env, e KeyErasure) (n int64) {
	for _, erased := range c.copies(env, e) {
		if erased {
			n++
		}
	}
	return n
}

func (c *Consumer) eraseCopiesOfKey(env *Env, b *store.Batch, e *KeyErasure) (done bool) {
	for rec, erased := range c.copies(env, *e) {
		if erased {
			c.dropCopy(env, b, rec)
			e.DeadLetters++
		}
		e.After, env.ErasureWork = rec.Position, env.ErasureWork+1+rec.Size()/eraseRowBytes
		if env.ErasureStepIsFull() {
			return false
		}
	}
	return true
}

// dropCopy deletes the copy of a record, with its dead letter or its redriven job.
func (c *Consumer) dropCopy(env *Env, b *store.Batch, rec *encoded.Record) {
	b.Delete(c.CopyKey(rec.Position))
	if _, listed := env.Rows.Get(c.LetterKey(rec.Position)); listed {
		b.Delete(c.LetterKey(rec.Position))
		c.DeadLetters--
	}
	if j := c.Job(rec.Position); j != nil && j.Redriven {
		c.Jobs = c.Jobs.Without(rec.Position)
	}
	var waiting *jobs.Job
	for _, l := range c.Retries { // The job may be from an earlier topic of the name, which had another ID.
		if waiting == nil && l.Redriven && l.Partition == rec.Partition {
			waiting = c.RetryAt(env.Rows, l.Topic, l.Partition, true, rec.Position)
		}
	}
	if waiting != nil {
		c.TakeRetry(b, waiting)
	}
}

// eraseSkippedOfKey deletes the entries of the key's records. An entry whose key can no longer be
// known stays, without its error.
func (c *Consumer) eraseSkippedOfKey(env *Env, b *store.Batch, e *KeyErasure) (done bool) {
	hash, t := log.HashKey(e.Key), env.Named(e.Topic)
	for r := range c.skippedRecords(env, e.After, e.Through) {
		switch key := store.Skipped.Key(uint64(c.ID), uint64(r.Position)); {
		case r.Topic != e.Topic:
		case r.KeyHash == hash:
			b.Delete(key)
		case r.KeyHash == log.KeyHash{} && r.Error != erasedError && (t == nil || r.Position < t.Replaced || !stillHeld(env, t, r.Position)):
			r.Error = erasedError
			b.Set(key, store.Encode(r))
		}
		if e.After, env.ErasureWork = r.Position, env.ErasureWork+1; env.ErasureStepIsFull() {
			return false
		}
	}
	return true
}

const erasedError = "the error was removed, since it may have quoted a record that was erased"
