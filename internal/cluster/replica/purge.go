package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/sys/wait"
)

// Each node removes deleted data from its own files. When its store has a purge mark, or
// has had no full purge for fullPurgeInterval, the node schedules a purge through its
// applied index. After purgeDelay it purges the store, and the Raft log up to that index.
// The schedule is saved with the votes, so a restart neither loses a purge nor delays it.

// purger is the state of runPurges.
type purger struct {
	*Replica
	// matched is each follower's progress when the purge was scheduled or last tried.
	matched map[string]uint64
	// failed is when the last attempt failed, in Unix milliseconds.
	failed int64
}

func (r *Replica) runPurges() {
	p := purger{Replica: r}
	r.repeat(purgeInterval, func() {
		if !r.hasElapsed(p.failed, purgeRetryDelay) {
			return
		}
		if err := r.applier.withStore(p.runIfDue); err != nil && r.ctx.Err() == nil {
			p.failed = r.cfg.Now().UnixMilli()
			r.cfg.Logger.Warn("deleted data is still in this node's files; trying again later", "error", err)
		}
	})
}

// hasElapsed reports whether d has passed since a time. It is also true for a time in the
// future, so that a wrong clock delays nothing.
func (r *Replica) hasElapsed(unixMilli int64, d time.Duration) bool {
	age := r.cfg.Now().Sub(time.UnixMilli(unixMilli))
	return age >= d || age < -maxClockSkew
}

func (p *purger) runIfDue(db *store.DB) error {
	state := p.dir.Log.State()
	pending, all := state.Purge, p.hasElapsed(state.Purge.LastFull, fullPurgeInterval)
	if pending.Through == 0 {
		marked, err := db.Marked()
		if err != nil || !marked && !all {
			return err
		}
		return p.schedule()
	}
	if !p.hasElapsed(pending.Scheduled, purgeDelay) {
		return nil
	}

	if err := p.purge(p.ctx, db, pending.Through, all); err != nil {
		return err
	}
	if err := p.storePurger(db).Unmark(pending.Through, pending.Scheduled+purgeDelay.Milliseconds()/2); err != nil {
		return err
	}
	p.cfg.Logger.Info("purged deleted data from this node's files", "through_index", pending.Through, "whole_store", all)
	return p.dir.Log.Update(func(s *logstore.State) {
		if s.Purge.Through = 0; all && s.Snapshot.Store == state.Snapshot.Store {
			s.Purge.LastFull = pending.Scheduled
		}
	})
}

// purge removes the marked rows, or all deleted ones, from the store's files, and the entries
// through an index from the Raft log's.
func (p *purger) purge(ctx context.Context, db *store.DB, through uint64, all bool) error {
	// On an idle cluster nothing else would expire the request results, or append the
	// later entry that the log must keep.
	_, index, tickErr := p.Propose(ctx, p.cfg.Tick)
	if tickErr == nil {
		tickErr = p.WaitApplied(ctx, index)
	}
	storeErr := p.storePurger(db).Rows(ctx, all)
	if storeErr == nil {
		storeErr = db.ReplaceManifest(ctx)
	}
	logErr := p.awaitArchived(ctx, through)
	if logErr == nil {
		logErr = p.purgeLog(through)
	}
	return errors.Join(tickErr, storeErr, logErr)
}

// PurgeNow purges what was marked through an entry that this node has applied. It returns once
// no file holds it, which waits for the backups and snapshots that are being sent. It leaves the
// marks, so the scheduled purge still follows, for the request results that expire meanwhile.
func (r *Replica) PurgeNow(ctx context.Context, through uint64) error {
	ctx, cancel := wait.Either(ctx, r.ctx)
	defer cancel()
	purged := r.dir.Log.State().Snapshot.Store
	err := r.applier.withStore(func(db *store.DB) error {
		if err := (&purger{Replica: r}).purge(ctx, db, through, false); err != nil {
			return err
		}
		return db.AwaitDeletions(ctx)
	})
	if err != nil {
		return err
	}
	copies, err := r.dir.Copies()
	for err == nil && len(copies) > 0 {
		if err = wait.For(ctx, checkInterval); err == nil {
			var now []string
			now, err = r.dir.Copies()
			copies = slices.DeleteFunc(copies, func(path string) bool { return !slices.Contains(now, path) })
		}
	}
	if err == nil && r.dir.Log.State().Snapshot.Store != purged {
		return errors.New("it installed a snapshot meanwhile")
	}
	return err
}

func (p *purger) schedule() error {
	applied := p.applier.position().Index
	if applied == 0 {
		return nil
	}
	p.recordFollowerProgress()
	err := p.dir.Log.Update(func(s *logstore.State) { s.Purge.Through, s.Purge.Scheduled = applied, p.cfg.Now().UnixMilli() })
	if err == nil {
		p.cfg.Logger.Info("deleted data will be purged from this node's files", "through_index", applied, "in", purgeDelay)
	}
	return err
}

func (r *Replica) storePurger(db *store.DB) store.Purger {
	return store.Purger{DB: db, BetweenBatches: func(write func() error) error { return r.applier.runBetweenBatches(db, write) }}
}

func (p *purger) recordFollowerProgress() {
	p.matched = map[string]uint64{}
	for _, m := range p.members() {
		p.matched[m.ID] = p.transport.Progress(m.ID).Match
	}
}

// followerNeeding names a follower that is making progress through the entries up to
// index. Without them it would need a new snapshot, and might never finish one before the
// next purge. A follower that is down or stuck does not count.
func (p *purger) followerNeeding(index uint64) (name string) {
	if !p.Leading() {
		return ""
	}
	defer p.recordFollowerProgress()
	for from := range p.snapshots.sending.Range {
		if *from.(*uint64) <= index {
			name = "a member that is receiving a snapshot"
		}
	}
	for _, m := range p.members() {
		if match := p.transport.Progress(m.ID).Match; m.ID != p.id && p.isResponsive(m.ID) && p.matched[m.ID] < match && match < index {
			name = m.Name
		}
	}
	return name
}

// purgeLog erases the entries up to index from the Raft log's files.
func (p *purger) purgeLog(index uint64) error {
	p.snapshots.mu.Lock()
	defer p.snapshots.mu.Unlock()
	logs := p.dir.Log
	if first, _ := logs.Bounds(); first != 0 && first <= index {
		if name := p.followerNeeding(index); name != "" {
			return fmt.Errorf("%s has yet to catch up with the Raft log", name)
		}
		if p.applier.position().Index <= index {
			return errors.New("the Raft log must keep its last entry")
		}
		if err := errors.Join(p.takeSnapshot(), logs.Compact(index+1)); err != nil {
			return err
		}
		if first, _ = logs.Bounds(); first <= index {
			return fmt.Errorf("no snapshot covers entry %d yet", index)
		}
	}
	if err := p.checkRoomForNewLog(); err != nil {
		return err
	}
	return p.dir.MoveLog(p.ctx)
}

// purgeForBackup removes from the store the deleted data that a backup must not hold, and
// reports whether there was any. It leaves the marks, so that the other files are still
// purged.
func (r *Replica) purgeForBackup(ctx context.Context, db *store.DB) (purged bool, _ error) {
	all := r.hasElapsed(r.dir.Log.State().Purge.LastFull, maxFullPurgeAge)
	if marked, err := db.Marked(); err != nil || !marked && !all {
		return false, err
	}
	return true, r.storePurger(db).Rows(ctx, all)
}
