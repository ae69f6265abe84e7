package replica

import (
	"path/filepath"
	"strings"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/store"
)

// salvageStore opens the store of this node's cluster that has come furthest,
// for when no Raft log says which one is current. It returns nil if there is none.
func (s *storage) salvageStore() (best *store.DB) {
	paths, _ := s.numbered()
	opts := s.storeOptions
	opts.MustExist = true
	furthest := uint64(0)
	for _, path := range paths {
		if !strings.HasPrefix(filepath.Base(path), "store-") {
			continue
		}
		db, err := store.Open(path, opts)
		if err != nil {
			continue
		}
		// A store that was never flushed is empty, and the log then has everything.
		applied, err := store.ReadApplied(db)
		if err == nil && (applied.Cluster == s.identity().Cluster && applied.Index > furthest || applied.Index == 0 && best == nil) {
			best, db, furthest = db, best, applied.Index
		}
		if db != nil {
			db.Release()
		}
	}
	return best
}

// salvageLog sets s.logs to the whole entries that follow on from applied, or nil.
func (s *storage) salvageLog(applied store.Applied) {
	if s.logs != nil {
		_ = s.logs.Close()
		s.logs = nil
	}
	path := s.logPath(s.identity().Log)
	if !exists(path) {
		return
	}
	logs, err := s.openRaftLog(path, logstore.Options{OnFailure: s.onFailure, OnDiskFull: s.releaseReserve, SalvageFrom: max(applied.Index, 1)})
	if err != nil {
		return
	}
	own, err := logs.Read(applied.Index)
	next, _ := logs.Read(applied.Index + 1)
	if logs.State().Node != s.identity().Node || err == nil && own.Term != applied.Term || next.Term < applied.Term {
		_ = logs.Close()
		return
	}
	s.logs = logs
}
