package replica

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/v1"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/cluster/transport"
	"github.com/logd/logd/internal/store"
)

// A node that starts from an older copy of its directory has forgotten entries that it
// acknowledged, and its vote could elect a leader without them. Nothing inside the copy
// can say so. Two things outside it can:
//
//   - The other members. Each remembers the last committed entry that every member is
//     known to have held, and tells that with heartbeats and votes. A node that lacks its
//     own stops.
//   - The file system, which gives a copied file a new time of birth. Such a node may only
//     have been moved, so it goes on, but takes no part in an election that could lose
//     an entry which another voter holds.

// copies is what a node knows about older copies, of itself and of others.
type copies struct {
	// floor is the latest term and entry among the other voters, once all have answered
	// a node whose directory was copied.
	floor atomic.Pointer[transport.LogPosition]

	mu sync.Mutex
	// held is the last committed entry that each member has had, by ID.
	held map[string]uint64
}

func (c *copies) note(held map[string]uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil {
		c.held = map[string]uint64{}
	}
	for id, index := range held {
		c.held[id] = max(c.held[id], index)
	}
}

func (c *copies) known() map[string]uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.held)
}

// tendCopies keeps what is known up to date, and saves it.
func (r *Replica) tendCopies() {
	var saved time.Time
	r.every(watchInterval, func() {
		members := r.members()
		if len(members) < 2 {
			return
		}
		r.copies.note(r.seenHeld(members))
		r.copies.mu.Lock()
		maps.DeleteFunc(r.copies.held, func(id string, _ uint64) bool { return !slices.ContainsFunc(members, byID(id)) })
		r.copies.mu.Unlock()
		if held := r.copies.known(); time.Since(saved) >= heldInterval && !maps.Equal(held, r.storage.logs.State().Acknowledged) {
			saved = time.Now()
			_ = r.storage.logs.Update(func(state *logstore.State) { state.Acknowledged = held }) // It is tried again.
		}
	})
}

// seenHeld returns what this node has applied and, while it leads, how much of that each
// follower matches. That stays there for good only if it was committed within the term:
// otherwise a leader in between may have replaced it.
func (r *Replica) seenHeld(members []Member) map[string]uint64 {
	applied := r.applier.position()
	held := map[string]uint64{r.id: applied.Index}
	if r.storage.logs.State().Term != applied.Term {
		return held
	}
	for _, m := range members {
		if p := r.transport.Progress(m.ID); m.ID != r.id && p.Term == applied.Term {
			held[m.ID] = min(p.Match, applied.Index)
		}
	}
	return held
}

func (n transportNode) Acknowledgements() string {
	text, _ := json.Marshal(n.copies.known()) // Strings and numbers cannot fail.
	return string(text)
}

func (n transportNode) AcknowledgedBy(id string) uint64 {
	n.copies.mu.Lock()
	defer n.copies.mu.Unlock()
	return n.copies.held[id]
}

func (n transportNode) MergeAcknowledgements(text string) error {
	if text == "" {
		return nil
	}
	var held map[string]uint64
	if err := json.Unmarshal([]byte(text), &held); err != nil {
		return err
	}
	n.copies.note(held)
	if index, _ := n.lastEntry(); held[n.id] > index {
		return n.stopAsOlderCopy(held[n.id])
	}
	return nil
}

func (r *Replica) stopAsOlderCopy(lost uint64) error {
	err := damaged(r.storage.path, fmt.Errorf("it has lost entry %d, which this node had acknowledged; it may be an older copy", lost))
	r.stop(err)
	return err
}

// lastEntry reads the log first, since an install saves its marker before it clears that.
// The term is 0 if the entry has just been replaced.
func (r *Replica) lastEntry() (index, term uint64) {
	_, last := r.storage.logs.Bounds()
	if marker := r.storage.logs.State().Snapshot; marker.Index >= last {
		return marker.Index, marker.Term
	}
	entry, _ := r.storage.logs.Read(last)
	return last, entry.Term
}

func compareLogs(a, b transport.LogPosition) int {
	return cmp.Or(cmp.Compare(a.LastLogTerm, b.LastLogTerm), cmp.Compare(a.LastLogIndex, b.LastLogIndex))
}

// MayVoteFor lets a copied node vote as its original could have. Each committed entry is
// with some other voter too, and each term in which the original voted was a candidate's.
func (n transportNode) MayVoteFor(candidate string, b transport.LogPosition, trial bool) bool {
	if b.LastLogIndex < n.AcknowledgedBy(candidate) {
		return false
	}
	if !n.storage.identity().Copied {
		return true
	}
	floor := n.copies.floor.Load()
	// A trial passes in any term, or a candidate might never reach a later one.
	return floor != nil && compareLogs(b, *floor) >= 0 && (trial || b.Term > floor.Term)
}

// surveyVoters sets the floor if every other voter is among those seen. Until then it says
// what a copied node waits for.
func (r *Replica) surveyVoters(seen []sighting) (problem string) {
	voters := votersOf(r.members())
	if !r.storage.identity().Copied || r.copies.floor.Load() != nil || len(voters) == 0 {
		return ""
	}
	var floor transport.LogPosition
	for _, m := range slices.DeleteFunc(voters, byID(r.id)) {
		i := slices.IndexFunc(seen, func(s sighting) bool { return s.who.ID == m.ID && s.status.Log != nil })
		if i < 0 {
			return fmt.Sprintf("its data directory is a copy, which may lack entries that it had acknowledged, so it does not vote until the others elect a leader or %s answers; "+
				"if a majority is gone for good, run `logd cluster recover`", m.Name)
		}
		theirs := *seen[i].status.Log
		term := max(floor.Term, theirs.Term)
		if compareLogs(theirs, floor) > 0 {
			floor = theirs
		}
		floor.Term = term
	}
	r.copies.floor.Store(&floor)
	return ""
}

// catchUpCopy ends the doubt about a copied node, once it holds all that is committed.
func (r *Replica) catchUpCopy() {
	for r.storage.identity().Copied && r.ctx.Err() == nil {
		if r.Sync(r.ctx) == nil {
			_ = r.storage.update(func(id *identity) { id.Copied = false }) // It is tried again.
		}
		select {
		case <-time.After(retryPause):
		case <-r.ctx.Done():
		}
	}
}

// noticeCopy compares the Raft log's time of birth with the one that the identity has.
func (s *storage) noticeCopy() error {
	born := s.logBorn(s.identity().Log)
	note := func(id *identity) {
		id.Copied, id.LogBorn = id.Copied || id.LogBorn != 0 && born != 0 && born != id.LogBorn, born
	}
	err := s.update(note)
	if store.IsDiskFull(err) {
		s.releaseReserve()
		err = s.update(note)
	}
	return err
}

// logBorn goes by a file that every write changes, so that no tool which restores only
// what differs leaves it in place. It returns 0 where the file system does not say.
func (s *storage) logBorn(n uint64) int64 {
	if s.raftLog == pebbleLog {
		return birthTime(logstore.SyncCounterPath(s.logPath(n)))
	}
	return birthTime(s.logPath(n))
}
