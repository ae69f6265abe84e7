// Package snapshot turns a store into a checksummed stream of its files, and back, in
// constant memory. Raft snapshots and backups are both such streams. [Take] a checkpoint,
// write it with [Checkpoint.WriteTo], and [Unpack] it at the other end.
package snapshot

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logd/logd/internal/store"
)

// Checkpoint is a frozen copy of a store, made of hard links. Close it soon: the files
// that the store deletes meanwhile keep their space until then.
type Checkpoint struct {
	// Applied is read from the copy itself.
	Applied store.Applied

	opts   store.Options
	dir    string
	source string
	header header
	remove func() error
	// stopWatching undoes CloseWith.
	stopWatching func() bool
}

// Take flushes db and copies it to dir, which must not exist. Pass db's own options:
// OnFailure is called for damage found while the copy is written out, and InUse counts the
// copy until it is closed.
//
// purged is for a backup of a store that was just purged: see [store.PurgeCopy].
func Take(ctx context.Context, db *store.DB, dir string, opts store.Options, purged bool) (*Checkpoint, error) {
	// Without a write-ahead log, a checkpoint leaves out the memtable.
	if err := db.Persist(ctx); err != nil {
		return nil, err
	}
	c := &Checkpoint{opts: opts, dir: dir, source: db.Dir()}
	inUse := cmp.Or(opts.InUse, new(sync.WaitGroup))
	inUse.Add(1)
	c.remove = sync.OnceValue(func() error {
		defer inUse.Done()
		return opts.FS.RemoveAll(dir)
	})
	err := db.Checkpoint(dir)
	if err == nil && purged {
		err = store.PurgeCopy(ctx, dir, opts)
	}
	if err == nil {
		err = c.readContents()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("copy store %s: %w", db.Dir(), err), c.Close())
	}
	return c, nil
}

func (c *Checkpoint) readContents() error {
	names, err := c.opts.FS.List(c.dir)
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		info, err := c.opts.FS.Stat(c.opts.FS.PathJoin(c.dir, name))
		if err != nil {
			return err
		}
		c.header.Files = append(c.header.Files, file{name, info.Size()})
	}
	db, err := store.Open(c.dir, store.Options{FS: c.opts.FS, ReadOnly: true, OnFailure: c.opts.OnFailure, InUse: c.opts.InUse})
	if err != nil {
		return err
	}
	defer db.Release()
	c.Applied, err = store.ReadApplied(db)
	return err
}

// Close deletes the copy. It may be called more than once.
func (c *Checkpoint) Close() error {
	if c.stopWatching != nil {
		c.stopWatching()
	}
	return c.remove()
}

// CloseWith deletes the copy when ctx ends, unless it is closed by then. A WriteTo that
// is in progress then fails at its next file.
func (c *Checkpoint) CloseWith(ctx context.Context) {
	c.stopWatching = context.AfterFunc(ctx, func() { _ = c.remove() }) // Close returns the error.
}

// Size returns the exact length of the stream.
func (c *Checkpoint) Size() int64 {
	return int64(len(c.header.encode())) + c.header.fileBytes() + sha256.Size
}

// WriteTo writes the stream. It verifies each file first, so that damage on this node's
// disk is never sent under a valid checksum.
func (c *Checkpoint) WriteTo(w io.Writer) (int64, error) {
	sum := sha256.New()
	out := &countingWriter{w: io.MultiWriter(w, sum)}
	if _, err := out.Write(c.header.encode()); err != nil {
		return out.n, err
	}
	buffer := make([]byte, copyBufferBytes)
	for _, f := range c.header.Files {
		path := c.opts.FS.PathJoin(c.dir, f.Name)
		if err := store.VerifyFile(c.opts.FS, path); err != nil {
			err = fmt.Errorf("check %s: %w", c.opts.FS.PathJoin(c.source, f.Name), err)
			if pebble.IsCorruptionError(err) && c.opts.OnFailure != nil {
				c.opts.OnFailure(err)
			}
			return out.n, err
		}
		in, err := c.opts.FS.Open(path, vfs.SequentialReadsOption)
		if err != nil {
			return out.n, err
		}
		if err := errors.Join(copyExactly(out, in, f.Size, buffer), in.Close()); err != nil {
			return out.n, err
		}
	}
	_, err := out.Write(sum.Sum(nil))
	return out.n, err
}

type countingWriter struct {
	w io.Writer
	n int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	c.n += int64(n)
	return n, err
}
