package datadir

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"

	"github.com/go-json-experiment/json/v1"

	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/cluster/membership"
	"github.com/logd/logd/internal/store"
)

const (
	// Format is the version of the data directory and of the stores in it. Nodes talk only
	// to nodes with the same.
	Format = 1
	// raisedFormat is in node.json instead if the Raft log is in segments, or the cluster has
	// adopted the second feature version. A release that can read neither then asks for a newer one.
	raisedFormat = 2
)

func formatFor(logKind string) int {
	if logKind == logstore.Segments {
		return raisedFormat
	}
	return Format
}

// Identity is the content of node.json.
type Identity struct {
	Format int `json:"format"`
	// Cluster is empty until the node bootstraps or joins one.
	Cluster string `json:"cluster_id"`
	// Node is the node's ID. It is created with the node's votes, and lasts exactly as long.
	Node string `json:"node_id"`
	Name string `json:"name"`
	// Joined says that the node has been a member, so that it does not join again after it
	// is removed.
	Joined bool `json:"joined"`
	// RaftLog is the kind of the Raft log, and Log its number.
	RaftLog string `json:"raft_log"`
	Log     uint64 `json:"log"`
	// LogCreated is the file system's creation time of that log, or 0. Copied says that the
	// time has changed, and that the node has not caught up with a leader since.
	LogCreated int64 `json:"log_born,omitzero"`
	Copied     bool  `json:"copied,omitzero"`
}

func (d *Dir) newIdentity(name string, log uint64) Identity {
	var id [8]byte
	_, _ = rand.Read(id[:]) // It never fails.
	node := hex.EncodeToString(id[:])
	return Identity{Format: formatFor(d.wantedLog), Node: node, Name: cmp.Or(name, "node-"+node[:6]), RaftLog: d.wantedLog, Log: log}
}

func (d *Dir) readIdentity() error {
	var id Identity
	d.identity.Store(&id)
	if d.checkNotRestoring() != nil {
		return nil
	}
	path := d.join(identityFile)
	text, err := d.readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(text, &id)
	}
	switch {
	case id.Format > raisedFormat:
		return fmt.Errorf("%s has format %d, and this logd knows only %d; run a newer one", path, id.Format, raisedFormat)
	case err == nil && (id.Format < 1 || id.Node == "" || !membership.IsValidName(id.Name) || id.RaftLog == "" || logstore.CheckKind(id.RaftLog) != nil):
		err = errors.New("it is not what logd wrote")
	}
	if err != nil {
		return Damaged(path, err)
	}
	return nil
}

// Identity returns the saved identity. It is zero in a new directory, and while a restore
// is unfinished.
func (d *Dir) Identity() Identity { return *d.identity.Load() }

// UpdateIdentity durably changes the identity. It fails after Close.
func (d *Dir) UpdateIdentity(change func(*Identity)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	id := d.Identity()
	if change(&id); id == d.Identity() {
		return nil
	}
	if d.lock == nil {
		return fmt.Errorf("data directory %s is closed", d.Path)
	}
	// The files that the identity names must be durable before it is.
	if err := store.SyncDir(d.fs, d.Path); err != nil {
		return err
	}
	text, _ := json.MarshalIndent(id, "", "  ") // Strings and numbers cannot fail.
	write := func() error { return d.fs.WriteWhole(d.join(identityFile), append(text, '\n')) }
	err := write()
	if store.IsDiskFull(err) {
		d.releaseReserve()
		err = write()
	}
	if err == nil {
		d.identity.Store(&id)
	}
	return err
}

// RaiseFormat keeps a release of format 1 from opening the directory, which it would take for
// corrupt.
func (d *Dir) RaiseFormat() error {
	return d.UpdateIdentity(func(id *Identity) { id.Format = raisedFormat })
}

// DetectCopy sets [Identity.Copied] if the Raft log's creation time is not the recorded one.
func (d *Dir) DetectCopy() error {
	created := d.logCreationTime(d.Identity().Log, d.Identity().RaftLog)
	return d.UpdateIdentity(func(id *Identity) {
		id.Copied = id.Copied || id.LogCreated != 0 && created != 0 && created != id.LogCreated
		id.LogCreated = created
	})
}

// logCreationTime returns 0 if the file system does not record the time. It looks at a file
// that every write changes, so even a tool that restores only changed files replaces it.
func (d *Dir) logCreationTime(n uint64, kind string) int64 {
	if kind != logstore.Bolt {
		return d.fs.CreationTime(logstore.SyncCounterPath(d.logPath(n)))
	}
	return d.fs.CreationTime(d.logPath(n))
}
