package engine

import (
	"context"
	"io"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/store"
)

// Download answers wire.Backup. Any refusal comes before the first byte.
func (e *Engine) Download(ctx context.Context, req wire.Request, w io.Writer) error {
	in, ok := req.In.(*wire.BackupRequest)
	if !ok {
		return api.ErrInvalid.Errorf("operation %s does not answer with a stream", req.Op.Name)
	}
	if err := validate.Choice("consistency", in.Consistency, api.Linearizable, api.Local); err != nil {
		return err
	}
	defer e.backups.Add(-1)
	if e.backups.Add(1) > maxBackups {
		return api.ErrOverloaded.Errorf("this node is sending %d backups already; wait for them, or use another node", maxBackups)
	}
	if in.Consistency != api.Local {
		if err := e.replica.Sync(ctx); err != nil {
			return err
		}
	}
	cut, err := e.replica.OpenBackup(ctx)
	if err != nil {
		return err
	}
	defer cut.Close()
	wire.Announce(w, wire.BytesType, cut.Size())
	_, err = cut.WriteTo(writerFunc(func(p []byte) (int, error) {
		if e.running.Err() != nil {
			return 0, errStopped()
		} else if err := ctx.Err(); err != nil {
			return 0, err
		}
		return w.Write(p)
	}))
	return err
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// Restore creates a one-node cluster from a backup, in the empty directory cfg.Dir, and
// returns its ID. It starts a new history, in which every consumer is paused.
func Restore(ctx context.Context, backup io.Reader, cfg replica.Config) (cluster string, err error) {
	return RestoreAndInspect(ctx, backup, cfg, nil)
}

// RestoreAndInspect is [Restore], but first shows the backup's store to inspect, which may be nil.
func RestoreAndInspect(ctx context.Context, backup io.Reader, cfg replica.Config, inspect func(context.Context, *store.DB) error) (cluster string, err error) {
	cfg, _ = withFaults(cfg, nil)
	return replica.RestoreAndReplay(ctx, backup, cfg, inspect, fork)
}

// Recover turns the stopped node in cfg.Dir into a one-node cluster. Writes may have been
// lost with the majority, so it also starts a new history.
func Recover(ctx context.Context, cfg replica.Config) (replica.Recovery, error) {
	return replica.Recover(ctx, cfg, new(fsm.Machine), fork)
}

func fork(db *store.DB) error {
	applied, err := store.ReadApplied(db)
	if err != nil {
		return err
	}
	return fsm.Fork(db, applied.Cluster, time.Now())
}
