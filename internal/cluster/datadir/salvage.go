package datadir

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/logd/logd/internal/store"
)

// OpenOrSalvage is Open for a recovery. If the files are damaged, it still returns the most
// advanced store that opens, and a description of the damage. Log then holds only the intact
// entries that follow that store, or is nil.
func (d *Dir) OpenOrSalvage() (db *store.DB, damage string, err error) {
	if err := d.checkNotRestoring(); err != nil {
		return nil, "", err
	}
	db, err = d.Open()
	cause, ok := errors.AsType[damageError](err)
	if !ok || cause.filesAreIntact() {
		return db, "", err
	}
	db, applied := d.salvageStore()
	if db == nil {
		return nil, "", err
	}
	d.salvageLog(applied)
	return db, cause.description(), nil
}

// Recover makes the directory that of a new node, alone in a new cluster, and returns that
// cluster's ID. Its store is a copy of original, to which replay applies the rest of the
// log. edit may then change the copy, in which [store.ReadApplied] already gives the new
// cluster. With keepLog, the old Raft log is kept under a name that ends in ".damaged".
//
// The directory switches in one step, or stays as it was. The next Open deletes the files
// that are not in use.
func (d *Dir) Recover(ctx context.Context, original *store.DB, name string, keepLog bool, replay, edit func(*store.DB) error) (string, error) {
	number := uint64(2)
	for d.exists(d.storePath(number)) {
		number++
	}
	if err := original.Checkpoint(d.storePath(number)); err != nil {
		return "", fmt.Errorf("copy store %s: %w", original.Dir(), err)
	}
	db, err := d.openStore(d.storePath(number), true)
	if err != nil {
		return "", err
	}
	defer db.Release()
	if err := replay(db); err != nil {
		return "", err
	}
	old := d.Identity().Log
	if err := d.fs.RemoveAll(d.logPath(old + 1)); err != nil {
		return "", err
	}
	id := d.newIdentity(name, old+1)
	id.Format = max(id.Format, d.Identity().Format)
	cluster, err := d.startNewCluster(ctx, db, number, id, edit)
	if err == nil && keepLog {
		_ = d.fs.Rename(d.logPath(old), d.logPath(old)+".damaged") // It may be missing.
	}
	return cluster, err
}

// salvageStore opens the most advanced store of this node's cluster, for when no Raft log
// says which one is current. It returns nil if there is none.
func (d *Dir) salvageStore() (best *store.DB, furthest store.Applied) {
	paths, _ := d.list(numberedFile)
	for _, path := range paths {
		if !strings.HasPrefix(filepath.Base(path), "store-") {
			continue
		}
		db, err := d.openStore(path, true)
		if err != nil {
			continue
		}
		// A store that was never flushed is empty, and the log then has everything.
		applied, err := store.ReadApplied(db)
		if err == nil && (applied.Cluster == d.Identity().Cluster && applied.Index > furthest.Index || applied.Index == 0 && best == nil) {
			best, db, furthest = db, best, applied
		}
		if db != nil {
			db.Release()
		}
	}
	return best, furthest
}

// salvageLog sets Log to the intact entries that follow applied, or to nil.
func (d *Dir) salvageLog(applied store.Applied) {
	if d.Log != nil {
		_ = d.Log.Close()
		d.Log = nil
	}
	if !d.exists(d.logPath(d.Identity().Log)) {
		return
	}
	log, err := d.openLog(d.Identity(), max(applied.Index, 1))
	if err != nil {
		return
	}
	own, err := log.Read(applied.Index)
	next, _ := log.Read(applied.Index + 1)
	if log.State().Node != d.Identity().Node || err == nil && own.Term != applied.Term || next.Term < applied.Term {
		_ = log.Close()
		return
	}
	d.Log = log
}
