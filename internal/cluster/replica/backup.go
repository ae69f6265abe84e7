package replica

import (
	"context"
	"io"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/snapshot"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/sys/wait"
)

// OpenBackup returns a consistent checkpoint of what this node has applied. It first
// purges deleted data from the store, if there is any. It does not block writes, and needs
// no quorum. Close the checkpoint afterwards; it is also closed when the node stops.
func (r *Replica) OpenBackup(ctx context.Context) (*snapshot.Checkpoint, error) {
	// Close must wait for this call: a store that has failed no longer keeps the directory locked.
	returned := make(chan struct{})
	defer close(returned)
	if !r.spawn(func() { <-returned }) {
		return nil, r.errStopped()
	}
	if r.applier.position().Index == 0 {
		return nil, api.ErrUnavailable.Errorf("node %s holds no data yet", r.self().Name)
	}
	r.cfg.OnStep("backup-started")
	ctx, cancel := wait.Either(ctx, r.ctx)
	defer cancel()
	checkpoint, err := r.checkpoint(ctx, true)
	if err != nil {
		return nil, api.ErrUnavailable.Errorf("%v", err)
	}
	return checkpoint, nil
}

// Restore makes cfg.Dir, which must hold no node, the only member of a new cluster with the
// data of a backup, and returns that cluster's ID. It uses only Dir, Name, RaftLog, Logger,
// Store and OnStep of cfg.
//
// edit may change the store before the node first starts; [store.ReadApplied] already gives
// the new cluster. After any failure, such as a backup that is short or damaged, the
// directory is as it was. After a crash, restore again.
func Restore(ctx context.Context, backup io.Reader, cfg Config, edit func(*store.DB) error) (cluster string, err error) {
	return RestoreAndReplay(ctx, backup, cfg, nil, edit)
}

// RestoreAndReplay is [Restore], but first lets replay apply later entries of the backup's
// cluster to the store.
func RestoreAndReplay(ctx context.Context, backup io.Reader, cfg Config, replay func(context.Context, *store.DB) error, edit func(*store.DB) error) (cluster string, err error) {
	if cfg, err = cfg.forOffline(); err != nil {
		return "", err
	}
	return datadir.Restore(ctx, cfg.dirOptions(nil), backup, cfg.Name, replay, edit, cfg.OnStep)
}
