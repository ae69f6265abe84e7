package logstore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/store"
)

const (
	// A segment is full at 1/256 of the disk, within these bounds.
	minSegmentBytes = 256 << 10
	maxSegmentBytes = 16 << 20

	// A sync that makes a file longer must also commit the file system's journal, which costs
	// about as much again. So a small frame that reaches the end of its file is followed by
	// zeros, for the next frames to overwrite. Reserving the space would not do, since its
	// first use goes through the journal too. For large frames the zeros would cost more
	// than they save.
	smallFrameBytes = 32 << 10
	paddingBytes    = 256 << 10

	// maxBufferBytes is the largest buffer that is kept for the next frame.
	maxBufferBytes = 2 << 20
)

var padding [paddingBytes]byte

// segment is one file of the log.
type segment struct {
	number uint64
	marker []byte
	// end is where the next frame goes, and size is the length of the file.
	end, size int64
	// file is nil once it is closed. See segmentLog.closeMu.
	file vfs.File
}

// location is where an entry is stored.
type location struct {
	segment *segment
	offset  int64
	size    int
}

// segmentLog keeps the log in a directory of append-only files. Each write is one frame and
// one sync. No frame is ever overwritten and no file is reused: a deletion is a frame too,
// and a file is removed when it holds nothing that is needed.
type segmentLog struct {
	opts         Options
	fs           vfs.FS
	dir          string
	segmentBytes int64

	// Only writes use these.
	segments    []*segment // Oldest first. Frames go to the last.
	syncCounter *syncCounter
	buffer      []byte

	// Files are removed in the background, since that takes milliseconds for each.
	removals     sync.WaitGroup
	removalError atomic.Pointer[error]

	// closeMu is read-locked while an entry is read, and locked while a file is closed.
	closeMu sync.RWMutex

	mu   sync.RWMutex // Writes hold it only to change these.
	head head
	// locations are those of the last entries. Once the log is open, they cover them all.
	locations []location
}

func (l *segmentLog) path(number uint64) string {
	return l.fs.PathJoin(l.dir, fmt.Sprintf(segmentName, number))
}

func (l *segmentLog) Bounds() (first, last uint64, err error) { return l.head.first, l.head.last, nil }

func (l *segmentLog) State() ([]byte, error) { return l.head.state, nil }

func (l *segmentLog) locate(index uint64) (_ location, ok bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if index > l.head.last || l.head.last-index >= uint64(len(l.locations)) {
		return location{}, false
	}
	return l.locations[len(l.locations)-1-int(l.head.last-index)], true
}

func (l *segmentLog) Get(index uint64) (raft.Log, error) {
	at, ok := l.locate(index)
	if !ok {
		return raft.Log{}, raft.ErrLogNotFound
	}
	l.closeMu.RLock()
	defer l.closeMu.RUnlock()
	if at.segment.file == nil {
		return raft.Log{}, fs.ErrClosed
	}
	encoded := make([]byte, at.size)
	if _, err := at.segment.file.ReadAt(encoded, at.offset); err != nil {
		return raft.Log{}, fmt.Errorf("read %s: %w", l.path(at.segment.number), err)
	}
	log, _ := decodeEntry(encoded) // The Store verifies it.
	return log, nil
}

// Append is the only write that starts a new segment, so that the others need as little
// space as possible.
func (l *segmentLog) Append(logs []raft.Log) error {
	if l.active().end >= l.segmentBytes {
		if err := l.startSegment(l.active().number + 1); err != nil {
			return err
		}
	}
	return l.write(l.active(), encodeEntries(l.buffer, logs))
}

func (l *segmentLog) Delete(first, last uint64) error {
	if err := l.removalError.Load(); err != nil {
		return *err
	}
	if err := l.write(l.active(), encodeHead(l.buffer, l.head.without(first, last))); err != nil {
		return err
	}
	l.removeUnused()
	return nil
}

// SetState syncs the syncCounter too, so that no damage can silently undo a vote.
func (l *segmentLog) SetState(value []byte) error {
	next := l.head
	next.state = value
	if err := l.write(l.active(), encodeHead(l.buffer, next)); err != nil {
		return err
	}
	return l.syncCounter.sync()
}

func (l *segmentLog) active() *segment { return l.segments[len(l.segments)-1] }

