package replica

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/go-json-experiment/json/v1"

	"github.com/logd/logd/internal/store"
)

// A data directory holds:
//
//	node.json     the identity, written last when the directory is made
//	raft-N.db     the Raft log, a file or a directory, whose marker names the store
//	store-N/      the store
//	checkpoint-N/ a snapshot or backup on its way out
//	reserve       space to give up when the disk is full
//	RESTORING     there only while a restore is unfinished
//	LOCK
const (
	identityFile  = "node.json"
	reserveFile   = "reserve"
	lockFile      = "LOCK"
	restoringFile = "RESTORING"
)

var numberedFile = regexp.MustCompile(`^(raft-\d+\.db|store-\d+|checkpoint-\d+)$`)

// identity is the content of node.json.
type identity struct {
	Format int `json:"format"`
	// Cluster is empty until the node founds or joins one.
	Cluster string `json:"cluster_id"`
	// Node is made with the Raft log, and lasts exactly as long.
	Node string `json:"node_id"`
	Name string `json:"name"`
	// Joined says that the node has been a member, so that it does not join
	// again when it is removed.
	Joined bool `json:"joined"`
	// RaftLog is the kind of the Raft log, and Log its number.
	RaftLog string `json:"raft_log"`
	Log     uint64 `json:"log"`
	// LogBorn is when the file system made that log, or 0. Copied says that this has
	// changed, and that the node has not caught up with a leader since.
	LogBorn int64 `json:"log_born,omitzero"`
	Copied  bool  `json:"copied,omitzero"`
}

func (s *storage) newIdentity(name string, log uint64) identity {
	var id [8]byte
	_, _ = rand.Read(id[:]) // It never fails.
	node := hex.EncodeToString(id[:])
	return identity{Format: format, Node: node, Name: cmp.Or(name, "node-"+node[:6]), RaftLog: s.raftLog, Log: log}
}

// directory is a locked data directory.
type directory struct {
	path string

	mu    sync.Mutex // Guards lock, and orders changes of saved.
	lock  io.Closer  // It is nil once the directory is unlocked.
	saved atomic.Pointer[identity]
}

// lockDirectory creates the directory if need be, and reads its identity, which
// is zero if it has none, or if a restore has not finished.
func lockDirectory(path string) (*directory, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		err = makeDirectory(path)
	}
	if err == nil {
		path, err = filepath.EvalSymlinks(path) // Within a process, locks go by name.
	}
	if err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	d := &directory{path: path}
	if d.lock, err = vfs.Default.Lock(d.join(lockFile)); err != nil {
		if _, ok := errors.AsType[*fs.PathError](err); ok {
			return nil, fmt.Errorf("lock the data directory: %w", err)
		}
		return nil, fmt.Errorf("data directory %s is in use by another logd; stop that one, or choose another directory (%w)", path, err)
	}
	if err := d.readIdentity(); err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	return d, nil
}

func (d *directory) unlock() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	lock := d.lock
	d.lock = nil
	return lock.Close()
}

// makeDirectory is os.MkdirAll, made durable.
func makeDirectory(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
		return err
	}
	if err := makeDirectory(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return store.SyncDir(vfs.Default, filepath.Dir(path))
}

func (d *directory) readIdentity() error {
	var id identity
	d.saved.Store(&id)
	if d.checkNotRestoring() != nil {
		return nil
	}
	path := d.join(identityFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(text, &id)
	}
	switch {
	case id.Format > format:
		return fmt.Errorf("%s has format %d, and this logd knows only %d; run a newer one", path, id.Format, format)
	case err == nil && (id.Format < 1 || id.Node == "" || !validName.MatchString(id.Name) || !slices.Contains(raftLogs, id.RaftLog)):
		err = errors.New("it is not what logd wrote")
	}
	if err != nil {
		return damaged(path, err)
	}
	return nil
}

func (d *directory) identity() identity { return *d.saved.Load() }

// update durably changes the identity.
func (d *directory) update(change func(*identity)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	id := d.identity()
	if change(&id); id == d.identity() {
		return nil
	}
	if d.lock == nil {
		return errClosed
	}
	text, _ := json.MarshalIndent(id, "", "  ") // Strings and numbers cannot fail.
	path := d.join(identityFile)
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(append(text, '\n'))
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	// The first sync covers the files that the identity names.
	if err := store.SyncDir(vfs.Default, d.path); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return err
	}
	if err := store.SyncDir(vfs.Default, d.path); err != nil {
		return err
	}
	d.saved.Store(&id)
	return nil
}

func (d *directory) join(name string) string { return filepath.Join(d.path, name) }

func (d *directory) logPath(n uint64) string { return d.join(fmt.Sprintf("raft-%d.db", n)) }

func (d *directory) storePath(n uint64) string { return d.join(fmt.Sprintf("store-%d", n)) }

func (d *directory) checkpointPath(n uint64) string { return d.join(fmt.Sprintf("checkpoint-%d", n)) }

// numbered lists the paths of the logs, stores and checkpoints.
func (d *directory) numbered() (paths []string, err error) {
	entries, err := os.ReadDir(d.path)
	for _, e := range entries {
		if numberedFile.MatchString(e.Name()) {
			paths = append(paths, d.join(e.Name()))
		}
	}
	return paths, err
}

// sweep deletes what an interrupted install, backup or recovery left behind.
func (d *directory) sweep(log, store uint64) error {
	paths, err := d.numbered()
	for _, path := range paths {
		if path != d.logPath(log) && path != d.storePath(store) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
