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
	"github.com/logd/logd/internal/protocol/policy"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// Call answers an operation on the projection. Only the replies to Poll, GetConsumer,
// Reset and Skipped are filled in.
func (p *Projection) Call(ctx context.Context, req wire.Request) (any, error) {
	switch req.Op {
	case wire.Declare.Op:
		return new(wire.DeclareReply), p.declare(ctx)
	case wire.Poll.Op:
		return p.poll(ctx, req.In.(*wire.PollRequest))
	case wire.Fail.Op:
		return new(wire.Assignment), p.update(func() error { return p.fail(req.In.(*wire.FailRequest)) })
	case wire.Leave.Op:
		return new(wire.Empty), nil
	case wire.GetConsumer.Op:
		return p.report(ctx, nil), nil
	case wire.Wait.Op:
		return new(wire.WaitReply), p.wait(ctx, *req.In.(*wire.WaitRequest).Position)
	case wire.Pause.Op:
		return new(api.Report), p.pause(ctx, req.In.(*wire.PauseRequest).Wait)
	case wire.Resume.Op:
		return new(api.Report), p.update(p.resume)
	case wire.ResumePastPoison.Op:
		return new(api.Report), p.update(func() error { return p.resumePastPoison(req.In.(*wire.PastPoisonRequest).Position) })
	case wire.ResumePastGap.Op:
		return new(api.Report), p.update(p.resumePastGap)
	case wire.Reset.Op:
		return p.reset(ctx, req.In.(*wire.ResetRequest).Reset)
	case wire.Rebuild.Op:
		return new(api.Report), p.startRebuild(ctx, req.In.(*wire.RebuildRequest).Rebuild)
	case wire.Skipped.Op:
		p.mu.Lock()
		defer p.mu.Unlock()
		return &wire.SkippedList{Skipped: slices.Clone(p.skipped)}, nil
	}
	return nil, p.Download(ctx, req, nil)
}

// Download refuses every operation.
func (p *Projection) Download(_ context.Context, req wire.Request, _ io.Writer) error {
	return api.ErrInvalid.Errorf("%s lives in this process's memory, where %s does not apply", p.key, req.Op.Name)
}

// status returns the consumer's state. The caller holds p.mu, as for the methods through
// resumePastGap.
func (p *Projection) status() api.State {
	switch {
	case p.paused:
		return api.Paused
	case p.halt != nil:
		return api.Halted
	case p.rebuild != nil || p.damaged:
		return api.Rebuilding
	}
	return api.Running
}

// visible returns the visible state's checkpoint.
func (p *Projection) visible() api.Position {
	switch {
	case p.rebuild != nil:
		return p.rebuild.visible
	case p.damaged:
		return 0
	}
	return p.progress.applied
}

func (p *Projection) isHalted(reason api.HaltReason) bool {
	return p.halt != nil && p.halt.Reason == reason
}

func (p *Projection) wrongState(format string, args ...any) error {
	err := policy.WrongState(fmt.Sprintf(format, args...), p.key, p.status(), p.halt)
	if p.isHalted(api.HaltPoison) { // No command line can show this consumer's report.
		err.Detail += fmt.Sprintf("; the record at %d failed with: %s", p.halt.Position, p.halt.Error)
	}
	return err
}

func (p *Projection) resume() error {
	switch {
	case p.paused:
		p.paused = false
	case p.isHalted(api.HaltPoison):
		p.halt, p.progress.failures = nil, policy.Failures{}
	case p.halt != nil:
		return p.wrongState("cannot resume")
	}
	return nil
}

func (p *Projection) resumePastPoison(position api.Position) error {
	if !p.isHalted(api.HaltPoison) || p.halt.Position != position {
		return p.wrongState("it is not halted on a poison record at position %d", position)
	}
	p.skipPoison()
	return nil
}

func (p *Projection) resumePastGap() error {
	if !p.isHalted(api.HaltGap) {
		return p.wrongState("it is not halted at a gap")
	}
	p.halt = nil
	p.skipGap()
	return nil
}

func (p *Projection) pause(ctx context.Context, wait time.Duration) error {
	if err := p.update(func() error { p.paused = true; return nil }); err != nil || wait <= 0 {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if err := p.await(bounded, func() (bool, error) { return p.applying == nil && !p.repairing, nil }); err == nil || ctx.Err() != nil {
		return err
	}
	return api.ErrWaitTimeout.Errorf("%s is paused, but a handler is still running after %v", p.key, wait)
}

func (p *Projection) startRebuild(ctx context.Context, r api.Rebuild) error {
	if r.Version != 0 && r.Version != p.settings.Version {
		return validate.Invalid("version", "an in-memory projection has only the version that this process runs, %d", p.settings.Version)
	}
	first := wire.Selection{Limit: 1}
	if !r.Force {
		first.After = new(api.Position) // A read after position 0 fails if a topic has been trimmed.
	}
	page, err := p.read(ctx, first)
	if errors.Is(err, api.ErrHistoryMissing) {
		return fmt.Errorf("%w; force the rebuild to do without those records", err)
	} else if err != nil {
		return err
	}
	var records int64
	for _, name := range p.settings.Topics {
		topic, err := wire.GetTopic.Call(ctx, p.Conn, &wire.TopicRequest{Topic: name})
		if err != nil {
			return err
		}
		records += topic.Records
	}
	return p.update(func() error {
		p.revision++
		p.generation++
		p.lastRebuild = api.RebuildProgress{Started: time.Now().UTC(), Records: records, Remaining: records}
		p.rebuild = &rebuild{visible: p.visible(), target: page.Head}
		p.progress, p.halt, p.lastError, p.paused = progress{start: api.Earliest()}, nil, "", false
		p.undelivered, p.skipped, p.missing, p.passedOver = api.Undelivered{}, nil, nil, nil
		return nil
	})
}

// wait returns once the visible state has every record through a position.
func (p *Projection) wait(ctx context.Context, position api.Position) error {
	p.mu.Lock()
	reached := p.visible() >= position
	mayBeLost := position != 0 && (position < p.firstHead || p.progress.history == "" || p.isHalted(api.HaltDiverged))
	p.mu.Unlock()
	if reached && !mayBeLost {
		return nil
	}
	// The position may belong to another topic, so wait for the projection's own last record
	// up to it. This read also fails if a restore has lost the position.
	page, err := p.read(ctx, wire.Selection{From: &position, Reverse: true, Types: p.settings.Types, Limit: 1})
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
	ctx, cancel := p.Conn.Bind(ctx)
	defer cancel()
	err = p.await(ctx, func() (bool, error) {
		incomplete := p.halt != nil && !p.isHalted(api.HaltPoison)
		repairDue := p.damaged && p.repairFailures == 0
		if incomplete || p.visible() < position && (p.paused || p.halt != nil) && !repairDue {
			return false, p.wrongState("cannot reach position %d", position)
		}
		return p.visible() >= position, nil
	})
	if err != nil {
		return cmp.Or(p.Conn.Err(), err)
	}
	return nil
}
