package logstore

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

// moveBytes of entries are copied at a time. Appends wait only for the last such piece.
const moveBytes = 2 << 20

var errChanged = errors.New("entries were deleted from the Raft log while it was copied")

// MoveTo copies the log to an empty backend while it is in use, and goes on there. That
// is the only way to be rid of deleted entries: bbolt leaves them in its free pages, and
// Pebble in write-ahead files that it uses again.
//
// commit must durably name target as the log. Nothing is written between the end of the
// copy and that, and if it fails, so does the Store. MoveTo closes the backend that is
// left over, whichever that is.
func (s *Store) MoveTo(ctx context.Context, target Backend, commit func() error) (err error) {
	spare := target
	defer func() { err = errors.Join(err, spare.Close()) }()
	stopWatching := context.AfterFunc(ctx, func() { interrupt(target) })
	defer stopWatching()

	s.writeMu.Lock() // No deletion is half done.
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
			return errChanged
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
	if err = commit(); IsDiskFull(err) {
		s.opts.OnDiskFull()
		err = commit()
	}
	if err != nil {
		return s.fail(err) // A restart may find either log.
	}
	s.mu.Lock()
	spare, s.backend = s.backend, target
	s.mu.Unlock()
	s.watch(target)
	if s.stopped.Load() != nil {
		interrupt(target)
	}
	return nil
}
