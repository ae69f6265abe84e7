package runner

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

type pollResult struct {
	reply *wire.PollReply
	err   error
}

// poll keeps one poll open until ctx ends or the cluster refuses for good.
//
// A poll that has gone stale is not cancelled, which would cost its connection.
// The next one ends it, and its reply is dropped.
func (in *instance) poll(ctx context.Context, standing *Standing) error {
	abandon := func() {}
	backlog := false // whether the last page was full
	for ctx.Err() == nil {
		if in.stuck() {
			abandon()
			rpc.Sleep(ctx, in.LeaseTTL/3)
			continue
		}
		req, fed := in.nextPoll()
		result := make(chan pollResult, 1)
		pollCtx, cancel := context.WithCancel(ctx)
		abandon = cancel
		in.polls.Go(func() {
			defer cancel()
			reply, err := wire.Poll.Call(pollCtx, in.Conn, req)
			result <- pollResult{reply, err}
		})
		r, answered := in.await(ctx, result, backlog && fed)
		if !answered {
			continue
		}
		var err error
		switch {
		case in.judgeStore(req, r.err):
			rpc.Sleep(ctx, in.LeaseTTL/10)
		case r.err != nil:
			if IsOwnershipLost(r.err) {
				in.mu.Lock()
				in.observe(&wire.Assignment{}, in.replies)
				in.mu.Unlock()
			}
			err = standing.Refused(ctx, r.err)
		case !standing.Answered():
			err = standing.Declare(ctx)
		case ctx.Err() == nil:
			backlog = r.reply.Records.Len() >= req.Limit
			// Until a lane or the reset hook ends, each poll would only say the same.
			if heldUp := in.accept(r.reply); heldUp || r.reply.Clear {
				pause, cancel := context.WithTimeout(ctx, in.LeaseTTL/3)
				in.await(pause, nil, false)
				cancel()
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// await returns the open poll's result, unless a new poll should replace it.
func (in *instance) await(ctx context.Context, result chan pollResult, promising bool) (r pollResult, answered bool) {
	var grace <-chan time.Time
	for room := in.room; ; room, grace = nil, time.After(pollGrace) {
		select {
		case r = <-result:
			return r, true
		case <-room:
			if promising {
				continue
			}
		case <-grace:
		case <-in.stale:
		case <-ctx.Done():
		}
		return r, false
	}
}

// nextPoll also reports whether it asks for a lane that got records last time.
func (in *instance) nextPoll() (req *wire.PollRequest, fed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.void = false
	for _, c := range []chan struct{}{in.stale, in.room} {
		select {
		case <-c:
		default:
		}
	}
	req = &wire.PollRequest{
		ConsumerKey: in.key, Instance: in.Instance, Host: in.Host, Version: in.Declaration.Version,
		LeaseTTL: in.LeaseTTL, Sequence: in.sequence.Add(1), Wait: pollWait, Store: in.store.id,
	}
	if in.curious {
		req.Wait = 0
	}
	hungry := 0
	for token, l := range in.lanes {
		l.busy = l.active && (l.full() || l.stopping.Load())
		if !l.busy && token == l.leases[0].Token {
			hungry += l.width()
			fed = fed || l.fed
		}
		if l.active {
			req.Held = append(req.Held, wire.Held{Lease: token, After: l.leases[l.index[token]].To, Busy: l.busy})
		}
	}
	// A pause or a reset hook also waits for handlers that have lost their leases.
	for l := range in.running {
		for _, lease := range l.leases {
			if now := in.lanes[lease.Token]; now == nil || !now.active {
				req.Held = append(req.Held, wire.Held{Lease: lease.Token, Busy: true})
			}
		}
	}
	req.Limit = min(max(hungry, 1)*in.PageSize, api.MaxPageRecords)
	return req, fed
}

// accept sorts a reply into the lanes, and reports whether some of it had to be
// dropped, because the leases are being grouped anew or the reset hook has not ended.
func (in *instance) accept(reply *wire.PollReply) (heldUp bool) {
	shares := sortByLane(reply)
	notify(in.joined)

	in.mu.Lock()
	defer in.mu.Unlock()
	if in.void {
		return false
	}
	in.replies++
	// Suspects must not share a page with later records, one of which may be the killer.
	in.filling = reply.Records.Len() == api.MaxPageRecords && !reply.Suspect
	// While lanes wait to be filled, they must hear at once that nothing more is coming.
	in.curious, in.stamp = in.filling, reply.Stamp
	for l := range in.running {
		notify(l.stirred)
	}
	// A poll that its own retry overtook has no leases, though none is lost.
	if len(reply.Leases) > 0 {
		in.observe(&reply.Assignment, in.replies)
	}
	if reply.Clear && in.clearing == nil {
		in.clear(reply.History, reply.Generation)
	}
	heldUp = in.clearing != nil
	for _, s := range shares {
		heldUp = in.feed(reply, s.leases, s.records) || heldUp
	}
	return heldUp
}

// share is one lane's part of a reply.
type share struct {
	leases  []api.Lease
	records []Record
}

// sortByLane returns the share of each lane that a reply has leases of.
func sortByLane(reply *wire.PollReply) []*share {
	lanes := reply.Lanes
	if reply.Distribution == api.SingleOwner {
		lanes = 1 // A node of format 1 does not say so.
	}
	var shares []*share
	byLane, byLease := map[int]*share{}, make([]*share, len(reply.Leases))
	for i, l := range reply.Leases {
		lane := i
		if lanes > 0 {
			lane = l.Partition % lanes
		}
		if byLane[lane] == nil {
			byLane[lane] = new(share)
			shares = append(shares, byLane[lane])
		}
		byLease[i] = byLane[lane]
		byLease[i].leases = append(byLease[i].leases, l)
	}
	for record, i := range Records(reply) {
		s := byLease[i]
		if s.records == nil {
			s.records = make([]Record, 0, min(reply.Records.Len(), reply.Records.Len()*5/4/len(shares)))
		}
		s.records = append(s.records, record)
	}
	return shares
}

// Records yields a reply's records, each with the index of its lease.
func Records(reply *wire.PollReply) iter.Seq2[Record, int] {
	return func(yield func(Record, int) bool) {
		index := make(map[Partition]int, len(reply.Leases))
		for i, l := range reply.Leases {
			index[Partition{l.Topic, l.Partition}] = i
		}
		for r := range reply.Records.All() {
			i, ok := index[Partition{r.Topic, r.Partition}]
			if !ok {
				continue
			}
			lease := &reply.Leases[i]
			record := Record{
				Record: *r, History: historyOf(reply.History, reply.Lineage, r.Position), Lease: lease.Token, Epoch: lease.Epoch,
				Attempt: 1, Replay: r.Position <= lease.DeliveredThrough,
			}
			if _, first := slices.BinarySearch(reply.NeverApplied, r.Position); first {
				record.Replay = false
			}
			if r.Position == lease.Failed {
				record.Attempt += lease.Attempts
			}
			if !yield(record, i) {
				return
			}
		}
	}
}

// historyOf returns the history in which a position was written.
func historyOf(current string, lineage []wire.Ancestor, p api.Position) string {
	for _, a := range lineage {
		if p <= a.Through {
			return a.History
		}
	}
	return current
}

// feed gives one lane its part of a reply. The caller holds in.mu.
func (in *instance) feed(reply *wire.PollReply, leases []api.Lease, records []Record) (regrouping bool) {
	l := in.lanes[leases[0].Token]
	if l == nil || !slices.EqualFunc(l.leases, leases, func(a, b api.Lease) bool { return a.Token == b.Token }) {
		// The leases may be grouped anew, as when the distribution changes. A lane that
		// is at work on one of them finishes first.
		for _, lease := range leases {
			if old := in.lanes[lease.Token]; old != nil && old.active {
				old.stop()
				regrouping = true
			} else if old != nil {
				old.lose()
			}
		}
		if regrouping {
			return true
		}
		l = in.newLane(reply, leases)
	}
	idle := reply.State == api.Paused || reply.State == api.Halted || in.clearing != nil
	if !idle && !slices.ContainsFunc(leases, func(l api.Lease) bool { return l.Revoking }) {
		l.add(leases, records)
	}
	return false
}
