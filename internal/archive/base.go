package archive

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/cluster/snapshot"
)

func (s *Shipper) isBaseDue(state State) bool {
	// A restore to a time ends before the first later entry, so only a base gets it past a clock that was ahead.
	timeWentBack := s.base.Time > state.Time || s.base.Time < state.Corrected
	return !s.mark.Restorable() || s.base.Index < s.damaged || timeWentBack || s.sinceBase >= max(s.base.Size, minBaseLogBytes) ||
		state.Archive.Changed > s.base.Index && s.base.Time < s.node.Cutoff(s.keep/basesPerKeep)
}

// startBase takes a checkpoint, and ends a log object at its entry, which gives the base its link.
// The upload then runs beside those of later entries.
func (s *Shipper) startBase(ctx context.Context) error {
	before, err := s.node.State()
	if err != nil {
		return err
	}
	checkpoint, err := s.node.Checkpoint(ctx)
	if err != nil {
		s.record(ctx, &s.basing, fmt.Errorf("take a base: %w", err), maxBaseRetryDelay)
		return nil
	}
	after, err := s.node.State()
	index := checkpoint.Applied.Index
	if before.Index = index; after.Index == index {
		before.ArchivePoint = after.ArchivePoint
	}
	if err == nil {
		err = s.shipThrough(ctx, before)
	}
	if err != nil || s.mark.Through != index { // A new chain has begun after it.
		s.record(ctx, &s.basing, errors.Join(err, checkpoint.Close()), maxBaseRetryDelay)
		return err
	}
	key := Object{Link: s.tip(), Position: after.Position, Time: after.Time}.key(s.mark.Folder, baseFolder)
	s.baseIndex, s.baseHadRoom = index, !s.node.LowDisk()
	s.start(ctx, &s.basing, maxBaseRetryDelay, func(ctx context.Context) (func(), error) {
		if err := errors.Join(putCheckpoint(ctx, s.bucket, key, checkpoint), checkpoint.Close()); err != nil {
			return nil, fmt.Errorf("upload a base: %w", err)
		}
		s.logger.Info("archived a base", "index", index, "bytes", checkpoint.Size())
		return func() { s.Hurry() }, nil
	})
	return nil
}

func putCheckpoint(ctx context.Context, b bucket.Bucket, key string, checkpoint *snapshot.Checkpoint) error {
	r, w := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		_, err := checkpoint.WriteTo(w)
		w.CloseWithError(err)
	}()
	err := b.Put(ctx, key, r, checkpoint.Size())
	_ = r.Close() // It cannot fail.
	<-written
	return err
}
