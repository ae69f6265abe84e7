package logstore

import (
	"errors"
	"io"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
)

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
