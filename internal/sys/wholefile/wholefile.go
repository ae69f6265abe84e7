// Package wholefile replaces a file atomically and durably.
package wholefile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write calls fill with a hidden temporary file beside path, syncs that file, renames it
// to path and syncs the directory. If it fails before the rename, whatever was at path is
// untouched. The file is created with mode, less the umask.
func Write(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, and would be replaced by one; name a file", path)
	}
	dir := filepath.Dir(path)
	partial := filepath.Join(dir, "."+filepath.Base(path)+"."+rand.Text()[:10]+".partial")
	f, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fmt.Errorf("write in directory %s: %w", dir, errors.Unwrap(err))
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
		return err
	}
	parent, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}
