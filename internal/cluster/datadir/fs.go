package datadir

import (
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/sys/wholefile"
)

// FS is a file system that can hold a whole data directory. If the stores' file system is one, as
// a simulated disk is, it gets every file. Otherwise the directory's own files are on the real disk.
type FS interface {
	vfs.FS
	EvalSymlinks(path string) (string, error)
	Truncate(path string, size int64) error
	// WriteWhole replaces a file atomically and durably.
	WriteWhole(path string, content []byte) error
	// CreationTime returns Unix nanoseconds, or 0 if the time is unknown or a copy could keep it.
	CreationTime(path string) int64
}

func (o Options) fs() FS {
	if whole, ok := o.Store.FS.(FS); ok {
		return whole
	}
	return realFS{vfs.Default}
}

type realFS struct{ vfs.FS }

func (realFS) EvalSymlinks(path string) (string, error) { return filepath.EvalSymlinks(path) }
func (realFS) Truncate(path string, size int64) error   { return os.Truncate(path, size) }
func (realFS) CreationTime(path string) int64           { return creationTime(path) }

func (realFS) WriteWhole(path string, content []byte) error {
	return wholefile.Write(path, 0o600, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

func (d *Dir) readFile(path string) ([]byte, error) {
	f, err := d.fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}

func (d *Dir) exists(path string) bool {
	_, err := d.fs.Stat(path)
	return err == nil
}
