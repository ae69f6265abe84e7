package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/cluster/snapshot"
	"github.com/logd/logd/internal/store"
)

// A restore makes restoringFile before anything else, and deletes it last. While it
// is there no node starts on the directory, and another restore may clear it.

// restoredNumber numbers a restored node's log and store. It is not 1, so that they
// never pass for those of an unused directory.
const restoredNumber = 2

// Restore makes cfg.Dir, which must hold no node, the only member of a new
// cluster with the data of a backup, and returns that cluster's ID. It uses only
// Dir, Name, RaftLog, Logger, Store and OnStep of cfg.
//
// edit may change the store before the node first starts; [store.ReadApplied]
// already gives the new cluster. After any failure, such as a backup that is
// short or damaged, the directory is as it was. After a crash, restore again.
func Restore(ctx context.Context, backup io.Reader, cfg Config, edit func(*store.DB) error) (cluster string, err error) {
	_, statErr := os.Stat(cfg.Dir)
	step := cfg.OnStep
	if step == nil {
		step = func(string) {}
	}
	var vacant, interrupted bool
	err = offline(ctx, cfg, func(ctx context.Context, s *storage) (err error) {
		paths, err := s.numbered()
		if err != nil {
			return err
		}
		interrupted = s.checkNotRestoring() != nil
		if !interrupted && (len(paths) > 0 || s.identity().Node != "") {
			return fmt.Errorf("%s already holds a node; restore into an empty directory", s.path)
		}
		vacant = true
		if err := s.beginRestore(); err != nil {
			return err
		}
		step("restore-begun")
		db, _, err := s.unpackStore(readerFunc(func(p []byte) (int, error) {
			step("restore-receiving")
			return backup.Read(p)
		}), restoredNumber)
		if err != nil {
			return fmt.Errorf("read the backup: %w", err)
		}
		defer db.Release()
		if _, err := io.ReadFull(backup, make([]byte, 1)); !errors.Is(err, io.EOF) {
			return errors.Join(fmt.Errorf("read the backup: %w: it does not end where it should", snapshot.ErrDamaged), err)
		}
		step("restore-unpacked")
		cluster, err = s.refound(ctx, db, restoredNumber, s.newIdentity(cfg.Name, restoredNumber), func(db *store.DB) error {
			defer step("restore-edited")
			return edit(db)
		})
		if err != nil {
			return err
		}
		step("restore-founded")
		return s.endRestore()
	}, func(s *storage) error {
		if !vacant {
			return nil
		}
		err := s.beginRestore()
		// Whoever has lost a restore to a crash must not be given an empty node.
		if err == nil && !interrupted {
			err = s.endRestore()
		}
		return errors.Join(err, os.Remove(s.join(lockFile)))
	})
	if err != nil && vacant && errors.Is(statErr, fs.ErrNotExist) {
		_ = os.Remove(cfg.Dir)
	}
	return cluster, err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// beginRestore leaves restoringFile, and nothing else of a restore.
func (d *directory) beginRestore() error {
	if err := os.WriteFile(d.join(restoringFile), nil, 0o600); err != nil {
		return err
	}
	if err := store.SyncDir(vfs.Default, d.path); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(d.join(identityFile)), d.sweep(0, 0), store.SyncDir(vfs.Default, d.path))
}

func (d *directory) endRestore() error {
	if err := os.Remove(d.join(restoringFile)); err != nil {
		return err
	}
	return store.SyncDir(vfs.Default, d.path)
}

func (d *directory) checkNotRestoring() error {
	if exists(d.join(restoringFile)) {
		return fmt.Errorf("a restore into %s did not finish; run `logd restore` again, or empty the directory", d.path)
	}
	return nil
}
