// Package logstore keeps a node's Raft log, votes and snapshot marker, in segment files or
// in bbolt. It adds what Raft relies on but does not check: checksums, atomic votes, a
// cache, and sizes in bytes.
//
// Raft panics when some of its store calls fail. Those calls instead report the failure to
// [Options.OnFailure] and end the calling goroutine, so only Raft may use [Store.GetLog]
// and [Store.SetUint64].
package logstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/store"
)

const (
	// entryOverheadBytes is added to each entry's size, so that a bound in bytes
	// also bounds the number of entries.
	entryOverheadBytes = 1 << 10
	// cacheBytes is how much of the newest entries stays in memory, for followers and
	// applies.
	cacheBytes = 16 << 20
	// compactEntries is how many entries are deleted at a time. A deletion blocks appends.
	compactEntries = 2048
	diskFullPause  = 100 * time.Millisecond
)

// Store implements raft.LogStore, raft.MonotonicLogStore and raft.StableStore.
// Raft must be told never to compact it: [Store.Compact] does that.
type Store struct {
	// backend changes only under both writeMu and mu.
	backend backend
	opts    Options
	state   atomic.Pointer[State]
	// stopped is the error with which writes are refused, or nil.
	stopped atomic.Pointer[error]
	// writingSince is set during a write.
	writingSince atomic.Pointer[time.Time]
	// deletions is incremented before each deletion of entries, so that MoveTo notices it.
	deletions atomic.Uint64

	// Only Raft's main loop uses these.
	pendingVoteTerm uint64
	truncated       bool // A suffix was deleted, and not replaced yet.

	writeMu sync.Mutex

	mu     sync.RWMutex
	first  uint64 // The index of slots[0].
	slots  []slot
	total  int64 // The offset at which the next entry starts.
	cached int   // The slots from here on hold their entry.
	// clearedThrough is the last index of a log that a snapshot install cleared: see
	// GetLog.
	clearedThrough uint64
}

// slot is an entry's offset in the log and, while it is cached, the entry itself.
type slot struct {
	offset int64
	log    *raft.Log
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Stop makes all writes fail, including one that is waiting for disk space.
func (s *Store) Stop() {
	s.stopped.CompareAndSwap(nil, new(errors.New("the Raft log is closed")))
	interrupt(s.currentBackend())
}

func interrupt(backend backend) {
	if b, waits := backend.(interface{ Interrupt() }); waits {
		b.Interrupt()
	}
}

func (s *Store) currentBackend() backend {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.backend
}

// Close closes the backend. Raft must have stopped.
func (s *Store) Close() error {
	s.Stop()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	return s.backend.Close()
}

func (s *Store) fail(err error) error {
	if s.stopped.CompareAndSwap(nil, &err) {
		s.opts.OnFailure(err)
	}
	return err
}

func (s *Store) write(do func() error) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := s.stopped.Load(); err != nil {
		return *err
	}
	s.writingSince.Store(new(time.Now()))
	defer s.writingSince.Store(nil)
	err := s.opts.retryIfDiskFull(do)
	if err != nil && !store.IsDiskFull(err) {
		return s.fail(err)
	}
	return err
}

// WriteDuration returns how long the write in progress has taken so far, or zero.
func (s *Store) WriteDuration() time.Duration {
	if since := s.writingSince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

func checksum(log *raft.Log) []byte {
	head := binary.BigEndian.AppendUint64(make([]byte, 0, 17), log.Index)
	head = append(binary.BigEndian.AppendUint64(head, log.Term), byte(log.Type))
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, log.Data))
}

func (s *Store) readBackend(index uint64) (raft.Log, error) {
	log, err := s.currentBackend().Get(index)
	if err != nil {
		// Not wrapped: Raft must not take a missing entry for the end of the log.
		return log, errors.New(fmt.Sprint("read entry ", index, ": ", err))
	}
	if log.Index != index || !bytes.Equal(log.Extensions, checksum(&log)) {
		return log, fmt.Errorf("entry %d is damaged", index)
	}
	return log, nil
}

// addSlot records an entry that the backend holds, and trims the cache. The caller holds
// mu.
func (s *Store) addSlot(log *raft.Log) {
	if len(s.slots) == 0 {
		s.first = log.Index
	}
	s.slots = append(s.slots, slot{s.total, log})
	s.total += int64(len(log.Data)) + entryOverheadBytes
	for ; s.cached < len(s.slots)-1 && s.total-s.slots[s.cached].offset > cacheBytes; s.cached++ {
		s.slots[s.cached].log = nil
	}
}

// Bounds returns the first and last index, or zeros for an empty log.
func (s *Store) Bounds() (first, last uint64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.slots) == 0 {
		return 0, 0
	}
	return s.first, s.first + uint64(len(s.slots)) - 1
}

// FirstIndex implements raft.LogStore.
func (s *Store) FirstIndex() (uint64, error) {
	first, _ := s.Bounds()
	return first, nil
}

// LastIndex implements raft.LogStore.
func (s *Store) LastIndex() (uint64, error) {
	_, last := s.Bounds()
	return last, nil
}

// IsMonotonic makes Raft clear the log when it installs a snapshot.
func (s *Store) IsMonotonic() bool { return true }

func (s *Store) slot(index uint64) (_ slot, ok bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if index < s.first || index-s.first >= uint64(len(s.slots)) {
		return slot{}, false
	}
	return s.slots[index-s.first], true
}

