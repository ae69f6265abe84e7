package consumers

import (
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/log"
)

// IsQueue reports whether workers compete for the consumer's records.
func (c *Consumer) IsQueue() bool { return c.Key.Type == api.Queue }

// Ordered reports whether a queue allows only one record of each key in flight.
func (c *Consumer) Ordered() bool { return isTrue(c.Settings.OrderedByKey) }

// reconcileQueue puts each checkpoint just below the partition's oldest job.
func (c *Consumer) reconcileQueue(env *Env) {
	for i := range c.Slots {
		c.Slots[i].Checkpoint = c.Slots[i].Frontier
	}
	var topic log.TopicID
	var slots []Slot
	for _, g := range c.Jobs.Groups() {
		if !g.Redriven {
			if g.Topic != topic {
				topic, slots = g.Topic, c.SlotsOf(g.Topic)
			}
			slots[g.Partition].Checkpoint = min(slots[g.Partition].Checkpoint, g.First-1)
		}
	}
	for _, l := range c.Retries {
		if slots := c.SlotsOf(l.Topic); slots != nil && !l.Redriven {
			slots[l.Partition].Checkpoint = min(slots[l.Partition].Checkpoint, l.First-1)
		}
	}
	if c.LastError != "" && c.Jobs.Totals().Attempted == 0 && c.DeadLetters+len(c.Retries) == 0 {
		c.LastError = ""
	}
	if env.Uses(2) {
		if c.WakeAt = c.NextRetry(env.Now); len(c.Erasing) > 0 {
			c.WakeAt = max(env.Now, 1)
		}
		c.noteReady(env)
	}
}

// Waiting workers write nothing, so the replicated state does not list them. But a waiting
// worker takes a ready job at once, so a queue whose work has been ready for workerGrace is
// reported as having no worker.
const workerGrace = 3 * time.Second

// NoteActivity records that a worker or an operator has acted on a queue, which restarts
// workerGrace.
func (c *Consumer) NoteActivity(env *Env) {
	if c.IsQueue() && env.Uses(2) {
		c.LastActivity = env.Time
	}
}

func (c *Consumer) noteReady(env *Env) {
	if !c.HasReadyJob(env.Now) {
		c.ReadySince = 0
	} else if c.ReadySince == 0 || c.ReadySince > env.Time {
		c.ReadySince = env.Time
	}
	if c.LastActivity == 0 {
		c.NoteActivity(env)
	}
}

// countJobs fills in a queue's part of its report.
func (c *Consumer) countJobs(env *Env, counts *api.QueueCounts) {
	counts.DeadLetters = c.DeadLetters
	totals := c.Jobs.Totals()
	counts.InFlight, counts.Waiting = totals.InFlight, totals.Jobs-totals.InFlight
	fresh := totals.Jobs - totals.Redriven
	for _, l := range c.Retries {
		counts.Waiting += int(l.Jobs)
	}
	if !c.Delivering(env) {
		return
	}

	var unseen int64 // the time of the first record that is not a job yet
	for rec := range env.Scan(false, c.Ranges(env, func(p SlotRef) log.Window { return log.Window{After: p.Frontier, Through: log.End} })...) {
		unseen = rec.Time
		break
	}
	// A time in the future comes from a clock that has since been corrected.
	recent := func(at int64) bool { return at <= env.Time && env.Time-at < workerGrace.Milliseconds() }
	overdue := func(since int64) bool { return since != 0 && !recent(since) }
	ready := c.HasReadyJob(env.Now)
	switch limit := c.Settings.MaxInFlight; {
	case counts.InFlight >= limit && (ready || unseen != 0), !env.Uses(2) && fresh >= limit && !ready && unseen != 0:
		counts.Stalled = api.StallMaxInFlight
	case env.Uses(2) && counts.InFlight == 0 && !recent(c.LastActivity) && (overdue(unseen) || overdue(c.ReadySince)):
		counts.Stalled = api.StallNoWorker
	}
}
