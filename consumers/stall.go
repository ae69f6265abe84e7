package consumers

import (
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/log"
)

// Workers that wait write nothing, so the state does not know them. A queue is without
// one when work has lain ready for workerGrace, since a waiting worker takes it at once.
const workerGrace = 3 * time.Second

// Touch notes that a worker or an operator has acted on a queue, which starts the grace again.
func (c *Consumer) Touch(env *Env) {
	if c.IsQueue() && env.Uses(2) {
		c.Touched = env.Time
	}
}

func (c *Consumer) hasReadyJob(env *Env) bool {
	return slices.ContainsFunc(c.Jobs, func(j Job) bool { return j.Receipt == 0 && j.Due == 0 }) ||
		slices.ContainsFunc(c.Retries, func(l RetryList) bool { return l.Next.Due.Due(env.Now) || l.NextSuspect.Due.Due(env.Now) })
}

func (c *Consumer) noteReady(env *Env) {
	if !c.hasReadyJob(env) {
		c.ReadySince = 0
	} else if c.ReadySince == 0 || c.ReadySince > env.Time {
		c.ReadySince = env.Time
	}
	if c.Touched == 0 {
		c.Touch(env)
	}
}

// countJobs fills in a queue's part of its report.
func (c *Consumer) countJobs(env *Env, counts *api.QueueCounts) {
	counts.DeadLetters = c.DeadLetters
	fresh := 0
	for _, j := range c.Jobs {
		if j.Receipt != 0 {
			counts.InFlight++
		} else {
			counts.Waiting++
		}
		if !j.Redriven {
			fresh++
		}
	}
	for _, l := range c.Retries {
		counts.Waiting += int(l.Jobs)
	}
	if !c.Delivering(env) {
		return
	}

	var unseen int64 // the time of the first record that has yet to become a job
	for rec := range env.Scan(false, c.Ranges(env, func(p Part) log.Window { return log.Window{After: p.Frontier, Through: log.End} })...) {
		unseen = rec.Time
		break
	}
	// A time ahead of the clock comes from one that has been corrected since.
	recent := func(at int64) bool { return at <= env.Time && env.Time-at < workerGrace.Milliseconds() }
	overdue := func(since int64) bool { return since != 0 && !recent(since) }
	ready := c.hasReadyJob(env)
	switch limit := c.Settings.MaxInFlight; {
	case counts.InFlight >= limit && (ready || unseen != 0), !env.Uses(2) && fresh >= limit && !ready && unseen != 0:
		counts.Stalled = api.StallMaxInFlight
	case env.Uses(2) && counts.InFlight == 0 && !recent(c.Touched) && (overdue(unseen) || overdue(c.ReadySince)):
		counts.Stalled = api.StallNoWorker
	}
}
