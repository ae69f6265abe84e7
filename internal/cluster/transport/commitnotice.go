package transport

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
)

// Raft tells a follower of a commit only with its next append, which may come much later.
// A commit notice tells it sooner.
//
// A notice is an empty append whose previous entry and commit index are both the committed
// entry. Raft's follower checks the previous entry's term, and then commits up to the
// lower of the commit index and its own last entry, which is exactly that entry. Logs that
// agree on one entry agree on all before it, so the notice is correct whenever it arrives,
// and whoever leads by then. It carries the term of the last real append, in which this
// node did lead.

// noticeDelay gives a busy leader time to send the commit index with its next entry. A
// notice for every commit would double the number of messages.
const noticeDelay = 2 * time.Millisecond

// Committed tells followers that the entry with this index and term is
// committed, unless an append does so first.
func (t *Transport) Committed(index, term uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.committed = entryID{index, term}
	t.noticeTimer.Reset(noticeDelay)
	for _, f := range t.followers {
		t.maybeNotify(f)
	}
}

// ExpectCommit records that a member is about to wait for the entry with this index, so
// that its commit notice is sent without noticeDelay.
func (t *Transport) ExpectCommit(id string, index uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.follower(id)
	f.wantsCommit = max(f.wantsCommit, index)
	t.maybeNotify(f)
}

func (t *Transport) notifyAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.followers {
		f.wantsCommit = max(f.wantsCommit, t.committed.index)
		t.maybeNotify(f)
	}
}

// maybeNotify sends a notice if the follower wants one, holds the committed entry, and has
// no other message in flight. The caller holds mu.
func (t *Transport) maybeNotify(f *follower) {
	c := t.committed
	if f.notifying || f.appending || f.ahead != nil || min(c.index, f.wantsCommit) <= f.sentCommit || c.index > f.Match || c.term > f.Term || t.ctx.Err() != nil {
		return
	}
	f.notifying, f.sentCommit = true, c.index // If it is lost, Raft's periodic append makes up for it.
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
