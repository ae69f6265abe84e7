package importer

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/logd/logd/cmd/logd/internal/input"
)

// A batch stops growing at these bounds. Even with one more record of the largest size, it
// is well within the limits of a commit.
const (
	maxBatchRecords = 5000
	maxBatchBytes   = 1 << 20
)

// backlog holds the records that are read while the previous batch is being stored. A lone
// record is thus sent at once, and a fast input fills its batches, without a timer.
type backlog struct {
	ctx     context.Context
	changed sync.Cond

	mu      sync.Mutex
	records []input.Record
	bytes   int
	wanted  int   // how many records take is waiting for
	end     error // the error that follows the records, or io.EOF
}

// readAhead starts a goroutine that reads until the reader fails or ctx ends. Nobody waits
// for it, because a read from a terminal or a pipe cannot be interrupted.
func readAhead(ctx context.Context, reader *input.Reader) *backlog {
	b := &backlog{ctx: ctx}
	b.changed.L = &b.mu
	context.AfterFunc(ctx, func() { b.put(input.Record{}, context.Cause(ctx)) })
	go func() {
		for b.put(reader.Next()) {
		}
	}()
	return b
}

func (b *backlog) full() bool { return len(b.records) >= maxBatchRecords || b.bytes >= maxBatchBytes }

// recordBytes returns a record's share of a request, in which JSON frames each tag and header.
func recordBytes(r *input.Record) int {
	const frameBytes = 32
	n := len(r.Key) + len(r.Type) + len(r.Value)
	for _, tag := range r.Tags {
		n += len(tag) + frameBytes
	}
	for name, value := range r.Headers {
		n += len(name) + len(value) + frameBytes
	}
	for _, h := range r.HeaderList {
		n += len(h.Name) + len(h.Value) + frameBytes
	}
	return n
}

// put adds a record or the final error, and reports whether to keep reading. It blocks
// while the backlog is full.
func (b *backlog) put(record input.Record, err error) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for err == nil && b.end == nil && b.full() {
		b.changed.Wait()
	}
	if b.end == nil && err == nil {
		b.records, b.bytes = append(b.records, record), b.bytes+recordBytes(&record)
	} else if b.end == nil {
		b.end = err
	}
	if b.end != nil || b.full() || len(b.records) >= b.wanted {
		b.changed.Broadcast()
	}
	return b.end == nil
}

// peek returns the waiting records without taking them, and whether the input has ended.
// It waits as take does, but no longer than wait, unless that is 0.
func (b *backlog) peek(least int, wait time.Duration) (records []input.Record, ended bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	timedOut := false
	if wait > 0 {
		defer time.AfterFunc(wait, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			timedOut = true
			b.changed.Broadcast()
		}).Stop()
	}
	for b.wanted = least; len(b.records) < least && !b.full() && b.end == nil && !timedOut; {
		b.changed.Wait()
	}
	return b.records, b.end != nil
}

// take waits for least records, a full batch or the end of the input, and removes up to
// most records. If none are left, or ctx has ended, it returns the reason.
func (b *backlog) take(least, most int) ([]input.Record, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.wanted = least; len(b.records) < least && !b.full() && b.end == nil; {
		b.changed.Wait()
	}
	switch {
	case len(b.records) == 0 && errors.Is(b.end, io.EOF):
		return nil, io.EOF
	case b.ctx.Err() != nil:
		return nil, context.Cause(b.ctx)
	case len(b.records) == 0:
		return nil, b.end
	}
	batch := b.records[:min(most, len(b.records))]
	b.records, b.bytes = append(make([]input.Record, 0, len(b.records)), b.records[len(batch):]...), 0
	for i := range b.records {
		b.bytes += recordBytes(&b.records[i])
	}
	b.changed.Broadcast()
	return batch, nil
}
