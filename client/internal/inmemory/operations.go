package inmemory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// Call answers an operation on the projection. Only the replies to GetConsumer,
// Reset and Skipped are filled in.
func (p *Projection) Call(ctx context.Context, req wire.Request) (any, error) {
	switch req.Op {
	case wire.Declare.Op:
		return new(wire.DeclareReply), p.declare(ctx)
	case wire.GetConsumer.Op:
		return p.report(ctx, nil), nil
	case wire.Wait.Op:
		return new(wire.WaitReply), p.wait(ctx, *req.In.(*wire.WaitRequest).Position)
	case wire.Pause.Op:
		return new(api.Report), p.pause(ctx, req.In.(*wire.PauseRequest).Wait)
	case wire.Resume.Op:
		return new(api.Report), p.change(p.resume)
	case wire.ResumePastPoison.Op:
		return new(api.Report), p.change(func() error { return p.resumePastPoison(req.In.(*wire.PastPoisonRequest).Position) })
	case wire.ResumePastGap.Op:
		return new(api.Report), p.change(p.resumePastGap)
	case wire.Reset.Op:
		return p.reset(ctx, req.In.(*wire.ResetRequest).Reset)
	case wire.Rebuild.Op:
		return new(api.Report), p.startRebuild(ctx, req.In.(*wire.RebuildRequest).Rebuild)
	case wire.Skipped.Op:
		p.mu.Lock()
		defer p.mu.Unlock()
		return &wire.SkippedList{Skipped: slices.Clone(p.skipped)}, nil
	}
	return nil, p.unsupported(req.Op)
}

// Download refuses every operation.
func (p *Projection) Download(_ context.Context, req wire.Request, _ io.Writer) error {
	return p.unsupported(req.Op)
}

func (p *Projection) unsupported(op *wire.Op) error {
	return api.ErrInvalid.Errorf("%s lives in this process's memory, where %s does not apply", p.key, op.Name)
}

// change runs an operation, and makes the running step look again.
func (p *Projection) change(operate func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := operate(); err != nil {
		return err
	}
	p.interrupt()
	p.announce()
	return nil
}

