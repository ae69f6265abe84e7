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
// an earlier one.
type Collector struct {
	*Mover
	// Keep is the least time for which a retired segment stays. Backup files may need it.
	Keep time.Duration
	// OldestBase returns the Raft index of the history's oldest base, or 0 if it has none.
	OldestBase func(context.Context) (uint64, error)
}

// collection is one run of a [Collector].
type collection struct {
	*Collector
	history string
	term    uint64
	// retired holds the segments of the notes that stay.
	retired map[string]bool
}

// Collect deletes what was retired long enough ago, and retires what has become unlisted since.
func (c *Collector) Collect(ctx context.Context) error {
	run := collection{Collector: c, term: c.Node.Term(), retired: map[string]bool{}}
	var cutoff int64
	err := c.Node.Read(ctx, func(v *fsm.View) error {
		run.history, cutoff = v.History, c.Node.Clock(v).Cutoff(c.Keep)
		return nil
	})
	if err != nil || run.history == "" {
		return err
	}
	err = run.eachPage(ctx, noteFolder(run.history), func(notes []string) error {
		base, err := c.OldestBase(ctx)
		for i := 0; err == nil && i < len(notes); i++ {
			if index, at, ok := parseNoteKey(run.history, notes[i]); ok {
				err = run.visitNote(ctx, notes[i], index <= base && at <= cutoff)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return run.eachPage(ctx, segmentFolder(run.history), func(keys []string) error { return run.retire(ctx, keys) })
}

func (c *collection) eachPage(ctx context.Context, folder string, fn func(keys []string) error) error {
	for after := ""; ; {
		limited, cancel := context.WithTimeout(ctx, uploadTimeout)
		page, more, err := c.Bucket.List(limited, folder, after)
		if cancel(); err != nil {
			return fmt.Errorf("list %s: %w", folder, err)
		}
		for part := range slices.Chunk(page, maxRetired) {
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

// visitNote deletes a note that has expired, after its segments.
func (c *collection) visitNote(ctx context.Context, key string, expired bool) error {
	limited, cancel := context.WithTimeout(ctx, uploadTimeout)
	defer cancel()
	note, err := bucket.ReadAll(limited, c.Bucket, key, maxNoteBytes)
	if err != nil {
		return fmt.Errorf("read %s: %w", key, err)
	}
	keys := strings.Fields(string(note))
	if !expired {
		for _, key := range keys {
			c.retired[key] = true
		}
		return nil
	}
	// A damaged note must not cost a segment that is in use.
	if keys, _, _, err = c.unlisted(ctx, keys); err != nil {
		return err
	}
	for _, key := range append(keys, key) {
		limited, cancel := context.WithTimeout(ctx, uploadTimeout)
		err := c.Bucket.Delete(limited, key)
		if cancel(); err != nil {
			return fmt.Errorf("delete %s: %w", key, err)
		}
	}
	return nil
}

func (c *collection) retire(ctx context.Context, keys []string) error {
	keys, index, now, err := c.unlisted(ctx, slices.DeleteFunc(keys, func(key string) bool { return c.retired[key] }))
	if err != nil || len(keys) == 0 {
		return err
	}
	return put(ctx, c.Bucket, newNoteKey(c.history, index, now), []byte(strings.Join(keys, "\n")))
}

// unlisted returns those keys that are this history's segments, but in no catalogue, with the index
// and time of that finding. None of them can be listed later: this node's own uploads have ended, the
// commands for an earlier leader's are refused, and there has been no later leader.
func (c *collection) unlisted(ctx context.Context, keys []string) (unlisted []string, index uint64, now time.Time, err error) {
	if len(keys) == 0 {
		return nil, 0, now, nil
	}
	c.uploading.Lock()
	defer c.uploading.Unlock()
	if err := c.Node.Barrier(ctx); err != nil {
		return nil, 0, now, err
	}
	if c.term == 0 || c.Node.Term() != c.term {
		return nil, 0, now, fmt.Errorf("this node no longer leads term %d", c.term)
	}
	err = c.Node.Read(ctx, func(v *fsm.View) error {
		index, now = v.Index, time.UnixMilli(c.Node.Clock(v).Time)
		unlisted = slices.DeleteFunc(keys, func(key string) bool {
			id, through, ok := parseSegmentKey(c.history, key)
			if t := v.Topic(id); ok && t != nil {
				s, _ := v.SegmentAt(t, through)
				return s.Object == key
			}
			return !ok
		})
		return nil
	})
	return unlisted, index, now, err
}
