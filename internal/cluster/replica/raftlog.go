package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/cluster/logstore"
)

// The kinds of Raft log. Their names are part of the data format.
const (
	boltLog   = "bolt"
	pebbleLog = "pebble"
)

var raftLogs = []string{boltLog, pebbleLog}

func checkRaftLog(kind string) error {
	if kind != "" && !slices.Contains(raftLogs, kind) {
		return fmt.Errorf("there is no Raft log store %q; choose %s or %s", kind, boltLog, pebbleLog)
	}
	return nil
}

// chooseRaftLog returns the directory's kind of Raft log or, if it is new, the
// wanted one.
func (d *directory) chooseRaftLog(wanted string) (string, error) {
	has := d.identity().RaftLog
	if has != "" && wanted != "" && has != wanted {
		return "", fmt.Errorf("%s keeps its Raft log in %s, and cannot change to %s; leave out --raft-log (in Go, Config.RaftLog), "+
			"or make a new directory, with `logd cluster replace` or `logd restore`", d.path, has, wanted)
	}
	return cmp.Or(has, wanted, boltLog), nil
}

func (s *storage) openRaftLog(path string, opts logstore.Options) (*logstore.Store, error) {
	opts.Kind, opts.Disk = s.raftLog, s.storeOptions
	return logstore.Open(path, opts)
}

// moveLog puts the Raft log into a new file, and deletes the one that it was in. After a
// crash, the start sweeps away whichever the identity does not name.
func (s *storage) moveLog(ctx context.Context) (err error) {
	fs, from := s.raftLogFS(), s.identity().Log
	spare := s.logPath(from + 1)
	if err := fs.RemoveAll(spare); err != nil {
		return err
	}
	defer func() {
		if spare != "" {
			err = errors.Join(err, fs.RemoveAll(spare))
		}
	}()
	return s.logs.MoveTo(ctx, spare, func() error {
		spare = "" // After a failure here, either may be the one that is named.
		if err := s.update(func(id *identity) { id.Log, id.LogBorn = from+1, s.logBorn(from+1) }); err != nil {
			return err
		}
		spare = s.logPath(from)
		return nil
	})
}

// raftLogFS is where the Raft log lies. bbolt knows only the real disk.
func (s *storage) raftLogFS() vfs.FS {
	if s.raftLog == pebbleLog {
		return s.storeOptions.FS
	}
	return vfs.Default
}
