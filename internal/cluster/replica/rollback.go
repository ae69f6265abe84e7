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

	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/cluster/membership"
	"github.com/logd/logd/internal/cluster/transport"
	"github.com/logd/logd/internal/sys/wait"
)

// A node that starts from an older copy of its directory has forgotten entries that it
// acknowledged, and its vote could elect a leader that lacks them. The copy itself cannot
// reveal this, but two things outside it can:
//
//   - The other members. Each remembers the last committed entry that every member is
//     known to have stored, and sends that with heartbeats and votes. A node that lacks
//     its own entry stops.
//   - The file system, which gives a copied file a new creation time. Such a node may only
//     have been moved, so it keeps running. But it takes no part in an election that could
//     lose an entry which another voter holds.

// rollbackGuard is what a node knows for detecting older copies, of itself and of others.
type rollbackGuard struct {
	// voteFloor is the highest term and the latest entry among the other voters. It is set
	// on a node whose directory was copied, once they have all answered.
	voteFloor atomic.Pointer[transport.LogPosition]

	mu sync.Mutex
	// held is the last committed entry that each member is known to have stored, by ID.
	held map[string]uint64
}

func (c *rollbackGuard) merge(held map[string]uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil {
		c.held = map[string]uint64{}
	}
	for id, index := range held {
		c.held[id] = max(c.held[id], index)
	}
}

func (c *rollbackGuard) acknowledged() map[string]uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.held)
}

// trackAcknowledgements keeps rollbackGuard.held up to date, and saves it.
func (r *Replica) trackAcknowledgements() {
	var saved time.Time
	r.repeat(checkInterval, func() {
		members := r.members()
		if len(members) < 2 {
			return
		}
		r.rollbackGuard.merge(r.observedAcknowledgements(members))
		r.rollbackGuard.mu.Lock()
		maps.DeleteFunc(r.rollbackGuard.held, func(id string, _ uint64) bool { return !members.Has(id) })
		r.rollbackGuard.mu.Unlock()
		if held := r.rollbackGuard.acknowledged(); time.Since(saved) >= acknowledgementSaveInterval && !maps.Equal(held, r.dir.Log.State().Acknowledged) {
			saved = time.Now()
			_ = r.dir.Log.Update(func(state *logstore.State) { state.Acknowledged = held }) // It is tried again.
		}
	})
}

// observedAcknowledgements returns this node's applied index and, while it leads, how much
// of that each follower has stored. A follower's copy counts only if it was committed in
// the current term. Otherwise another leader may have replaced it since.
func (r *Replica) observedAcknowledgements(members membership.List) map[string]uint64 {
	applied := r.applier.position()
	held := map[string]uint64{r.id: applied.Index}
	if r.dir.Log.State().Term != applied.Term {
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
	text, _ := json.Marshal(n.rollbackGuard.acknowledged()) // Strings and numbers cannot fail.
	return string(text)
}

func (n transportNode) AcknowledgedBy(id string) uint64 {
	n.rollbackGuard.mu.Lock()
	defer n.rollbackGuard.mu.Unlock()
	return n.rollbackGuard.held[id]
}

func (n transportNode) MergeAcknowledgements(text string) error {
	if text == "" {
		return nil
	}
	var held map[string]uint64
	if err := json.Unmarshal([]byte(text), &held); err != nil {
		return err
	}
	n.rollbackGuard.merge(held)
	if index, _ := n.lastEntry(); held[n.id] > index {
		return n.stopAsOlderCopy(held[n.id])
	}
	return nil
}

func (r *Replica) stopAsOlderCopy(lost uint64) error {
	err := datadir.Damaged(r.dir.Path, fmt.Errorf("it has lost entry %d, which this node had acknowledged; it may be an older copy", lost))
	r.Fail(err)
	return err
}

// lastEntry returns the last entry of the log or the snapshot. The term is 0 if that entry
// has just been replaced. It reads the log first, because an install saves its marker
// before it clears the log.
func (r *Replica) lastEntry() (index, term uint64) {
	_, last := r.dir.Log.Bounds()
	if marker := r.dir.Log.State().Snapshot; marker.Index >= last {
		return marker.Index, marker.Term
	}
	entry, _ := r.dir.Log.Read(last)
	return last, entry.Term
}

func compareLogs(a, b transport.LogPosition) int {
	return cmp.Or(cmp.Compare(a.LastLogTerm, b.LastLogTerm), cmp.Compare(a.LastLogIndex, b.LastLogIndex))
}

// MayVoteFor refuses a candidate that lacks entries which it had acknowledged. On a copied
// node it also refuses any vote that the original could not have given. voteFloor is
// enough for that: some other voter holds each committed entry too, and has reached each
// term in which the original voted.
func (n transportNode) MayVoteFor(candidate string, b transport.LogPosition, preVote bool) bool {
	if b.LastLogIndex < n.AcknowledgedBy(candidate) {
		return false
	}
	if !n.dir.Identity().Copied {
		return true
	}
	voteFloor := n.rollbackGuard.voteFloor.Load()
	// A pre-vote passes in any term, or a candidate might never reach a later one.
	return voteFloor != nil && compareLogs(b, *voteFloor) >= 0 && (preVote || b.Term > voteFloor.Term)
}

// setVoteFloor sets voteFloor on a copied node if every other voter has answered.
// Otherwise it returns what the node is waiting for.
func (r *Replica) setVoteFloor(seen []probeResult) (problem string) {
	voters := r.members().Voters()
	if !r.dir.Identity().Copied || r.rollbackGuard.voteFloor.Load() != nil || len(voters) == 0 {
		return ""
	}
	var voteFloor transport.LogPosition
	for _, m := range voters.Without(r.id) {
		i := slices.IndexFunc(seen, func(s probeResult) bool { return s.node.ID == m.ID && s.status.Log != nil })
		if i < 0 {
			return fmt.Sprintf("its data directory is a copy, which may lack entries that it had acknowledged, so it does not vote until the others elect a leader or %s answers; "+
				"if a majority is gone for good, run `logd cluster recover`", m.Name)
		}
		theirs := *seen[i].status.Log
		term := max(voteFloor.Term, theirs.Term)
		if compareLogs(theirs, voteFloor) > 0 {
			voteFloor = theirs
		}
		voteFloor.Term = term
	}
	r.rollbackGuard.voteFloor.Store(&voteFloor)
	return ""
}

// clearCopiedFlag lets a copied node vote normally again, once it holds every committed
// entry.
func (r *Replica) clearCopiedFlag() {
	for r.dir.Identity().Copied && r.ctx.Err() == nil {
		if r.Sync(r.ctx) == nil {
			_ = r.dir.UpdateIdentity(func(id *datadir.Identity) { id.Copied = false }) // It is tried again.
		}
		_ = wait.For(r.ctx, retryDelay)
	}
}
