package main

import (
	"bytes"
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/archive/bucket/buckettest"
)

const bucketLatency = 20 * time.Millisecond

// bucketWhile returns the run's bucket as a process reaches it.
func (r *run) bucketWhile(alive context.Context) bucket.Bucket {
	b := buckettest.Wrap(r.bucket)
	b.Set(func(buckettest.Op, string) buckettest.Fault {
		return buckettest.Fault{Delay: bucketLatency, Err: alive.Err()}
	})
	return b
}

// memoryBucket is a bucket.Bucket that dates its objects by the fake clock.
type memoryBucket struct {
	mu      sync.Mutex
	objects map[string]object
}

type object struct {
	data     []byte
	modified time.Time
}

func newMemoryBucket() *memoryBucket { return &memoryBucket{objects: map[string]object{}} }

func (b *memoryBucket) Put(_ context.Context, key string, body io.Reader, size int64) error {
	data := make([]byte, size)
	if _, err := io.ReadFull(body, data); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.objects[key] = object{data, time.Now()}
	return nil
}

func (b *memoryBucket) Get(_ context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	o, found := b.objects[key]
	if !found {
		return nil, bucket.ErrNotFound
	}
	if length == bucket.ToEnd {
		length = int64(len(o.data))
	}
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(o.data), offset, length)), nil
}

func (b *memoryBucket) List(_ context.Context, prefix, after string) (page []bucket.Object, more bool, _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(b.objects)) {
		if o := b.objects[key]; strings.HasPrefix(key, prefix) && key > after {
			page = append(page, bucket.Object{Key: key, Size: int64(len(o.data)), Modified: o.modified})
		}
	}
	return page, false, nil
}

func (b *memoryBucket) Delete(_ context.Context, key string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.objects, key)
	return nil
}
