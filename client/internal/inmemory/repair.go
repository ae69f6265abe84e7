package inmemory

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/policy"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// The state has the user's own type, so a failed handler's changes cannot be rolled back.
// A repair discards the state instead, and replays the records that it had into a new one.

// Unchanged marks the error of a handler that did not change the state.
type Unchanged struct{ Err error }

func (u *Unchanged) Error() string { return u.Err.Error() }
func (u *Unchanged) Unwrap() error { return u.Err }

// NeedsRepair reports whether a failure, which may be nil, can have left a partial change.
func NeedsRepair(failure *runner.HandlerError) bool {
	return failure != nil && !errors.As(failure.Err, new(*Unchanged))
}

// span is a range of the log in which every record that filter admits was applied.
type span struct {
	from, through api.Position
	records       int
	filter        startFilter
}

// journal lists, in order, the records that the working state has been given. A skip or a
// reset ends a span.
type journal struct {
	spans []span
	// open says that the next record continues the last span.
	open bool
}

func (j *journal) add(records []runner.Record, filter startFilter) {
	if len(records) == 0 {
		return
	}
	if !j.open {
		j.spans, j.open = append(j.spans, span{from: records[0].Position, filter: filter}), true
	}
	last := &j.spans[len(j.spans)-1]
	last.through = records[len(records)-1].Position
	last.records += len(records)
}

func (j *journal) endSpan() { j.open = false }

// replayError is a handler's failure on a record that it had handled successfully before.
type replayError struct {
	position api.Position
	failure  *runner.HandlerError
}

func (e *replayError) Error() string {
	return fmt.Sprintf("a handler failed, and making the view again failed too, at position %d: %v", e.position, e.failure)
}

// repairOrBackOff makes one attempt at a repair. If a handler fails, it then waits for the
// back-off, or until waiting ends.
func (p *Projection) repairOrBackOff(ctx, waiting context.Context, spans []span) error {
	err := p.repair(ctx, spans)
	p.mu.Lock()
	var delay time.Duration
	if errors.As(err, new(*replayError)) {
		p.Log.Warn("record failed", "error", err)
		p.repairFailures++
		p.lastError, err = runner.Classify(err).Text, nil
		delay = policy.Backoff(p.settings.Backoff, p.repairFailures)
	}
	p.repairing = false
	p.broadcast()
	p.mu.Unlock()
	rpc.Sleep(waiting, delay)
	return err
}

// repair replays spans into an empty state. If retention has removed some of their records,
// it applies the gap policy.
func (p *Projection) repair(ctx context.Context, spans []span) error {
	defer p.state.UnblockReaders()
	p.state.Discard()
	var loss *api.Error
	var gap api.MissingRange
	for i := range spans {
		s := &spans[i]
		n, missing, err := p.replay(ctx, *s)
		if err != nil {
			return err
		}
		if missing != nil && n < s.records && loss == nil {
			loss, gap = missing, api.MissingRange{Topic: missing.Topic, From: s.from, To: min(max(missing.Oldest, s.from+1)-1, s.through)}
		}
		s.records = n
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.damaged, p.repairFailures, p.journal.spans = false, 0, spans
	if loss == nil || p.rebuild != nil && !p.rebuild.begun {
		return nil
	}
	if p.progress.gap = gap; p.settings.OnGap == api.PolicySkip {
		p.skipGap()
	} else {
		p.haltWith(&api.Halt{Reason: api.HaltGap, Topic: gap.Topic, Position: gap.From, Error: "a handler failed, and the view could not be made again in full: " + loss.Detail})
	}
	return nil
}

// replay applies the records of a span that the log still holds, and counts them. If a read
// says that records are gone, it also returns that error. They need not be the span's.
func (p *Projection) replay(ctx context.Context, s span) (n int, missing *api.Error, _ error) {
	selection := wire.Selection{From: &s.from, Until: &s.through, Types: p.settings.Types, Limit: p.PageSize}
	for {
		unblock := time.AfterFunc(maxReaderWait, p.state.UnblockReaders)
		page, err := p.read(ctx, selection)
		unblock.Stop()
		if code := api.CodeOf(err); code == api.ErrHistoryMissing || code == api.ErrHistoryDiverged || code == api.ErrTopicNotFound {
			again := missing != nil
			if missing, _ = errors.AsType[*api.Error](err); again {
				return n, missing, nil
			}
			selection.From, selection.Cursor, selection.Start = nil, "", api.StartEarliest
			continue
		} else if err != nil {
			return 0, nil, err
		}
		var records []runner.Record
		for r := range page.Records.All() {
			if r.Position >= s.from && s.filter.admits(r) {
				records = append(records, runner.Record{Record: *r, History: page.History, Attempt: 1, Replay: true})
				s.from = r.Position + 1
			}
		}
		if err := p.reapply(ctx, records); err != nil {
			return 0, nil, err
		}
		if n += len(records); page.CaughtUp {
			return n, missing, nil
		}
		selection = selection.Continue(page.Cursor)
	}
}

// reapply gives records to the handlers, with the time limits that a page has.
func (p *Projection) reapply(ctx context.Context, records []runner.Record) error {
	draining, endDraining := rpc.WithGracePeriod(ctx, p.DrainTimeout)
	defer endDraining()
	for len(records) > 0 && ctx.Err() == nil {
		handlers, cancel := context.WithTimeout(draining, p.PageTimeout)
		began := time.Now()
		n, failure := p.state.Apply(handlers, records, func(i int) bool {
			return ctx.Err() == nil && (i == 0 || time.Since(began) < runner.PageTime(p.PageTimeout))
		})
		if cancel(); failure != nil {
			return &replayError{records[n].Position, failure}
		}
		records = records[n:]
	}
	return ctx.Err()
}