// Read returns an entry, or an unwrapped raft.ErrLogNotFound. Do not change its data.
func (s *Store) Read(index uint64) (raft.Log, error) {
	switch slot, ok := s.slot(index); {
	case !ok:
		return raft.Log{}, raft.ErrLogNotFound
	case slot.log != nil:
		return *slot.log, nil
	}
	if log, err := s.readBackend(index); err == nil {
		return log, nil
	}
	s.writeMu.Lock() // It may have been deleted or moved meanwhile.
	defer s.writeMu.Unlock()
	if _, ok := s.slot(index); !ok {
		return raft.Log{}, raft.ErrLogNotFound
	}
	log, err := s.readBackend(index)
	if err != nil {
		return log, s.fail(err)
	}
	return log, nil
}

// GetLog implements raft.LogStore.
//
// When a snapshot install has cleared a log that ran beyond the snapshot, Raft still
// assumes that those entries exist, and refuses to append until it can compare them.
// GetLog returns them with term 0, which conflicts with any leader's entries.
func (s *Store) GetLog(index uint64, log *raft.Log) (err error) {
	*log, err = s.Read(index)
	if err == nil {
		return nil
	}
	if !errors.Is(err, raft.ErrLogNotFound) {
		runtime.Goexit()
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if index <= s.clearedThrough && index > s.State().Snapshot.Index {
		*log = raft.Log{Index: index, Type: raft.LogNoop}
		return nil
	}
	return raft.ErrLogNotFound
}

// IsOwnEntry reports whether this node, as leader, created an entry that Raft is storing.
// Only such entries carry a time, because the transport does not send it.
func IsOwnEntry(log *raft.Log) bool { return !log.AppendedAt.IsZero() }

// StoreLog implements raft.LogStore.
func (s *Store) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

// StoreLogs implements raft.LogStore.
func (s *Store) StoreLogs(logs []*raft.Log) error {
	rows := make([]raft.Log, len(logs))
	for i, log := range logs {
		rows[i] = raft.Log{Index: log.Index, Term: log.Term, Type: log.Type, Data: log.Data, Extensions: checksum(log)}
	}
	err := s.write(func() error {
		_, last := s.Bounds()
		if last == 0 {
			last = s.State().Snapshot.Index
		}
		if rows[0].Index != last+1 {
			return fmt.Errorf("entry %d does not follow entry %d", rows[0].Index, last)
		}
		if err := s.backend.Append(rows); err != nil {
			// If only the sync failed, the entries are there, and could outlive those that
			// replace them.
			if _, missing := s.backend.Get(rows[0].Index); missing == nil {
				return errors.New(fmt.Sprint("entry ", rows[0].Index, " was written and not synced (", err, ")"))
			}
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.clearedThrough = 0
		for i := range rows {
			s.addSlot(&rows[i])
		}
		return nil
	})
	// After most failed appends Raft knows what the log holds, and can continue. In two
	// cases it does not: it forgets that it deleted a suffix to make room for these
	// entries, and it keeps using a membership that it created as leader.
	ownMembership := logs[0].Type == raft.LogConfiguration && IsOwnEntry(logs[0])
	if err != nil && (s.truncated || ownMembership) {
		return s.fail(err)
	}
	s.truncated = false
	return err
}

// DeleteRange implements raft.LogStore, for the two deletions that Raft makes:
// of a conflicting suffix, and of everything after an install. Both are atomic.
func (s *Store) DeleteRange(from, through uint64) error {
	err := s.write(func() error {
		first, last := s.Bounds()
		if last == 0 {
			return nil
		}
		if from < first || from > last || through < last {
			return fmt.Errorf("entries %d to %d are no suffix of %d to %d", from, through, first, last)
		}
		s.deletions.Add(1)
		if err := s.backend.Delete(from, last); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if from <= s.State().Snapshot.Index {
			s.clearedThrough = last
		} else {
			s.truncated = true
		}
		kept := int(from - first)
		s.total = s.slots[kept].offset
		clear(s.slots[kept:])
		s.slots, s.cached = s.slots[:kept], min(s.cached, kept)
		return nil
	})
	if err != nil {
		return s.fail(err)
	}
	return nil
}

// ClearSuperseded deletes a log that does not lead up to the installed snapshot. Call it
// before Raft starts.
func (s *Store) ClearSuperseded() error {
	err := s.DeleteRange(s.Bounds())
	s.clearedThrough = 0
	return err
}

// Compact deletes the entries before index, oldest first. It always keeps the
// snapshot's own entry, and all after it.
func (s *Store) Compact(index uint64) error {
	for done := false; !done; {
		err := s.write(func() error {
			first, last := s.Bounds()
			keep := min(index, s.State().Snapshot.Index, last, first+compactEntries)
			if done = keep <= first; done {
				return nil
			}
			s.deletions.Add(1)
			if err := s.backend.Delete(first, keep-1); err != nil {
				return err
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			n := int(keep - first)
			clear(s.slots[:n])
			s.first, s.slots, s.cached = keep, s.slots[n:], max(s.cached-n, 0)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// BytesAfter returns the size of the entries after index.
func (s *Store) BytesAfter(index uint64) int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	i := max(index+1, s.first) - s.first
	if i >= uint64(len(s.slots)) {
		return 0
	}
	return s.total - s.slots[i].offset
}

// Tail returns the first index from which the log is no larger than size.
func (s *Store) Tail(size int64) uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.first + uint64(sort.Search(len(s.slots), func(i int) bool { return s.total-s.slots[i].offset <= size }))
}
