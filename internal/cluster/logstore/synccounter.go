package logstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/store"
)

const syncCounterFile = "WRITES"

// SyncCounterPath returns the one file of a log's directory that is never replaced, and that
// every write changes.
func SyncCounterPath(dir string) string { return filepath.Join(dir, syncCounterFile) }

// syncCounter is a file that counts the synced writes. It detects damage that would
// otherwise silently undo acknowledged entries or a vote: a damaged or missing end of the
// log looks just like a write that a crash cut off.
//
// The counter is written after each synced write, so it is never ahead of an intact
// log. It needs no sync of its own: a power loss can only leave it a little behind.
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

// openSyncCounter durably records writes, which must all be durable.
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

func (w *syncCounter) close() error { return errors.Join(w.sync(), w.file.Close()) }

func errWritesLost(found, synced uint64) error {
	return fmt.Errorf("it is damaged: it holds %d writes, but had synced %d", found, synced)
}

// ignoreDiskFull lets the counter fall behind on a file system that needs free space to
// overwrite. The log's write is already durable, and must not be reported as refused.
func ignoreDiskFull(err error) error {
	if store.IsDiskFull(err) {
		return nil
	}
	return err
}
