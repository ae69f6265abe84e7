package transport

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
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
	owed      uint64 // It should hear of this commit without further delay.
	answered  uint64 // The last entry that Raft was told it holds.
	appending bool
	notifying bool
	// ahead is set while entries are sent ahead of Raft, and then closed.
	ahead chan struct{}
	// refusedInTurn is signalled when this node refuses the member a pre-vote.
	refusedInTurn chan struct{}
}

func (f *follower) accepted(req *raft.AppendEntriesRequest) {
	f.Match = max(f.Match, req.PrevLogEntry+uint64(len(req.Entries)))
	f.told = max(f.told, req.LeaderCommitIndex)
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
		f.Term, f.Match, f.told, f.answered, f.appending, f.ahead = term, 0, 0, 0, false, nil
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
	held, end := t.beginAppend(to, req), req.PrevLogEntry+uint64(len(req.Entries))
	defer t.update(to, req.Term, func(f *follower) {
		if f.appending = false; err == nil && resp.Success {
			f.answered = end
		}
	})

	part, rest := *req, req.Entries
	if held > 0 {
		if held == len(rest) {
			*resp = raft.AppendEntriesResponse{Term: req.Term, LastLog: end, Success: true}
			return nil
		}
		part.PrevLogEntry, part.PrevLogTerm, rest = rest[held-1].Index, rest[held-1].Term, rest[held:]
	}
	for {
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
		t.update(to, req.Term, func(f *follower) { f.accepted(&part) })
		if len(rest) == 0 {
			return nil
		}
		part.PrevLogEntry, part.PrevLogTerm = last, part.Entries[n-1].Term
	}
}

func (t *Transport) send(to peer.Target, lane peer.Lane, req *raft.AppendEntriesRequest) (resp raft.AppendEntriesResponse, err error) {
	sent := time.Now()
	report := t.node.Report(true)
	report.Acknowledged = t.node.HeldBy(to.ID)
	if p := t.Progress(to.ID); p.Term == req.Term {
		report.Acknowledged = max(report.Acknowledged, p.Match)
	}
	if isHeartbeat(req) {
		report.Held = t.node.Held()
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
