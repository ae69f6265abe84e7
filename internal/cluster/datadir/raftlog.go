package datadir

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/cluster/logstore"
)

// chooseLogKind uses the directory's kind of Raft log or, if it is new, the wanted one.
func (d *Dir) chooseLogKind(wanted string) error {
	has := d.Identity().RaftLog
	if has != "" && wanted != "" && has != wanted {
		return fmt.Errorf("%s keeps its Raft log in %s, and cannot change to %s; leave out --raft-log (in Go, Config.RaftLog), "+
			"or make a new directory, with `logd cluster replace` or `logd restore`", d.Path, has, wanted)
	}
	d.logKind = cmp.Or(has, wanted, logstore.Bolt)
	return nil
}

// openLog opens or creates Raft log number n. For salvageFrom see [logstore.Options].
func (d *Dir) openLog(n, salvageFrom uint64) (*logstore.Store, error) {
	log, err := logstore.Open(d.logPath(n), logstore.Options{
		Kind: d.logKind, Disk: d.StoreOptions, OnDiskFull: d.releaseReserve, SalvageFrom: salvageFrom,
		OnFailure: func(err error) { d.onFailure(Damaged(d.logPath(max(n, d.Identity().Log)), err)) }, // It may have moved.
	})
	if err != nil {
		return nil, Damaged(d.logPath(n), err)
	}
	return log, nil
}

// MoveLog copies the Raft log to a new file and deletes the old one, which erases its
// deleted entries. After a crash, Open deletes whichever the identity does not name.
func (d *Dir) MoveLog(ctx context.Context) error {
	from := d.Identity().Log
	unused := d.logPath(from + 1)
	if err := d.logFS().RemoveAll(unused); err != nil {
		return err
	}
	err := d.Log.MoveTo(ctx, unused, func() error {
		unused = "" // If the update fails, the identity on disk may name either.
		if err := d.UpdateIdentity(func(id *Identity) { id.Log, id.LogCreated = from+1, d.logCreationTime(from+1) }); err != nil {
			return err
		}
		unused = d.logPath(from)
		return nil
	})
	if unused != "" {
		err = errors.Join(err, d.logFS().RemoveAll(unused))
	}
	return err
}

// logFS returns the file system of the Raft log. bbolt can use only the real one.
func (d *Dir) logFS() vfs.FS {
	if d.logKind == logstore.Pebble {
		return d.StoreOptions.FS
	}
	return vfs.Default
}
