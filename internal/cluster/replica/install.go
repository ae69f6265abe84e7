package replica

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/store"
)

// A snapshot install commits when it saves the marker that names the new store. After a
// crash before that, the next start deletes the new store. After a crash past it, the next
// start deletes the old store and clears the log.

// stagedStore is a received snapshot, verified and open.
type stagedStore struct {
	db     *store.DB
	marker logstore.Marker
}

func (n transportNode) ReceiveSnapshot(req *raft.InstallSnapshotRequest, body io.Reader, install func() error) error {
	s := &n.snapshots
	s.receiving.Lock()
	defer s.receiving.Unlock()
	s.expected.Store(req.Size)
	defer func() { s.expected.Store(0); s.received.Store(0) }()
	n.cfg.Logger.Info("receiving a snapshot", "index", req.LastLogIndex, "bytes", req.Size)

	staged, err := n.stage(req, body)
	if err != nil {
		n.cfg.Logger.Warn("could not receive a snapshot; the leader will try again", "error", err)
		return err
	}
	n.cfg.OnStep("install-staged")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.staged.Store(staged)
	err = install()
	if s.staged.Swap(nil) != nil { // Raft did not want it.
		staged.db.Discard()
	} else if err == nil {
		n.cfg.OnStep("install-finished")
		n.cfg.Logger.Info("installed a snapshot", "index", req.LastLogIndex)
	}
	return err
}

func (r *Replica) stage(req *raft.InstallSnapshotRequest, body io.Reader) (*stagedStore, error) {
	if r.disk.lacks(req.Size) {
		return nil, fmt.Errorf("it needs %d bytes beside the present store, and %s has %d free", req.Size, r.dir.Path, r.disk.free.Load())
	}
	s := &r.snapshots
	s.lastStore = max(s.lastStore, r.dir.Log.State().Snapshot.Store) + 1
	db, applied, err := r.dir.UnpackStore(body, s.lastStore, func(bytes int) {
		s.received.Add(int64(bytes))
		r.cfg.OnStep("install-receiving")
	})
	if err != nil {
		return nil, err
	}
	if applied.Index != req.LastLogIndex || applied.Term != req.LastLogTerm || applied.Cluster != r.self().Cluster {
		db.Discard()
		return nil, fmt.Errorf("it holds entry %d of cluster %s, not the announced %d", applied.Index, applied.Cluster, req.LastLogIndex)
	}
	return &stagedStore{db, datadir.InstalledMarker(applied, s.lastStore)}, nil
}

// Restore switches to the staged store. Raft's snapshot itself is empty.
func (f raftFSM) Restore(io.ReadCloser) error {
	staged := f.snapshots.staged.Swap(nil)
	if staged == nil {
		return errors.New("no snapshot was received")
	}
	if applied := f.applier.position().Index; f.ctx.Err() != nil || staged.marker.Index <= applied {
		staged.db.Discard()
		return fmt.Errorf("it has stopped, or is past entry %d", staged.marker.Index)
	}
	// The new store and the old log may hold deleted data without marks, so a full purge
	// is due.
	err := f.dir.Log.Update(func(state *logstore.State) { state.Snapshot, state.Purge.LastFull = staged.marker, 0 })
	if err != nil {
		staged.db.Release() // Do not delete it: the marker may have reached the disk.
	} else {
		f.cfg.OnStep("install-marked")
		_ = f.applier.withStore(func(old *store.DB) error { old.MarkReplaced(); return nil })
		err = f.applier.load(staged.db)
	}
	if err != nil {
		f.Fail(fmt.Errorf("install a snapshot: %w", err))
		return err
	}
	f.cfg.OnStep("install-loaded")
	return nil
}
