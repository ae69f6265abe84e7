// Package simdisk is a file system in memory that knows which of its contents are durable.
//
// A power loss keeps what was synced, and at random:
//
//   - any of a file's unsynced 512-byte sectors, and any length from its synced to its current one
//   - the first so many of each directory's unsynced changes, of which a rename is one
//
// A failed sync does as Linux does. Its pages can still be read, but no later sync writes them.
//
// Pebble's MemFS would not do: it copies a whole file at each sync, never fills, cannot shorten a
// file, and never lets an unsynced deletion survive.
package simdisk

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Op is an operation that a [Hook] sees.
type Op int

// The operations.
const (
	Write  Op = iota // Of a file's bytes.
	Sync             // Of a file or a directory.
	Change           // Of a directory's entries.
)

// Hook is called before each operation, and may wait or take an image of the disk. If it returns
// an error the operation fails, a write after half of its bytes.
type Hook func(op Op, path string) error

// Disk implements datadir.FS. It is safe for concurrent use.
type Disk struct {
	hook     Hook
	capacity int64

	mu   sync.Mutex // Guards every inode too.
	root *inode
	// used counts the bytes of the files, and taken those of other programs.
	used, taken int64
}

// New returns an empty disk.
func New(capacity int64) *Disk {
	return &Disk{capacity: capacity, root: newDirectory(), hook: func(Op, string) error { return nil }}
}

// SetHook must be called before the disk is used.
func (d *Disk) SetHook(hook Hook) { d.hook = hook }

// Fill lets another program take all the free space but leave bytes.
func (d *Disk) Fill(leave int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.taken = max(d.capacity-d.used-leave, 0)
}

// Free gives back what Fill took.
func (d *Disk) Free() { d.Fill(d.capacity) }

func (d *Disk) free() int64 { return max(d.capacity-d.used-d.taken, 0) }

// AfterKill returns a copy of the disk as the next process finds it, with the same data unsynced.
func (d *Disk) AfterKill() *Disk { return d.image((*inode).copy) }

// AfterPowerLoss returns a copy of the disk as the next boot finds it. Each unsynced sector
// survives with probability keep.
func (d *Disk) AfterPowerLoss(random *rand.Rand, keep float64) *Disk {
	return d.image(func(n *inode) *inode { return n.afterPowerLoss(random, keep) })
}

// image copies the tree through convert, and keeps hard links.
func (d *Disk) image(convert func(*inode) *inode) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	next, copies := New(d.capacity), map[*inode]*inode{nil: nil}
	var visit func(*inode) *inode
	visit = func(n *inode) *inode {
		if _, done := copies[n]; !done {
			c := convert(n)
			copies[n] = c
			for _, names := range append([]entries{c.entries, c.durableEntries}, c.changes...) {
				for _, name := range slices.Sorted(maps.Keys(names)) {
					names[name] = visit(names[name])
				}
			}
		}
		return copies[n]
	}
	next.root, next.taken = visit(d.root), d.taken
	next.count(next.root, 1)
	return next
}

// count adds delta links to a file, or to everything in a directory.
func (d *Disk) count(n *inode, delta int) {
	if n == nil {
		return
	}
	if n.links += delta; n.links == max(delta, 0) {
		d.used += int64(delta * len(n.data))
		for _, child := range n.entries {
			d.count(child, delta)
		}
	}
}

func (d *Disk) find(name string) *inode {
	n := d.root
	for part := range strings.SplitSeq(path.Clean(name), "/") {
		if part != "" && n != nil {
			n = n.entries[part]
		}
	}
	return n
}

