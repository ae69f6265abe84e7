package consumers

import (
	"encoding/binary"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// A projection emits events for a record only once, even if it is rebuilt. It has emitted for
// the records through a slot's DeliveredThrough, except those that it skipped or had no handler
// for. Those exceptions are called unemitted.
//
// Both facts belong to the projection's name and the topic, and last as long as the topic.
// DeliveredThrough is saved to a row when the projection is deleted or stops reading the topic.
// The exceptions are always rows, which stay until a commit applies their records.

// savedMarks is what a projection leaves for the next one of its name that reads a topic.
type savedMarks struct {
	// Through has each partition's DeliveredThrough.
	Through []api.Position `json:"through"`
	Lookups []Lookup       `json:"consulted,omitzero"`
}

// unhandledRun says that nothing was emitted for the records of one type in (After, Through].
type unhandledRun struct {
	After   api.Position `json:"after"`
	Through api.Position `json:"through"`
}

func (r unhandledRun) has(p api.Position) bool { return r.After < p && p <= r.Through }

// emits reports whether the consumer keeps the marks that this file describes.
func (c *Consumer) emits(env *Env) bool { return c.Key.Type == api.Projection && env.Uses(2) }

func (c *Consumer) keyIn(span store.Span, topic log.TopicID) []byte {
	return append(append(span.Key(uint64(topic)), c.Key.Name...), 0)
}

func (c *Consumer) unemittedKey(topic log.TopicID, partition int, kind byte) []byte {
	return append(binary.BigEndian.AppendUint64(c.keyIn(store.Unemitted, topic), uint64(partition)), kind)
}

func (c *Consumer) runKey(topic log.TopicID, partition int, recordType string) []byte {
	return append(c.unemittedKey(topic, partition, 0), recordType...)
}

func (c *Consumer) skipKey(topic log.TopicID, partition int, p api.Position) []byte {
	return binary.BigEndian.AppendUint64(c.unemittedKey(topic, partition, 1), uint64(p))
}

// ForgetEmitted must be called when a topic is deleted or replaced.
func ForgetEmitted(env *Env, b *store.Batch, topic log.TopicID) {
	if env.Uses(2) {
		b.DeletePrefix(store.Emitted.Key(uint64(topic)))
		b.DeletePrefix(store.Unemitted.Key(uint64(topic)))
	}
}

// saveEmitMarks saves DeliveredThrough for each of the projection's topics that is not in kept.
func (c *Consumer) saveEmitMarks(env *Env, kept []string) {
	for _, s := range c.Sources {
		if !c.emits(env) || s.Topic == 0 || slices.Contains(kept, s.Name) {
			continue
		}
		key, saved := c.keyIn(store.Emitted, s.Topic), savedMarks{Lookups: c.Lookups}
		for _, slot := range c.SlotsOf(s.Topic) {
			saved.Through = append(saved.Through, slot.DeliveredThrough)
		}
		// One command can remove two versions, so merge with the row at the time of the write.
		env.Writes = append(env.Writes, func(b *store.Batch) {
			stored, _ := store.Lookup[savedMarks](b.Reader, key)
			for i, through := range stored.Through {
				saved.Through[i] = max(saved.Through[i], through)
			}
			b.Set(key, store.Encode(saved))
		})
	}
}

// restoreEmitMarks copies the saved DeliveredThrough marks into a topic's new slots.
func (c *Consumer) restoreEmitMarks(env *Env, topic log.TopicID, slots []Slot) {
	if !c.emits(env) {
		return
	}
	if saved, ok := store.Lookup[savedMarks](env.Rows, c.keyIn(store.Emitted, topic)); ok {
		for i := range slots {
			slots[i].DeliveredThrough = saved.Through[i]
		}
		if len(c.Sources) == 0 && len(c.Lookups) == 0 {
			c.Lookups = saved.Lookups
		}
	}
}

// emitAgain makes every record a first delivery.
func (c *Consumer) emitAgain(env *Env) {
	for p := range c.SlotRefs(env) {
		if p.DeliveredThrough = 0; p.Partition == 0 {
			env.Writes.Delete(c.keyIn(store.Emitted, p.Topic.ID))
		}
	}
}

// markSkipUnemitted marks a skipped record as unemitted, unless the projection has already
// emitted for it.
func (c *Consumer) markSkipUnemitted(env *Env, p SlotRef, position api.Position) {
	if !c.emits(env) {
		return
	}
	unemitted := position > p.DeliveredThrough
	if rec, held := env.Get(p.Topic, position); held && !unemitted {
		run, _ := c.unhandledRun(env, p, typeOf(&rec))
		unemitted = run.has(position)
	}
	if unemitted {
		env.Writes.Set(c.skipKey(p.Topic.ID, p.Partition, position), nil)
	}
}

// MarkFormat1Skips marks up to limit records that were skipped under format 1 as unemitted, and
// returns how many. It does so only for a projection that was never reset or rebuilt, because
// any other may have emitted for them.
func (c *Consumer) MarkFormat1Skips(env *Env, limit int) (n int) {
	// A first declaration takes consecutive serials for the ID, the generation and each topic's
	// revision.
	firstRevisions := uint64(c.ID) + 1 + uint64(len(c.Sources))
	if !c.emits(env) || slices.ContainsFunc(c.Slots, func(s Slot) bool { return s.Revision > firstRevisions }) {
		return 0
	}
	skipped := c.Skipped(env, 0, limit).Skipped
	for _, s := range skipped {
		if t := env.Named(s.Topic); t != nil {
			env.Writes.Set(c.skipKey(t.ID, s.Partition, s.Position), nil)
		}
	}
	return len(skipped)
}

func typeOf(rec *encoded.Record) string {
	var f encoded.Fields
	rec.Body.Parse(&f)
	return string(f.Type)
}

func (c *Consumer) unhandledRun(env *Env, p SlotRef, recordType string) (run unhandledRun, found bool) {
	return store.Lookup[unhandledRun](env.Rows, c.runKey(p.Topic.ID, p.Partition, recordType))
}

// markRunUnemitted marks the records of a type as unemitted, through a position.
func (c *Consumer) markRunUnemitted(env *Env, p SlotRef, recordType string, through api.Position) {
	if !c.emits(env) || through <= p.DeliveredThrough {
		return
	}
	run, found := c.unhandledRun(env, p, recordType)
	if !found {
		run.After = p.DeliveredThrough
	}
	run.Through = max(run.Through, through)
	env.Writes.Set(c.runKey(p.Topic.ID, p.Partition, recordType), store.Encode(run))
}

// markEachUnemitted marks records one by one, like skipped ones. It is for the types beyond the
// limit of PassedOver: every commit reads all of a partition's runs, so their number must stay
// bounded.
func (c *Consumer) markEachUnemitted(env *Env, p SlotRef, positions []api.Position) {
	for _, position := range positions {
		if c.emits(env) && position > p.DeliveredThrough {
			env.Writes.Set(c.skipKey(p.Topic.ID, p.Partition, position), nil)
		}
	}
}

// unmarkRemoved deletes the marks of single records that retention has removed.
func (c *Consumer) unmarkRemoved(env *Env, p SlotRef) {
	lo, hi := c.skipKey(p.Topic.ID, p.Partition, 0), c.skipKey(p.Topic.ID, p.Partition, p.Topic.RemovedThrough+1)
	if _, _, found := env.Rows.First(lo, hi); found && c.emits(env) {
		env.Writes = append(env.Writes, func(b *store.Batch) { b.DeleteRange(lo, hi) })
	}
}

// unmarkType deletes a type's runs, so that nothing is ever emitted for their records.
func (c *Consumer) unmarkType(env *Env, recordType string) {
	for p := range c.SlotRefs(env) {
		if _, found := c.unhandledRun(env, p, recordType); found {
			env.Writes.Delete(c.runKey(p.Topic.ID, p.Partition, recordType))
		}
	}
}

// eachHandledRun calls fn for each of a partition's runs whose type the current version handles.
func (c *Consumer) eachHandledRun(env *Env, topic log.TopicID, partition int, fn func(recordType string, run unhandledRun)) {
	prefix := c.runKey(topic, partition, "")
	for key, value := range env.Rows.Prefixed(prefix) {
		if recordType := string(key[len(prefix):]); c.handles(recordType) {
			fn(recordType, store.Decode[unhandledRun](value))
		}
	}
}

// listUnemitted fills in page.NeverApplied: the unemitted records at or below DeliveredThrough.
func (c *Consumer) listUnemitted(env *Env, page *reads.PollReply) {
	type stream struct {
		topic      string
		partition  int
		recordType string
	}
	runs, skipped := map[stream]unhandledRun{}, map[api.Position]bool{}
	for _, l := range page.Leases {
		through := min(l.To, l.DeliveredThrough)
		if !c.emits(env) || l.From >= through {
			continue
		}
		topic := env.Named(l.Topic).ID
		c.eachHandledRun(env, topic, l.Partition, func(recordType string, run unhandledRun) {
			runs[stream{l.Topic, l.Partition, recordType}] = run
		})
		for key := range env.Rows.Rows(c.skipKey(topic, l.Partition, l.From+1), c.skipKey(topic, l.Partition, through+1)) {
			skipped[api.Position(store.LastNumber(key))] = true
		}
	}
	if len(runs)+len(skipped) == 0 {
		return
	}
	for rec := range page.Records.All() {
		if skipped[rec.Position] || runs[stream{rec.Topic, rec.Partition, typeOf(rec)}].has(rec.Position) {
			page.NeverApplied = append(page.NeverApplied, rec.Position)
		}
	}
}

// markEmitted removes the unemitted marks of the records that a commit applies.
func (c *Consumer) markEmitted(env *Env, p SlotRef, m Move) {
	if !c.emits(env) {
		return
	}
	c.eachHandledRun(env, p.Topic.ID, p.Partition, func(recordType string, run unhandledRun) {
		switch key := c.runKey(p.Topic.ID, p.Partition, recordType); {
		case m.To <= run.After:
		case m.To >= run.Through:
			env.Writes.Delete(key)
		default:
			env.Writes.Set(key, store.Encode(unhandledRun{m.To, run.Through}))
		}
	})

	lo, hi := c.skipKey(p.Topic.ID, p.Partition, m.From+1), c.skipKey(p.Topic.ID, p.Partition, m.To+1)
	if _, _, found := env.Rows.First(lo, hi); !found {
		return
	}
	env.Writes = append(env.Writes, func(b *store.Batch) { b.DeleteRange(lo, hi) })
	for skip, rest := p.Skips.first(); skip != 0; skip, rest = rest.first() { // The page left these out, so they stay marked.
		key := c.skipKey(p.Topic.ID, p.Partition, skip)
		if _, unemitted := env.Rows.Get(key); unemitted {
			env.Writes.Set(key, nil)
		}
	}
	c.keepUnhandledSkips(env, p, lo, hi)
}

// keepUnhandledSkips restores the marks in a range whose records this version has no handler
// for, so that a later version emits for them. It reads at most one page's worth.
func (c *Consumer) keepUnhandledSkips(env *Env, p SlotRef, lo, hi []byte) {
	if c.Handled.Version != c.Settings.Version {
		return // This version has not declared its handlers.
	}
	seen := 0
	for key := range env.Rows.Rows(lo, hi) {
		if seen++; seen > api.MaxPageRecords {
			return
		}
		position := api.Position(store.LastNumber(key))
		if rec, held := env.Get(p.Topic, position); held && !c.handles(typeOf(&rec)) {
			env.Writes.Set(c.skipKey(p.Topic.ID, p.Partition, position), nil)
		}
	}
}
