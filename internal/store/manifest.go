package store

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
)

// watchManifests has Pebble begin a new manifest as early as it will: once the changes
// in the present one outnumber the tables. It has no call that begins one.
func (db *DB) watchManifests(o *pebble.Options) {
	o.MaxManifestFileSize = 1
	o.EventListener.ManifestCreated = func(info pebble.ManifestCreateInfo) {
		if info.Err == nil {
			db.manifest.Store(uint64(info.FileNum))
		}
	}
}

// ReplaceManifest leaves no manifest that knows of a table which is gone now. Where
// writes do not bring the changes that this takes, it flushes one row again and again.
func (db *DB) ReplaceManifest(ctx context.Context) error {
	old := db.manifest.Load()
	for turn := 1; db.manifest.Load() == old; turn++ {
		// While compactions are behind, flushes in a row would soon hold writes up.
		if db.Metrics().Levels[0].Sublevels < 3*l0Flushes || turn%1000 == 0 {
			if err := errors.Join(db.Set(scratchKey, nil, pebble.NoSync), db.Persist(ctx)); err != nil {
				return err
			}
		}
		if err := pauseUnlessDone(ctx); err != nil {
			return err
		}
	}
	return db.removeOldManifests()
}

// removeOldManifests also removes the one that Pebble keeps for debugging.
func (db *DB) removeOldManifests() error {
	db.copying.Lock()
	defer db.copying.Unlock()
	current := db.manifest.Load()
	names, err := db.opts.FS.List(db.dir)
	for _, name := range names {
		digits, isManifest := strings.CutPrefix(name, "MANIFEST-")
		if number, _ := strconv.ParseUint(digits, 10, 64); isManifest && number < current {
			if failure := db.opts.FS.Remove(db.opts.FS.PathJoin(db.dir, name)); !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}

// Checkpoint links what has been flushed into dir, which must not exist.
func (db *DB) Checkpoint(dir string) error {
	db.copying.RLock()
	defer db.copying.RUnlock()
	return db.DB.Checkpoint(dir)
}
