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

// A projection emits for a record once. It has done so for the records through a
// slot's DeliveredThrough, except for those that it skipped or had no handler for.
//
// Both facts belong to the projection's name and the topic, and last as long as the
// topic does. The mark moves to a row when the projection, or its use of the topic,
// ends. The exceptions are always rows, until a commit has applied their records.

// legacy is what a projection leaves to the next one of its name that reads a topic.
type legacy struct {
	// Through has each partition's DeliveredThrough.
	Through   []api.Position `json:"through"`
	Consulted []Consulted    `json:"consulted,omitzero"`
}

// unhandledRun says that nothing was emitted for the records of one type after After,
// through Through.
type unhandledRun struct {
	After   api.Position `json:"after"`
	Through api.Position `json:"through"`
}

func (r unhandledRun) has(p api.Position) bool { return r.After < p && p <= r.Through }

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

// bequeath keeps the marks of the topics that the projection does not go on reading.
func (c *Consumer) bequeath(env *Env, kept []string) {
	for _, s := range c.Sources {
		if !c.emits(env) || s.Topic == 0 || slices.Contains(kept, s.Name) {
			continue
		}
		key, left := c.keyIn(store.Emitted, s.Topic), legacy{Consulted: c.Consulted}
		for _, slot := range c.SlotsOf(s.Topic) {
			left.Through = append(left.Through, slot.DeliveredThrough)
		}
		// Two versions may end in one command, so the row is read as it is written.
		env.Writes = append(env.Writes, func(b *store.Batch) {
			if value, ok := b.Get(key); ok {
				for i, through := range store.Decode[legacy](value).Through {
					left.Through[i] = max(left.Through[i], through)
				}
			}
			b.Set(key, store.Encode(left))
		})
	}
}

// takeLegacy gives a topic's new slots the marks that were kept for them.
func (c *Consumer) takeLegacy(env *Env, topic log.TopicID, slots []Slot) {
	if !c.emits(env) {
		return
	}
	if value, ok := env.Rows.Get(c.keyIn(store.Emitted, topic)); ok {
		left := store.Decode[legacy](value)
		for i := range slots {
			slots[i].DeliveredThrough = left.Through[i]
		}
		if len(c.Sources) == 0 && len(c.Consulted) == 0 {
			c.Consulted = left.Consulted
		}
	}
}

// emitAgain makes every record a first delivery.
func (c *Consumer) emitAgain(env *Env) {
	for p := range c.Parts(env) {
		if p.DeliveredThrough = 0; p.Partition == 0 {
			env.Writes.Delete(c.keyIn(store.Emitted, p.Topic.ID))
		}
	}
}

// oweSkipped notes a record that is being skipped, unless it has been emitted for.
func (c *Consumer) oweSkipped(env *Env, p Part, position api.Position) {
	if !c.emits(env) {
		return
	}
	owed := position > p.DeliveredThrough
	if rec, held := env.Get(p.Topic, position); held && !owed {
		run, _ := c.run(env, p, typeOf(&rec))
		owed = run.has(position)
	}
	if owed {
		env.Writes.Set(c.skipKey(p.Topic.ID, p.Partition, position), nil)
	}
}

// OweEarlierSkips notes up to limit records that were skipped under format 1, and
// returns how many. Only a projection that never went back is known not to have
// emitted for them.
func (c *Consumer) OweEarlierSkips(env *Env, limit int) (n int) {
	// A first declaration draws the ID, the generation and each topic's revision in a row.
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

func (c *Consumer) run(env *Env, p Part, recordType string) (run unhandledRun, found bool) {
	value, found := env.Rows.Get(c.runKey(p.Topic.ID, p.Partition, recordType))
	if found {
		run = store.Decode[unhandledRun](value)
	}
	return run, found
}

// oweUnhandled notes that a type's records are being passed over, through a position.
func (c *Consumer) oweUnhandled(env *Env, p Part, recordType string, through api.Position) {
	if !c.emits(env) || through <= p.DeliveredThrough {
		return
	}
	run, found := c.run(env, p, recordType)
	if !found {
		run.After = p.DeliveredThrough
	}
	run.Through = max(run.Through, through)
	env.Writes.Set(c.runKey(p.Topic.ID, p.Partition, recordType), store.Encode(run))
}

// oweEach is oweUnhandled for a type that is not counted by name. Every commit looks at
// all of a partition's runs, so these records are noted as skipped ones are.
func (c *Consumer) oweEach(env *Env, p Part, positions []api.Position) {
	for _, position := range positions {
		if c.emits(env) && position > p.DeliveredThrough {
			env.Writes.Set(c.skipKey(p.Topic.ID, p.Partition, position), nil)
		}
	}
}

// forgiveRemoved drops the notes of single records that retention has removed.
func (c *Consumer) forgiveRemoved(env *Env, p Part) {
	lo, hi := c.skipKey(p.Topic.ID, p.Partition, 0), c.skipKey(p.Topic.ID, p.Partition, p.Topic.RemovedThrough+1)
	if _, _, found := env.Rows.First(lo, hi); found && c.emits(env) {
		env.Writes = append(env.Writes, func(b *store.Batch) { b.DeleteRange(lo, hi) })
	}
}

// forgiveUnhandled gives up emitting for the passed-over records of a type.
func (c *Consumer) forgiveUnhandled(env *Env, recordType string) {
	for p := range c.Parts(env) {
		if _, found := c.run(env, p, recordType); found {
			env.Writes.Delete(c.runKey(p.Topic.ID, p.Partition, recordType))
		}
	}
}

// eachDueRun calls fn for a partition's runs of the types that are handled by now.
func (c *Consumer) eachDueRun(env *Env, topic log.TopicID, partition int, fn func(recordType string, run unhandledRun)) {
	prefix := c.runKey(topic, partition, "")
	for key, value := range env.Rows.Prefixed(prefix) {
		if recordType := string(key[len(prefix):]); c.handles(recordType) {
			fn(recordType, store.Decode[unhandledRun](value))
		}
	}
}

// listUnemitted names the records of a page that are no replays after all.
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
		c.eachDueRun(env, topic, l.Partition, func(recordType string, run unhandledRun) {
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

// noteEmitted takes the records that a commit applies off the exceptions.
func (c *Consumer) noteEmitted(env *Env, p Part, m Move) {
	if !c.emits(env) {
		return
	}
	c.eachDueRun(env, p.Topic.ID, p.Partition, func(recordType string, run unhandledRun) {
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
	for skip, rest := p.Skips.first(); skip != 0; skip, rest = rest.first() { // A page leaves these out.
		key := c.skipKey(p.Topic.ID, p.Partition, skip)
		if _, owed := env.Rows.Get(key); owed {
			env.Writes.Set(key, nil)
		}
	}
	c.keepUnhandledSkips(env, p, lo, hi)
}

// keepUnhandledSkips restores the skip rows in a range whose records this version has no
// handler for, so that a later one emits for them. It looks at no more than a page holds.
func (c *Consumer) keepUnhandledSkips(env *Env, p Part, lo, hi []byte) {
	if c.Handled.Version != c.Settings.Version {
		return // Its code has not said what it handles.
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
