package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/cluster/snapshot"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/sys/wait"
)

// snapshots is the state of this node's snapshots, in both directions.
type snapshots struct {
	// mu keeps taking a snapshot and installing one from overlapping. Raft would allow
	// that, and the older one could finish last.
	mu sync.Mutex
	// sending has a *uint64 key for each snapshot that is being sent to a follower. The
	// number is at most the snapshot's index.
	sending sync.Map

	// receiving is held through a whole transfer, and guards lastStore.
	receiving sync.Mutex
	lastStore uint64
	// staged is a received store that Restore may take.
	staged atomic.Pointer[stagedStore]
	// received and expected are the progress of the transfer, or zero.
	received, expected atomic.Int64
}

// maintainLog takes snapshots and compacts the Raft log, to keep its size bounded.
func (r *Replica) maintainLog() {
	r.repeat(checkInterval, func() {
		r.keepReserve()
		r.snapshots.mu.Lock()
		defer r.snapshots.mu.Unlock()
		logs := r.dir.Log
		marked := logs.State().Snapshot.Index
		unmarked := logs.BytesAfter(marked) - logs.BytesAfter(r.applier.position().Index)
		if unmarked >= r.cfg.SnapshotBytes {
			if err := r.takeSnapshot(); err != nil {
				r.cfg.Logger.Debug("no snapshot was taken", "error", err)
			}
		}
		r.compactLog()
	})
}

// takeSnapshot flushes the store and saves a marker. The caller holds snapshots.mu.
func (r *Replica) takeSnapshot() error {
	return r.await(r.ctx, func() raft.Future { return r.raft.Snapshot() })
}

// compactLog deletes the entries that the snapshot covers and that no follower or archive needs.
func (r *Replica) compactLog() {
	logs := r.dir.Log
	first, _ := logs.Bounds()
	marked := logs.State().Snapshot.Index
	keep := min(logs.Tail(r.cfg.TrailingBytes), marked, r.keptForArchive())
	if r.Leading() && !r.disk.low.Load() {
		// A follower continues from the snapshot that it is receiving. Without the entries
		// after it, it would need one snapshot after another.
		needed := keep
		for index := range r.snapshots.sending.Range {
			needed = min(needed, *index.(*uint64))
		}
		for _, m := range r.members() {
			if p := r.transport.Progress(m.ID); p.Match >= first && time.Since(p.Replied) < contactTimeout {
				needed = min(needed, p.Match)
			}
		}
		keep = min(keep, max(needed, logs.Tail(r.cfg.MaxLogBytes)))
	}
	// Each deletion holds up appends for a sync or two, so small ones wait.
	if keep > first && (keep == marked || logs.BytesAfter(first-1)-logs.BytesAfter(keep-1) >= r.cfg.TrailingBytes/4) {
		_ = logs.Compact(keep) // It reports its own failures.
	}
}

// Snapshot does nothing: the work is in Persist, off the apply goroutine.
func (f raftFSM) Snapshot() (raft.FSMSnapshot, error) { return markerSnapshot(f), f.ctx.Err() }

type markerSnapshot struct{ *Replica }

// Persist flushes the store, and only then saves the marker that says so.
func (f markerSnapshot) Persist(sink raft.SnapshotSink) error {
	marker := sink.(markerSink).marker
	if err := f.applier.withStore(func(db *store.DB) error { return db.Persist(f.ctx) }); err != nil {
		return err
	}
	f.cfg.OnStep("snapshot-flushed")
	err := f.dir.Log.Update(func(state *logstore.State) {
		if marker.Store = state.Snapshot.Store; marker.Index > state.Snapshot.Index {
			state.Snapshot = marker
		}
	})
	f.cfg.OnStep("snapshot-marked")
	return err
}

func (markerSnapshot) Release() {}

// snapshotStore adapts the Replica to raft.SnapshotStore. It stores no data: Persist and
// Restore save a marker, and Open makes a checkpoint of the live store.
type snapshotStore struct{ *Replica }

const (
	markerID = "marker"
	stagedID = "staged"
)

type markerSink struct{ marker logstore.Marker }

func (markerSink) Write(p []byte) (int, error) { return len(p), nil }
func (markerSink) Close() error                { return nil }
func (markerSink) Cancel() error               { return nil }

// ID is used only by an install, to open what it has just created.
func (markerSink) ID() string { return stagedID }

func (snapshotStore) Create(_ raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	return markerSink{logstore.Marker{
		Index: index, Term: term, Configuration: raft.EncodeConfiguration(members), ConfigurationIndex: membersIndex,
	}}, nil
}

func (s snapshotStore) List() ([]*raft.SnapshotMeta, error) {
	marker := s.dir.Log.State().Snapshot
	if marker.Index == 0 {
		return nil, nil
	}
	return []*raft.SnapshotMeta{metaOf(marker)}, nil
}

// Open returns the staged snapshot for an install, or else a new checkpoint to send. Raft
// asks only for a follower that is answering, so each gets its own, as recent as possible.
func (s snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	if id == stagedID {
		staged := s.snapshots.staged.Load()
		if staged == nil {
			return nil, nil, errors.New("no snapshot was received")
		}
		return metaOf(staged.marker), io.NopCloser(nil), nil
	}
	from := new(s.applier.position().Index)
	s.snapshots.sending.Store(from, nil)
	sent := func() { s.snapshots.sending.Delete(from) }
	c, err := s.checkpoint(s.ctx, false)
	if err != nil {
		if sent(); s.ctx.Err() == nil {
			s.cfg.Logger.Warn("could not prepare a snapshot for a follower", "error", err)
			_ = wait.For(s.ctx, time.Second) // Otherwise Raft would try again with the next write.
		}
		return nil, nil, err
	}
	meta := metaOf(datadir.InstalledMarker(c.Applied, 0))
	meta.Size = c.Size()
	return meta, outgoingSnapshot{c, sent}, nil
}

// outgoingSnapshot is a checkpoint in the form that Raft passes to the transport.
type outgoingSnapshot struct {
	*snapshot.Checkpoint
	sent func()
}

func (o outgoingSnapshot) Close() error {
	o.sent()
	return o.Checkpoint.Close()
}

func (outgoingSnapshot) Read([]byte) (int, error) {
	return 0, fmt.Errorf("read a checkpoint in place of copying it: %w", errors.ErrUnsupported)
}

func (r *Replica) checkpoint(ctx context.Context, forBackup bool) (c *snapshot.Checkpoint, err error) {
	err = r.applier.withStore(func(db *store.DB) error {
		purged := false
		if forBackup {
			if purged, err = r.purgeForBackup(ctx, db); err != nil {
				return fmt.Errorf("take deleted data out of the store first: %w", err)
			}
		}
		c, err = snapshot.Take(ctx, db, r.dir.NewCheckpointPath(), r.dir.StoreOptions, purged)
		if err == nil {
			c.CloseWith(r.ctx) // Close must not wait for a slow download.
		}
		return err
	})
	return c, err
}

func metaOf(marker logstore.Marker) *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, ID: markerID, Index: marker.Index, Term: marker.Term,
		Configuration: raft.DecodeConfiguration(marker.Configuration), ConfigurationIndex: marker.ConfigurationIndex,
	}
}
