package main

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/sys/wait"
)

const (
	batchWriters = 16
	batchRecords = 100
	// maxPending bounds the requests of a paced load that are in flight.
	maxPending = 1000
)

// A writer returns once all of the records are acknowledged.
type writer func(context.Context, []api.Draft) error

// source hands out records in order, each once.
type source struct{ taken atomic.Int64 }

func (s *source) next(count int) []api.Draft {
	return records(s.taken.Add(int64(count))-int64(count), count)
}

// writeWhile has each writer send one request after another, while more says so.
func (s *source) writeWhile(ctx context.Context, writers []writer, size int, more func() bool) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, write := range writers {
		group.Go(func() (err error) {
			for err == nil && more() {
				err = write(ctx, s.next(size))
			}
			return err
		})
	}
	return group.Wait()
}

// rate writes for a time, and returns the records acknowledged in a second.
func (s *source) rate(ctx context.Context, writers []writer, size int, d time.Duration) (float64, error) {
	before, start := s.taken.Load(), time.Now()
	err := s.writeWhile(ctx, writers, size, func() bool { return time.Since(start) < d })
	return float64(s.taken.Load()-before) / time.Since(start).Seconds(), err
}

// fill writes count records, a multiple of batchRecords, as fast as it can.
func (s *source) fill(ctx context.Context, write writer, count int64) error {
	return s.fillWith(ctx, slices.Repeat([]writer{write}, batchWriters), count)
}

func (s *source) fillWith(ctx context.Context, writers []writer, count int64) error {
	var claimed atomic.Int64
	return s.writeWhile(ctx, writers, batchRecords, func() bool { return claimed.Add(batchRecords) <= count })
}

// timing is one request of a paced load.
type timing struct {
	due time.Time
	// took counts from due, so a stall is charged to every request that it delays.
	took time.Duration
}

// pace sends a request at each interval, whether or not earlier ones have been
// answered, until stop is called. Stop waits for those in flight.
func (s *source) pace(h *harness, write writer, size int, interval time.Duration) (stop func() []timing) {
	var mu sync.Mutex
	var timings []timing
	halt := h.background(func(ctx context.Context) error {
		group, sending := errgroup.WithContext(h.ctx)
		group.SetLimit(maxPending)
		for due := time.Now(); wait.For(ctx, time.Until(due)) == nil && sending.Err() == nil; due = due.Add(interval) {
			request, drafts := timing{due: due}, s.next(size)
			group.Go(func() error {
				err := write(sending, drafts)
				request.took = time.Since(request.due)
				mu.Lock()
				defer mu.Unlock()
				timings = append(timings, request)
				return err
			})
		}
		return group.Wait()
	})
	return func() []timing {
		halt()
		return timings
	}
}
