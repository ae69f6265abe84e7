package logstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/store"
)

const (
	// A memtable is 1/128 of the disk, within these bounds. Pebble keeps a few write-ahead
	// files of that size for reuse, and a restart flushes one memtable.
	minMemTableBytes = 512 << 10
	maxMemTableBytes = 8 << 20
	// blockCacheBytes is small, since the Store has a cache of its own.
	blockCacheBytes = 1 << 20

	headBytes      = 24 // Writes, first and last. The state follows.
	entryHeadBytes = 10 // Term, type and the length of the extensions.
)

// This database is separate from the node's state, but borrows two of its spans. Tables
// end at the edges of Chunks, so old entries can be dropped without a rewrite.
var headKey = store.Replication.Key()

func entryKey(index uint64) []byte { return store.Chunks.Key(index) }

// pebbleBackend keeps the log in Pebble, with a row for the head that every write replaces.
// Only directories of format 1 have one. It takes writes until the cluster adopts format 2,
// because until then the operator may go back to a release that cannot read segments.
type pebbleBackend struct {
	head        head
	syncCounter *syncCounter
	// ctx ends when writes must stop. After a background failure, that is its cause.
	ctx  context.Context
	stop context.CancelCauseFunc

	mu sync.RWMutex
	db *store.DB // It is nil once closed: a closed Pebble panics.
}

// watchForFailure reports a backend's background failure, unless it comes after Stop.
func (s *Store) watchForFailure(backend backend) {
	if b, ok := backend.(*pebbleBackend); ok {
		context.AfterFunc(b.ctx, func() { _ = s.fail(context.Cause(b.ctx)) })
	}
}

func openPebble(dir string, opts Options) (_ backend, err error) {
	b, disk := new(pebbleBackend), opts.Disk
	b.ctx, b.stop = context.WithCancelCause(context.Background())
	disk.FS = opts.fs()
	salvage := opts.SalvageFrom > 0
	synced, counterErr := readSyncCounter(disk.FS, dir)
	_, diskBytes, _ := store.DiskSpace(disk.FS, disk.FS.PathDir(dir))
	settings := store.Options{
		FS: disk.FS, Logger: disk.Logger, KeepFreeBytes: disk.KeepFreeBytes, InUse: disk.InUse,
		WriteAheadLog: true, MemTableBytes: min(max(diskBytes/128, minMemTableBytes), maxMemTableBytes), CacheBytes: blockCacheBytes,
		MustExist: counterErr == nil, ReadOnly: salvage, OnFailure: b.stop, OnDiskFull: opts.OnDiskFull,
	}
	if salvage {
		if settings.FS, err = hideDamagedWrites(disk.FS, dir); err != nil {
			return nil, err
		}
	}
	if b.db, err = store.Open(dir, settings); err != nil {
		return nil, err
	}
	switch err = b.readHead(); {
	case err != nil, salvage:
	case counterErr != nil && b.head.writes > 0:
		err = counterErr
	case b.head.writes < synced:
		err = errWritesLost(b.head.writes, synced)
	default:
		err = opts.retryIfDiskFull(func() (err error) {
			b.syncCounter, err = openSyncCounter(disk.FS, dir, b.head.writes)
			return err
		})
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// read returns a copy of a row that has at least size bytes.
func (b *pebbleBackend) read(key []byte, size int) ([]byte, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.db == nil {
		return nil, pebble.ErrClosed
	}
	row, closer, err := b.db.Get(key)
	if err != nil {
		return nil, err
	}
	defer closer.Close()
	if len(row) < size {
		return nil, fmt.Errorf("row %x is damaged", key)
	}
	return bytes.Clone(row), nil
}

func (b *pebbleBackend) readHead() error {
	row, err := b.read(headKey, headBytes)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	b.head = head{writes: binary.BigEndian.Uint64(row), first: binary.BigEndian.Uint64(row[8:]), last: binary.BigEndian.Uint64(row[16:])}
	if len(row) > headBytes {
		b.head.state = row[headBytes:]
	}
	return nil
}

// commit writes batch together with the next head.
func (b *pebbleBackend) commit(batch *pebble.Batch, next head) error {
	next.writes++
	row := make([]byte, 0, headBytes+len(next.state))
	for _, n := range [...]uint64{next.writes, next.first, next.last} {
		row = binary.BigEndian.AppendUint64(row, n)
	}
	if err := batch.Set(headKey, append(row, next.state...), nil); err != nil {
		return err
	}
	if err := b.db.CommitSynced(b.ctx, batch); err != nil {
		return err
	}
	b.head = next
	return b.syncCounter.set(next.writes)
}

func (b *pebbleBackend) Bounds() (first, last uint64, err error) {
	return b.head.first, b.head.last, nil
}

func (b *pebbleBackend) Get(index uint64) (raft.Log, error) {
	row, err := b.read(entryKey(index), entryHeadBytes)
	if err != nil {
		return raft.Log{}, err
	}
	data := min(entryHeadBytes+int(row[9]), len(row)) // The Store verifies the checksum.
	return raft.Log{
		Index: index, Term: binary.BigEndian.Uint64(row), Type: raft.LogType(row[8]),
		Extensions: row[entryHeadBytes:data:data], Data: row[data:],
	}, nil
}

func (b *pebbleBackend) Append(logs []raft.Log) error {
	batch := b.db.NewBatch()
	for _, log := range logs {
		key := entryKey(log.Index)
		row := batch.SetDeferred(len(key), entryHeadBytes+len(log.Extensions)+len(log.Data))
		copy(row.Key, key)
		binary.BigEndian.PutUint64(row.Value, log.Term)
		row.Value[8], row.Value[9] = byte(log.Type), byte(len(log.Extensions))
		n := entryHeadBytes + copy(row.Value[entryHeadBytes:], log.Extensions)
		copy(row.Value[n:], log.Data)
		if err := row.Finish(); err != nil {
			return err
		}
	}
	next := b.head
	if next.last = logs[len(logs)-1].Index; next.first == 0 {
		next.first = logs[0].Index
	}
	return b.commit(batch, next)
}

func (b *pebbleBackend) Delete(first, last uint64) error {
	batch := b.db.NewBatch()
	if err := batch.DeleteRange(entryKey(first), entryKey(last+1), nil); err != nil {
		return err
	}
	return b.commit(batch, b.head.without(first, last))
}

func (b *pebbleBackend) State() ([]byte, error) { return b.head.state, nil }

// SetState syncs the syncCounter too, so that no damage can silently undo a vote.
func (b *pebbleBackend) SetState(value []byte) error {
	next := b.head
	next.state = value
	if err := b.commit(b.db.NewBatch(), next); err != nil {
		return err
	}
	return b.syncCounter.sync()
}

// Interrupt ends a write that waits for disk space.
func (b *pebbleBackend) Interrupt() { b.stop(pebble.ErrClosed) }

func (b *pebbleBackend) Close() (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.db == nil {
		return nil
	}
	if b.syncCounter != nil {
		err = b.syncCounter.close()
	}
	b.db.Release()
	b.db = nil
	return err
}
