package simdisk

import (
	"io"
	"io/fs"
	"path"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// file is an open file or directory.
type file struct {
	disk   *Disk
	inode  *inode
	path   string
	offset int64
}

func (f *file) failure(op string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: f.path, Err: err}
}

func (f *file) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.offset)
	if f.offset += int64(n); n > 0 {
		return n, nil
	}
	return 0, err
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	n := copy(p, f.inode.data[min(int(offset), len(f.inode.data)):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) Write(p []byte) (int, error) {
	n, err := f.WriteAt(p, f.offset)
	f.offset += int64(n)
	return n, err
}

// WriteAt writes as much as fits on the disk.
func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	err := f.disk.hook(Write, f.path)
	if err != nil {
		p = p[:len(p)/2]
	}
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	size := int64(len(f.inode.data))
	if room := size + f.disk.free() - offset; room < int64(len(p)) {
		p, err = p[:max(room, 0)], syscall.ENOSPC
	}
	if end := offset + int64(len(p)); len(p) > 0 {
		_ = f.resize(max(size, end)) // It fits.
		copy(f.inode.data[offset:], p)
		f.inode.markDirty(int(offset), int(end))
	}
	return len(p), f.failure("write", err)
}

// resize needs the disk's lock.
func (f *file) resize(size int64) error {
	growth := size - int64(len(f.inode.data))
	if growth > f.disk.free() {
		return f.failure("truncate", syscall.ENOSPC)
	}
	if f.inode.links > 0 {
		f.disk.used += growth
	}
	f.inode.data = resized(f.inode.data, int(size))
	return nil
}

// Preallocate only says whether there is room.
func (f *file) Preallocate(offset, length int64) error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if offset+length > int64(len(f.inode.data))+f.disk.free() {
		return f.failure("fallocate", syscall.ENOSPC)
	}
	return nil
}

func (f *file) Sync() error {
	err := f.disk.hook(Sync, f.path)
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if err != nil {
		f.inode.dirty = nil
	} else {
		f.inode.sync()
	}
	return f.failure("sync", err)
}

func (f *file) Stat() (vfs.FileInfo, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	return info{path.Base(f.path), int64(len(f.inode.data)), f.inode.entries != nil}, nil
}

func (f *file) SyncData() error                       { return f.Sync() }
func (*file) SyncTo(int64) (fullSync bool, err error) { return false, nil }
func (*file) Prefetch(int64, int64) error             { return nil }
func (*file) Fd() uintptr                             { return vfs.InvalidFd }
func (*file) Close() error                            { return nil }

type info struct {
	name  string
	size  int64
	isDir bool
}

func (i info) Name() string         { return i.name }
func (i info) Size() int64          { return i.size }
func (i info) IsDir() bool          { return i.isDir }
func (info) ModTime() time.Time     { return time.Time{} }
func (info) Sys() any               { return nil }
func (info) DeviceID() vfs.DeviceID { return vfs.DeviceID{} }

func (i info) Mode() fs.FileMode {
	if i.isDir {
		return fs.ModeDir | 0o700
	}
	return 0o600
}
