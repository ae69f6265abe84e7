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

// A poll is a command, [Consumer.Poll], and then a read, [Consumer.Page]. While
// it waits for records, the command is repeated as a renewal: in time to keep the
// instance alive, and whenever the page says that something must be logged first.

// hand is what an instance says that it is still working on.
type hand struct {
	bySlot map[int]command.HeldLease
	// inLane has the slots of bySlot, and the others of their lanes.
	inLane map[int]bool
	// working says that some of it is not committed, and stale that some of it is
	// under a lease that is lost.
	working, stale bool
}

func (c *Consumer) hand(env *Env, in *partitions.Instance, held []command.HeldLease) (hand, *api.Error) {
	h := hand{bySlot: map[int]command.HeldLease{}}
	for _, item := range held {
		t, err := env.Open(LeaseToken, item.Lease)
		if err != nil {
			return h, err
		}
		if !c.Holds(t) || c.Group.Leases[t.Index].Owner != in.ID {
			h.stale = true
			continue
		}
		if err := env.CheckPosition("held.after", item.After); err != nil {
			return h, err
		}
		if working := item.After > c.Slots[t.Index].Checkpoint; working || item.Busy {
			h.bySlot[int(t.Index)], h.working = item, h.working || working
		}
	}
	h.inLane = c.lanesWith(env, func(p Part) bool {
		_, held := h.bySlot[p.Index]
		return held
	})
	return h, nil
}

// mustRelease reports whether a poll gives a slot's lease back.
func (h hand) mustRelease(in *partitions.Instance, slot int, l *partitions.Lease) bool {
	return l.Owner == in.ID && l.Revoking() && !h.inLane[slot] && (!l.Whole || len(h.bySlot) == 0)
}

// Poll joins or renews an instance, and returns the number of the poll. A renewal
// has that number in Renews. The result is 0 for a poll that a later one has overtaken,
// which changes nothing.
func (c *Consumer) Poll(env *Env, req *command.Poll) (uint64, *api.Error) {
	if err := c.CheckVersion(req.Version); err != nil {
		return 0, err
	}
	in := c.Group.Named(req.Instance)
	if req.Renews != 0 && (in == nil || in.Poll != req.Renews) || req.Renews == 0 && c.late(in, req) {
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
	h, err := c.hand(env, in, req.Held)
	if err != nil {
		return 0, err
	}
	if req.Renews == 0 {
		in.Store = req.Store
		in.Poll, in.Sequence, in.Version, in.Host = env.Serial(), req.Sequence, req.Version, cmp.Or(req.Host, in.Host)
		in.TTL, in.Limit = cmp.Or(req.LeaseTTL, c.Settings.LeaseTTL), cmp.Or(req.Limit, validate.DefaultPageRecords)
	}
	c.heardFrom(env, in)
	if !h.working && !h.stale {
		in.Barrier = c.Barrier
	}
	for i := range c.Group.Leases {
		if l := &c.Group.Leases[i]; h.mustRelease(in, i, l) {
			l.Release()
		}
	}

	c.Settle(env)
	for i := range c.Group.Leases {
		if l := &c.Group.Leases[i]; l.Owner == in.ID {
			l.Seen = true
		}
	}
	if !h.working {
		in.Trial = partitions.Trial{}
		if plan := c.plan(env, in, h); plan.careful {
			in.Trial = c.read(env, in, plan, log.Size{}).trial
		}
	}
	return in.Poll, nil
}

// late lets a poll with the latest number through, since that is a retry.
func (c *Consumer) late(in *partitions.Instance, req *command.Poll) bool {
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
	// Unlogged says that the poll must be renewed before the page may be sent.
	Unlogged bool

	trial partitions.Trial
}

// Page returns what an instance's poll would answer now.
func (c *Consumer) Page(env *Env, in *partitions.Instance, req *command.Poll) *Page {
	h, _ := c.hand(env, in, req.Held) // The poll's command has checked it.
	unlogged := in.Barrier != c.Barrier && !h.working && !h.stale
	for i := range c.Group.Leases {
		l := &c.Group.Leases[i]
		unlogged = unlogged || l.Owner == in.ID && !l.Seen || h.mustRelease(in, i, l)
	}
	if unlogged {
		return &Page{Unlogged: true}
	}
	page := c.read(env, in, c.plan(env, in, h), log.Size{Records: req.Limit, Bytes: req.MaxBytes})
	c.listUnemitted(env, &page.PollReply)
	page.Unlogged = page.trial.Position != 0 && page.trial != in.Trial
	return page
}

func (c *Consumer) read(env *Env, in *partitions.Instance, pl plan, size log.Size) *Page {
	if pl.careful {
		size.Records = 1
	}
	first := map[string]int{} // each topic's first slot
	for p := range c.Parts(env) {
		if p.Partition == 0 {
			first[p.Source.Name] = p.Index
		}
	}
	seen := make([]api.Position, len(c.Slots))
	var topic string
	var base int
	found := env.Page(c.Ranges(env, func(p Part) log.Window { return pl.windows[p.Index] }), false, size, func(rec *encoded.Record) bool {
		if rec.Topic != topic {
			topic, base = rec.Topic, first[rec.Topic]
		}
		seen[base+rec.Partition] = rec.Position
		return c.Slots[base+rec.Partition].Skips.has(rec.Position)
	})

	page := &Page{Bytes: found.Bytes, Full: !found.Complete || pl.careful && found.Records.Len() > 0}
	page.Records, page.Head, page.Lineage = found.Records, env.Head, env.Lineage
	page.Assignment = c.assignment(env, in, func(p Part, l *api.Lease) {
		w := pl.windows[p.Index]
		l.From, l.To = w.After, max(w.After, seen[p.Index])
		if found.Complete {
			l.To = max(l.To, min(w.Through, p.Last()))
		}
		page.Advances = page.Advances || l.To > l.From
		page.Suspect = page.Suspect || l.From < min(l.To, p.Suspect)
	})
	if pl.careful {
		for rec := range found.Records.All() {
			page.trial = partitions.Trial{Epoch: c.Group.Leases[first[rec.Topic]+rec.Partition].Epoch, Position: rec.Position}
		}
	}
	return page
}
