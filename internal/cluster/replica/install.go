package replica

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/cluster/snapshot"
	"github.com/logd/logd/internal/store"
)

// An install has one moment of no return: the write of the marker that names the
// new store. After a crash before it, the new store is swept away. After a crash
// past it, the old store is, and finishInstall clears the log.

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

	staged, err := n.stage(req, progressReader{body, &s.received, n.cfg.OnStep})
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
		discard(staged.db)
	} else if err == nil {
		n.cfg.OnStep("install-finished")
		n.cfg.Logger.Info("installed a snapshot", "index", req.LastLogIndex)
	}
	return err
}

func (r *Replica) stage(req *raft.InstallSnapshotRequest, body io.Reader) (*stagedStore, error) {
	if free := r.disk.free.Load(); r.disk.total.Load() > 0 && free < req.Size {
		return nil, fmt.Errorf("it needs %d bytes beside the present store, and %s has %d free", req.Size, r.storage.path, free)
	}
	s := &r.snapshots
	s.lastStore = max(s.lastStore, r.storage.logs.State().Snapshot.Store) + 1
	db, applied, err := r.storage.unpackStore(body, s.lastStore)
	if err != nil {
		return nil, err
	}
	if applied.Index != req.LastLogIndex || applied.Term != req.LastLogTerm || applied.Cluster != r.self().Cluster {
		discard(db)
		return nil, fmt.Errorf("it holds entry %d of cluster %s, not the announced %d", applied.Index, applied.Cluster, req.LastLogIndex)
	}
	return &stagedStore{db, installedMarker(applied, s.lastStore)}, nil
}

// unpackStore turns a snapshot into store number n, or leaves nothing behind.
func (s *storage) unpackStore(body io.Reader, n uint64) (*store.DB, store.Applied, error) {
	if err := snapshot.Unpack(body, s.storeOptions.FS, s.storePath(n)); err != nil {
		return nil, store.Applied{}, err
	}
	db, err := s.openStore(n, true)
	if err != nil {
		return nil, store.Applied{}, errors.Join(err, s.storeOptions.FS.RemoveAll(s.storePath(n)))
	}
	applied, err := store.ReadApplied(db)
	if err != nil {
		discard(db)
		return nil, applied, err
	}
	return db, applied, nil
}

func discard(db *store.DB) {
	db.MarkReplaced()
	db.Release()
}

// Restore switches to the staged store. Raft's snapshot itself is empty.
func (f raftFSM) Restore(io.ReadCloser) error {
	staged := f.snapshots.staged.Swap(nil)
	if staged == nil {
		return errors.New("no snapshot was received")
	}
	if applied := f.applier.position().Index; f.ctx.Err() != nil || staged.marker.Index <= applied {
		discard(staged.db)
		return fmt.Errorf("it has stopped, or is past entry %d", staged.marker.Index)
	}
	// Nothing says what the new store hides, or what the old log held.
	err := f.storage.logs.Update(func(state *logstore.State) { state.Snapshot, state.Purge.LastFull = staged.marker, 0 })
	if err != nil {
		staged.db.Release() // Kept: the marker may have reached the disk.
	} else {
		f.cfg.OnStep("install-marked")
		_ = f.applier.withStore(func(old *store.DB) error { old.MarkReplaced(); return nil })
		err = f.applier.load(staged.db)
	}
	if err != nil {
		f.stop(fmt.Errorf("install a snapshot: %w", err))
		return err
	}
	f.cfg.OnStep("install-loaded")
	return nil
}

type progressReader struct {
	r      io.Reader
	n      *atomic.Int64
	onStep func(string)
}

func (p progressReader) Read(b []byte) (int, error) {
	n, err := p.r.Read(b)
	p.n.Add(int64(n))
	p.onStep("install-receiving")
	return n, err
}
