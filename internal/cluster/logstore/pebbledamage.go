package logstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"

	"github.com/logd/logd/internal/store"
)

const syncCounterFile = "WRITES"

// SyncCounterPath returns the one file of a Pebble log that is never replaced, and that
// every write changes.
func SyncCounterPath(dir string) string { return filepath.Join(dir, syncCounterFile) }

// syncCounter is a file that counts the synced writes. It detects damage that would
// otherwise silently undo acknowledged entries or a vote: Pebble takes a damaged end of
// its write-ahead log for a write that a crash cut off, and does not notice if that file
// is missing.
//
// The counter is written after each synced write, so it is never ahead of an intact
// database. It needs no sync of its own: a power loss can only leave it a little behind.
type syncCounter struct{ file vfs.File }

func encodeSyncCount(writes uint64) []byte {
	record := binary.BigEndian.AppendUint64(make([]byte, 0, 12), writes)
	return binary.BigEndian.AppendUint32(record, crc32.Checksum(record, castagnoli))
}

func readSyncCounter(fs vfs.FS, dir string) (writes uint64, _ error) {
	f, err := fs.Open(fs.PathJoin(dir, syncCounterFile))
	if err != nil {
		return 0, err
	}
	defer f.Close()
	record, err := io.ReadAll(io.LimitReader(f, 64))
	if err != nil {
		return 0, err
	}
	if len(record) < 8 || string(record) != string(encodeSyncCount(binary.BigEndian.Uint64(record))) {
		return 0, fmt.Errorf("its file %s is damaged", syncCounterFile)
	}
	return binary.BigEndian.Uint64(record), nil
}

// openSyncCounter durably records writes, which Pebble has flushed while it opened.
func openSyncCounter(fs vfs.FS, dir string, writes uint64) (*syncCounter, error) {
	f, err := fs.OpenReadWrite(fs.PathJoin(dir, syncCounterFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	if _, err = f.WriteAt(encodeSyncCount(writes), 0); err == nil {
		err = errors.Join(f.Sync(), store.SyncDir(fs, dir))
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return &syncCounter{f}, nil
}

func (w *syncCounter) set(writes uint64) error {
	_, err := w.file.WriteAt(encodeSyncCount(writes), 0)
	return ignoreDiskFull(err)
}

func (w *syncCounter) sync() error { return ignoreDiskFull(w.file.SyncData()) }

// ignoreDiskFull lets the counter fall behind on a file system that needs free space to
// overwrite. The log's write is already durable, and must not be reported as refused.
func ignoreDiskFull(err error) error {
	if store.IsDiskFull(err) {
		return nil
	}
	return err
}

// hideDamagedWrites returns a view of fs in which the write-ahead log ends before
// its first damaged record. Pebble would refuse to open it at all.
func hideDamagedWrites(fs vfs.FS, dir string) (vfs.FS, error) {
	logs, err := wal.Scan(wal.Dir{FS: fs, Dirname: dir})
	if err != nil {
		return nil, err
	}
	view := &truncatingFS{FS: fs, sizes: map[string]int64{}}
	for _, log := range logs {
		reader := log.OpenForRead()
		var offset wal.Offset
		for err = nil; err == nil; {
			_, offset, err = reader.NextRecord()
		}
		_ = reader.Close()
		if !errors.Is(err, io.EOF) {
			_, path := log.SegmentLocation(0)
			view.sizes[path] = offset.Physical
		}
	}
	return view, nil
}

type truncatingFS struct {
	vfs.FS
	sizes map[string]int64 // Of the damaged files.
	ended bool
}

// Open relies on the order in which Pebble replays its log: it opens only the unflushed
// files, oldest first. Every file after a damaged one appears empty.
func (s *truncatingFS) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := s.FS.Open(path, opts...)
	if err != nil || !strings.HasSuffix(path, ".log") {
		return f, err
	}
	if s.ended {
		return truncatedFile{f, io.LimitReader(f, 0)}, nil
	}
	if size, damaged := s.sizes[path]; damaged {
		s.ended = true
		return truncatedFile{f, io.LimitReader(f, size)}, nil
	}
	return f, nil
}

type truncatedFile struct {
	vfs.File
	reader io.Reader
}

func (f truncatedFile) Read(p []byte) (int, error) { return f.reader.Read(p) }