// write makes f the next frame of s, durably. If the disk is full, it leaves at most a torn
// frame, which the next write replaces.
func (l *segmentLog) write(s *segment, f frame) error {
	if cap(f) <= maxBufferBytes {
		l.buffer = f
	}
	f.seal(s.marker, l.head.writes+1)
	if _, err := s.file.WriteAt(f, s.end); err != nil {
		return err
	}
	if end := s.end + int64(len(f)); end > s.size {
		if s.size = end; len(f) <= smallFrameBytes {
			n, err := s.file.WriteAt(padding[:], end)
			if s.size += int64(n); ignoreDiskFull(err) != nil {
				return err
			}
		}
	}
	err := s.file.SyncData()
	if err == nil && s.end == 0 {
		err = store.SyncDir(l.fs, l.dir)
	}
	if err != nil {
		// Not wrapped, and in parentheses, so that IsDiskFull cannot take it for a refusal:
		// after a failed sync, nobody knows what the file holds.
		return fmt.Errorf("a write was not synced (%s)", err.Error())
	}
	if err := l.apply(s, f); err != nil {
		return err
	}
	return l.syncCounter.set(l.head.writes)
}

// apply takes account of the frame at the end of s, whether it was just written or is
// being replayed.
func (l *segmentLog) apply(s *segment, f frame) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch f.kind() {
	case headFrame:
		next := decodeHead(f)
		if next.last < l.head.last {
			l.locations = l.locations[:len(l.locations)-int(min(l.head.last-next.last, uint64(len(l.locations))))]
		}
		if count := next.last - next.first + 1; count < uint64(len(l.locations)) {
			l.locations = l.locations[len(l.locations)-int(count):]
		}
		l.head = next
	case entriesFrame:
		for at := frameHeaderBytes; at < len(f); {
			log, size := decodeEntry(f[at:])
			if size == 0 || l.head.last != 0 && log.Index != l.head.last+1 {
				return fmt.Errorf("write %d does not follow entry %d", f.number(), l.head.last)
			}
			if l.head.last = log.Index; l.head.first == 0 {
				l.head.first = log.Index
			}
			l.locations = append(l.locations, location{s, s.end + int64(at), size})
			at += size
		}
		l.head.writes = f.number()
	default:
		return fmt.Errorf("write %d is of unknown kind %d", f.number(), f.kind())
	}
	s.end += int64(len(f))
	return nil
}

// startSegment creates a segment, and begins it with the head, so that it depends on the
// earlier ones only for their entries. It syncs the syncCounter, so that the loss of the
// whole file is always noticed.
func (l *segmentLog) startSegment(number uint64) error {
	file, err := l.fs.Create(l.path(number), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	s := &segment{number: number, marker: make([]byte, markerBytes), file: file}
	_, _ = rand.Read(s.marker) // It never fails.
	if err := l.write(s, encodeHead(l.buffer, l.head)); err != nil {
		_ = file.Close() // The next attempt replaces the file, or the next open removes it.
		return err
	}
	l.segments = append(l.segments, s)
	return l.syncCounter.sync()
}

// removeUnused removes the segments before the one with the first entry. A crash may bring
// back any of them. A file that cannot be removed because the disk is full stays until the
// log is opened again or moved.
func (l *segmentLog) removeUnused() {
	needed := l.active()
	if len(l.locations) > 0 {
		needed = l.locations[0].segment
	}
	unused := l.segments[:slices.Index(l.segments, needed)]
	l.segments = l.segments[len(unused):]
	l.removals.Go(func() {
		for _, s := range unused {
			remove := func() error { return l.fs.Remove(l.path(s.number)) }
			if err := errors.Join(l.closeSegment(s), l.opts.retryIfDiskFull(remove)); ignoreDiskFull(err) != nil {
				l.removalError.Store(&err)
			}
		}
	})
}

func (l *segmentLog) closeSegment(s *segment) error {
	l.closeMu.Lock()
	defer l.closeMu.Unlock()
	file := s.file
	s.file = nil
	return file.Close()
}

func (l *segmentLog) Close() (err error) {
	l.removals.Wait()
	if l.syncCounter != nil {
		err = l.syncCounter.close()
	}
	for _, s := range l.segments {
		err = errors.Join(err, l.closeSegment(s))
	}
	l.syncCounter, l.segments = nil, nil
	return err
}
