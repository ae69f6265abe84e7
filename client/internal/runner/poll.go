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

// pollLoop keeps one poll open until ctx ends or a poll fails in a way that no retry can fix.
//
// A stale poll is not cancelled, since that would close its connection. The next poll makes
// the coordinator answer it, and that reply is ignored.
func (in *instance) pollLoop(ctx context.Context) error {
	cancelPoll := func() {}
	backlog := false // whether the last reply reached its limit
	for ctx.Err() == nil {
		if in.isStuck() {
			cancelPoll() // An open poll would keep renewing the leases.
			rpc.Sleep(ctx, in.LeaseTTL/3)
			continue
		}
		req, hadRecords := in.nextPoll()
		result := make(chan pollResult, 1)
		pollCtx, cancel := context.WithCancel(ctx)
		cancelPoll = cancel
		in.work.Go(func() {
			defer cancel()
			reply, err := in.Poll(pollCtx, req)
			result <- pollResult{reply, err}
		})
		r, answered := in.awaitPoll(ctx, result, backlog && hadRecords)
		if !answered {
			continue
		}
		var err error
		switch {
		case in.noteStoreCheck(req, r.err):
			rpc.Sleep(ctx, in.LeaseTTL/10)
		case r.err != nil:
			if IsOwnershipLost(r.err) {
				in.mu.Lock()
				in.loseAllLeases()
				in.mu.Unlock()
			}
			err = in.backOff(ctx, r.err)
		case !in.declared:
			in.resetBackoff()
			err = in.declareWithRetry(ctx)
		case ctx.Err() == nil:
			in.resetBackoff()
			backlog = r.reply.Records.Len() >= req.Limit
			// Until a lane or the reset hook ends, every poll would bring the same reply.
			if blocked := in.dispatch(r.reply); blocked || r.reply.Clear {
				pause, cancel := context.WithTimeout(ctx, in.LeaseTTL/3)
				in.awaitPoll(pause, nil, false)
				cancel()
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitPoll returns the open poll's result, or false if a new poll should replace it. When
// a busy lane gets room, a poll that is expected to bring records has pollGrace to do so.
func (in *instance) awaitPoll(ctx context.Context, result chan pollResult, expectRecords bool) (r pollResult, answered bool) {
	var grace <-chan time.Time
	for room := in.laneHasRoom; ; room, grace = nil, time.After(pollGrace) {
		select {
		case r = <-result:
			return r, true
		case <-room:
			if expectRecords {
				continue
			}
		case <-grace:
		case <-in.pollStale:
		case <-ctx.Done():
		}
		return r, false
	}
}

// nextPoll builds a poll from the state of the lanes. It also reports whether the poll asks
// for a lane that got records the last time.
func (in *instance) nextPoll() (req *wire.PollRequest, hadRecords bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.discardReply = false
	for _, signal := range []chan struct{}{in.pollStale, in.laneHasRoom} {
		select {
		case <-signal:
		default:
		}
	}
	req = in.NewPoll()
	if req.Store = in.store.id; !in.pollWithoutWait {
		req.Wait = pollWait
	}
	pagesWanted := 0
	for token, l := range in.lanes {
		l.busy = l.active && (l.isFull() || l.stopping.Load())
		if !l.busy && token == l.leases[0].Token {
			pagesWanted += l.maxPages()
			hadRecords = hadRecords || l.hadRecords
		}
		if l.active {
			req.Held = append(req.Held, wire.Held{Lease: token, After: l.leases[l.index[token]].To, Busy: l.busy})
		}
	}
	// Lost leases whose handlers still run are listed too, so that a pause or a reset hook
	// waits for them.
	for l := range in.running {
		for _, lease := range l.leases {
			if current := in.lanes[lease.Token]; current == nil || !current.active {
				req.Held = append(req.Held, wire.Held{Lease: lease.Token, Busy: true})
			}
		}
	}
	req.Limit = min(max(pagesWanted, 1)*in.PageSize, api.MaxPageRecords)
	return req, hadRecords
}

// dispatch gives a reply's records to the lanes. It reports whether it had to drop some,
// because the leases are being regrouped or the reset hook is still running.
func (in *instance) dispatch(reply *wire.PollReply) (blocked bool) {
	shares := groupByLane(reply)

	in.mu.Lock()
	defer in.mu.Unlock()
	if in.discardReply {
		return false
	}
	in.replies++
	// Records that are suspected of a crash must not wait to share a page with later ones,
	// since one of those may be the real cause.
	in.catchingUp = reply.Records.Len() == api.MaxPageRecords && !reply.Suspect
	// Lanes that wait for a full page must learn at once if no more records are coming.
	in.pollWithoutWait, in.replyStamp = in.catchingUp, reply.Stamp
	for l := range in.running {
		notify(l.wake)
	}
	// A reply without leases does not mean that they are lost. A poll also gets one when
	// its own retry has overtaken it.
	if len(reply.Leases) > 0 {
		in.applyAssignment(&reply.Assignment, in.replies)
	}
	if reply.Clear && in.cancelReset == nil {
		in.startReset(reply.History, reply.Generation)
	}
	blocked = in.cancelReset != nil
	for _, s := range shares {
		blocked = in.dispatchShare(reply, s) || blocked
	}
	return blocked
}

// dispatchShare gives one lane its part of a reply. The caller holds in.mu.
func (in *instance) dispatchShare(reply *wire.PollReply, s *share) (regrouping bool) {
	l := in.lanes[s.leases[0].Token]
	if l == nil || !slices.EqualFunc(l.leases, s.leases, func(a, b api.Lease) bool { return a.Token == b.Token }) {
		// The leases may have been in other lanes, as when the distribution changes. A lane
		// that is working on one of them must finish first.
		for _, lease := range s.leases {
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
		l = in.newLane(reply, s.leases)
	}
	idle := reply.State == api.Paused || reply.State == api.Halted || in.cancelReset != nil
	if !idle && !slices.ContainsFunc(s.leases, func(l api.Lease) bool { return l.Revoking }) {
		l.add(s.leases, s.records)
	}
	return false
}

// share is one lane's part of a reply.
type share struct {
	leases  []api.Lease
	records []Record
}

// groupByLane returns a share for each lane that has leases in the reply.
func groupByLane(reply *wire.PollReply) []*share {
	lanes := reply.Lanes
	if reply.Distribution == api.SingleOwner {
		lanes = 1 // A node of format 1 does not set Lanes.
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
//
// A view's reply has one lease without a topic, which covers every partition. It may also
// repeat records from before that lease's From, which are left out.
func Records(reply *wire.PollReply) iter.Seq2[Record, int] {
	return func(yield func(Record, int) bool) {
		index := make(map[Partition]int, len(reply.Leases))
		for i, l := range reply.Leases {
			index[Partition{l.Topic, l.Partition}] = i
		}
		_, coversAll := index[Partition{}]
		for r := range reply.Records.All() {
			i, ok := 0, coversAll && r.Position > reply.Leases[0].From
			if !coversAll {
				i, ok = index[Partition{r.Topic, r.Partition}]
			}
			if !ok {
				continue
			}
			lease := &reply.Leases[i]
			record := Record{
				Record: *r, History: historyOf(reply.History, reply.Lineage, r.Position), Lease: lease.Token, Epoch: lease.Epoch,
				Attempt: 1, Replay: r.Position <= lease.DeliveredThrough,
			}
			if _, neverApplied := slices.BinarySearch(reply.NeverApplied, r.Position); neverApplied {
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

// historyOf returns the ID of the history in which a position was written.
func historyOf(current string, lineage []wire.Ancestor, p api.Position) string {
	for _, a := range lineage {
		if p <= a.Through {
			return a.History
		}
	}
	return current
}
