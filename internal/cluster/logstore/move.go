package logstore

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

// moveBytes is how much of the log is copied at a time. Appends wait only for the last
// piece.
const moveBytes = 2 << 20

var errDeletedDuringMove = errors.New("entries were deleted from the Raft log while it was copied")

// MoveTo copies the log to path, which must not exist, while the log is in use, and then
// continues there, in a backend of the given kind. That is the only way to erase deleted
// entries: bbolt leaves them in its free pages, and a segment holds them until it is removed.
//
// commit must durably record path as the log's location. Nothing is written between the
// end of the copy and commit, and if commit fails, so does the Store. MoveTo closes
// whichever copy is not in use afterwards, and the caller deletes it.
func (s *Store) MoveTo(ctx context.Context, path, kind string, commit func() error) (err error) {
	opts := s.opts
	opts.Kind = kind
	target, err := openBackend(path, opts)
	if err != nil {
		return err
	}
	unused := target
	defer func() { err = errors.Join(err, unused.Close()) }()
	stopWatching := context.AfterFunc(ctx, func() { interrupt(target) })
	defer stopWatching()

	// A salvage reads only as far as the first damage, and must find there whose log this is.
	if err := target.SetState(encodeState(s.State())); err != nil {
		return err
	}
	s.writeMu.Lock() // Waits for a deletion in progress.
	deletions := s.deletions.Load()
	s.writeMu.Unlock()
	next := uint64(1)
	copyPiece := func(read func(uint64) (raft.Log, error)) error {
		var piece []raft.Log
		first, last := s.Bounds()
		next = max(next, first)
		for size := 0; next <= last && size < moveBytes; next++ {
			log, err := read(next)
			if err != nil {
				return err
			}
			piece, size = append(piece, log), size+len(log.Data)+entryOverheadBytes
		}
		if s.deletions.Load() != deletions {
			return errDeletedDuringMove
		}
		if piece == nil {
			return nil
		}
		return target.Append(piece)
	}
	for s.BytesAfter(next-1) > moveBytes {
		if err := errors.Join(copyPiece(s.Read), ctx.Err()); err != nil {
			return err
		}
	}

	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := s.stopped.Load(); err != nil {
		return *err
	}
	s.writingSince.Store(new(time.Now()))
	defer s.writingSince.Store(nil)
	for more := true; more; more = s.BytesAfter(next-1) > 0 {
		if err := copyPiece(s.readBackend); err != nil {
			return err
		}
	}
	if err := target.SetState(encodeState(s.State())); err != nil {
		return err
	}
	if !stopWatching() {
		return ctx.Err()
	}
	if err := s.opts.retryIfDiskFull(commit); err != nil {
		return s.fail(err) // A restart may find either log.
	}
	s.mu.Lock()
	unused, s.backend = s.backend, target
	s.mu.Unlock()
	s.watchForFailure(target)
	if s.stopped.Load() != nil {
		interrupt(target)
	}
	return nil
}
