package transport

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/replica/peer"
)

// maxClockRoundTrip discards clock readings that may have been long on the way.
const maxClockRoundTrip = time.Second

var errDeposed = errors.New("this node no longer leads in that term")

// Progress is what this node has learned by calling a member.
type Progress struct {
	// Replied is when the member last answered, and Report what it said.
	Replied time.Time
	Report  Report
	// Err is why the last call failed, or nil.
	Err error
	// Clock is the member's wall clock at ClockAt, in Unix milliseconds.
	Clock   int64
	ClockAt time.Time

	// Term is the term in which this node last sent it entries, and Match the last
	// entry that it is known to hold since then.
	Term, Match uint64
}

// follower is guarded by Transport.mu.
type follower struct {
	Progress
	target    peer.Target
	told      uint64 // The highest commit index that it has accepted.
	appending bool
	notifying bool
	// refusedInTurn is signalled when this node refuses the member a pre-vote.
	refusedInTurn chan struct{}
}

// follower needs mu.
func (t *Transport) follower(id string) *follower {
	f, ok := t.followers[id]
	if !ok {
		f = &follower{}
		t.followers[id] = f
	}
	return f
}

// Progress returns what is known about the member with this ID.
func (t *Transport) Progress(id string) Progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.follower(id).Progress
}

func (t *Transport) noteReply(id string, sent time.Time, report Report, err error) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.follower(id)
	if f.Err = err; err != nil {
		return
	}
	f.Replied, f.Report = now, report
	if now.Sub(sent) < maxClockRoundTrip {
		f.Clock, f.ClockAt = report.Clock, now
	}
}

// update changes what is known about a follower in term, unless that is over.
func (t *Transport) update(to peer.Target, term uint64, change func(*follower)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.follower(to.ID)
	if term > f.Term {
		f.Term, f.Match, f.told, f.appending = term, 0, 0, false
	}
	if term == f.Term {
		f.target = to
		change(f)
		t.maybeNotify(f)
	}
}

func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0 && req.LeaderCommitIndex == 0
}

// AppendEntries implements raft.Transport.
func (t *Transport) AppendEntries(id raft.ServerID, address raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) (err error) {
	to := t.target(id, address)
	if isHeartbeat(req) {
		*resp, err = t.send(to, peer.Control, req)
		return err
	}
	// Raft reads the entries on a goroutine that outlives its term. They are the
	// log of that term's leader only if the term lasted until now.
	if t.node.Term() != req.Term {
		return errDeposed
	}
	t.update(to, req.Term, func(f *follower) { f.appending = true })
	defer t.update(to, req.Term, func(f *follower) { f.appending = false })

	part := *req
	for rest := req.Entries; ; {
		n, size := 0, 0
		for ; n < len(rest) && (n == 0 || size+len(rest[n].Data) <= maxAppendBytes); n++ {
			size += len(rest[n].Data)
		}
		part.Entries, rest = rest[:n], rest[n:]
		last := part.PrevLogEntry + uint64(n)
		// A follower would otherwise commit whatever it holds beyond these entries.
		part.LeaderCommitIndex = min(req.LeaderCommitIndex, last)

		*resp, err = t.send(to, peer.Replication, &part)
		if err != nil && t.awaitReturn(to, req.Term) {
			*resp, err = t.send(to, peer.Replication, &part)
		}
		if err != nil || !resp.Success {
			return err
		}
		t.update(to, req.Term, func(f *follower) { f.Match, f.told = max(f.Match, last), max(f.told, part.LeaderCommitIndex) })
		if len(rest) == 0 {
			return nil
		}
		part.PrevLogEntry, part.PrevLogTerm = last, part.Entries[n-1].Term
	}
}

func (t *Transport) send(to peer.Target, lane peer.Lane, req *raft.AppendEntriesRequest) (resp raft.AppendEntriesResponse, err error) {
	sent := time.Now()
	report := t.node.Report(true)
	if p := t.Progress(to.ID); p.Term == req.Term {
		report.Acknowledged = p.Match
	}
	reply, err := t.call(to, lane, peer.KindAppend, encodeAppend(req, report)...)
	if err == nil {
		resp, report, err = decodeAppended(reply)
	}
	t.noteReply(to.ID, sent, report, err)
	return resp, err
}

// awaitReturn waits until a follower answers again, and returns false if it is
// no longer ours. Failing at once instead would let Raft back off for up to ten
// seconds, and ask for a snapshot at each try.
func (t *Transport) awaitReturn(to peer.Target, term uint64) bool {
	for t.pause(t.ctx) && t.node.Leads(term, to.ID) {
		if _, err := t.call(to, peer.Control, peer.KindTerm); err == nil {
			return true
		}
	}
	return false
}

func (t *Transport) pause(ctx context.Context) bool {
	select {
	case <-time.After(pollInterval):
		return true
	case <-ctx.Done():
		return false
	}
}

// Committed tells followers that the entry with this index and term is
// committed, unless an append is about to.
//
// The notice is an empty append whose previous entry and commit index are both
// that entry. Raft's follower checks the previous entry's term, and then commits
// up to the lower of the commit index and its last entry: exactly that entry.
// Logs that agree on one entry agree on all before it, so the notice is true
// whenever it arrives, and whoever leads by then. It goes out under the term of
// the last real append, in which this node did lead.
func (t *Transport) Committed(index, term uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.committed = entryID{index, term}
	for _, f := range t.followers {
		t.maybeNotify(f)
	}
}

// maybeNotify needs mu.
func (t *Transport) maybeNotify(f *follower) {
	c := t.committed
	if f.notifying || f.appending || c.index <= f.told || c.index > f.Match || c.term > f.Term || t.ctx.Err() != nil {
		return
	}
	f.notifying, f.told = true, c.index // If it is lost, Raft's periodic append makes up for it.
	to := f.target
	notice := &raft.AppendEntriesRequest{Term: f.Term, PrevLogEntry: c.index, PrevLogTerm: c.term, LeaderCommitIndex: c.index}
	t.wg.Go(func() {
		_, _ = t.send(to, peer.Replication, notice)
		t.mu.Lock()
		defer t.mu.Unlock()
		f.notifying = false
		t.maybeNotify(f)
	})
}
