package cold

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/archive/bucket"
)

// Collector deletes the segments that nothing needs: those of removed records, those that were
// rewritten, and uploads that were never listed. It first notes in the bucket that it found them
// unlisted at some Raft index. No later state lists them, so they can go once no restore can lead to
// an earlier one. The notes of borrowed segments go the same way.
type Collector struct {
	*Mover
	// Keep is the least time for which a retired segment stays. Backup files may need it.
	Keep time.Duration
}

// collection is one run of a [Collector].
type collection struct {
	*Collector
	home string
	term uint64
	// retired holds the objects of the notes that stay.
	retired map[string]bool
	// lent is nil until a note has expired.
	lent map[string]bool
}

// Collect deletes what was retired long enough ago, and retires what has become unlisted since.
func (c *Collector) Collect(ctx context.Context) error {
	run := collection{Collector: c, term: c.Node.Term(), retired: map[string]bool{}}
	var now, cutoff int64
	var oldestBase uint64
	err := c.Node.Read(ctx, func(v *fsm.View) error {
		clock := c.Node.Clock(v)
		run.home, oldestBase, now, cutoff = v.Archive.Mark.Folder, v.Archive.Mark.OldestBase, clock.Time, clock.Cutoff(c.Keep)
		return nil
	})
	if err != nil || run.term == 0 {
		return err
	}
	err = run.eachPage(ctx, retiredFolder(run.home), func(notes []string) (err error) {
		for i := 0; err == nil && i < len(notes); i++ {
			// A note whose clock was ahead is passed over, so its objects are retired anew.
			if index, at, ok := parseRetiredKey(run.home, notes[i]); ok && at <= now {
				err = run.visitNote(ctx, notes[i], index <= oldestBase && at <= cutoff)
			}
		}
		return err
	})
	for _, folder := range []string{segmentFolder(run.home), borrowedFolder(run.home)} {
		if err == nil {
			err = run.eachPage(ctx, folder, func(keys []string) error { return run.retire(ctx, keys) })
		}
	}
	return err
}

func (c *collection) list(ctx context.Context, folder, after string) (page []bucket.Object, more bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if page, more, err = c.Bucket.List(ctx, folder, after); err != nil {
		return nil, false, fmt.Errorf("list %q: %w", folder, err)
	}
	return page, more, nil
}

func (c *collection) eachPage(ctx context.Context, folder string, fn func(keys []string) error) error {
	for after := ""; ; {
		page, more, err := c.list(ctx, folder, after)
		if err != nil {
			return err
		}
		for part := range slices.Chunk(page, maxNoteKeys) {
			keys := make([]string, len(part))
			for i, o := range part {
				keys[i], after = o.Key, o.Key
			}
			if err := fn(keys); err != nil {
				return err
			}
		}
		if !more {
			return nil
		}
	}
}

// visitNote deletes a note that has expired, after its objects. One that is lent stays, and is retired anew.
func (c *collection) visitNote(ctx context.Context, note string, expired bool) error {
	keys, err := readNote(ctx, c.Bucket, note)
	if err != nil {
		return err
	}
	if !expired {
		for _, key := range keys {
			c.retired[key] = true
		}
		return nil
	}
	if c.lent == nil {
		if c.lent, err = c.lentSegments(ctx); err != nil {
			return err
		}
	}
	// A damaged note must not cost a segment that is in use.
	found, err := c.unlistedForGood(ctx, slices.DeleteFunc(keys, func(key string) bool { return c.lent[key] }))
	if err != nil {
		return err
	}
	for _, key := range append(found.keys, note) {
		if err := remove(ctx, c.Bucket, key); err != nil {
			return err
		}
	}
	return nil
}

func (c *collection) retire(ctx context.Context, keys []string) error {
	// The first look spares an idle cluster the barrier's entry.
	found, err := c.unlisted(ctx, slices.DeleteFunc(keys, func(key string) bool { return c.retired[key] }))
	if err == nil {
		found, err = c.unlistedForGood(ctx, found.keys)
	}
	if err != nil || len(found.keys) == 0 {
		return err
	}
	return putNote(ctx, c.Bucket, newRetiredKey(c.home, found.index, found.time), found.keys)
}

// finding is some of this cluster's objects that the state after an entry has no use for.
type finding struct {
	keys  []string
	index uint64
	time  time.Time
}

// unlistedForGood is unlisted, with the promise that none of the result can be listed later: this
// node's own uploads have ended, the commands for an earlier leader's are refused, and there has
// been no later leader.
func (c *collection) unlistedForGood(ctx context.Context, keys []string) (finding, error) {
	if len(keys) == 0 {
		return finding{}, nil
	}
	c.uploading.Lock()
	defer c.uploading.Unlock()
	if err := c.Node.Barrier(ctx); err != nil {
		return finding{}, err
	}
	if c.Node.Term() != c.term {
		return finding{}, fmt.Errorf("this node no longer leads term %d", c.term)
	}
	return c.unlisted(ctx, keys)
}

func (c *collection) unlisted(ctx context.Context, keys []string) (found finding, _ error) {
	err := c.Node.Read(ctx, func(v *fsm.View) error {
		if v.Archive.Mark.Folder != c.home {
			return fmt.Errorf("this cluster has left the folder %s", c.home)
		}
		isLoan := func(key string) bool { return strings.HasPrefix(key, borrowedFolder(c.home)) }
		borrowing := slices.ContainsFunc(keys, isLoan) && len(borrowedSegments(v, c.home)) > 0
		found = finding{index: v.Index, time: time.UnixMilli(c.Node.Clock(v).Time)}
		found.keys = slices.DeleteFunc(keys, func(key string) (needed bool) {
			if isLoan(key) {
				return borrowing
			}
			id, through, ok := parseSegmentKey(c.home, key)
			if t := v.Topic(id); ok && t != nil {
				s, _ := v.SegmentAt(t, through)
				return s.Object == key
			}
			return !ok
		})
		return nil
	})
	return found, err
}
