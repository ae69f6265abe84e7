package datadir

import (
	"cmp"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/cluster/logstore"
)

// chooseLogKind returns the kind of Raft log that a directory should have. Either argument
// may be empty.
func chooseLogKind(configured, current string) string {
	if cmp.Or(configured, current) == logstore.Bolt {
		return logstore.Bolt
	}
	return logstore.Segments
}

// openLog opens or creates the Raft log that id names. For salvageFrom see
// [logstore.Options].
func (d *Dir) openLog(id Identity, salvageFrom uint64) (*logstore.Store, error) {
	log, err := logstore.Open(d.logPath(id.Log), logstore.Options{
		Kind: id.RaftLog, Disk: d.StoreOptions, OnDiskFull: d.releaseReserve, SalvageFrom: salvageFrom,
		OnFailure: func(err error) { d.onFailure(Damaged(d.logPath(max(id.Log, d.Identity().Log)), err)) }, // It may have moved.
	})
	if err != nil {
		return nil, Damaged(d.logPath(id.Log), err)
	}
	return log, nil
}

// MoveLog copies the Raft log to a new file and deletes the old one, which erases its
// deleted entries. After a crash, Open deletes whichever the identity does not name.
func (d *Dir) MoveLog(ctx context.Context) error {
	return d.moveLog(ctx, d.Identity().RaftLog, func(string) {})
}

// NeedsConversion reports whether the Raft log is of another kind than [Options.RaftLog]
// asks for.
func (d *Dir) NeedsConversion() bool { return d.Identity().RaftLog != d.wantedLog }

// ConvertLog is MoveLog to the kind that [Options.RaftLog] asks for. step is called at the
// steps where crash tests kill the process.
func (d *Dir) ConvertLog(ctx context.Context, step func(string)) error {
	return d.moveLog(ctx, d.wantedLog, step)
}

func (d *Dir) moveLog(ctx context.Context, kind string, step func(string)) error {
	old := d.Identity()
	next := old.Log + 1
	removeNew := func() error { return d.logFS(kind).RemoveAll(d.logPath(next)) }
	if err := removeNew(); err != nil {
		return err
	}
	removeUnused := removeNew
	err := d.Log.MoveTo(ctx, d.logPath(next), kind, func() error {
		step("log-copied")
		removeUnused = func() error { return nil } // If the update fails, the identity on disk may name either.
		err := d.UpdateIdentity(func(id *Identity) {
			id.Format, id.RaftLog, id.Log, id.LogCreated = max(id.Format, formatFor(kind)), kind, next, d.logCreationTime(next, kind)
		})
		if err != nil {
			return err
		}
		step("log-switched")
		removeUnused = func() error { return d.logFS(old.RaftLog).RemoveAll(d.logPath(old.Log)) }
		return nil
	})
	return errors.Join(err, removeUnused())
}

// logFS returns the file system of a Raft log. bbolt can use only the real one.
func (d *Dir) logFS(kind string) vfs.FS {
	if kind == logstore.Bolt {
		return vfs.Default
	}
	return d.StoreOptions.FS
}
