package cold

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/log"
)

// Cache fetches segments, and keeps those that were used last.
type Cache struct {
	bucket bucket.Bucket
	// spawn runs a download under the node's context, unless the node is stopping.
	spawn   func(func(context.Context)) bool
	slots   chan struct{}
	readers atomic.Int64

	mu      sync.Mutex
	entries map[string]*entry // by object
	recent  list.List         // the finished entries, latest first
	figures Figures
}

// Figures is what a [Cache] has done.
type Figures struct {
	// Fetches counts downloads, and Failures those that failed.
	Fetches, Failures int64
	// Bytes is the size of what it holds.
	Bytes int64
}

// entry is a segment that is being fetched, or has been.
type entry struct {
	object string
	done   chan struct{}
	// These are set before done is closed.
	data  *log.SegmentData
	err   error
	place *list.Element
}

// NewCache returns an empty cache. The bucket is nil on a node without an archive.
func NewCache(b bucket.Bucket, spawn func(func(context.Context)) bool) *Cache {
	return &Cache{bucket: b, spawn: spawn, slots: make(chan struct{}, maxFetches), entries: map[string]*entry{}}
}

// Figures returns the cache's counters.
func (c *Cache) Figures() Figures {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.figures
}

// Read calls attempt until it no longer fails with [log.ErrNotFetched], and fetches what it lacked
// in between.
func (c *Cache) Read(ctx context.Context, attempt func(*log.ColdRead) error) error {
	read := &log.ColdRead{Cached: c.cached}
	var deadline time.Time
	for range maxAttempts {
		err := attempt(read)
		if !errors.Is(err, log.ErrNotFetched) {
			c.fetchAhead(read.Ahead)
			return err
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(readTimeout)
		}
		if err := c.fetchNeeds(ctx, read, deadline); err != nil {
			return err
		}
	}
	return api.ErrArchiveUnavailable.Errorf("the records of this read kept moving to the archive while they were fetched; try again")
}

func (c *Cache) fetchNeeds(ctx context.Context, read *log.ColdRead, deadline time.Time) error {
	if c.bucket == nil {
		return api.ErrArchiveUnavailable.Errorf("these records have moved to the archive, and this node has none; use another node, or start this one with --archive %s", read.Archive())
	}
	defer c.readers.Add(-1)
	if c.readers.Add(1) > maxReaders {
		return api.ErrArchiveUnavailable.Errorf("%d reads on this node are waiting for the archive already; try again", maxReaders)
	}
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	group, limited := errgroup.WithContext(limited)
	group.SetLimit(fetchesPerReader)
	for _, need := range read.Needs {
		if !need.IsEmpty() {
			group.Go(func() (err error) {
				data := need.Data
				if need.Data = nil; data == nil {
					if data, err = c.fetch(limited, need.Segment); err != nil {
						return err
					}
				}
				return need.Keep(data)
			})
		}
	}
	c.fetchAhead(read.Ahead)
	switch err := group.Wait(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, bucket.ErrNotFound):
		return api.ErrArchiveUnavailable.Errorf("these records have moved to the archive %s, but this node does not find them; check its --archive: %v", read.Archive(), err)
	default:
		return api.ErrArchiveUnavailable.Errorf("these records have moved to the archive, which cannot be read; try again: %v", err)
	}
}

func (c *Cache) cached(s log.Segment) *log.SegmentData {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[s.Object]
	if e == nil || e.place == nil {
		return nil
	}
	c.recent.MoveToFront(e.place)
	return e.data
}

func (c *Cache) find(s log.Segment) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[s.Object]
}

// fetch returns a segment. It shares a download with other callers, so that goes on if ctx ends.
func (c *Cache) fetch(ctx context.Context, s log.Segment) (*log.SegmentData, error) {
	e := c.find(s)
	if e == nil && ctx.Err() == nil {
		select {
		case c.slots <- struct{}{}:
			e = c.start(s)
		case <-ctx.Done():
		}
	}
	if e != nil {
		select {
		case <-e.done:
			return e.data, e.err
		case <-ctx.Done():
		}
	}
	return nil, fmt.Errorf("wait for %s: %w", s.Object, ctx.Err())
}

// fetchAhead starts downloads for as long as there is room to spare.
func (c *Cache) fetchAhead(segments []log.Segment) {
	for _, s := range segments {
		if c.bucket == nil || len(c.slots) >= maxFetchesAhead {
			return
		}
		if c.find(s) == nil {
			select {
			case c.slots <- struct{}{}:
				c.start(s)
			default:
			}
		}
	}
}

// start returns a segment's entry, and begins its download if there was none. It takes over a slot.
func (c *Cache) start(s log.Segment) *entry {
	c.mu.Lock()
	e, known := c.entries[s.Object]
	if !known {
		e = &entry{object: s.Object, done: make(chan struct{})}
		c.entries[s.Object] = e
	}
	c.mu.Unlock()
	if known {
		<-c.slots
	} else if !c.spawn(func(ctx context.Context) {
		data, err := download(ctx, c.bucket, s)
		c.finish(e, data, err)
	}) {
		c.finish(e, nil, errors.New("this node has stopped"))
	}
	return e
}

func (c *Cache) finish(e *entry, data *log.SegmentData, err error) {
	<-c.slots
	c.mu.Lock()
	defer c.mu.Unlock()
	defer close(e.done)
	c.figures.Fetches++
	if e.data, e.err = data, err; err != nil {
		c.figures.Failures++
		delete(c.entries, e.object)
		return
	}
	e.place = c.recent.PushFront(e)
	for c.figures.Bytes += int64(data.Size()); c.figures.Bytes > cacheBytes; {
		oldest := c.recent.Remove(c.recent.Back()).(*entry)
		c.figures.Bytes -= int64(oldest.data.Size())
		delete(c.entries, oldest.object)
	}
}
