package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/store"
)

const segmentName = "%08d.seg"

// openSegments opens or creates a segmented log. It changes nothing in a damaged one.
//
// Each write is synced before the next begins, so a crash can tear only the last. A frame
// that is not intact is therefore damage if a later one is intact, or if the syncCounter
// counts it. Otherwise it was never acknowledged.
func openSegments(dir string, opts Options) (_ backend, err error) {
	l := &segmentLog{opts: opts, fs: opts.fs(), dir: dir}
	defer func() {
		if err != nil {
			err = errors.Join(err, l.Close())
		}
	}()
	_, diskBytes, _ := store.DiskSpace(l.fs, l.fs.PathDir(dir))
	l.segmentBytes = min(max(diskBytes/256, minSegmentBytes), maxSegmentBytes)
	if opts.SalvageFrom > 0 {
		return l, l.salvage(opts.SalvageFrom)
	}
	if err := opts.retryIfDiskFull(func() error { return l.fs.MkdirAll(dir, 0o700) }); err != nil {
		return nil, err
	}
	last, err := l.replay()
	if err != nil {
		return nil, err
	}
	synced, err := readSyncCounter(l.fs, dir)
	switch {
	case err != nil && len(l.segments) > 0: // The counter is created first.
		return nil, err
	case l.head.writes < synced:
		return nil, errWritesLost(l.head.writes, synced)
	case l.head.writes == synced:
		last = nil
	}
	return l, opts.retryIfDiskFull(func() error { return l.resume(last) })
}

// readSegments opens every segment, and calls visit with each intact frame in order, after
// setting the segment's end to the frame's offset. It stops if visit returns an error.
func (l *segmentLog) readSegments(open func(path string) (vfs.File, error), visit func(*segment, frame) error) error {
	names, err := l.fs.List(l.dir)
	if err != nil {
		return err
	}
	var numbers []uint64
	for _, name := range names {
		var number uint64
		if _, err := fmt.Sscanf(name, segmentName, &number); err == nil && name == fmt.Sprintf(segmentName, number) {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	for _, number := range numbers {
		file, err := open(l.path(number))
		if err != nil {
			return err
		}
		s := &segment{number: number, file: file}
		l.segments = append(l.segments, s)
		info, err := file.Stat()
		if err != nil {
			return err
		}
		content := make([]byte, info.Size())
		if n, err := file.ReadAt(content, 0); n < len(content) {
			return fmt.Errorf("read %s: %w", l.path(number), err)
		}
		s.size, s.marker = info.Size(), bytes.Clone(markerOf(content))
		for offset, f := range intactFrames(content, s.marker) {
			s.end = offset
			if err := visit(s, f); err != nil {
				return err
			}
		}
	}
	return nil
}

// replay reads the log, and returns its last frame.
func (l *segmentLog) replay() (last frame, _ error) {
	open := func(path string) (vfs.File, error) { return l.fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified) }
	err := l.readSegments(open, func(s *segment, f frame) error {
		if !bytes.HasPrefix(f, s.marker) {
			return fmt.Errorf("its file "+segmentName+" is damaged in its first bytes", s.number)
		}
		if f.number() != l.head.writes+1 {
			if s.end > 0 || f.number() <= l.head.writes {
				return fmt.Errorf("its file "+segmentName+" is damaged before byte %d", s.number, s.end)
			}
			// Segments before this one are gone, which is right if their entries were deleted.
			// They may have replaced any entry that was read so far.
			l.locations = nil
		}
		last = f
		return l.apply(s, f)
	})
	if known := uint64(len(l.locations)); err == nil && l.head.last > 0 && l.head.last-known >= l.head.first {
		err = fmt.Errorf("it is damaged: a file with entries from %d to %d is missing or cut short", l.head.first, l.head.last-known)
	}
	return last, err
}

// resume prepares a replayed log for writes. unsynced is its last frame, unless that is
// known to be synced.
func (l *segmentLog) resume(unsynced frame) (err error) {
	if len(l.segments) > 0 && l.active().end == 0 { // A crash or a full disk interrupted startSegment.
		s := l.active()
		l.segments = l.segments[:len(l.segments)-1]
		if err := errors.Join(l.closeSegment(s), l.fs.Remove(l.path(s.number))); err != nil {
			return err
		}
	}
	if unsynced != nil {
		// The frame may be only in the kernel's cache. If its sync failed, another sync would
		// not write it, so it is written again.
		s := l.active()
		if _, err := s.file.WriteAt(unsynced, s.end-int64(len(unsynced))); err != nil {
			return err
		}
		if err := errors.Join(s.file.SyncData(), store.SyncDir(l.fs, l.dir)); err != nil {
			return err
		}
	}
	if l.syncCounter == nil {
		if l.syncCounter, err = openSyncCounter(l.fs, l.dir, l.head.writes); err != nil {
			return err
		}
	}
	if len(l.segments) == 0 {
		if err := store.SyncDir(l.fs, l.fs.PathDir(l.dir)); err != nil {
			return err
		}
		return l.startSegment(1)
	}
	l.removeUnused()
	return nil
}

// salvage reads a damaged log. It skips damage until it has found an entry after from, and
// stops at the first damage after that. Entries from the two sides of a damaged frame are
// never combined, because that frame may have replaced some.
func (l *segmentLog) salvage(from uint64) error {
	errEnough := errors.New("the rest is damaged")
	err := l.readSegments(func(path string) (vfs.File, error) { return l.fs.Open(path) }, func(s *segment, f frame) error {
		if f.number() != l.head.writes+1 {
			if l.head.last > from && len(l.locations) > 0 {
				return errEnough
			}
			l.head.first, l.head.last, l.locations = 0, 0, nil
		}
		return l.apply(s, f)
	})
	if errors.Is(err, errEnough) || len(l.locations) > 0 {
		return nil // What was read before an error is still good.
	}
	return err
}
