// Package datadir owns a node's data directory: its lock, its identity, and which Raft log
// and store in it are current. It checks that those files belong together, because a node
// that has lost or swapped one has forgotten votes or entries, and must never take part
// under its old ID.
//
// A node calls [Lock], [Dir.Create] if the directory has no identity, [Dir.Open], and
// finally [Dir.Close]. [Restore] and [Offline] work on the directory of a stopped node.
//
// The directory holds:
//
//	node.json     the identity, which names the Raft log, and is written last
//	raft-N.db     the Raft log, a file or a directory, whose marker names the store
//	store-N/      the store
//	checkpoint-N/ a snapshot or a backup that is being sent
//	reserve       space to give up when the disk is full
//	RESTORING     exists only while a restore is unfinished
//	LOCK
package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/store"
)

// CloseTimeout bounds the wait in [Dir.Close].
const CloseTimeout = 10 * time.Second

const (
	identityFile  = "node.json"
	reserveFile   = "reserve"
	lockFile      = "LOCK"
	restoringFile = "RESTORING"
)

var (
	numberedFile      = regexp.MustCompile(`^(raft-\d+\.db|store-\d+|checkpoint-\d+)$`)
	storeOrCheckpoint = regexp.MustCompile(`^(store|checkpoint)-\d+$`)
	// partialFile matches what a crash leaves of a new identity file.
	partialFile = regexp.MustCompile(`^\.node\.json\..*\.partial$`)
)

// Options say which directory to use, and how.
type Options struct {
	// Path is created if it is missing.
	Path string
	// RaftLog is the kind of log that a new directory gets, and that [Dir.ConvertLog] gives an
	// existing one. With "", that is bolt if the directory has it, and otherwise segments.
	// Pebble means segments.
	RaftLog string
	// Store configures the stores. It needs FS. The Dir sets the callbacks and InUse.
	Store store.Options
	// OnFailure is called when a store or the Raft log fails. It must not block.
	OnFailure func(error)
}

// Dir is a locked data directory. Once it is open, it is safe for concurrent use.
type Dir struct {
	// Path is absolute, without symbolic links.
	Path string
	// Log is the Raft log. Open sets it, and Close closes it.
	Log *logstore.Store
	// StoreOptions are for every store in the directory. Change them only before Open.
	StoreOptions store.Options

	fs        FS
	wantedLog string // The kind of Raft log.
	onFailure func(error)
	// inUse counts the stores and checkpoints that may still change their files.
	inUse          sync.WaitGroup
	lastCheckpoint atomic.Uint64
	identity       atomic.Pointer[Identity]
	reserve        reserve

	mu   sync.Mutex // Guards lock, and orders changes of identity.
	lock io.Closer  // It is nil once the directory is unlocked.
}

// Lock creates the directory if need be, locks it, and reads its identity.
func Lock(opts Options) (*Dir, error) {
	path, err := filepath.Abs(opts.Path)
	if err == nil {
		err = makeDirectory(opts.fs(), path)
	}
	if err == nil {
		path, err = opts.fs().EvalSymlinks(path) // Within one process, locks are compared by name.
	}
	if err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	d := &Dir{Path: path, fs: opts.fs(), StoreOptions: opts.Store, onFailure: opts.OnFailure}
	d.StoreOptions.InUse, d.StoreOptions.OnDiskFull = &d.inUse, d.releaseReserve
	d.StoreOptions.OnFailure = func(err error) { d.onFailure(Damaged("the store failed", err)) }
	if d.lock, err = d.fs.Lock(d.join(lockFile)); err != nil {
		if _, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, fmt.Errorf("lock the data directory: %w", err)
		}
		return nil, fmt.Errorf("data directory %s is in use by another logd; stop that one, or choose another directory (%w)", path, err)
	}
	if err := d.readIdentity(); err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	d.reserve.untouchable = d.reserveSize() / RestartShare
	d.wantedLog = chooseLogKind(opts.RaftLog, d.Identity().RaftLog)
	return d, nil
}

// makeDirectory is os.MkdirAll, made durable.
func makeDirectory(files FS, path string) error {
	if _, err := files.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
		return err
	}
	if err := makeDirectory(files, filepath.Dir(path)); err != nil {
		return err
	}
	if err := files.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return store.SyncDir(files, filepath.Dir(path))
}

// Close calls stop, which must release the caller's stores. It then closes the Raft log,
// waits until every store and checkpoint has closed, and unlocks the directory.
//
// If that takes longer than [CloseTimeout], Close returns an error and the rest continues
// in the background. The directory stays locked until it has finished.
func (d *Dir) Close(stop func() error) error {
	closed := make(chan error, 1)
	go func() {
		err := stop()
		if d.Log != nil {
			err = errors.Join(err, d.Log.Close())
		}
		d.inUse.Wait()
		d.mu.Lock()
		defer d.mu.Unlock()
		closed <- errors.Join(err, d.lock.Close())
		d.lock = nil
	}()
	select {
	case err := <-closed:
		return err
	case <-time.After(CloseTimeout):
		return fmt.Errorf("the node in %s did not stop within %v; its disk may be stuck", d.Path, CloseTimeout)
	}
}

func (d *Dir) join(name string) string { return filepath.Join(d.Path, name) }

func (d *Dir) logPath(n uint64) string { return d.join(fmt.Sprintf("raft-%d.db", n)) }

func (d *Dir) storePath(n uint64) string { return d.join(fmt.Sprintf("store-%d", n)) }

// NewCheckpointPath returns an unused path for a snapshot or a backup.
func (d *Dir) NewCheckpointPath() string {
	return d.join(fmt.Sprintf("checkpoint-%d", d.lastCheckpoint.Add(1)))
}

// Copies returns the paths of the checkpoints, and of the stores other than the current one.
func (d *Dir) Copies() ([]string, error) {
	paths, err := d.list(storeOrCheckpoint)
	current := d.storePath(d.Log.State().Snapshot.Store)
	return slices.DeleteFunc(paths, func(path string) bool { return path == current }), err
}

// list returns the paths of the files whose names match.
func (d *Dir) list(names *regexp.Regexp) (paths []string, err error) {
	all, err := d.fs.List(d.Path)
	slices.Sort(all)
	for _, name := range all {
		if names.MatchString(name) {
			paths = append(paths, d.join(name))
		}
	}
	return paths, err
}

// removeAllBut keeps the Raft log and the store with these numbers, and deletes what an
// interrupted install, backup, purge or recovery left behind.
func (d *Dir) removeAllBut(log, store uint64) error {
	paths, err := d.list(numberedFile)
	partial, _ := d.list(partialFile)
	for _, path := range append(paths, partial...) {
		if path != d.logPath(log) && path != d.storePath(store) {
			err = errors.Join(err, d.fs.RemoveAll(path))
		}
	}
	return err
}
