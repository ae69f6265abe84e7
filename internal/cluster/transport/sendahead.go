package transport

import (
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
)

// Raft's leader syncs an entry before it sends it, so a write would wait for two
// syncs in a row. The transport sends the entry while the leader syncs, and when Raft
// comes to send it, answers with what the follower said.
//
// Raft learns nothing early: it counts no copy before its own is synced. Only the
// follower may come to hold an entry that the leader then fails to store. That is an
// uncommitted entry like any other. No second one can take its index and term,
// because a leader whose write fails gives up its term, as does one that restarts.

// SendAhead offers entries that this node, as leader, is about to append to its own
// log, to each follower that holds all before them. Their data must not change.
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
		// A member that was removed is in step too: it was sent the entry that removed it.
		if f.Term != term || f.answered != previous || f.appending || f.ahead != nil || t.ctx.Err() != nil || !t.node.Leads(term, id) {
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

// beginAppend waits for what was sent ahead, and returns how many of the request's
// entries the follower holds already. A request that goes back, because the follower
// has refused one, is sent whole.
func (t *Transport) beginAppend(to peer.Target, req *raft.AppendEntriesRequest) (held int) {
	var ahead chan struct{}
	t.update(to, req.Term, func(f *follower) { f.appending, ahead = true, f.ahead })
	if ahead != nil {
		<-ahead
	}
	t.update(to, req.Term, func(f *follower) {
		if req.PrevLogEntry == f.answered && f.Match > f.answered {
			held = int(min(f.Match-f.answered, uint64(len(req.Entries))))
		}
	})
	return held
}