// await calls done, with p.mu held, after each change until it says so or fails.
func (p *Projection) await(ctx context.Context, done func() (bool, error)) error {
	for {
		p.mu.Lock()
		ok, err := done()
		changed := p.changed
		p.mu.Unlock()
		if ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// status returns the state. The caller holds p.mu, as for the next four methods.
func (p *Projection) status() api.State {
	switch {
	case p.paused:
		return api.Paused
	case p.halt != nil:
		return api.Halted
	case p.rebuild != nil || p.spoiled:
		return api.Rebuilding
	}
	return api.Running
}

// wrongState refuses something, and names the way out of the current state.
func (p *Projection) wrongState(what string) error {
	state, way := p.status(), ""
	switch {
	case p.paused:
		way = "; resume it"
	case p.halt == nil:
	case p.halt.Reason == api.HaltPoison:
		way = fmt.Sprintf(" on the record at %d (%s); use resume or resume-past-poison", p.halt.Position, p.halt.Error)
	case p.halt.Reason == api.HaltGap:
		way = " at a gap; use resume-past-gap, reset or rebuild"
	default:
		way = fmt.Sprintf(" (%s); use reset or rebuild", p.halt.Reason)
	}
	return &api.Error{Code: api.ErrWrongState, State: state, Detail: fmt.Sprintf("%s cannot %s: it is %s%s", p.key, what, state, way)}
}

func (p *Projection) resume() error {
	switch {
	case p.paused:
		p.paused = false
	case p.halt == nil:
	case p.halt.Reason == api.HaltPoison:
		p.halt, p.place.failures, p.place.queue[0].Attempt = nil, 0, 1
	default:
		return p.wrongState("resume")
	}
	return nil
}

func (p *Projection) resumePastPoison(position api.Position) error {
	if p.halt == nil || p.halt.Reason != api.HaltPoison || p.halt.Position != position {
		return p.wrongState(fmt.Sprintf("resume past a poison record at %d", position))
	}
	p.halt = nil
	p.skipPoison()
	return nil
}

func (p *Projection) resumePastGap() error {
	if p.halt == nil || p.halt.Reason != api.HaltGap {
		return p.wrongState("resume past a gap")
	}
	p.halt = nil
	p.skipGap()
	return nil
}

func (p *Projection) pause(ctx context.Context, wait time.Duration) error {
	if err := p.change(func() error { p.paused = true; return nil }); err != nil || wait <= 0 {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if err := p.await(bounded, func() (bool, error) { return !p.applying, nil }); err == nil || ctx.Err() != nil {
		return err
	}
	return api.ErrWaitTimeout.Errorf("%s is paused, but a handler is still running after %v", p.key, wait)
}

func (p *Projection) startRebuild(ctx context.Context, r api.Rebuild) error {
	if r.Version != 0 && r.Version != p.settings.Version {
		return validate.Invalid("version", "an in-memory projection has only the version that this process runs, %d", p.settings.Version)
	}
	from := wire.Selection{After: new(api.Position), Limit: 1}
	if r.Force {
		from.After = nil
	}
	page, err := wire.ReadAll.Call(ctx, p.conn, &wire.ReadAllRequest{Topics: p.settings.Topics, Selection: from})
	if errors.Is(err, api.ErrHistoryMissing) {
		return fmt.Errorf("%w; force the rebuild to do without those records", err)
	} else if err != nil {
		return err
	}
	progress := api.RebuildProgress{Started: time.Now().UTC()}
	for _, name := range p.settings.Topics {
		topic, err := wire.GetTopic.Call(ctx, p.conn, &wire.TopicRequest{Topic: name})
		if err != nil {
			return err
		}
		progress.Records += topic.Records
	}
	progress.Remaining = progress.Records
	return p.change(func() error {
		p.revision++
		p.generation++
		p.lastRebuild = progress
		p.rebuild = &rebuild{visible: p.visible(), target: page.Head}
		p.place, p.halt, p.lastError, p.paused = place{start: api.Earliest()}, nil, "", false
		p.undelivered, p.skipped, p.missing, p.passedOver = api.Undelivered{}, nil, nil, nil
		return nil
	})
}

// visible returns how far the state in sight has come. The caller holds p.mu.
func (p *Projection) visible() api.Position {
	if p.rebuild != nil {
		return p.rebuild.visible
	}
	if p.spoiled {
		return 0
	}
	return p.place.applied
}

func (p *Projection) wait(ctx context.Context, position api.Position) error {
	p.mu.Lock()
	reached := p.visible() >= position
	mayBeLost := position != 0 && (position < p.firstHead || p.place.history == "" || p.halt != nil && p.halt.Reason == api.HaltDiverged)
	p.mu.Unlock()
	if reached && !mayBeLost {
		return nil
	}
	// The position may be another topic's, which no read here would ever pass. What
	// counts is the projection's own last record up to it.
	page, err := wire.ReadAll.Call(ctx, p.conn, &wire.ReadAllRequest{Topics: p.settings.Topics, Selection: wire.Selection{
		From: &position, Reverse: true, Types: p.settings.Types, Limit: 1,
	}})
	switch {
	case errors.Is(err, api.ErrHistoryMissing), errors.Is(err, api.ErrTopicNotFound):
	case err != nil:
		return err
	case page.Records.Len() > 0:
		position = page.Records.Decode()[0].Position
	case !page.CaughtUp:
		position = cmp.Or(min(page.Next, position), position)
	default:
		position = 0
	}
	if reached {
		return nil
	}
	ctx, cancel := p.conn.Bind(ctx)
	defer cancel()
	err = p.await(ctx, func() (bool, error) {
		lost := p.halt != nil && p.halt.Reason != api.HaltPoison
		repairing := p.spoiled && p.repairFailures == 0
		if lost || p.visible() < position && (p.paused || p.halt != nil) && !repairing {
			return false, p.wrongState(fmt.Sprintf("reach position %d", position))
		}
		return p.visible() >= position, nil
	})
	if err != nil {
		return cmp.Or(p.conn.Err(), err)
	}
	return nil
}
