package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/cluster/snapshot"
	"github.com/logd/logd/internal/store"
)

func (d *Dir) openStore(path string, mustExist bool) (*store.DB, error) {
	opts := d.StoreOptions
	opts.MustExist = mustExist
	return store.Open(path, opts)
}

// Create creates the files of a new node, whose name may be empty. A crash part of the way
// leaves an unused Raft log and store. Create accepts those, and refuses any other files.
func (d *Dir) Create(name string, now time.Time) error {
	if err := d.checkNotRestoring(); err != nil {
		return err
	}
	id := d.newIdentity(name, 1)
	lost := Damaged(d.join(identityFile), errors.New("it is missing, though the directory holds data"))
	paths, err := d.list(numberedFile)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if path != d.logPath(1) && path != d.storePath(1) {
			return lost
		}
	}
	db, err := d.openStore(d.storePath(1), false)
	if err != nil {
		return err
	}
	applied, err := store.ReadApplied(db)
	db.Release()
	if err != nil || applied.Index > 0 {
		return cmp.Or(err, lost)
	}
	if err := store.SyncDir(d.StoreOptions.FS, d.Path); err != nil {
		return err
	}
	if info, err := d.fs.Stat(d.logPath(id.Log)); err == nil && info.Size() <= 4*int64(os.Getpagesize()) {
		_ = d.fs.Remove(d.logPath(id.Log)) // It holds at most a header, which may be torn.
	}
	log, err := d.openLog(id, 0)
	if err != nil {
		return err
	}
	defer log.Close()
	if log.State().Term > 0 {
		return lost
	}
	err = log.Update(func(state *logstore.State) {
		state.Node, state.Snapshot.Store, state.Purge.LastFull = id.Node, 1, now.UnixMilli()
	})
	if err != nil {
		return err
	}
	return d.UpdateIdentity(func(saved *Identity) { *saved = id })
}

// Open opens the Raft log, checks it, and returns the store that it names. It deletes any
// other logs and stores.
func (d *Dir) Open() (_ *store.DB, err error) {
	id := d.Identity()
	path := d.logPath(id.Log)
	if _, err := d.logFS(id.RaftLog).Stat(path); err != nil {
		return nil, Damaged(path, err)
	}
	if d.Log, err = d.openLog(id, 0); err != nil {
		return nil, err
	}
	state := d.Log.State()
	if state.Node != id.Node {
		return nil, Damaged(path, fmt.Errorf("it is not the Raft log of node %s", id.Node))
	}
	if err := d.finishInstall(state.Snapshot); err != nil {
		return nil, Damaged(path, err)
	}
	db, err := d.openStore(d.storePath(state.Snapshot.Store), true)
	if err != nil {
		return nil, Damaged("the store is unusable", err)
	}
	if err = d.checkStore(db, state.Snapshot); err != nil {
		err = Damaged(db.Dir(), err)
	} else {
		err = d.removeAllBut(id.Log, state.Snapshot.Store)
	}
	if err != nil {
		db.Release()
		return nil, err
	}
	return db, nil
}

// finishInstall checks that the log continues from the snapshot. If the node crashed
// during an install, it clears the log that the snapshot superseded.
func (d *Dir) finishInstall(marker logstore.Marker) error {
	first, last := d.Log.Bounds()
	own, err := d.Log.Read(marker.Index)
	switch {
	case err == nil && own.Term == marker.Term, first == marker.Index+1:
		return nil
	case last == 0 && (marker.Installed || marker.Index == 0):
		return nil
	case marker.Installed && first <= marker.Index:
		return d.Log.ClearSuperseded()
	}
	return fmt.Errorf("its entries, %d to %d, do not follow on from its snapshot at %d", first, last, marker.Index)
}

// checkStore checks that db belongs to this cluster, and that it agrees with the Raft log.
func (d *Dir) checkStore(db *store.DB, marker logstore.Marker) error {
	applied, err := store.ReadApplied(db)
	switch {
	case err != nil:
		return err
	case applied.Index < marker.Index:
		return fmt.Errorf("it ends at entry %d, but held entry %d before", applied.Index, marker.Index)
	case applied.Index > 0 && applied.Cluster != d.Identity().Cluster:
		return fmt.Errorf("it belongs to cluster %q, not %q", applied.Cluster, d.Identity().Cluster)
	case applied.Index == marker.Index:
		return nil
	}
	if entry, err := d.Log.Read(applied.Index); err != nil || entry.Term != applied.Term {
		return fmt.Errorf("it holds entry %d, which %s has lost", applied.Index, d.logPath(d.Identity().Log))
	}
	return nil
}

// UnpackStore unpacks a snapshot into store number n, and opens it. It leaves nothing
// behind if it fails. onRead is called after each read from body.
func (d *Dir) UnpackStore(body io.Reader, n uint64, onRead func(bytes int)) (*store.DB, store.Applied, error) {
	if err := snapshot.Unpack(progressReader{body, onRead}, d.StoreOptions.FS, d.storePath(n)); err != nil {
		return nil, store.Applied{}, err
	}
	db, err := d.openStore(d.storePath(n), true)
	if err != nil {
		return nil, store.Applied{}, errors.Join(err, d.StoreOptions.FS.RemoveAll(d.storePath(n)))
	}
	applied, err := store.ReadApplied(db)
	if err != nil {
		db.Discard()
		return nil, applied, err
	}
	return db, applied, nil
}

type progressReader struct {
	io.Reader
	onRead func(bytes int)
}

func (p progressReader) Read(b []byte) (int, error) {
	n, err := p.Reader.Read(b)
	p.onRead(n)
	return n, err
}

// InstalledMarker returns the snapshot marker of a store that came from elsewhere.
func InstalledMarker(applied store.Applied, storeNumber uint64) logstore.Marker {
	return logstore.Marker{
		Store: storeNumber, Index: applied.Index, Term: applied.Term,
		Configuration: applied.Configuration, ConfigurationIndex: applied.ConfigurationIndex, Installed: true,
	}
}
