package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/logd/logd/internal/sys/wholefile"
)

const (
	// abandonedAfter is how long a partial file goes unwritten before a listing deletes it.
	abandonedAfter = 24 * time.Hour
	// copyBytes is how much Put writes between two looks at its context.
	copyBytes = 4 << 20
)

// Dir is a bucket in a directory, which the first Put creates. A listing has one page.
type Dir string

func (d Dir) path(ctx context.Context, key string) (string, error) {
	if err := checkKey(key); err != nil {
		return "", err
	}
	return filepath.Join(string(d), filepath.FromSlash(key)), ctx.Err()
}

func (d Dir) Put(ctx context.Context, key string, body io.Reader, size int64) error {
	file, err := d.path(ctx, key)
	if err != nil {
		return err
	}
	if err := makeDurableDir(filepath.Dir(file)); err != nil {
		return err
	}
	return wholefile.Write(file, 0o600, func(w io.Writer) error {
		for left := size; left > 0; left -= copyBytes {
			if _, err := io.CopyN(w, body, min(left, copyBytes)); err != nil || ctx.Err() != nil {
				return fmt.Errorf("write %s: %w", file, errors.Join(err, ctx.Err()))
			}
		}
		return nil
	})
}

// makeDurableDir is os.MkdirAll, but syncs the parent of each directory that it creates.
func makeDurableDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDurableDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	parent, err := os.Open(filepath.Dir(dir))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

func (d Dir) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	file, err := d.path(ctx, key)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", key, ErrNotFound)
	} else if err != nil {
		return nil, err
	}
	if length == ToEnd {
		length = math.MaxInt64 - offset
	}
	return readCloser{io.NewSectionReader(f, offset, length), f}, nil
}

func (d Dir) List(ctx context.Context, prefix, after string) (page []Object, more bool, _ error) {
	err := fs.WalkDir(os.DirFS(string(d)), path.Dir(prefix+"x"), func(key string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && !entry.IsDir() && key > after && strings.HasPrefix(key, prefix) {
			info, err = entry.Info()
		}
		switch {
		case err == nil && entry.IsDir() && key == "lost+found": // Only root can read it.
			return fs.SkipDir
		case errors.Is(err, syscall.ENOTDIR) && key != ".": // The prefix leads through a file.
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("list %s: %w", d, err)
		case info == nil:
		case !strings.Contains("/"+key, "/."):
			page = append(page, Object{key, info.Size(), info.ModTime()})
		case strings.HasSuffix(key, ".partial") && time.Since(info.ModTime()) > abandonedAfter:
			_ = os.Remove(filepath.Join(string(d), key)) // A reader may lack the right.
		}
		return ctx.Err()
	})
	slices.SortFunc(page, func(a, b Object) int { return strings.Compare(a.Key, b.Key) })
	return page, false, err
}

func (d Dir) Delete(ctx context.Context, key string) error {
	file, err := d.path(ctx, key)
	if err != nil {
		return err
	}
	if err := os.Remove(file); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
