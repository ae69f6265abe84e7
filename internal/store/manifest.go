package store

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/logd/logd/internal/sys/wait"
)

// watchManifests makes Pebble start a new manifest as early as it will, which is once the
// current one records more changes than there are tables. Pebble has no call that starts
// one.
func (db *DB) watchManifests(o *pebble.Options) {
	o.MaxManifestFileSize = 1
	o.EventListener.ManifestCreated = func(info pebble.ManifestCreateInfo) {
		if info.Err == nil {
			db.manifest.Store(uint64(info.FileNum))
		}
	}
}

// ReplaceManifest returns once no manifest mentions a table that has been deleted. Pebble
// starts a new manifest only after enough changes, so this flushes a scratch row
// repeatedly until it does.
func (db *DB) ReplaceManifest(ctx context.Context) error {
	old := db.manifest.Load()
	for turn := 1; db.manifest.Load() == old; turn++ {
		// While compactions are behind, many flushes in a row would stall writes.
		if db.Metrics().Levels[0].Sublevels < 3*l0Flushes || turn%1000 == 0 {
			if err := errors.Join(db.Set(scratchKey, nil, pebble.NoSync), db.Persist(ctx)); err != nil {
				return err
			}
		}
		if err := wait.For(ctx, purgePollInterval); err != nil {
			return err
		}
	}
	return db.removeOldManifests()
}

// removeOldManifests removes all but the current manifest, including the previous one that
// Pebble keeps for debugging.
func (db *DB) removeOldManifests() error {
	db.checkpointMu.Lock()
	defer db.checkpointMu.Unlock()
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

// Checkpoint hard-links the flushed contents of the store into dir, which must not exist. After
// a failure, the caller removes what is left of it.
func (db *DB) Checkpoint(dir string) (err error) {
	defer func() {
		if p := recover(); p != nil { // Pebble panics if it cannot sync dir.
			if err, _ = p.(error); !errors.As(err, new(*fs.PathError)) {
				panic(p)
			}
		}
	}()
	db.checkpointMu.RLock()
	defer db.checkpointMu.RUnlock()
	return db.DB.Checkpoint(dir)
}
