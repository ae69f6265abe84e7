package transport

import (
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
)

// Raft's leader syncs an entry before it sends it, so a write would wait for two syncs in
// a row. The transport sends the entry while the leader syncs. When Raft later sends the
// same entry, the transport answers with the follower's earlier reply.
//
// This is safe because Raft learns nothing early: it counts no copy before its own is
// synced. A follower may store an entry that the leader then fails to store, but that is
// an ordinary uncommitted entry. No other entry can get the same index and term, because a
// leader gives up its term when a write fails, and when it restarts.

// SendAhead sends entries that this node, as leader, is about to append to its own log.
// They go to each follower that holds all earlier entries. Their data must not change
// afterwards.
func (t *Transport) SendAhead(entries []*raft.Log) {
	previous, term, size := entries[0].Index-1, entries[0].Term, 0
	copies := make([]*raft.Log, len(entries))
	for i, e := range entries {
		// A command always follows an entry of its own term: a term opens with a no-op.
		if size += len(e.Data); e.Type != raft.LogCommand || i == MaxAppendEntries || size > maxAppendBytes {
			return
		}
		copies[i] = new(*e)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	req := &raft.AppendEntriesRequest{
		Term: term, PrevLogEntry: previous, PrevLogTerm: term, Entries: copies, LeaderCommitIndex: min(t.committed.index, previous),
	}
	for id, f := range t.followers {
		// A removed member looks caught up too, since it was sent the entry that removed
		// it.
		if f.Term != term || f.reportedMatch != previous || f.appending || f.ahead != nil || t.ctx.Err() != nil || !t.node.Leads(term, id) {
			continue
		}
		to, done := f.target, make(chan struct{})
		f.ahead = done
		t.wg.Go(func() {
			resp, err := t.send(to, peer.Replication, req)
			t.update(to, term, func(f *follower) {
				if f.ahead = nil; err == nil && resp.Success { // Otherwise Raft finds out for itself.
					f.accepted(req)
				}
			})
			close(done)
		})
	}
}

// beginAppend waits for any entries that are being sent ahead, and returns how many of the
// request's entries the follower already holds. It returns 0 for a request in which Raft
// goes back to earlier entries after a refusal.
func (t *Transport) beginAppend(to peer.Target, req *raft.AppendEntriesRequest) (held int) {
	var ahead chan struct{}
	t.update(to, req.Term, func(f *follower) { f.appending, ahead = true, f.ahead })
	if ahead != nil {
		<-ahead
	}
	t.update(to, req.Term, func(f *follower) {
		if req.PrevLogEntry == f.reportedMatch && f.Match > f.reportedMatch {
			held = int(min(f.Match-f.reportedMatch, uint64(len(req.Entries))))
		}
	})
	return held
}
