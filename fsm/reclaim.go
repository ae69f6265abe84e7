package fsm

import (
	"context"
	"time"

	"github.com/logd/logd/internal/store"
)

// minReclaimBytes is the smallest range that is worth a Pebble compaction of its own.
const minReclaimBytes = 64 << 10

// Reclaim frees the disk space of what was deleted in bulk. By itself, Pebble would do so
// only as new writes push the deletions down its levels.
func (m *Machine) Reclaim(ctx context.Context) error {
	m.reclaiming.Lock()
	defer m.reclaiming.Unlock()
	v, err := m.acquire()
	if err != nil {
		return err
	}
	db := v.db
	db.Retain()
	defer db.Release()
	v.release() // Its snapshot would keep whatever is deleted meanwhile.

	m.mu.Lock()
	garbage := m.garbage
	m.garbage = nil
	m.mu.Unlock()
	for i, r := range garbage {
		size, err := db.EstimateDiskUsage(r.Lo, r.Hi)
		if err == nil && size >= minReclaimBytes {
			err = db.Compact(ctx, r.Lo, r.Hi, false)
		}
		if err != nil {
			m.mu.Lock()
			defer m.mu.Unlock()
			if ctx.Err() == nil {
				i++ // Drop this range: it would most likely fail again.
			}
			m.garbage = append(m.garbage, garbage[i:]...)
			return err
		}
	}
	if len(garbage) > 0 {
		awaitDeletion(ctx, db)
	}
	return nil
}

// deletionWait bounds the wait for old files, which a backup may keep open for a long
// time.
const deletionWait = 5 * time.Second

// awaitDeletion waits until the files that compactions have replaced are deleted. Pebble
// does that in the background, once their last reader is done.
func awaitDeletion(ctx context.Context, db *store.DB) {
	ctx, cancel := context.WithTimeout(ctx, deletionWait)
	defer cancel()
	for db.Reclaiming() && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond) // Pebble has no signal for it.
	}
}
