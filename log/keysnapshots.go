package log

import (
	"bytes"
	"encoding/binary"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
)

// A key snapshot is a client's fold of a key's records, through one position. It is a cache, and
// must not outlive any record that went into it:
//
//   - It goes with an erasure of its key, and with its topic. It is stored only while the record
//     at its position is held and no erasure has begun on it, so a slow client cannot bring it back.
//   - Retention does not know whose records it removes. So its first removal drops all of the
//     topic's snapshots, and no more are stored.

const (
	// keptSnapshotVersions is how many versions of one fold keep a snapshot of a key. During a
	// rollout two programs run, and neither should evict the other's.
	keptSnapshotVersions = 2
	// maxKeySnapshots bounds a key's snapshots by all folds, since clients choose the folds' names.
	maxKeySnapshots = 16
)

// KeySnapshot is the state of a fold after the record at Position.
type KeySnapshot struct {
	Position api.Position
	State    string
}

// snapshotsOf returns the prefix of a key's snapshots.
func (t *Topic) snapshotsOf(key string) []byte {
	return encoded.AppendBytes(t.key(store.KeySnapshots), []byte(jsonform.KeyBytes(key)))
}

func (t *Topic) snapshotKey(key, name, version string) []byte {
	return append(t.snapshotsOf(key), name+"\x00"+version...)
}

func snapshotPosition(row []byte) api.Position { return api.Position(binary.BigEndian.Uint64(row)) }

// CheckKeepsHistory refuses a read model, whose keys have no history to fold.
func (t *Topic) CheckKeepsHistory() *api.Error {
	if !t.IsReadModel() {
		return nil
	}
	err := api.ErrWrongState.Errorf("topic %q is a read model, which keeps only the latest record of each key; fold an events topic", t.Name)
	err.Topic = t.Name
	return err
}

// KeySnapshot returns a key's snapshot by one version of a fold. It is zero if there is none.
func (r *Reader) KeySnapshot(t *Topic, key, name, version string) KeySnapshot {
	row, ok := r.Rows.Get(t.snapshotKey(key, name, version))
	if !ok {
		return KeySnapshot{}
	}
	return KeySnapshot{snapshotPosition(row), string(row[8:])}
}

// PutKeySnapshot stores a snapshot for the key of the record at its position, unless that version
// has a later one. If the fold or the key then has too many, it evicts their earliest other one.
func (w *Writer) PutKeySnapshot(t *Topic, name, version string, s KeySnapshot) *api.Error {
	if err := t.CheckKeepsHistory(); err != nil {
		return err
	}
	if t.RemovedThrough != 0 {
		return api.ErrWrongState.Errorf("retention has removed records of topic %q, so it keeps no snapshots", t.Name)
	}
	var f encoded.Fields
	if s.Position <= t.HighWaterMark {
		if rec, held := w.Get(t, s.Position); held {
			parse(&rec, &f)
		}
	}
	if len(f.Key) == 0 || s.Position < w.LastErasure(t, string(f.Key)) {
		return api.ErrRecordNotFound.Errorf("topic %q holds no record with a key at position %d", t.Name, s.Position)
	}

	own := t.snapshotKey(string(f.Key), name, version)
	if row, replaces := w.Rows.Get(own); !replaces {
		w.makeRoomForSnapshot(t.snapshotKey(string(f.Key), name, ""), keptSnapshotVersions)
		w.makeRoomForSnapshot(t.snapshotsOf(string(f.Key)), maxKeySnapshots)
	} else if snapshotPosition(row) >= s.Position {
		return nil
	}
	w.batch.Set(own, append(appendPosition(nil, s.Position), s.State...))
	return nil
}

// makeRoomForSnapshot deletes the earliest of the snapshots under a prefix, if they are at a limit.
func (w *Writer) makeRoomForSnapshot(prefix []byte, limit int) {
	var earliest []byte
	held, earliestAt := 0, End
	for key, row := range w.Rows.Prefixed(prefix) {
		if held++; snapshotPosition(row) < earliestAt {
			earliest, earliestAt = bytes.Clone(key), snapshotPosition(row)
		}
	}
	if held >= limit {
		w.batch.Delete(earliest)
	}
}

func (w *Writer) dropSnapshots(prefix []byte) {
	if _, _, found := w.Rows.First(prefix, store.PrefixEnd(prefix)); found {
		w.batch.DeletePrefix(prefix)
		w.batch.Purge(prefix)
	}
}
