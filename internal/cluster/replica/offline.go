package replica

import (
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/cluster/peer"
	"github.com/logd/logd/internal/store"
)

// offline runs do on a locked directory. Its context ends if the storage fails. If do
// fails, undo runs when all stores have closed, before the directory is unlocked.
func offline(ctx context.Context, cfg Config, do func(context.Context, *storage) error, undo func(*storage) error) error {
	cfg = Config{Dir: cfg.Dir, Name: cfg.Name, RaftLog: cfg.RaftLog, Logger: cfg.Logger, Store: cfg.Store}
	if err := cfg.complete(); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s, err := lockStorage(cfg, fail)
	if err != nil {
		return err
	}
	s.storeOptions.OnDiskFull = func() { fail(fmt.Errorf("the disk of %s is full; make room and try again", s.path)) }
	failure := do(ctx, s)
	return errors.Join(failure, s.closeWithin(func() (err error) {
		if failure != nil && undo != nil {
			s.inUse.Wait()
			err = undo(s)
		}
		return errors.Join(err, s.close())
	}))
}

// refound makes the directory that of a new node, id, alone in a new cluster
// with db, which is store number n. Saving the identity is the last step.
func (s *storage) refound(ctx context.Context, db *store.DB, n uint64, id identity, edit func(*store.DB) error) (string, error) {
	applied, err := store.ReadApplied(db)
	if err != nil {
		return "", err
	}
	alone := configurationOf(peer.Identity{ID: id.Node, Name: id.Name})
	id.Cluster, id.Joined = clusterID(alone), true
	applied = store.Applied{
		Index: applied.Index + 1, Term: max(applied.Term, 1), Cluster: id.Cluster,
		Configuration: raft.EncodeConfiguration(alone), ConfigurationIndex: applied.Index + 1,
	}
	batch := db.NewBatch()
	if err := errors.Join(applied.Put(batch), batch.Commit(pebble.NoSync), batch.Close()); err != nil {
		return "", err
	}
	if err := edit(db); err != nil {
		return "", fmt.Errorf("start a new history: %w", err)
	}
	if err := db.Persist(ctx); err != nil {
		return "", err
	}
	logs, err := s.openLog(id.Log)
	if err != nil {
		return "", err
	}
	err = logs.Update(func(state *logstore.State) {
		*state = logstore.State{Node: id.Node, Term: applied.Term, Snapshot: installedMarker(applied, n)}
	})
	if err := errors.Join(err, logs.Close(), context.Cause(ctx)); err != nil {
		return "", err
	}
	return id.Cluster, s.update(func(saved *identity) { *saved = id })
}
