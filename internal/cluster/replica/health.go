package replica

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/logd/logd/internal/store"
)

// watcher is the memory of watch.
type watcher struct {
	*Replica
	announced   *reign
	unreachable map[string]bool // By ID.
	// awakeSince is when the ticks last resumed after the whole process stood still.
	lastTick, awakeSince time.Time
}

// watch makes the quick periodic checks. None of them waits for Raft or writes.
func (r *Replica) watch() {
	w := watcher{Replica: r, unreachable: map[string]bool{}}
	r.every(watchInterval, func() {
		if time.Since(w.lastTick) > 10*watchInterval {
			w.awakeSince = time.Now()
		}
		w.lastTick = time.Now()
		r.checkDisk()
		current := r.reign.Load()
		w.announce(current)
		switch current.leader {
		case "":
		case r.id:
			w.checkFollowers()
			r.checkStuck(time.Since(w.awakeSince))
		default:
			r.checkLeader(current.leader)
		}
	})
}

func (w *watcher) announce(current *reign) {
	if current.leader == "" || current == w.announced {
		return
	}
	if leader, ok := findMember(w.members(), byID(current.leader)); ok {
		w.announced = current
		w.cfg.Logger.Info("the cluster has a leader", "leader", leader.Name, "term", w.raft.CurrentTerm())
	}
}

func (w *watcher) checkFollowers() {
	low := ""
	for _, m := range w.members() {
		if m.ID == w.id {
			continue
		}
		p := w.transport.Progress(m.ID)
		switch present := time.Since(p.Replied) < contactTimeout; {
		case present && w.unreachable[m.ID]:
			delete(w.unreachable, m.ID)
			w.cfg.Logger.Info("a member is back", "member", m.Name)
		case present && p.Report.LowDisk != "":
			low = p.Report.LowDisk
		case !present && p.Err != nil && !w.unreachable[m.ID]:
			w.unreachable[m.ID] = true
			w.cfg.Logger.Warn("a member is unreachable", "member", m.Name, "address", m.Address, "error", p.Err)
		}
	}
	w.disk.lowElsewhere.Store(&low)
}

// checkLeader makes Raft notice a silent leader on time. Left alone it looks
// only every one or two timeouts, and so takes up to three; but it looks at once
// when its timeout is lowered. The voters take turns, so as not to split the vote.
func (r *Replica) checkLeader(leader string) {
	turn := max(slices.IndexFunc(slices.DeleteFunc(votersOf(r.members()), byID(leader)), byID(r.id)), 0)
	if time.Since(r.raft.LastContact()) < r.cfg.ElectionTimeout+time.Duration(turn)*watchInterval {
		return
	}
	usual := r.raft.ReloadableConfig()
	longer := usual
	longer.HeartbeatTimeout++
	longer.ElectionTimeout++
	_ = r.raft.ReloadConfig(longer) // Both are valid.
	_ = r.raft.ReloadConfig(usual)
}

// stuckFor returns how long this node has made no progress, and at what.
func (r *Replica) stuckFor() (time.Duration, string) {
	longest, what := r.applier.stalled(), "applying entries"
	if d := r.storage.logs.WriteDuration(); d > longest {
		longest, what = d, "writing its Raft log"
	}
	if d := r.membership.transferringFor(); d > longest {
		longest, what = d, "handing over leadership"
	}
	return longest, what
}

// checkStuck stops a leader that makes no progress and could not hand over, as
// its heartbeats would keep the others from electing one that does. Time in
// which the whole process was frozen does not count.
func (r *Replica) checkStuck(awake time.Duration) {
	if d, what := r.stuckFor(); min(d, awake) > r.cfg.StuckTimeout && !r.soleVoter(r.members()) {
		r.stop(fmt.Errorf("the leader has been %s for %v, and stops so that another node can lead; check the disk of %s, then start it again",
			what, d.Round(time.Millisecond), r.storage.path))
	}
}

// unfitToLead returns why another node should lead, or "".
func (r *Replica) unfitToLead() string {
	if _, trusted := r.stampTime(); !trusted {
		return fmt.Sprintf("its clock is more than %v from the majority's", maxClockSkew)
	}
	if d, what := r.stuckFor(); d > r.cfg.StuckTimeout/2 && !r.soleVoter(r.members()) {
		return "it is stuck " + what
	}
	return ""
}

// ReadFailed stops the node after its store could not be read, unless all that
// was lacking is memory or a file descriptor.
func (r *Replica) ReadFailed(err error) {
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM) {
		r.cfg.Logger.Error("cannot read the store just now", "error", err)
		return
	}
	_ = r.applier.withStore(func(db *store.DB) error { // A node without one has stopped already.
		r.stop(damaged(db.Dir(), err))
		return nil
	})
}

// Fail stops the node, with reason as its [Replica.Err].
func (r *Replica) Fail(reason error) { r.stop(reason) }
