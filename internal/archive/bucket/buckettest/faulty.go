// Package buckettest gives tests buckets of each kind, and makes them misbehave.
package buckettest

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"testing/iotest"
	"time"

	"github.com/logd/logd/internal/archive/bucket"
)

// ErrInjected is an error for a [Fault] to give.
var ErrInjected = errors.New("the bucket failed, as the test asked")

// Op is a method of a bucket.
type Op string

// The methods.
const (
	Put    Op = "put"
	Get    Op = "get"
	List   Op = "list"
	Delete Op = "delete"
)

// Fault is what happens to one call. The zero Fault lets it through.
type Fault struct {
	// Delay passes before the call begins. With Hang, the call waits until its context ends.
	Delay time.Duration
	Hang  bool
	// Err is returned in place of the call. With Late the call is made first, as when a reply is lost.
	Err  error
	Late bool
	// Truncate ends the body of a Get after Keep bytes, with io.ErrUnexpectedEOF. With Silent it
	// ends as a whole body does.
	Truncate, Silent bool
	Keep             int64
	// PageSize, if positive, is the most objects that a List returns.
	PageSize int
}

// Rule chooses the fault of a call. For a List, key is the prefix. It is called from many
// goroutines, and may block.
type Rule func(op Op, key string) Fault

// Always gives every call the same fault.
func Always(f Fault) Rule { return func(Op, string) Fault { return f } }

// Random fails about one call in n: at once, after its effect, by a timeout, or within its body.
// Every listing has small pages.
func Random(seed uint64, n int) Rule {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return func(Op, string) (f Fault) {
		mu.Lock()
		defer mu.Unlock()
		switch random.IntN(4 * n) {
		case 0:
			f.Err = ErrInjected
		case 1:
			f.Err, f.Late = ErrInjected, true
		case 2:
			f.Err, f.Delay = context.DeadlineExceeded, time.Millisecond
		case 3:
			f.Truncate, f.Keep = true, random.Int64N(1<<random.IntN(16))
		}
		f.PageSize = 2 + random.IntN(8)
		return f
	}
}

// Faulty is a bucket that follows a [Rule], and counts its calls.
type Faulty struct {
	inner bucket.Bucket

	mu    sync.Mutex
	rule  Rule
	calls map[Op]int
}

// Wrap returns a bucket that works as inner does, until [Faulty.Set].
func Wrap(inner bucket.Bucket) *Faulty { return &Faulty{inner: inner, calls: map[Op]int{}} }

// Set applies a rule to the calls that begin from now on. Nil ends the faults.
func (b *Faulty) Set(rule Rule) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.rule = rule
}

// Calls returns how many calls of a method have begun.
func (b *Faulty) Calls(op Op) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.calls[op]
}

func (b *Faulty) do(ctx context.Context, op Op, key string, call func(Fault) error) error {
	b.mu.Lock()
	b.calls[op]++
	rule := b.rule
	b.mu.Unlock()
	var f Fault
	if rule != nil {
		f = rule(op, key)
	}
	if f.Hang || f.Delay > 0 {
		var delayed <-chan time.Time
		if !f.Hang {
			delayed = time.After(f.Delay)
		}
		select {
		case <-delayed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if f.Err == nil || f.Late {
		if err := call(f); err != nil {
			return err
		}
	}
	return f.Err
}

func (b *Faulty) Put(ctx context.Context, key string, body io.Reader, size int64) error {
	return b.do(ctx, Put, key, func(Fault) error { return b.inner.Put(ctx, key, body, size) })
}

func (b *Faulty) Get(ctx context.Context, key string, offset, length int64) (body io.ReadCloser, err error) {
	err = b.do(ctx, Get, key, func(f Fault) (err error) {
		if f.Err != nil {
			return nil
		}
		if body, err = b.inner.Get(ctx, key, offset, length); err != nil || !f.Truncate {
			return err
		}
		short := io.LimitReader(body, f.Keep)
		if !f.Silent {
			short = io.MultiReader(short, iotest.ErrReader(io.ErrUnexpectedEOF))
		}
		body = struct {
			io.Reader
			io.Closer
		}{short, body}
		return nil
	})
	return body, err
}

func (b *Faulty) List(ctx context.Context, prefix, after string) (page []bucket.Object, more bool, err error) {
	err = b.do(ctx, List, prefix, func(f Fault) (err error) {
		if page, more, err = b.inner.List(ctx, prefix, after); f.PageSize > 0 && len(page) > f.PageSize {
			page, more = page[:f.PageSize], true
		}
		return err
	})
	if err != nil {
		return nil, false, err
	}
	return page, more, nil
}

func (b *Faulty) Delete(ctx context.Context, key string) error {
	return b.do(ctx, Delete, key, func(Fault) error { return b.inner.Delete(ctx, key) })
}
