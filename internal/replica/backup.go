package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/replica/snapshot"
	"github.com/logd/logd/internal/store"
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

// restoredNumber numbers a restored node's log and store. It is not 1, so that
// Open cannot take an interrupted restore for an unused directory.
const restoredNumber = 2

// Restore makes cfg.Dir, which must hold no node, the only member of a new
// cluster with the data of a backup, and returns that cluster's ID. It uses only
// Dir, Name, RaftLog, Logger and Store of cfg.
//
// edit may change the store before the node first starts; [store.ReadApplied]
// already gives the new cluster. After any failure, such as a backup that is
// short or damaged, the directory is as it was.
func Restore(ctx context.Context, backup io.Reader, cfg Config, edit func(*store.DB) error) (cluster string, err error) {
	_, statErr := os.Stat(cfg.Dir)
	vacant := false
	err = offline(ctx, cfg, func(ctx context.Context, s *storage) (err error) {
		paths, err := s.numbered()
		if err != nil {
			return err
		}
		if len(paths) > 0 || s.identity().Node != "" {
			return fmt.Errorf("%s already holds a node; restore into an empty directory", s.path)
		}
		vacant = true
		defer func() {
			if err != nil {
				err = errors.Join(err, os.RemoveAll(s.join(identityFile)), s.sweep(0, 0), os.Remove(s.join(lockFile)))
			}
		}()
		db, _, err := s.unpackStore(backup, restoredNumber)
		if err != nil {
			return fmt.Errorf("read the backup: %w", err)
		}
		defer db.Release()
		if _, err := io.ReadFull(backup, make([]byte, 1)); !errors.Is(err, io.EOF) {
			return errors.Join(fmt.Errorf("read the backup: %w: it does not end where it should", snapshot.ErrDamaged), err)
		}
		cluster, err = s.refound(ctx, db, restoredNumber, s.newIdentity(cfg.Name, restoredNumber), edit)
		return err
	})
	if err != nil && vacant && errors.Is(statErr, fs.ErrNotExist) {
		_ = os.Remove(cfg.Dir)
	}
	return cluster, err
}
