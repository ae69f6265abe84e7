package replica

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/store"
)

// healthChecker is the state of runHealthChecks.
type healthChecker struct {
	*Replica
	logged      *leaderView
	unreachable map[string]bool // By ID.
	// awakeSince is when the checks last resumed after the whole process was frozen.
	lastTick, awakeSince time.Time
}

// runHealthChecks makes the quick periodic checks of disk, leader and followers. None of
// them waits for Raft or writes to disk.
func (r *Replica) runHealthChecks() {
	w := healthChecker{Replica: r, unreachable: map[string]bool{}}
	r.repeat(checkInterval, func() {
		if time.Since(w.lastTick) > 10*checkInterval {
			w.awakeSince = time.Now()
		}
		w.lastTick = time.Now()
		r.checkDisk()
		current := r.leaderView.Load()
		w.logLeader(current)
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

func (w *healthChecker) logLeader(current *leaderView) {
	if current.leader == "" || current == w.logged {
		return
	}
	if leader, ok := w.members().ByID(current.leader); ok {
		w.logged = current
		w.cfg.Logger.Info("the cluster has a leader", "leader", leader.Name, "term", w.raft.CurrentTerm())
	}
}

func (w *healthChecker) checkFollowers() {
	low := ""
	for _, m := range w.members() {
		if m.ID == w.id {
			continue
		}
		p := w.transport.Progress(m.ID)
		switch responsive := time.Since(p.Replied) < contactTimeout; {
		case responsive && w.unreachable[m.ID]:
			delete(w.unreachable, m.ID)
			w.cfg.Logger.Info("a member is back", "member", m.Name)
		case responsive && p.Report.LowDisk != "":
			low = p.Report.LowDisk
		case !responsive && p.Err != nil && !w.unreachable[m.ID]:
			w.unreachable[m.ID] = true
			w.cfg.Logger.Warn("a member is unreachable", "member", m.Name, "address", m.Address, "error", p.Err)
		}
	}
	w.disk.lowElsewhere.Store(&low)
}

// checkLeader makes Raft notice a silent leader on time. By itself Raft checks only every
// one or two election timeouts, and so can take three. But it checks at once when its
// timeout is lowered, so this raises and lowers it. The voters do so one after another, to
// avoid a split vote.
func (r *Replica) checkLeader(leader string) {
	turn := max(slices.IndexFunc(r.members().Voters().Without(leader), func(m Member) bool { return m.ID == r.id }), 0)
	if time.Since(r.raft.LastContact()) < r.cfg.ElectionTimeout+time.Duration(turn)*checkInterval {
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
	longest, what := r.applier.stalledFor(), "applying entries"
	if d := r.dir.Log.WriteDuration(); d > longest {
		longest, what = d, "writing its Raft log"
	}
	if d := r.reconfig.transferringFor(); d > longest {
		longest, what = d, "handing over leadership"
	}
	return longest, what
}

// checkStuck stops a leader that makes no progress and could not transfer leadership. Its
// heartbeats would keep the others from electing a working one. awake excludes the time in
// which the whole process was frozen.
func (r *Replica) checkStuck(awake time.Duration) {
	if d, what := r.stuckFor(); min(d, awake) > r.cfg.StuckTimeout && !r.isOnlyVoter() {
		r.Fail(fmt.Errorf("the leader has been %s for %v, and stops so that another node can lead; check the disk of %s, then start it again",
			what, d.Round(time.Millisecond), r.dir.Path))
	}
}

// reasonToStepDown returns why another node should lead, or "".
func (r *Replica) reasonToStepDown() string {
	if _, trusted := r.entryTime(); !trusted {
		return fmt.Sprintf("its clock is more than %v from the majority's", maxClockSkew)
	}
	if d, what := r.stuckFor(); d > r.cfg.StuckTimeout/2 && !r.isOnlyVoter() {
		return "it is stuck " + what
	}
	return ""
}

// ReadFailed stops the node after its store could not be read, unless the read only lacked
// memory or a file descriptor.
func (r *Replica) ReadFailed(err error) {
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM) {
		r.cfg.Logger.Error("cannot read the store just now", "error", err)
		return
	}
	_ = r.applier.withStore(func(db *store.DB) error { // A node without one has stopped already.
		r.Fail(datadir.Damaged(db.Dir(), err))
		return nil
	})
}
