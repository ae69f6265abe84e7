package transport

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
	"github.com/logd/logd/internal/sys/wait"
)

// maxClockRoundTrip is the slowest reply whose clock reading is still used.
const maxClockRoundTrip = time.Second

var errNotLeader = errors.New("this node no longer leads in that term")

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

	// Term is the term in which this node last sent the member entries. Match is the last
	// entry that the member has acknowledged in that term.
	Term, Match uint64
}

// follower is the leader's state for one member. Transport.mu guards it.
type follower struct {
	Progress
	target        peer.Target
	sentCommit    uint64 // The highest commit index that it has accepted.
	wantsCommit   uint64 // The commit index that it should get without further delay.
	reportedMatch uint64 // The last entry that Raft was told it holds.
	appending     bool
	notifying     bool
	// ahead is set while entries are being sent ahead, and closed when that ends.
	ahead chan struct{}
	// preVoteRefused is signalled when this node refuses the member a pre-vote.
	preVoteRefused chan struct{}
}

func (f *follower) accepted(req *raft.AppendEntriesRequest) {
	f.Match = max(f.Match, req.PrevLogEntry+uint64(len(req.Entries)))
	f.sentCommit = max(f.sentCommit, req.LeaderCommitIndex)
}

// follower returns a member's state, which it creates if need be. The caller holds mu.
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

func (t *Transport) recordReply(id string, sent time.Time, report Report, err error) {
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

// update changes a follower's state for term. It does nothing if a later term has begun.
func (t *Transport) update(to peer.Target, term uint64, change func(*follower)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.follower(to.ID)
	if term > f.Term {
		f.Term, f.Match, f.sentCommit, f.reportedMatch, f.appending, f.ahead = term, 0, 0, 0, false, nil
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
	// Raft reads the entries on a goroutine that can outlive its term. After the term has
	// ended, they may be another leader's.
	if t.node.Term() != req.Term {
		return errNotLeader
	}
	held, end := t.beginAppend(to, req), req.PrevLogEntry+uint64(len(req.Entries))
	defer t.update(to, req.Term, func(f *follower) {
		if f.appending = false; err == nil && resp.Success {
			f.reportedMatch = end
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
		if err != nil && t.awaitReconnect(to, req.Term) {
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
	report.Acknowledged = t.node.AcknowledgedBy(to.ID)
	if p := t.Progress(to.ID); p.Term == req.Term {
		report.Acknowledged = max(report.Acknowledged, p.Match)
	}
	if isHeartbeat(req) {
		report.Held = t.node.Acknowledgements()
	}
	reply, err := t.call(to, lane, peer.KindAppend, encodeAppend(req, report)...)
	if err == nil {
		resp, report, err = decodeAppendReply(reply)
	}
	t.recordReply(to.ID, sent, report, err)
	return resp, err
}

// awaitReconnect waits until a follower answers again. It returns false once this node
// stops leading it. If calls failed at once instead, Raft would back off for up to ten
// seconds, and ask for a snapshot at each try.
func (t *Transport) awaitReconnect(to peer.Target, term uint64) bool {
	for wait.For(t.ctx, pollInterval) == nil && t.node.Leads(term, to.ID) {
		if _, err := t.call(to, peer.Control, peer.KindTerm); err == nil {
			return true
		}
	}
	return false
}
