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
)

const witnessFile = "WRITES"

// WitnessPath names the one file of a Pebble log that lasts, and changes with each write.
func WitnessPath(dir string) string { return filepath.Join(dir, witnessFile) }

// Pebble takes a damaged end of its write-ahead log for a write that a crash cut
// off, and does not miss that file if it is gone. Either would silently undo
// acknowledged entries or a vote.
//
// A witness is a file that counts the writes which were synced. It is written after
// each, so it is never ahead, and a database that is behind it is damaged. It needs
// no sync to be true; without one, a power loss may leave it a little behind.
type witness struct{ file vfs.File }

func encodeWitness(writes uint64) []byte {
	record := binary.BigEndian.AppendUint64(make([]byte, 0, 12), writes)
	return binary.BigEndian.AppendUint32(record, crc32.Checksum(record, castagnoli))
}

func readWitness(fs vfs.FS, dir string) (writes uint64, _ error) {
	f, err := fs.Open(fs.PathJoin(dir, witnessFile))
	if err != nil {
		return 0, err
	}
	defer f.Close()
	record, err := io.ReadAll(io.LimitReader(f, 64))
	if err != nil {
		return 0, err
	}
	if len(record) < 8 || string(record) != string(encodeWitness(binary.BigEndian.Uint64(record))) {
		return 0, fmt.Errorf("its file %s is damaged", witnessFile)
	}
	return binary.BigEndian.Uint64(record), nil
}

// openWitness durably records writes, which Pebble has flushed while it opened.
func openWitness(fs vfs.FS, dir string, writes uint64) (*witness, error) {
	parent, err := fs.OpenDir(dir)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	f, err := fs.OpenReadWrite(fs.PathJoin(dir, witnessFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	if _, err = f.WriteAt(encodeWitness(writes), 0); err == nil {
		err = errors.Join(f.Sync(), parent.Sync())
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return &witness{f}, nil
}

func (w *witness) note(writes uint64) error {
	_, err := w.file.WriteAt(encodeWitness(writes), 0)
	return unlessDiskFull(err)
}

func (w *witness) sync() error { return unlessDiskFull(w.file.SyncData()) }

// unlessDiskFull lets the witness fall behind on a file system that needs space to
// overwrite. The write itself is durable, and must not be reported as refused.
func unlessDiskFull(err error) error {
	if IsDiskFull(err) {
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
	view := &shortenedFS{FS: fs, sizes: map[string]int64{}}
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

type shortenedFS struct {
	vfs.FS
	sizes map[string]int64 // Of the damaged files.
	ended bool
}

// Open goes by the order in which Pebble replays: it opens only the files that it
// has not flushed, oldest first, and what follows a damaged one is hidden too.
func (s *shortenedFS) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := s.FS.Open(path, opts...)
	if err != nil || !strings.HasSuffix(path, ".log") {
		return f, err
	}
	if s.ended {
		return shortenedFile{f, io.LimitReader(f, 0)}, nil
	}
	if size, damaged := s.sizes[path]; damaged {
		s.ended = true
		return shortenedFile{f, io.LimitReader(f, size)}, nil
	}
	return f, nil
}

type shortenedFile struct {
	vfs.File
	reader io.Reader
}

func (f shortenedFile) Read(p []byte) (int, error) { return f.reader.Read(p) }
