package inmemory

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// Nothing can undo what a failed handler did to a state of the user's own type. So the
// state is discarded, and a new one is given the records that the old one had.

// maxReaderWait is how long readers are held up by a repair that waits for the cluster.
const maxReaderWait = 5 * time.Second

// Unchanged marks the error of a handler that left the state as it was.
type Unchanged struct{ Err error }

func (u *Unchanged) Error() string { return u.Err.Error() }
func (u *Unchanged) Unwrap() error { return u.Err }

// Spoils reports whether a failure may have left a change half made.
func Spoils(f *runner.HandlerError) bool { return f != nil && !errors.As(f.Err, new(*Unchanged)) }

// span is a run of records that were applied with none left out, but by the threshold.
type span struct {
	from, through api.Position
	records       int
	threshold     threshold
}

// journal lists what the state that is being built was given, in order. Skips and
// resets are the breaks between its spans.
type journal struct {
	spans []span
	// open says that the next record continues the last span.
	open bool
}

func (j *journal) add(records []runner.Record, under threshold) {
	if len(records) == 0 {
		return
	}
	if !j.open {
		j.spans, j.open = append(j.spans, span{from: records[0].Position, threshold: under}), true
	}
	last := &j.spans[len(j.spans)-1]
	last.through = records[len(records)-1].Position
	last.records += len(records)
}

// repair replays spans into an empty state. If it fails, it may be called again.
func (p *Projection) repair(ctx, handlers context.Context, timeout time.Duration, spans []span) error {
	defer p.state.Release()
	p.state.Discard()
	var loss *api.Error
	var gap api.MissingRange
	for i := range spans {
		s := &spans[i]
		n, missing, err := p.replay(ctx, handlers, timeout, *s)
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
	p.spoiled, p.repairFailures, p.journal.spans = false, 0, spans
	if loss == nil || p.rebuild != nil && !p.rebuild.begun {
		return nil
	}
	if p.place.gap = gap; p.settings.OnGap == api.PolicySkip {
		p.skipGap()
		return nil
	}
	p.halt = &api.Halt{Reason: api.HaltGap, Topic: gap.Topic, Position: gap.From, Error: "a handler failed, and the view could not be made again in full: " + loss.Detail}
	p.log.Warn("consumer halted", "reason", p.halt.Reason, "error", p.halt.Error)
	return nil
}

// replay applies what the log still holds of a span, and counts it. If the log says
// that history is gone, which may or may not be the span's, it returns that too.
func (p *Projection) replay(ctx, handlers context.Context, timeout time.Duration, s span) (n int, missing *api.Error, _ error) {
	req := wire.ReadAllRequest{Topics: p.settings.Topics, Selection: wire.Selection{From: &s.from, Until: &s.through, Types: p.settings.Types, Limit: p.pageSize}}
	for {
		impatient := time.AfterFunc(maxReaderWait, p.state.Release)
		page, err := wire.ReadAll.Call(ctx, p.conn, &req)
		impatient.Stop()
		if code := api.CodeOf(err); code == api.ErrHistoryMissing || code == api.ErrHistoryDiverged || code == api.ErrTopicNotFound {
			again := missing != nil
			if missing, _ = errors.AsType[*api.Error](err); again {
				return n, missing, nil
			}
			req.From, req.Cursor, req.Start = nil, "", api.StartEarliest
			continue
		} else if err != nil {
			return 0, nil, err
		}
		var records []runner.Record
		for r := range page.Records.All() {
			if r.Position >= s.from && s.threshold.admits(r) {
				records = append(records, runner.Record{Record: *r, History: page.History, Attempt: 1, Replay: true})
				s.from = r.Position + 1
			}
		}
		if err := p.reapply(ctx, handlers, timeout, records); err != nil {
			return 0, nil, err
		}
		if n += len(records); page.CaughtUp {
			return n, missing, nil
		}
		req.Selection = req.Continue(page.Cursor)
	}
}

func (p *Projection) reapply(ctx, handlers context.Context, timeout time.Duration, records []runner.Record) error {
	for len(records) > 0 && ctx.Err() == nil {
		n, failure := p.apply(ctx, handlers, timeout, records)
		if failure != nil {
			return &replayError{records[n].Position, failure}
		}
		records = records[n:]
	}
	return ctx.Err()
}

// replayError is a handler's failure on a record that it had succeeded on.
type replayError struct {
	position api.Position
	failure  *runner.HandlerError
}

func (e *replayError) Error() string {
	return fmt.Sprintf("a handler failed, and making the view again failed too, at position %d: %v", e.position, e.failure)
}

// repairOrPause repairs the state, or else waits until the next try is due.
func (p *Projection) repairOrPause(ctx, waiting, handlers context.Context, timeout time.Duration, spans []span) error {
	err := p.repair(ctx, handlers, timeout, spans)
	if !errors.As(err, new(*replayError)) {
		return err
	}
	p.log.Warn("record failed", "error", err)
	p.mu.Lock()
	delay := rpc.Backoff(p.settings.Backoff.Initial, p.settings.Backoff.Max, p.repairFailures)
	p.lastError, p.applying = runner.Classify(err).Text, false
	p.repairFailures++
	p.announce()
	p.mu.Unlock()
	rpc.Sleep(waiting, delay)
	return nil
}
