package inmemory

import (
	"context"
	"errors"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
)

// fetch reads the page that follows at. With longPoll, it waits at the head of the log.
func (p *Projection) fetch(ctx context.Context, revision uint64, at progress, longPoll bool) error {
	s := wire.Selection{Types: p.settings.Types, Limit: p.PageSize}
	switch {
	case at.cursor != "":
		if s = s.Continue(at.cursor); longPoll {
			s.Wait = tailWait
		}
	case at.start.Kind == "":
		s.After = &at.scanned
	}
	page, err := p.read(ctx, s)
	replaced := false // whether a topic was deleted and created again
	if errors.Is(err, api.ErrHistoryDiverged) {
		if head, headErr := p.read(ctx, wire.Selection{Start: api.StartLatest}); headErr != nil {
			err = headErr
		} else {
			replaced = head.History == at.history
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.broadcast()
	switch {
	case revision != p.revision, err != nil && ctx.Err() != nil:
		return nil
	case err != nil:
		return p.handleReadError(err, replaced)
	case page.History != at.history:
		p.firstHead = page.Head
	}
	// The consumer loop leaves out the records up to the checkpoint, which skipGap reads again.
	if p.progress.records = page.Records; at.filter.isActive() {
		p.progress.records = encoded.Records{}
		for r := range page.Records.All() {
			if r.Position > at.scanned && at.filter.admits(r) {
				p.progress.records.Append(r)
			}
		}
	}
	p.progress.start, p.progress.scanned = api.Start{}, max(page.Next, at.scanned)
	p.progress.cursor, p.progress.history = page.Cursor, page.History
	p.advance(at.applied, 0)
	return nil
}

// handleReadError applies the gap policy if err says that records are gone, and returns
// any other error. The caller holds p.mu, as for the next two methods.
func (p *Projection) handleReadError(err error, replaced bool) error {
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok {
		return err
	}
	next := p.progress.applied + 1
	p.progress.gap = api.MissingRange{Topic: refusal.Topic, From: next, To: max(refusal.Oldest, next+1) - 1}
	halt := &api.Halt{Reason: api.HaltGap, Topic: refusal.Topic, Position: next, Error: refusal.Detail}
	switch {
	case refusal.Code == api.ErrHistoryMissing || replaced:
		if p.settings.OnGap == api.PolicySkip {
			p.skipGap()
			return nil
		}
	case refusal.Code == api.ErrHistoryDiverged:
		halt.Reason = api.HaltDiverged
	case refusal.Code != api.ErrTopicNotFound:
		return err
	}
	p.haltWith(halt)
	return nil
}

func (p *Projection) haltWith(halt *api.Halt) {
	p.Log.Warn("consumer halted", "reason", halt.Reason, "error", halt.Error)
	p.halt = halt
}

// skipGap makes the next read begin at the oldest record in the log. Jumping to the end of
// the gap instead would lose the records that other topics have in that range.
func (p *Projection) skipGap() {
	p.progress.start, p.progress.cursor = api.Earliest(), ""
	p.undelivered.Gap++ // The number of missing records is unknown, so a gap counts as one.
	p.missing = append(p.missing[max(len(p.missing)-maxMissing+1, 0):], p.progress.gap)
}
