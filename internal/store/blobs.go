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

// Pebble keeps large values in blob files, and handles failures there less well than in
// tables. This file adds the missing checks.

const (
	tableSuffix = ".sst"
	blobSuffix  = ".blob"
)

// IsDataFile reports whether a file of a store is a table or a blob file.
func IsDataFile(path string) bool {
	return strings.HasSuffix(path, tableSuffix) || strings.HasSuffix(path, blobSuffix)
}

// watchRewrites tracks Pebble's blob file rewrites, which run one at a time, and reports
// their failures. Pebble itself would only retry them.
func (db *DB) watchRewrites(events *pebble.EventListener) {
	events.BlobFileRewriteBegin = func(info pebble.BlobFileRewriteInfo) { db.rewriting.Store(&info.Input) }
	events.BlobFileRewriteEnd = func(info pebble.BlobFileRewriteInfo) {
		if info.Err != nil {
			db.backgroundError(info.Err)
		}
	}
}

// beforeBlobFile runs before a blob file is created, which is the last moment at which a
// compaction or a rewrite can safely fail. It checks the free space. For a rewrite it also
// verifies the input, because Pebble panics if a rewrite meets a damaged block.
func (db *DB) beforeBlobFile(category vfs.DiskWriteCategory) error {
	need := db.opts.MemTableBytes
	switch category {
	case rewriteCategory:
		need = int64(db.rewriting.Load().Size)
	case compactionCategory:
	default:
		return nil
	}
	if err := db.checkRoomToCompact(need); err != nil {
		if category == rewriteCategory {
			db.refusedRewrite.Store(&err)
		}
		db.pause(compactionRetryDelay)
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

// blobBufferBytes is the size of writes to a blob file. Unbuffered, Pebble makes two
// writes per chunk, which takes twice the CPU.
const blobBufferBytes = 256 << 10

// blobFile buffers the writes to a blob file, and hides their failures from Pebble, which
// would leave the file behind and, after the last write or the sync, panic. A write waits
// for space. Any other failure is fatal.
type blobFile struct {
	fatalFile
	buffer *bufio.Writer
}

func (db *DB) mustWriteBlob(err error) error {
	if err != nil {
		pebbleLogger{db}.Fatalf("write a blob file: %w", err)
	}
	return nil
}

func (f blobFile) Write(p []byte) (int, error) {
	n, err := f.buffer.Write(p)
	return n, f.must(err)
}

func (f blobFile) Sync() error { return errors.Join(f.must(f.buffer.Flush()), f.fatalFile.Sync()) }
func (f blobFile) SyncData() error {
	return errors.Join(f.must(f.buffer.Flush()), f.fatalFile.SyncData())
}
func (f blobFile) Close() error { return errors.Join(f.must(f.buffer.Flush()), f.fatalFile.Close()) }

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

// withBlobFiles calls use with the live blob files, keyed by an ID that a rewrite does not
// change. None of them is deleted until use returns.
func (db *DB) withBlobFiles(use func(map[uint64]listedBlobFile)) {
	for done := false; !done; {
		version := db.DebugCurrentVersion()
		iter, err := db.NewIter(nil) // An open iterator pins the current version's files.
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
		Must(iter.Close())
	}
}

func (db *DB) blobFiles() (files map[uint64]listedBlobFile) {
	db.withBlobFiles(func(listed map[uint64]listedBlobFile) { files = listed })
	return files
}

// checkBlobFiles fails unless each blob file has the size that the manifest records.
// Pebble checks only its tables when it opens.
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
