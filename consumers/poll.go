package consumers

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

// A poll is a command, [Consumer.Poll], followed by a read, [Consumer.Page]. While the poll
// waits for records, the node repeats the command as a renewal: often enough to keep the
// instance alive, and whenever the page sets NeedsRenewal.

// inFlightWork is what a polling instance says that it is still processing.
type inFlightWork struct {
	bySlot map[int]command.HeldLease
	// inLane holds the slots in bySlot, and the other slots of their lanes.
	inLane map[int]bool
	// uncommitted says that some of the work is beyond its checkpoint. stale says that some is
	// under a lost lease.
	uncommitted, stale bool
}

func (c *Consumer) inFlightWork(env *Env, in *partitions.Instance, held []command.HeldLease) (inFlightWork, *api.Error) {
	work := inFlightWork{bySlot: map[int]command.HeldLease{}}
	for _, item := range held {
		t, err := env.DecodeToken(LeaseToken, item.Lease)
		if err != nil {
			return work, err
		}
		if !c.Holds(t) || c.Group.Leases[t.Index].Owner != in.ID {
			work.stale = true
			continue
		}
		if err := env.CheckPosition("held.after", item.After); err != nil {
			return work, err
		}
		if uncommitted := item.After > c.Slots[t.Index].Checkpoint; uncommitted || item.Busy {
			work.bySlot[int(t.Index)], work.uncommitted = item, work.uncommitted || uncommitted
		}
	}
	work.inLane = c.lanesWith(env, func(p SlotRef) bool {
		_, held := work.bySlot[p.Index]
		return held
	})
	return work, nil
}

// mustRelease reports whether a poll gives a slot's lease back.
func (work inFlightWork) mustRelease(in *partitions.Instance, slot int, l *partitions.Lease) bool {
	return l.Owner == in.ID && l.Revoking() && !work.inLane[slot] && (!l.SingleOwner || len(work.bySlot) == 0)
}

// Poll joins or renews an instance, and returns the poll's number. A renewal passes that number
// in Renews. If a later poll has overtaken this one, Poll changes nothing and returns 0.
func (c *Consumer) Poll(env *Env, req *command.Poll) (uint64, *api.Error) {
	if err := c.CheckVersion(req.Version); err != nil {
		return 0, err
	}
	in := c.Group.Named(req.Instance)
	if req.Renews != 0 && (in == nil || in.Poll != req.Renews) || req.Renews == 0 && c.isOvertaken(in, req) {
		return 0, nil
	}
	if err := c.checkStore(in, req.Store); err != nil {
		return 0, err
	}
	if in == nil {
		if len(c.Group.Instances) >= maxInstances {
			return 0, validate.TooLarge("instance", maxInstances+1, maxInstances, "instances of a consumer")
		}
		in = c.Group.Join(partitions.InstanceID(env.Serial()), req.Instance)
	}
	work, err := c.inFlightWork(env, in, req.Held)
	if err != nil {
		return 0, err
	}
	if req.Renews == 0 {
		in.Store = req.Store
		in.Poll, in.Sequence, in.Version, in.Host = env.Serial(), req.Sequence, req.Version, cmp.Or(req.Host, in.Host)
		in.TTL, in.Limit = cmp.Or(req.LeaseTTL, c.Settings.LeaseTTL), cmp.Or(req.Limit, validate.DefaultPageRecords)
	}
	c.noteProgress(env, in)
	if !work.uncommitted && !work.stale {
		in.Barrier = c.Barrier
	}
	for i := range c.Group.Leases {
		if l := &c.Group.Leases[i]; work.mustRelease(in, i, l) {
			l.Release()
		}
	}

	c.Reconcile(env)
	for i := range c.Group.Leases {
		if l := &c.Group.Leases[i]; l.Owner == in.ID {
			l.Seen = true
		}
	}
	if !work.uncommitted {
		in.Isolated = partitions.IsolatedRecord{}
		if plan := c.planPage(env, in, work); plan.oneAtATime {
			in.Isolated = c.readPage(env, in, plan, log.PageLimit{}).isolated
		}
	}
	return in.Poll, nil
}

// isOvertaken reports whether the instance has polled again or left since it sent req. A poll
// that repeats the latest sequence number is a retry, and is allowed.
func (c *Consumer) isOvertaken(in *partitions.Instance, req *command.Poll) bool {
	if req.Sequence == 0 {
		return false
	}
	if in != nil {
		return req.Sequence < in.Sequence
	}
	return slices.ContainsFunc(c.Departed, func(d Departure) bool { return d.Instance == req.Instance && req.Sequence <= d.Sequence })
}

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

	isolated partitions.IsolatedRecord
}

// Page returns what an instance's poll would answer now.
func (c *Consumer) Page(env *Env, in *partitions.Instance, req *command.Poll) *Page {
	work, _ := c.inFlightWork(env, in, req.Held) // The poll's command has checked it.
	needsRenewal := in.Barrier != c.Barrier && !work.uncommitted && !work.stale
	for i := range c.Group.Leases {
		l := &c.Group.Leases[i]
		needsRenewal = needsRenewal || l.Owner == in.ID && !l.Seen || work.mustRelease(in, i, l)
	}
	if needsRenewal {
		return &Page{NeedsRenewal: true}
	}
	page := c.readPage(env, in, c.planPage(env, in, work), log.PageLimit{Records: req.Limit, Bytes: req.MaxBytes})
	c.listUnemitted(env, &page.PollReply)
	page.NeedsRenewal = page.isolated.Position != 0 && page.isolated != in.Isolated
	return page
}

func (c *Consumer) readPage(env *Env, in *partitions.Instance, pl pagePlan, size log.PageLimit) *Page {
	if pl.oneAtATime {
		size.Records = 1
	}
	first := map[string]int{} // each topic's first slot
	for p := range c.SlotRefs(env) {
		if p.Partition == 0 {
			first[p.Source.Name] = p.Index
		}
	}
	seen := make([]api.Position, len(c.Slots))
	var topic string
	var base int
	found := env.Page(c.Ranges(env, func(p SlotRef) log.Window { return pl.windows[p.Index] }), false, size, func(rec *encoded.Record) bool {
		if rec.Topic != topic {
			topic, base = rec.Topic, first[rec.Topic]
		}
		seen[base+rec.Partition] = rec.Position
		return c.Slots[base+rec.Partition].Skips.has(rec.Position)
	})

	page := &Page{Bytes: found.Bytes, Full: !found.Complete || pl.oneAtATime && found.Records.Len() > 0}
	page.Records, page.Head, page.Lineage = found.Records, env.Head, env.Lineage
	page.Assignment = c.assignment(env, in, func(p SlotRef, l *api.Lease) {
		w := pl.windows[p.Index]
		l.From, l.To = w.After, max(w.After, seen[p.Index])
		if found.Complete {
			l.To = max(l.To, min(w.Through, p.Last()))
		}
		page.Advances = page.Advances || l.To > l.From
		page.Suspect = page.Suspect || l.From < min(l.To, p.SuspectThrough)
	})
	if pl.oneAtATime {
		for rec := range found.Records.All() {
			page.isolated = partitions.IsolatedRecord{Epoch: c.Group.Leases[first[rec.Topic]+rec.Partition].Epoch, Position: rec.Position}
		}
	}
	return page
}
