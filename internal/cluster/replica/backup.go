package replica

import (
	"context"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/snapshot"
)

// OpenBackup freezes what this node has applied, as one consistent cut of the store.
// It first purges the store if that is needed, works beside writes, and needs no quorum.
// Close the cut afterwards.
func (r *Replica) OpenBackup(ctx context.Context) (*snapshot.Checkpoint, error) {
	if r.ctx.Err() != nil {
		return nil, r.errStopped()
	}
	if r.applier.position().Index == 0 {
		return nil, api.ErrUnavailable.Errorf("node %s holds no data yet", r.self().Name)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	cut, err := r.checkpoint(ctx, true)
	if err != nil {
		return nil, api.ErrUnavailable.Errorf("%v", err)
	}
	return cut, nil
}
