package replica

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/replica/logstore"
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
	if s.raftLog == pebbleLog {
		return logstore.OpenPebble(path, s.storeOptions, opts)
	}
	return logstore.OpenBolt(path, opts)
}

// raftLogFS is where the Raft log lies. bbolt knows only the real disk.
func (s *storage) raftLogFS() vfs.FS {
	if s.raftLog == pebbleLog {
		return s.storeOptions.FS
	}
	return vfs.Default
}
