package store

import (
	"bufio"
	"fmt"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble handles failures less well in blob files than in tables. This file makes
// up for that.

const (
	tableSuffix = ".sst"
	blobSuffix  = ".blob"
)

// IsDataFile reports whether a file of a store is a table or a blob file.
func IsDataFile(path string) bool {
	return strings.HasSuffix(path, tableSuffix) || strings.HasSuffix(path, blobSuffix)
}

// watchRewrites reports the failures of rewrites, which Pebble would only retry.
// It runs one rewrite at a time.
func (db *DB) watchRewrites(events *pebble.EventListener) {
	events.BlobFileRewriteBegin = func(info pebble.BlobFileRewriteInfo) { db.rewriting.Store(&info.Input) }
	events.BlobFileRewriteEnd = func(info pebble.BlobFileRewriteInfo) {
		if info.Err != nil {
			db.backgroundError(info.Err)
		}
	}
}

// beforeBlobFile is the last moment at which a flush or a compaction can be refused
// the file without harm. It checks what a rewrite will read, because a rewrite that
// meets a damaged block panics.
func (db *DB) beforeBlobFile(category vfs.DiskWriteCategory) error {
	need := uint64(db.opts.MemTableBytes)
	switch category {
	case rewriteCategory:
		need = db.rewriting.Load().Size
	case compactionCategory:
	default:
		return nil
	}
	if err := db.roomToCompact(need); err != nil {
		db.pause(compactionPause)
		return err
	}
	if category == rewriteCategory {
		path := db.opts.FS.PathJoin(db.dir, db.rewriting.Load().DiskFileNum.String()+blobSuffix)
		if err := VerifyFile(db.opts.FS, path); err != nil {
			return fmt.Errorf("check %s: %w", path, err)
		}
	}
	return nil
}

// blobBufferBytes is the size of writes to a blob file. Pebble's own, two for each
// chunk, take twice the CPU.
const blobBufferBytes = 256 << 10

// blobFile never lets Pebble see a failure: it would leave the file behind, and if
// that was the last write or the sync, panic. So a write waits for space, and any
// other failure is reported here, and stops its goroutine for good.
type blobFile struct {
	vfs.File
	db     *DB
	buffer *bufio.Writer
}

func (f blobFile) must(err error) error {
	if err != nil {
		pebbleLogger{f.db}.Fatalf("write a blob file: %w", err)
	}
	return nil
}

func (f blobFile) Write(p []byte) (int, error) {
	n, err := f.buffer.Write(p)
	return n, f.must(err)
}

func (f blobFile) flushThen(do func() error) error {
	_ = f.must(f.buffer.Flush())
	return f.must(do())
}

func (f blobFile) Sync() error     { return f.flushThen(f.File.Sync) }
func (f blobFile) SyncData() error { return f.flushThen(f.File.SyncData) }
func (f blobFile) Close() error    { return f.flushThen(f.File.Close) }

// SyncTo is a hint to start writing, so it leaves the buffer alone.
func (f blobFile) SyncTo(length int64) (full bool, _ error) {
	_, err := f.File.SyncTo(length)
	return false, f.must(err)
}

// checkBlobFiles fails if the blob files hold fewer bytes than the store refers to.
// Pebble looks only for its tables when it opens.
func (db *DB) checkBlobFiles() error {
	want := db.Metrics().BlobFiles.LiveSize
	names, err := db.opts.FS.List(db.dir)
	if err != nil {
		return err
	}
	var found uint64
	for _, name := range names {
		if strings.HasSuffix(name, blobSuffix) {
			if info, err := db.opts.FS.Stat(db.opts.FS.PathJoin(db.dir, name)); err == nil {
				found += uint64(info.Size())
			}
		}
	}
	switch {
	case found >= want:
		return nil
	case db.Metrics().BlobFiles.LiveSize != want: // A compaction ended meanwhile.
		return db.checkBlobFiles()
	}
	return fmt.Errorf("a blob file is missing or cut short: they hold %d bytes, not %d", found, want)
}
