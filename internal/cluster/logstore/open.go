package logstore

import (
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/store"
)

// The kinds of backend. Their names are part of the data format.
const (
	Segments = "segments" // A directory of append-only files.
	Bolt     = "bolt"     // One bbolt file.
	Pebble   = "pebble"   // A directory with a Pebble database, from format 1.
)

// CheckKind accepts the kinds of backend, and "" for the default.
func CheckKind(kind string) error {
	if kind != "" && kind != Segments && kind != Bolt && kind != Pebble {
		return fmt.Errorf("there is no Raft log store %q; choose %s or %s", kind, Segments, Bolt)
	}
	return nil
}

// Options configure a Store. Both functions are required.
type Options struct {
	// Kind is Segments, the default, Bolt or Pebble.
	Kind string
	// Disk gives segments their FS, and a Pebble log its Logger, KeepFreeBytes and InUse too.
	Disk store.Options
	// OnFailure is called on any failure but a full disk. No write follows one.
	OnFailure func(error)
	// OnDiskFull may free some space before a write is tried again.
	OnDiskFull func()
	// SalvageFrom, if set, opens a damaged log for reading. The log then holds that entry
	// if it is intact, and the entries after it up to the first damaged one.
	SalvageFrom uint64
}

func (o Options) fs() vfs.FS {
	if o.Disk.FS == nil {
		return vfs.Default
	}
	return o.Disk.FS
}

// retryIfDiskFull runs write and, if the disk is full, once more after OnDiskFull.
func (o Options) retryIfDiskFull(write func() error) error {
	err := write()
	if store.IsDiskFull(err) {
		o.OnDiskFull()
		err = write()
	}
	return err
}

// backend is durable storage for a Store. Each write is atomic, and synced before it
// returns. Writes come one at a time, and reads run concurrently with them.
type backend interface {
	// Bounds returns the first and last index, or zeros. It is called once, first.
	Bounds() (first, last uint64, err error)
	// Get returns Index, Term, Type, Data and Extensions as they were appended.
	Get(index uint64) (raft.Log, error)
	Append([]raft.Log) error
	// Delete removes the entries from first through last.
	Delete(first, last uint64) error
	// State returns what SetState last saved, or nil.
	State() ([]byte, error)
	SetState([]byte) error
	Close() error
}

// Open opens or creates the Store at path, and verifies every entry in it.
func Open(path string, opts Options) (*Store, error) {
	b, err := openBackend(path, opts)
	if err != nil {
		return nil, err
	}
	s, err := newStore(b, opts)
	if err == nil && opts.SalvageFrom == 0 {
		s.watchForFailure(b) // Only now, since Open itself returns an earlier failure.
	}
	return s, err
}

func openBackend(path string, opts Options) (b backend, err error) {
	switch opts.Kind {
	case Pebble:
		return openPebble(path, opts)
	case Bolt:
		err = opts.retryIfDiskFull(func() (err error) {
			b, err = openBolt(path)
			return err
		})
		return b, err
	}
	return openSegments(path, opts)
}

// newStore takes over backend, and closes it if it is damaged.
func newStore(backend backend, opts Options) (*Store, error) {
	s := &Store{backend: backend, opts: opts}
	if err := s.load(); err != nil {
		return nil, errors.Join(err, backend.Close())
	}
	return s, nil
}

func (s *Store) load() error {
	record, err := s.backend.State()
	if err != nil {
		return err
	}
	state, err := decodeState(record)
	if err != nil {
		return err
	}
	s.state.Store(&state)
	first, last, err := s.backend.Bounds()
	if err != nil {
		return err
	}
	if first > last || first == 0 && last != 0 {
		return fmt.Errorf("it runs from entry %d to %d", first, last)
	}
	term := uint64(0)
	for index := max(first, s.opts.SalvageFrom); index != 0 && index <= last; index++ {
		log, err := s.readBackend(index)
		if err == nil && log.Term < term {
			err = fmt.Errorf("entry %d is older than the one before it", index)
		}
		switch {
		case err == nil:
			term = log.Term
			s.addSlot(&log)
		case s.opts.SalvageFrom == 0:
			return err
		case index > s.opts.SalvageFrom:
			return nil
		}
	}
	return nil
}
