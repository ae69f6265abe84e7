package restore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/sys/wait"
)

const (
	// defaultPatience is how long a request is repeated without progress.
	defaultPatience = 2 * time.Minute
	// firstAttempts replaces it until the bucket has answered once, so that a wrong address fails soon.
	firstAttempts = 4
	// stallDivisor makes a request that is silent for this part of the patience count as failed.
	stallDivisor = 4

	minBackoff = 10 * time.Millisecond
	maxBackoff = 5 * time.Second

	// prefetchObjects is how many objects are fetched ahead. Most have 8 MiB or less.
	prefetchObjects = 16
)

var errStalled = errors.New("the bucket stopped answering")

// patient repeats the reads of a bucket that fail, and resumes a body where it broke off. A
// restore may take hours, and should not begin again for one dropped connection.
type patient struct {
	bucket.Bucket
	patience time.Duration
	answered atomic.Bool
}

// repeat calls try until it succeeds, fails for good, or the patience is used up.
func (b *patient) repeat(ctx context.Context, try func() error) error {
	began := time.Now()
	for attempt, backoff := 1, minBackoff; ; attempt, backoff = attempt+1, min(2*backoff, maxBackoff) {
		err := try()
		if err == nil {
			b.answered.Store(true)
		}
		if err == nil || isBadObject(err) || errors.Is(err, bucket.ErrKey) ||
			attempt >= firstAttempts && (!b.answered.Load() || time.Since(began) > b.patience) {
			return err
		}
		if err := wait.For(ctx, backoff); err != nil {
			return err
		}
	}
}

// watch runs a step of a request, and cancels the request if the step stalls.
func (b *patient) watch(cancel context.CancelFunc, step func() error) error {
	stalled := time.AfterFunc(b.patience/stallDivisor, cancel)
	err := step()
	if !stalled.Stop() && err != nil {
		return errStalled
	}
	return err
}

func (b *patient) List(ctx context.Context, prefix, after string) (page []bucket.Object, more bool, err error) {
	err = b.repeat(ctx, func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		return b.watch(cancel, func() (err error) {
			page, more, err = b.Bucket.List(ctx, prefix, after)
			return err
		})
	})
	return page, more, err
}

// Get reads to the object's end, and sends its request with the first Read.
func (b *patient) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if length != bucket.ToEnd {
		return nil, fmt.Errorf("read %s: a restore reads only whole objects", key)
	}
	return &resumingBody{bucket: b, ctx: ctx, key: key, offset: offset}, nil
}

type resumingBody struct {
	bucket *patient
	ctx    context.Context
	key    string
	offset int64
	// body is nil between requests.
	body   io.ReadCloser
	cancel context.CancelFunc
}

func (r *resumingBody) Read(p []byte) (n int, err error) {
	var end error
	err = r.bucket.repeat(r.ctx, func() error {
		var ctx context.Context
		if r.body == nil {
			ctx, r.cancel = context.WithCancel(r.ctx)
		}
		err := r.bucket.watch(r.cancel, func() (err error) {
			if r.body == nil {
				if r.body, err = r.bucket.Bucket.Get(ctx, r.key, r.offset, bucket.ToEnd); err != nil {
					return err
				}
			}
			if n, err = r.body.Read(p); err == io.EOF { //nolint:errorlint // A wrapped one is a broken connection.
				end, err = err, nil
			}
			return err
		})
		if r.offset += int64(n); err != nil {
			_ = r.Close()
		}
		if n > 0 {
			return r.ctx.Err()
		}
		return err
	})
	if err != nil {
		// Only these are kept, so that a broken connection is not taken for an object that ends early.
		for _, kind := range []error{bucket.ErrNotFound, bucket.ErrDamaged, bucket.ErrKey, context.Canceled} {
			if errors.Is(err, kind) {
				return n, err
			}
		}
		return n, fmt.Errorf("the bucket keeps failing: %s", err.Error())
	}
	return n, end
}

func (r *resumingBody) Close() (err error) {
	if r.body != nil {
		err = r.body.Close()
	}
	if r.body = nil; r.cancel != nil {
		r.cancel()
	}
	return err
}

// fetched is what reading an item gave.
type fetched[T any] struct {
	value T
	err   error
}

// prefetch yields each item in order, with what read gives for it. It reads ahead.
func prefetch[I, T any](ctx context.Context, items []I, read func(context.Context, I) (T, error)) iter.Seq2[I, fetched[T]] {
	return func(yield func(I, fetched[T]) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var reading sync.WaitGroup
		defer reading.Wait()
		defer cancel()
		var ahead []chan fetched[T]
		for i, item := range items {
			for _, next := range items[i+len(ahead) : min(i+prefetchObjects, len(items))] {
				result := make(chan fetched[T], 1)
				ahead = append(ahead, result)
				reading.Go(func() {
					value, err := read(ctx, next)
					result <- fetched[T]{value, err}
				})
			}
			if !yield(item, <-ahead[0]) {
				return
			}
			ahead = ahead[1:]
		}
	}
}
