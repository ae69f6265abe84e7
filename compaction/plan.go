// Package compaction decides what a topic no longer needs: a read model's
// superseded records and old tombstones, and an events topic's oldest records
// under its retention. It is not for use outside logd.
//
// The work comes in bounded steps. [Planner.Next] plans one from replicated state alone.
// The leader calls it to see whether to propose a step, and every replica calls it
// again when it applies that command, so all remove the same records.
package compaction

import (
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/log"
)

// Lag is how long a superseded record stays, so that reads at a fixed head, and
// with them transactions, seldom have to run again.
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

// Step is one bounded piece of work on a topic.
type Step struct {
	Obsolete []log.Obsolete
	Prefix   log.Prefix
	// Sweep is an amount of work. It goes on beside removal, or a topic under
	// steady load would never have its indexes cleared.
	Sweep int
}

// Removes reports whether the step begins with work that was there at a position.
func (s Step) Removes(through api.Position) bool {
	return s.Obsolete != nil && s.Obsolete[0].Since <= through || s.Prefix.Records > 0 && s.Prefix.Through <= through
}

// Apply does the work. The topic's consumers must have been told of Prefix.
// It reports whether it finished a sweep.
func (s Step) Apply(w *log.Writer, topic log.TopicID) (swept bool) {
	if s.Obsolete != nil {
		w.RemoveObsolete(topic, s.Obsolete)
	}
	if s.Prefix.Records > 0 {
		w.RemovePrefix(topic, s.Prefix)
	}
	return s.Sweep > 0 && w.Sweep(topic, s.Sweep)
}

// Planner is what a step depends on.
type Planner struct {
	Log   *log.Reader
	Topic *log.Topic
	// Readers are the consumers that name the topic.
	Readers []*consumers.Consumer
	// Clock tells the age of records.
	Clock *log.Timeline
	// Force, if not 0, waives [Lag] for what was superseded through that position,
	// and clears the indexes of whatever has been removed.
	Force api.Position
	// Scale multiplies the size of the step. At 0 it is a single record, which is
	// enough to tell whether one is due.
	Scale int
}

// ScaleFor returns the scale at which steps outrun a topic that gained records
// during the last one. Under light load they stay small.
func ScaleFor(records int64) int { return int(min(1+2*records/stepObsolete, maxScale)) }

func (p Planner) scaled(n int) int { return max(n*p.Scale, 1) }

// Removes reports whether anything could ever be due on a topic.
func Removes(t *log.Topic) bool {
	return t.IsReadModel() || t.MaxAge > 0 || t.MaxBytes > 0 || t.UntilConsumed || t.RemovedThrough != 0
}

// Next returns the step that is due, if there is one.
func (p Planner) Next() (Step, bool) {
	var s Step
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
	return s, removes || s.Sweep > 0
}

func (p Planner) olderThan(at int64, age time.Duration) bool {
	return at <= p.Clock.Cutoff(age)
}

func (p Planner) superseded() (list []log.Obsolete) {
	for o := range p.Log.Superseded(p.Topic) {
		if len(list) == p.scaled(stepObsolete) || o.Since > p.Force && !p.olderThan(o.Time, Lag) {
			break
		}
		list = append(list, o)
	}
	return list
}

// tombstones go after the states that they supersede, or those would come back.
func (p Planner) tombstones() (list []log.Obsolete) {
	settled := p.Log.DedupedThrough(p.Topic)
	for o := range p.Log.Tombstones(p.Topic) {
		if len(list) == p.scaled(stepObsolete) || o.Since > settled || !p.olderThan(o.Time, p.Topic.TombstoneRetention) ||
			!p.passed(o.Partition(p.Topic), o.Since) {
			break
		}
		list = append(list, o)
	}
	return list
}

func (p Planner) passed(partition int, position api.Position) bool {
	return !slices.ContainsFunc(p.Readers, func(c *consumers.Consumer) bool { return !c.IsPast(p.Topic, partition, position) })
}

func (p Planner) expired() (prefix log.Prefix) {
	t := p.Topic
	if t.MaxAge == 0 && !t.UntilConsumed && (t.MaxBytes == 0 || t.Bytes <= t.MaxBytes) {
		return prefix
	}
	// Each consumer looks at each record that goes.
	limit := int64(p.scaled(max(stepRecords/max(len(p.Readers), 1), stepObsolete)))
	for rec := range p.Log.Each(log.Range{Topic: t, Through: log.End}) {
		expired := t.MaxAge > 0 && p.olderThan(rec.Time, t.MaxAge) ||
			t.MaxBytes > 0 && t.Bytes-prefix.Bytes > t.MaxBytes ||
			t.UntilConsumed && len(p.Readers) > 0 && p.passed(rec.Partition, rec.Position)
		if !expired || prefix.Records == limit || prefix.Bytes >= int64(p.scaled(stepBytes)) {
			break
		}
		prefix.Add(rec)
	}
	return prefix
}
