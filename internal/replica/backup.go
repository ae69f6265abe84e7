package replica

import (
	"context"
	"errors"
	"io"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/replica/snapshot"
)

// Backup writes one consistent cut of the store to w, which holds everything
// committed before the call. It works on any node, beside writes.
func (r *Replica) Backup(ctx context.Context, w io.Writer) error {
	if err := r.Sync(ctx); err != nil {
		return err
	}
	cut, err := r.OpenBackup(ctx)
	if err != nil {
		return err
	}
	_, err = cut.WriteTo(cancellableWriter{ctx, w})
	return errors.Join(err, cut.Close())
}

// OpenBackup freezes what this node has applied, which needs no quorum, so that
// the caller can learn a backup's size before writing it. Close it afterwards.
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
	cut, err := r.checkpoint(ctx)
	if err != nil {
		return nil, api.ErrUnavailable.Errorf("%v", err)
	}
	return cut, nil
}

type cancellableWriter struct {
	ctx context.Context
	w   io.Writer
}

func (c cancellableWriter) Write(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.w.Write(p)
}
