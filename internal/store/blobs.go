package store

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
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
		if category == rewriteCategory {
			db.refusedRewrite.Store(&err)
		}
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

// listedBlobFile is a blob file as the manifest describes it.
type listedBlobFile struct {
	name string
	size int64
	// hasGarbage says that it holds values which no table refers to.
	hasGarbage bool
}

// withBlobFiles calls use with the blob files, by an ID that outlasts a rewrite. None
// of them is deleted meanwhile.
func (db *DB) withBlobFiles(use func(map[uint64]listedBlobFile)) {
	for done := false; !done; {
		version := db.DebugCurrentVersion()
		holder, err := db.NewIter(nil) // It keeps the version that is current.
		Must(err)
		if done = version == db.DebugCurrentVersion(); done {
			referenced := map[uint64]uint64{}
			for level := range version.Levels {
				for table := range version.Levels[level].All() {
					for _, ref := range table.BlobReferences {
						referenced[uint64(ref.FileID)] += ref.ValueSize
					}
				}
			}
			files := map[uint64]listedBlobFile{}
			for file := range version.BlobFiles.All() {
				id, on := uint64(file.FileID), file.Physical
				files[id] = listedBlobFile{on.FileNum.String() + blobSuffix, int64(on.Size), referenced[id] < on.ValueSize}
			}
			use(files)
		}
		Must(holder.Close())
	}
}

func (db *DB) blobFiles() (files map[uint64]listedBlobFile) {
	db.withBlobFiles(func(listed map[uint64]listedBlobFile) { files = listed })
	return files
}

// checkBlobFiles fails unless each blob file has the size that the manifest gives it.
// Pebble looks only at its tables when it opens.
func (db *DB) checkBlobFiles() (err error) {
	defer Catch(&err)
	db.withBlobFiles(func(files map[uint64]listedBlobFile) {
		for _, file := range files {
			switch info, failure := db.opts.FS.Stat(db.opts.FS.PathJoin(db.dir, file.name)); {
			case errors.Is(failure, fs.ErrNotExist):
				err = fmt.Errorf("blob file %s is missing", file.name)
			case failure != nil:
				err = failure
			case info.Size() != file.size:
				err = fmt.Errorf("blob file %s has %d bytes, not %d", file.name, info.Size(), file.size)
			}
		}
	})
	return err
}
