package replica

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/store"
)

// Each node takes what was deleted out of its own files. When its store has a mark, or
// has not been purged whole for sweepInterval, it notes how far it has applied. After
// purgeDelay it purges the store, and the Raft log up to that entry. The note is saved
// with the votes, so restarts neither lose a purge nor put it off.

// purger is the memory of tendPurges.
type purger struct {
	*Replica
	// matched is how far each follower had come when the purge was noted or last tried.
	matched map[string]uint64
	// failed is when the last try did.
	failed int64
}

func (r *Replica) tendPurges() {
	p := purger{Replica: r}
	r.every(purgeInterval, func() {
		if !r.passed(p.failed, purgeRetryPause) {
			return
		}
		if err := r.applier.withStore(p.step); err != nil && r.ctx.Err() == nil {
			p.failed = r.cfg.Now().UnixMilli()
			r.cfg.Logger.Warn("deleted data is still in this node's files; trying again later", "error", err)
		}
	})
}

// passed also holds for a time in the future, so that a wrong clock puts nothing off.
func (r *Replica) passed(unixMilli int64, d time.Duration) bool {
	age := r.cfg.Now().Sub(time.UnixMilli(unixMilli))
	return age >= d || age < -maxClockSkew
}

func (p *purger) step(db *store.DB) error {
	state := p.storage.logs.State()
	noted, all := state.Purge, p.passed(state.Purge.LastFull, sweepInterval)
	if noted.Through == 0 {
		marked, err := db.Marked()
		if err != nil || !marked && !all {
			return err
		}
		return p.note()
	}
	if !p.passed(noted.Scheduled, purgeDelay) {
		return nil
	}

	// On an idle cluster nothing else would expire the remembered answers, or give the
	// log a later entry to keep.
	_, index, tickErr := p.Propose(p.ctx, p.cfg.Tick)
	if tickErr == nil {
		tickErr = p.WaitApplied(p.ctx, index)
	}
	rows := p.storePurger(db)
	storeErr := rows.Rows(p.ctx, all)
	if storeErr == nil {
		storeErr = db.ReplaceManifest(p.ctx)
	}
	if err := errors.Join(tickErr, storeErr, p.purgeLog(noted.Through)); err != nil {
		return err
	}
	if err := rows.Unmark(noted.Through, noted.Scheduled+purgeDelay.Milliseconds()/2); err != nil {
		return err
	}
	p.cfg.Logger.Info("purged deleted data from this node's files", "through_index", noted.Through, "whole_store", all)
	return p.storage.logs.Update(func(s *logstore.State) {
		if s.Purge.Through = 0; all && s.Snapshot.Store == state.Snapshot.Store {
			s.Purge.LastFull = noted.Scheduled
		}
	})
}

func (p *purger) note() error {
	applied := p.applier.position().Index
	if applied == 0 {
		return nil
	}
	p.noteFollowers()
	err := p.storage.logs.Update(func(s *logstore.State) { s.Purge.Through, s.Purge.Scheduled = applied, p.cfg.Now().UnixMilli() })
	if err == nil {
		p.cfg.Logger.Info("deleted data will be purged from this node's files", "through_index", applied, "in", purgeDelay)
	}
	return err
}

func (r *Replica) storePurger(db *store.DB) store.Purger {
	return store.Purger{DB: db, BetweenBatches: func(write func() error) error { return r.applier.interject(db, write) }}
}

func (p *purger) noteFollowers() {
	p.matched = map[string]uint64{}
	for _, m := range p.members() {
		p.matched[m.ID] = p.transport.Progress(m.ID).Match
	}
}

// neededBy names a follower that is on its way through the entries up to index. Without
// them it would begin again with a snapshot, and might never finish one in time. One
// that is away or stuck is not waited for.
func (p *purger) neededBy(index uint64) (who string) {
	if !p.Leading() {
		return ""
	}
	defer p.noteFollowers()
	for from := range p.snapshots.sending.Range {
		if *from.(*uint64) <= index {
			who = "a member that is receiving a snapshot"
		}
	}
	for _, m := range p.members() {
		if match := p.transport.Progress(m.ID).Match; m.ID != p.id && p.present(m.ID) && p.matched[m.ID] < match && match < index {
			who = m.Name
		}
	}
	return who
}

// purgeLog leaves no trace of the entries up to index.
func (p *purger) purgeLog(index uint64) error {
	p.snapshots.mu.Lock()
	defer p.snapshots.mu.Unlock()
	logs := p.storage.logs
	if first, _ := logs.Bounds(); first != 0 && first <= index {
		if who := p.neededBy(index); who != "" {
			return fmt.Errorf("%s has yet to catch up with the Raft log", who)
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
	if need := logs.BytesAfter(0) + p.cfg.MinFreeBytes/2; p.disk.total.Load() > 0 && p.disk.free.Load() < need {
		return fmt.Errorf("a new Raft log needs %d bytes free in %s", need, p.storage.path)
	}
	return p.storage.moveLog(p.ctx)
}

// purgeForBackup takes out of the store what a backup must not hold, and reports whether
// there was any. It leaves the marks, for the purge of the other files.
func (r *Replica) purgeForBackup(ctx context.Context, db *store.DB) (purged bool, _ error) {
	all := r.passed(r.storage.logs.State().Purge.LastFull, maxUnswept)
	if marked, err := db.Marked(); err != nil || !marked && !all {
		return false, err
	}
	return true, r.storePurger(db).Rows(ctx, all)
}
