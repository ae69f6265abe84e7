package replica

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/store"
)

// storage opens the files of a data directory, and checks that they belong
// together. A node that has lost or swapped any of them has forgotten promises,
// and must never take part under its old ID.
type storage struct {
	*directory
	storeOptions store.Options
	onFailure    func(error)
	raftLog      string // The kind of logs.
	logs         *logstore.Store
	// inUse counts the stores and checkpoints that may still change their files.
	inUse sync.WaitGroup
}

func lockStorage(cfg Config, onFailure func(error)) (*storage, error) {
	dir, err := lockDirectory(cfg.Dir)
	if err != nil {
		return nil, err
	}
	s := &storage{directory: dir, storeOptions: cfg.Store, onFailure: onFailure}
	if s.raftLog, err = dir.chooseRaftLog(cfg.RaftLog); err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.storeOptions.InUse, s.storeOptions.OnDiskFull = &s.inUse, s.releaseReserve
	s.storeOptions.OnFailure = func(err error) { onFailure(damaged("the store failed", err)) }
	return s, nil
}

// close waits until every store has closed, however long that takes, and only then
// unlocks the directory.
func (s *storage) close() (err error) {
	if s.logs != nil {
		err = s.logs.Close()
	}
	s.inUse.Wait()
	return errors.Join(err, s.unlock())
}

// closeWithin runs shut, which ends in close, and waits for it up to closeTimeout. After
// that shut goes on in the background, and the directory stays locked until it returns.
func (s *storage) closeWithin(shut func() error) error {
	closed := make(chan error, 1)
	go func() { closed <- shut() }()
	select {
	case err := <-closed:
		return err
	case <-time.After(closeTimeout):
		return fmt.Errorf("the node in %s did not stop within %v; its disk may be stuck", s.path, closeTimeout)
	}
}

func (s *storage) releaseReserve() { _ = os.Remove(s.join(reserveFile)) }

// openLog opens or creates Raft log number n.
func (s *storage) openLog(n uint64) (*logstore.Store, error) {
	path := s.logPath(n)
	logs, err := s.openRaftLog(path, logstore.Options{
		OnFailure:  func(err error) { s.onFailure(damaged(s.logPath(max(n, s.identity().Log)), err)) }, // It may have moved.
		OnDiskFull: s.releaseReserve,
	})
	if err != nil {
		return nil, damaged(path, err)
	}
	return logs, nil
}

func (s *storage) openStore(n uint64, mustExist bool) (*store.DB, error) {
	opts := s.storeOptions
	opts.MustExist = mustExist
	return store.Open(s.storePath(n), opts)
}

// create makes the files of a new node. A crash before the end leaves a Raft log
// that has never been used, and that alone may be made again.
func (s *storage) create(name string, now time.Time) error {
	if err := s.checkNotRestoring(); err != nil {
		return err
	}
	id := s.newIdentity(name, 1)
	lost := damaged(s.join(identityFile), errors.New("it is missing, though the directory holds data"))
	paths, err := s.numbered()
	if err != nil {
		return err
	}
	for _, path := range paths {
		if path != s.logPath(1) && path != s.storePath(1) {
			return lost
		}
	}
	db, err := s.openStore(1, false)
	if err != nil {
		return err
	}
	applied, err := store.ReadApplied(db)
	db.Release()
	if err != nil || applied.Index > 0 {
		return cmp.Or(err, lost)
	}
	if err := store.SyncDir(s.storeOptions.FS, s.path); err != nil {
		return err
	}
	if info, err := os.Stat(s.logPath(id.Log)); err == nil && info.Size() <= 4*int64(os.Getpagesize()) {
		_ = os.Remove(s.logPath(id.Log)) // It is no more than a header, which may be torn.
	}
	logs, err := s.openLog(id.Log)
	if err != nil {
		return err
	}
	defer logs.Close()
	if logs.State().Term > 0 {
		return lost
	}
	err = logs.Update(func(state *logstore.State) {
		state.Node, state.Snapshot.Store, state.Purge.LastFull = id.Node, 1, now.UnixMilli()
	})
	if err != nil {
		return err
	}
	return s.update(func(saved *identity) { *saved = id })
}

// open opens the Raft log, and returns the store that it names.
func (s *storage) open() (_ *store.DB, err error) {
	id := s.identity()
	path := s.logPath(id.Log)
	if _, err := s.raftLogFS().Stat(path); err != nil {
		return nil, damaged(path, err)
	}
	if s.logs, err = s.openLog(id.Log); err != nil {
		return nil, err
	}
	state := s.logs.State()
	if state.Node != id.Node {
		return nil, damaged(path, fmt.Errorf("it is not the Raft log of node %s", id.Node))
	}
	if err := s.finishInstall(state.Snapshot); err != nil {
		return nil, damaged(path, err)
	}
	db, err := s.openStore(state.Snapshot.Store, true)
	if err != nil {
		return nil, damaged("the store is unusable", err)
	}
	if err = s.checkStore(db, state.Snapshot); err != nil {
		err = damaged(db.Dir(), err)
	} else {
		err = s.sweep(id.Log, state.Snapshot.Store)
	}
	if err != nil {
		db.Release()
		return nil, err
	}
	return db, nil
}

// finishInstall checks that the log follows on from the snapshot, and clears a
// log that an install had already superseded.
func (s *storage) finishInstall(marker logstore.Marker) error {
	first, last := s.logs.Bounds()
	own, err := s.logs.Read(marker.Index)
	switch {
	case err == nil && own.Term == marker.Term, first == marker.Index+1:
		return nil
	case last == 0 && (marker.Installed || marker.Index == 0):
		return nil
	case marker.Installed && first <= marker.Index:
		return s.logs.ClearSuperseded()
	}
	return fmt.Errorf("its entries, %d to %d, do not follow on from its snapshot at %d", first, last, marker.Index)
}

func (s *storage) checkStore(db *store.DB, marker logstore.Marker) error {
	applied, err := store.ReadApplied(db)
	switch {
	case err != nil:
		return err
	case applied.Index < marker.Index:
		return fmt.Errorf("it ends at entry %d, but held entry %d before", applied.Index, marker.Index)
	case applied.Index > 0 && applied.Cluster != s.identity().Cluster:
		return fmt.Errorf("it belongs to cluster %q, not %q", applied.Cluster, s.identity().Cluster)
	case applied.Index == marker.Index:
		return nil
	}
	if log, err := s.logs.Read(applied.Index); err != nil || log.Term != applied.Term {
		return fmt.Errorf("it holds entry %d, which %s has lost", applied.Index, s.logPath(s.identity().Log))
	}
	return nil
}
