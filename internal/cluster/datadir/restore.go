package datadir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/cluster/snapshot"
	"github.com/logd/logd/internal/store"
)

// restoredNumber is the number of a restored node's log and store. It is not 1, so that
// Create never takes them for unused ones.
const restoredNumber = 2

// Restore makes the directory, which must hold no node, the only member of a new cluster
// with the data of a backup. It returns that cluster's ID. name may be empty, edit is as
// for [Dir.Recover], and step is called at the steps where crash tests kill the process. replay,
// which may be nil, gets the store first, while that still belongs to the backup's cluster.
//
// After a failure the directory is as it was. To survive a crash, Restore creates
// restoringFile first and deletes it last. While that exists no node starts on the
// directory, and another restore may clear it.
func Restore(ctx context.Context, opts Options, backup io.Reader, name string, replay func(context.Context, *store.DB) error, edit func(*store.DB) error, step func(string)) (cluster string, err error) {
	_, statErr := opts.fs().Stat(opts.Path)
	var wasEmpty, interrupted bool
	err = runOffline(ctx, opts, func(ctx context.Context, d *Dir) (err error) {
		paths, err := d.list(numberedFile)
		if err != nil {
			return err
		}
		interrupted = d.checkNotRestoring() != nil
		if !interrupted && (len(paths) > 0 || d.Identity().Node != "") {
			return fmt.Errorf("%s already holds a node; restore into an empty directory", d.Path)
		}
		wasEmpty = true
		if err := d.beginRestore(); err != nil {
			return err
		}
		step("restore-begun")
		db, _, err := d.UnpackStore(backup, restoredNumber, func(int) { step("restore-receiving") })
		if err != nil {
			return fmt.Errorf("read the backup: %w", err)
		}
		defer db.Release()
		if _, err := io.ReadFull(backup, make([]byte, 1)); !errors.Is(err, io.EOF) {
			return errors.Join(fmt.Errorf("read the backup: %w: it does not end where it should", snapshot.ErrDamaged), err)
		}
		step("restore-unpacked")
		if replay != nil {
			if err := replay(ctx, db); err != nil {
				return err
			}
		}
		cluster, err = d.startNewCluster(ctx, db, restoredNumber, d.newIdentity(name, restoredNumber), func(db *store.DB) error {
			defer step("restore-edited")
			return edit(db)
		})
		if err != nil {
			return err
		}
		step("restore-founded")
		return d.endRestore()
	}, func(d *Dir) error {
		if !wasEmpty {
			return nil
		}
		err := d.beginRestore()
		// After an earlier crashed restore the mark stays, or an empty node could start
		// here.
		if err == nil && !interrupted {
			err = d.endRestore()
		}
		return errors.Join(err, d.fs.Remove(d.join(lockFile)))
	})
	if err != nil && wasEmpty && errors.Is(statErr, fs.ErrNotExist) {
		_ = opts.fs().Remove(opts.Path)
	}
	return cluster, err
}

// beginRestore creates restoringFile, and deletes everything else that a restore writes.
func (d *Dir) beginRestore() error {
	mark, err := d.fs.OpenReadWrite(d.join(restoringFile), vfs.WriteCategoryUnspecified) // Create would first remove it.
	if err != nil {
		return err
	}
	if err := errors.Join(mark.Close(), store.SyncDir(d.fs, d.Path)); err != nil {
		return err
	}
	return errors.Join(d.fs.RemoveAll(d.join(identityFile)), d.removeAllBut(0, 0), store.SyncDir(d.fs, d.Path))
}

func (d *Dir) endRestore() error {
	if err := d.fs.Remove(d.join(restoringFile)); err != nil {
		return err
	}
	return store.SyncDir(d.fs, d.Path)
}

func (d *Dir) checkNotRestoring() error {
	if d.exists(d.join(restoringFile)) {
		return fmt.Errorf("a restore into %s did not finish; run `logd restore` again, or empty the directory", d.Path)
	}
	return nil
}
