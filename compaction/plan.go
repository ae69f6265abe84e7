package compaction

import (
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/log"
)

// Lag is how long a superseded record is kept. It lets reads at a fixed head, and so
// transactions, usually finish without a retry.
const Lag = time.Minute

// The size of a step at scale 1. Appends wait while one is applied, so each is
// about a millisecond of work.
const (
	stepObsolete = 128
	stepRecords  = 2048
	stepBytes    = 1 << 20
	stepSweep    = 128
	maxScale     = 64
)

// step is one bounded piece of work on a topic.
type step struct {
	Obsolete []log.Obsolete
	Prefix   log.Prefix
	// Sweep is how much work to spend on clearing stale index entries. It runs beside
	// removal, or a topic under steady load would never have its indexes cleared.
	Sweep int
	// IndexTypes is how much work to spend on indexing the types of format 1's records.
	IndexTypes log.Budget
}

// planner holds everything that a step depends on.
type planner struct {
	Log   *log.Reader
	Topic *log.Topic
	// Readers are the consumers that name the topic.
	Readers []*consumers.Consumer
	// Clock gives the age of records.
	Clock *log.Timeline
	// Force and Scale are those of a [command.Compact]. Scale 0 is enough to tell whether
	// a step is due.
	Force api.Position
	Scale int
	// Grace is added to every age at which records are removed.
	Grace time.Duration
}

// ScaleFor returns the scale at which steps keep ahead of a topic that gained this many
// records during the last step. Under light load, steps stay small.
func ScaleFor(records int64) int { return int(min(1+2*records/stepObsolete, maxScale)) }

func (p planner) scaled(n int) int { return max(n*p.Scale, 1) }

// DueTopics returns the topics that have a step due at a clock's time.
func DueTopics(r *log.Reader, catalog *consumers.Catalog, clock *log.Timeline) (due []log.TopicID) {
	for _, t := range r.All() {
		if !t.IsReadModel() && t.MaxAge == 0 && t.MaxBytes == 0 && !t.UntilConsumed && t.RemovedThrough == 0 && t.TypesAfter == 0 {
			continue // It keeps everything.
		}
		if _, ok := (planner{Log: r, Topic: t, Readers: catalog.Readers(t.Name), Clock: clock}).next(); ok {
			due = append(due, t.ID)
		}
	}
	return due
}

// next returns the step that is due, if there is one.
func (p planner) next() (step, bool) {
	var s step
	if p.Topic.IsReadModel() {
		if s.Obsolete = p.superseded(); s.Obsolete == nil {
			s.Obsolete = p.tombstones()
		}
	} else {
		s.Prefix = p.expired()
	}
	removes := s.Obsolete != nil || s.Prefix.Records > 0
	if p.Log.SweepDue(p.Topic, p.Force != 0 && !removes) {
		s.Sweep = p.scaled(stepSweep) + int(s.Prefix.Records)
	}
	if p.Topic.TypesAfter != 0 {
		s.IndexTypes = log.Budget(p.scaled(stepRecords))
	}
	return s, removes || s.Sweep > 0 || s.IndexTypes > 0
}

func (p planner) isOlderThan(at int64, age time.Duration) bool {
	return at+p.Grace.Milliseconds() <= p.Clock.Cutoff(age)
}

// superseded returns the oldest records that a later one of their key has replaced.
func (p planner) superseded() (list []log.Obsolete) {
	for o := range p.Log.Superseded(p.Topic) {
		if len(list) == p.scaled(stepObsolete) || o.Since > p.Force && !p.isOlderThan(o.Time, Lag) {
			break
		}
		list = append(list, o)
	}
	return list
}

// tombstones returns the tombstones that may go. A tombstone must outlast the records that
// it deletes, or those would come back, and every consumer must have passed it.
func (p planner) tombstones() (list []log.Obsolete) {
	settled := p.Log.DedupedThrough(p.Topic)
	for o := range p.Log.Tombstones(p.Topic) {
		if len(list) == p.scaled(stepObsolete) || o.Since > settled || !p.isOlderThan(o.Time, p.Topic.TombstoneRetention) ||
			!p.passed(p.Log.PartitionHolding(p.Topic, o.Key()), o.Since) {
			break
		}
		list = append(list, o)
	}
	return list
}

// passed reports whether all of the topic's consumers are past a position.
func (p planner) passed(partition int, position api.Position) bool {
	return !slices.ContainsFunc(p.Readers, func(c *consumers.Consumer) bool { return !c.IsPast(p.Topic, partition, position) })
}

// isConsumed reports whether the topic has consumers, and all have processed a record.
func (p planner) isConsumed(rec *encoded.Record) bool {
	return len(p.Readers) > 0 && (p.Grace == 0 || p.isOlderThan(rec.Time, 0)) && p.passed(rec.Partition, rec.Position)
}

// expired returns the oldest records that the topic's retention no longer keeps.
func (p planner) expired() (prefix log.Prefix) {
	t := p.Topic
	if t.MaxAge == 0 && !t.UntilConsumed && (t.MaxBytes == 0 || t.Bytes <= t.MaxBytes) {
		return prefix
	}
	// Every consumer looks at every removed record, so more consumers mean smaller steps.
	limit := int64(p.scaled(max(stepRecords/max(len(p.Readers), 1), stepObsolete)))
	for rec := range p.Log.Each(log.Range{Topic: t, Through: p.Log.RemovableThrough(t)}) {
		expired := t.MaxAge > 0 && p.isOlderThan(rec.Time, t.MaxAge) ||
			t.MaxBytes > 0 && t.Bytes-prefix.Bytes > t.MaxBytes ||
			t.UntilConsumed && p.isConsumed(rec)
		if !expired || prefix.Records == limit || prefix.Bytes >= int64(p.scaled(stepBytes)) {
			break
		}
		prefix.Add(rec)
	}
	return prefix
}
