package datadir

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/cluster/membership"
	"github.com/logd/logd/internal/cluster/peer"
	"github.com/logd/logd/internal/store"
)

// Offline runs do on the directory of a stopped node, and closes it afterwards. The context
// ends if a store or the Raft log fails, or the disk fills.
func Offline(ctx context.Context, opts Options, do func(context.Context, *Dir) error) error {
	if _, err := opts.fs().Stat(filepath.Join(opts.Path, identityFile)); err != nil {
		return fmt.Errorf("%s is not the data directory of a node: %w", opts.Path, err)
	}
	return runOffline(ctx, opts, do, nil)
}

// runOffline locks the directory and runs do. If do fails, it calls undo, which may be
// nil, after every store has closed and before it unlocks the directory.
func runOffline(ctx context.Context, opts Options, do func(context.Context, *Dir) error, undo func(*Dir) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	opts.OnFailure = fail
	d, err := Lock(opts)
	if err != nil {
		return err
	}
	d.StoreOptions.OnDiskFull = func() { fail(fmt.Errorf("the disk of %s is full; make room and try again", d.Path)) }
	failure := do(ctx, d)
	return errors.Join(failure, d.Close(func() error {
		if failure == nil || undo == nil {
			return nil
		}
		d.inUse.Wait()
		return undo(d)
	}))
}

// startNewCluster makes the directory that of a new node, id, alone in a new cluster. db
// is its store, and has number n. Saving the identity is the last step, and commits the
// change.
func (d *Dir) startNewCluster(ctx context.Context, db *store.DB, n uint64, id Identity, edit func(*store.DB) error) (string, error) {
	applied, err := store.ReadApplied(db)
	if err != nil {
		return "", err
	}
	alone := membership.Initial(peer.Identity{ID: id.Node, Name: id.Name})
	id.Cluster, id.Joined = membership.ClusterID(alone), true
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
	log, err := d.openLog(id, 0)
	if err != nil {
		return "", err
	}
	err = log.Update(func(state *logstore.State) {
		*state = logstore.State{Node: id.Node, Term: applied.Term, Snapshot: InstalledMarker(applied, n)}
	})
	if err := errors.Join(err, log.Close(), context.Cause(ctx)); err != nil {
		return "", err
	}
	return id.Cluster, d.UpdateIdentity(func(saved *Identity) { *saved = id })
}
