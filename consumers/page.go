package consumers

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/log"
)

// Page is the answer to a poll.
type Page struct {
	reads.PollReply
	// Bytes is the size of the records. Full says that more are ready.
	Bytes int
	Full  bool
	// Advances says that committing the page would move a checkpoint.
	Advances bool
	// NeedsRenewal says that the page depends on a state change, so the poll must be renewed
	// before the page is sent.
	NeedsRenewal bool

	isolated IsolatedRecord
}

// Page returns what an instance's poll would answer now.
func (c *Consumer) Page(env *Env, in *Instance, req *command.Poll) *Page {
	work, _ := c.inFlightWork(env, in, req.Held) // The poll's command has checked it.
	if c.leaseEffect(in, work) != OnlyRenews {
		return &Page{NeedsRenewal: true}
	}
	page := c.readPage(env, in, c.planPage(env, in, work), log.PageLimit{Records: req.Limit, Bytes: req.MaxBytes})
	c.listUnemitted(env, &page.PollReply)
	page.NeedsRenewal = page.isolated.Position != 0 && page.isolated != in.Isolated
	return page
}

// EmptyPage returns an answer to a poll that has the instance's leases, and no records.
func (c *Consumer) EmptyPage(env *Env, in *Instance, req *command.Poll) *Page {
	work, _ := c.inFlightWork(env, in, req.Held)
	plan := c.planPage(env, in, work)
	for i := range plan.windows {
		plan.windows[i].Through = 0
	}
	return c.readPage(env, in, pagePlan{windows: plan.windows}, log.PageLimit{})
}

func (c *Consumer) readPage(env *Env, in *Instance, plan pagePlan, size log.PageLimit) *Page {
	if plan.oneAtATime {
		size.Records = 1
	}
	first := map[string]int{} // each topic's first slot
	slots := 0
	for _, s := range c.Sources {
		first[s.Name], slots = slots, slots+s.Partitions
	}
	seen := make([]api.Position, len(c.Slots))
	var topic string
	var base int
	found := env.Page(c.Ranges(env, func(p SlotRef) log.Window { return plan.windows[p.Index] }), false, size, func(rec *encoded.Record) bool {
		if rec.Topic != topic {
			topic, base = rec.Topic, first[rec.Topic]
		}
		seen[base+rec.Partition] = rec.Position
		return c.Slots[base+rec.Partition].Skips.has(rec.Position)
	})

	page := &Page{Bytes: found.Bytes, Full: !found.Complete || plan.oneAtATime && found.Records.Len() > 0}
	page.Records, page.Head, page.Lineage = found.Records, env.Head, env.Lineage
	page.Assignment = c.assignment(env, in, func(p SlotRef, l *api.Lease) {
		w := plan.windows[p.Index]
		l.From, l.To = w.After, max(w.After, seen[p.Index])
		if found.Complete {
			l.To = max(l.To, min(w.Through, p.Last()))
		} else if len(c.Settings.Types) > 0 && env.TypesIndexed { // The scan may have skipped the partition's records unseen.
			l.To = max(l.To, min(w.Through, p.Last(), found.Last))
		}
		page.Advances = page.Advances || l.To > l.From
		page.Suspect = page.Suspect || l.From < min(l.To, p.SuspectThrough)
	})
	if plan.oneAtATime {
		for rec := range found.Records.All() {
			page.isolated = IsolatedRecord{Epoch: c.Leases[first[rec.Topic]+rec.Partition].Epoch, Position: rec.Position}
		}
	}
	return page
}

// pagePlan is the positions that an instance's next page may cover.
type pagePlan struct {
	windows []log.Window // by slot
	// oneAtATime limits the page to one suspect record.
	oneAtATime bool
}

// lanePlan is how far a lane may be read.
type lanePlan struct {
	// through is the earliest position at which one of its slots must stop, for a failure or a
	// skip.
	through api.Position
	// closed says that this poll may not read one of its slots.
	closed bool
	// suspect is the last position that is delivered one at a time, or 0.
	suspect api.Position
}

func (c *Consumer) planPage(env *Env, in *Instance, work inFlightWork) pagePlan {
	n, delivering := c.lanes(env), c.Delivering(env)
	kept := func(p SlotRef) bool { return p.Lease.Owner == in.ID && !p.Lease.Revoking() }
	byLane := slices.Repeat([]lanePlan{{through: c.readLimit()}}, len(c.Slots))
	for p := range c.SlotRefs(env) {
		if l := &byLane[n.of(p)]; p.Lease.Owner != in.ID {
			l.closed = true
		} else {
			l.through, l.closed = min(l.through, p.readableThrough()), l.closed || !delivering || !kept(p) || work.bySlot[p.Index].Busy
		}
	}

	plan := pagePlan{windows: make([]log.Window, len(c.Slots))}
	for p := range c.SlotRefs(env) {
		if !kept(p) || !p.Isolating {
			continue
		}
		l := &byLane[n.of(p)]
		through := l.through // Suspects that wait behind a failure must not hold up other lanes.
		if c.singleOwner() {
			through = p.readableThrough()
		}
		if p.Checkpoint < through {
			l.suspect = max(l.suspect, p.SuspectThrough)
			plan.oneAtATime = plan.oneAtATime || p.SuspectThrough != 0
		}
	}

	for p := range c.SlotRefs(env) {
		if p.Lease.Owner != in.ID {
			continue
		}
		w, l := &plan.windows[p.Index], byLane[n.of(p)]
		w.After = max(p.Checkpoint, work.bySlot[p.Index].After)
		switch {
		case l.closed:
		case !plan.oneAtATime:
			w.Through = l.through
		case !work.uncommitted: // With other work in flight, any record could be the cause of a crash.
			w.Through = min(l.through, l.suspect)
		}
	}
	return plan
}

// readableThrough returns the last position that a page may cover.
func (s *Slot) readableThrough() api.Position {
	switch f, end := s.Failure, s.pendingResetAt(); {
	case f.Position == 0:
		skip, _ := s.Skips.first()
		return min(cmp.Or(skip, end), end)
	case f.RetryAt != 0 || f.Poison:
		return min(f.Position-1, end)
	default:
		return min(f.Position, end)
	}
}
