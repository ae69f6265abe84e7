package consumers

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/log"
)

// Gap is the records of one partition that were removed before the consumer applied them.
type Gap struct {
	From    api.Position `json:"from"`
	Through api.Position `json:"through"`
	Records int64        `json:"records"`
	// Oldest lists the first of them. They may be in a page that has not been committed yet.
	Oldest positionList `json:"oldest,omitzero"`
}

func (g *Gap) addRecord(p api.Position) {
	if g.Records < keptOldest {
		g.Oldest += listOf(p)
	}
	g.add(p, p, 1)
}

// shrink removes the records that a commit has applied, from a page read before their removal.
func (g *Gap) shrink(checkpoint api.Position) {
	if checkpoint >= g.Through {
		*g = Gap{}
		return
	}
	g.Records -= int64(g.Oldest.dropThrough(checkpoint))
	g.From = max(g.From, checkpoint+1)
}

func (g *Gap) add(from, through api.Position, records int64) {
	g.From, g.Through, g.Records = min(cmp.Or(g.From, from), from), max(g.Through, through), g.Records+records
}

func (p SlotRef) missing() api.MissingRange {
	return api.MissingRange{Topic: p.Source.Name, Partition: p.Partition, From: p.Gap.From, To: p.Gap.Through}
}

// TopicLoss is what a consumer had not applied when its topic was deleted or replaced.
type TopicLoss struct {
	// Through is the topic's last position.
	Through api.Position       `json:"through"`
	Records int64              `json:"records,omitzero"`
	Missing []api.MissingRange `json:"missing,omitzero"`
}

// IsPast reports whether the consumer no longer needs a record of t.
func (c *Consumer) IsPast(t *log.Topic, partition int, position api.Position) bool {
	slots := c.SlotsOf(t.ID)
	if slots == nil { // It has not started on the topic that replaced its own.
		return t.Hidden
	}
	return !slots[partition].Unset && position <= slots[partition].Checkpoint
}

// Needs reports whether the consumer may still need any of t's records through a position.
func (c *Consumer) Needs(t *log.Topic, through api.Position) bool {
	for p, s := range c.SlotsOf(t.ID) {
		if !s.Unset && s.Checkpoint < min(through, t.Partitions[p].Last) {
			return true
		}
	}
	return false
}

// NoteRemovedRecords must be called before t's records through a position are removed. It adds
// to the gaps those that the consumer would still have been given.
func (c *Consumer) NoteRemovedRecords(env *Env, t *log.Topic, through api.Position) {
	slots := c.SlotsOf(t.ID)
	ranges := c.Ranges(env, func(p SlotRef) log.Window {
		if p.Topic.ID != t.ID || p.Unset {
			return log.Window{}
		}
		return log.Window{After: p.Checkpoint, Through: through}
	})
	c.NoteRemovedRetries(env.Rows, t, through)
	for i := range ranges {
		ranges[i].VisitAll = c.IsQueue() // A job may have a type that the queue has since stopped reading.
	}
	var f encoded.Fields
	for rec, matched := range env.Scan(false, ranges...) {
		s := &slots[rec.Partition]
		if c.IsQueue() && rec.Position <= s.Frontier {
			rec.Body.Parse(&f)
			job := c.Job(rec.Position)
			if job == nil {
				job = c.RetryAt(env.Rows, t.ID, rec.Partition, false, rec.Position)
			}
			var first api.Position
			if c.Ordered() {
				if j := c.HeadOf(jobs.Chain{Topic: t.ID, Partition: rec.Partition, Key: string(f.Key)}); j != nil {
					first = j.Position
				} else if waiting := c.RetryOfKey(env.Reader, t.ID, rec.Partition, string(f.Key)); waiting != nil {
					first = waiting.Position
				}
			}
			matched = job != nil && !job.Redriven && !job.Placeholder || matched && first != 0 && first < rec.Position
		}
		if matched && !s.Skips.has(rec.Position) {
			s.Gap.addRecord(rec.Position)
		}
	}
}

// NoteRemovedTopic must be called before t is deleted or replaced.
func (c *Consumer) NoteRemovedTopic(env *Env, t *log.Topic, backlogs BacklogCache) {
	source := slices.IndexFunc(c.Sources, func(s Source) bool { return s.Topic == t.ID })
	if source < 0 {
		return
	}
	loss := &TopicLoss{Through: t.HighWaterMark}
	for p := range c.SlotRefs(env) {
		if p.Topic.ID != t.ID || p.Unset {
			continue
		}
		held := func(after api.Position) log.Backlog { return backlogs.backlog(env, t, p.Partition, after) }
		if left := c.backlogIn(env, p, held); left.Records > 0 {
			p.Gap.add(left.First, p.Last(), left.Records)
		}
		if p.Gap.Records > 0 {
			loss.Records, loss.Missing = loss.Records+p.Gap.Records, append(loss.Missing, p.missing())
		}
	}
	loss.Missing = slices.Clone(loss.Missing[max(0, len(loss.Missing)-keptRanges):])
	c.Sources[source].Loss, c.Sources[source].RebuildTarget = loss, 0
	c.Sources[source].PendingStart = c.pendingStartOf(env, t)
	c.setSlots(source, 0, nil)
}

// ResumePastGap ends a halt on a gap, and continues without the removed records.
func (c *Consumer) ResumePastGap(env *Env) *api.Error {
	if halt := c.Halt(env); halt == nil || halt.Reason != api.HaltGap {
		return c.WrongState(env, "it is not halted on a gap")
	}
	c.passGaps(env)
	return nil
}

func (c *Consumer) passGaps(env *Env) {
	for i := range c.Sources {
		c.passLoss(&c.Sources[i])
	}
	for p := range c.SlotRefs(env) {
		c.passGap(p)
	}
}

func (c *Consumer) passLoss(s *Source) {
	if s.Loss != nil {
		c.recordMissed(s.Loss.Records, s.Loss.Missing...)
		s.Loss = nil
	}
}

func (c *Consumer) passGap(p SlotRef) {
	if p.Gap.Records == 0 {
		return
	}
	c.recordMissed(p.Gap.Records, p.missing())
	if !p.Topic.IsReadModel() { // A read model still holds records between the missing ones.
		p.Checkpoint, p.Frontier = max(p.Checkpoint, p.Gap.Through), max(p.Frontier, p.Gap.Through)
	}
	p.Gap = Gap{}
}

// recordTrimmed records the removed start of a partition as missed, for a consumer that should
// read all of it.
func (c *Consumer) recordTrimmed(env *Env, t *log.Topic, partition int) {
	if p := t.Partitions[partition]; p.RemovedThrough != 0 && !t.IsReadModel() {
		c.recordMissed(p.Count-p.Erased-env.Backlog(t, partition, 0).Records,
			api.MissingRange{Topic: t.Name, Partition: partition, From: max(t.Replaced, 1), To: p.RemovedThrough})
	}
}

// recordMissed adds removed records to the consumer's report.
func (c *Consumer) recordMissed(records int64, ranges ...api.MissingRange) {
	c.Undelivered.Gap += records
	for _, r := range ranges {
		c.Missing = keepLast(c.Missing, r, keptRanges)
	}
}