// change applies what plan returns to the directory of name, in one step.
func (d *Disk) change(op, name string, plan func(existing *inode) (entries, error)) error {
	err := d.hook(Change, name)
	d.mu.Lock()
	defer d.mu.Unlock()
	var changed entries
	dir := d.find(path.Dir(path.Clean(name)))
	if err == nil && (dir == nil || dir.entries == nil) {
		err = syscall.ENOENT
	}
	if err == nil {
		changed, err = plan(dir.entries[path.Base(name)])
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	for _, n := range changed {
		d.count(n, 1)
	}
	for name := range changed {
		d.count(dir.entries[name], -1)
	}
	dir.entries.apply(changed)
	dir.changes = append(dir.changes, changed)
	return nil
}

func (d *Disk) add(op, name string, n *inode) error {
	return d.change(op, name, func(*inode) (entries, error) {
		if d.free() == 0 {
			return nil, syscall.ENOSPC
		}
		return entries{path.Base(name): n}, nil
	})
}

func (d *Disk) Create(name string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	n := new(inode)
	if err := d.add("create", name, n); err != nil {
		return nil, err
	}
	return &file{disk: d, inode: n, path: name}, nil
}

func (d *Disk) MkdirAll(dir string, mode fs.FileMode) error {
	if _, err := d.Stat(dir); err == nil {
		return nil
	}
	if err := d.MkdirAll(path.Dir(path.Clean(dir)), mode); err != nil {
		return err
	}
	return d.add("mkdir", dir, newDirectory())
}

func (d *Disk) Link(from, to string) error {
	return d.change("link", to, func(existing *inode) (entries, error) {
		switch {
		case existing != nil:
			return nil, syscall.EEXIST
		case d.find(from) == nil:
			return nil, syscall.ENOENT
		}
		return entries{path.Base(to): d.find(from)}, nil
	})
}

// Rename works only within a directory.
func (d *Disk) Rename(from, to string) error {
	return d.change("rename", from, func(existing *inode) (entries, error) {
		switch {
		case existing == nil:
			return nil, syscall.ENOENT
		case path.Dir(from) != path.Dir(to):
			return nil, syscall.EXDEV
		}
		return entries{path.Base(from): nil, path.Base(to): existing}, nil
	})
}

func (d *Disk) Remove(name string) error {
	return d.change("remove", name, func(existing *inode) (entries, error) {
		switch {
		case existing == nil:
			return nil, syscall.ENOENT
		case len(existing.entries) > 0:
			return nil, syscall.ENOTEMPTY
		}
		return entries{path.Base(name): nil}, nil
	})
}

// RemoveAll removes one file at a time, so a crash can leave a part.
func (d *Disk) RemoveAll(name string) error {
	children, _ := d.List(name)
	for _, child := range children {
		if err := d.RemoveAll(path.Join(name, child)); err != nil {
			return err
		}
	}
	if err := d.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (d *Disk) open(name string) (*file, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := d.find(name)
	if n == nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.ENOENT}
	}
	return &file{disk: d, inode: n, path: name}, nil
}

func (d *Disk) Open(name string, _ ...vfs.OpenOption) (vfs.File, error) {
	f, err := d.open(name)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (d *Disk) OpenDir(name string) (vfs.File, error) { return d.Open(name) }

func (d *Disk) OpenReadWrite(name string, category vfs.DiskWriteCategory, _ ...vfs.OpenOption) (vfs.File, error) {
	if f, err := d.open(name); err == nil {
		return f, nil
	}
	return d.Create(name, category)
}

func (d *Disk) ReuseForWrite(from, to string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	if err := d.Rename(from, to); err != nil {
		return nil, err
	}
	return d.Open(to)
}

// Lock excludes nobody, since each process has a Disk of its own.
func (d *Disk) Lock(name string) (io.Closer, error) {
	return d.OpenReadWrite(name, vfs.WriteCategoryUnspecified)
}

func (d *Disk) List(dir string) ([]string, error) {
	f, err := d.open(dir)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(f.inode.entries)), nil
}

func (d *Disk) Stat(name string) (vfs.FileInfo, error) {
	f, err := d.open(name)
	if err != nil {
		return nil, err
	}
	return f.Stat()
}

func (d *Disk) Truncate(name string, size int64) error {
	f, err := d.open(name)
	if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return f.resize(size)
}

// WriteWhole takes the steps of package wholefile.
func (d *Disk) WriteWhole(name string, content []byte) error {
	partial := path.Join(path.Dir(name), "."+path.Base(name)+".new.partial")
	f, err := d.Create(partial, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if _, err = f.Write(content); err == nil {
		err = f.Sync()
	}
	if err == nil {
		err = d.Rename(partial, name)
	}
	if err != nil {
		_ = d.Remove(partial)
		return err
	}
	dir, err := d.open(path.Dir(name))
	if err != nil {
		return err
	}
	return dir.Sync()
}

func (d *Disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return vfs.DiskUsage{AvailBytes: uint64(d.free()), TotalBytes: uint64(d.capacity), UsedBytes: uint64(d.capacity - d.free())}, nil
}

func (*Disk) CreationTime(string) int64                { return 0 }
func (*Disk) EvalSymlinks(name string) (string, error) { return name, nil }
func (*Disk) PathBase(name string) string              { return path.Base(name) }
func (*Disk) PathDir(name string) string               { return path.Dir(name) }
func (*Disk) PathJoin(parts ...string) string          { return path.Join(parts...) }
func (*Disk) Unwrap() vfs.FS                           { return nil }
