package transport

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/peer"
)

// Raft tells a follower of a commit with its next append, which may be long in
// coming. A notice fills that gap.
//
// It is an empty append whose previous entry and commit index are both the
// committed entry. Raft's follower checks the previous entry's term, and then commits
// up to the lower of the commit index and its last entry: exactly that entry.
// Logs that agree on one entry agree on all before it, so the notice is true
// whenever it arrives, and whoever leads by then. It goes out under the term of
// the last real append, in which this node did lead.

// noticeDelay gives a busy log the time to carry the news with its next entry. A
// notice for each commit would double the messages.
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

// Awaits says that a member is about to wait for the entry with this index, so that
// it hears of its commit without delay.
func (t *Transport) Awaits(id string, index uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.follower(id)
	f.owed = max(f.owed, index)
	t.maybeNotify(f)
}

func (t *Transport) notifyAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.followers {
		f.owed = max(f.owed, t.committed.index)
		t.maybeNotify(f)
	}
}

// maybeNotify needs mu.
func (t *Transport) maybeNotify(f *follower) {
	c := t.committed
	if f.notifying || f.appending || f.ahead != nil || min(c.index, f.owed) <= f.told || c.index > f.Match || c.term > f.Term || t.ctx.Err() != nil {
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
