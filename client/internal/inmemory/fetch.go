package inmemory

import (
	"context"
	"errors"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// fetch reads the next page into the queue.
func (p *Projection) fetch(ctx context.Context, revision uint64, at place, rebuilding bool) error {
	req := wire.ReadAllRequest{Topics: p.settings.Topics, Selection: wire.Selection{Types: p.settings.Types, Limit: p.pageSize}}
	switch {
	case at.cursor != "":
		if req.Selection = req.Continue(at.cursor); !rebuilding {
			req.Wait = tailWait
		}
	case at.start.Kind == "":
		req.After = &at.scanned
	}
	page, err := wire.ReadAll.Call(ctx, p.conn, &req)
	replaced := false
	if errors.Is(err, api.ErrHistoryDiverged) {
		now, unread := p.head(ctx)
		if unread != nil {
			err = unread
		}
		replaced = unread == nil && now.History == at.history
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if revision != p.revision {
		return nil
	}
	if err != nil {
		return p.lost(err, replaced)
	}
	if page.History != at.history {
		p.firstHead = page.Head
	}
	var queue []runner.Record
	for r := range page.Records.All() {
		if r.Position > at.scanned && at.threshold.admits(r) {
			queue = append(queue, runner.Record{Record: *r, History: page.History, Attempt: 1, Replay: r.Position <= p.delivered})
		}
	}
	p.place.start, p.place.queue, p.place.scanned = api.Start{}, queue, max(page.Next, at.scanned)
	p.place.cursor, p.place.history = page.Cursor, page.History
	p.pass(0)
	return nil
}

func (p *Projection) head(ctx context.Context) (*wire.Page, error) {
	return wire.ReadAll.Call(ctx, p.conn, &wire.ReadAllRequest{Topics: p.settings.Topics, Selection: wire.Selection{Start: api.StartLatest}})
}

// lost halts the projection, or skips, if a read's error says that its history is
// gone. It returns any other error. The caller holds p.mu, as for the next method.
func (p *Projection) lost(err error, replaced bool) error {
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok {
		return err
	}
	next := p.place.applied + 1
	p.place.gap = api.MissingRange{Topic: refusal.Topic, From: next, To: max(refusal.Oldest, next+1) - 1}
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
	p.log.Warn("consumer halted", "reason", halt.Reason, "error", err)
	p.halt = halt
	return nil
}

// skipGap reads again from the oldest record held, leaving out what was scanned
// before. Jumping to the end of the gap would lose the other topics' records in it.
func (p *Projection) skipGap() {
	p.place.start, p.place.cursor = api.Earliest(), ""
	p.undelivered.Gap++ // Nothing says how many records are gone, so a gap counts one.
	p.missing = append(p.missing[max(len(p.missing)-maxMissing+1, 0):], p.place.gap)
}

// resolve returns the position after which a start begins.
func (p *Projection) resolve(ctx context.Context, start api.Start) (api.Position, error) {
	page, err := p.head(ctx)
	if err != nil {
		return 0, err
	}
	after := page.Head
	switch start.Kind {
	case api.StartEarliest:
		after = 0
	case api.StartLatest:
	case api.StartAfter:
		after = start.Position
	case api.StartFrom:
		after = max(start.Position, 1) - 1
	case api.StartSince:
		for _, topic := range p.settings.Topics {
			reply, err := wire.Seek.Call(ctx, p.conn, &wire.SeekRequest{Topic: topic, Time: start.Time, By: start.By})
			if err != nil {
				return 0, err
			}
			for _, found := range reply.Partitions {
				if found.Position != nil {
					after = min(after, *found.Position-1)
				}
			}
		}
	default:
		return 0, validate.Invalid("start", "%q is not a place in the log", start.Kind)
	}
	if after > page.Head {
		return 0, &api.Error{Code: api.ErrPositionAhead, Head: &page.Head, Detail: "the position is beyond the head; give one that the log has reached"}
	}
	if start.Position != 0 { // Only the cluster knows whether a restore has lost it.
		_, err = wire.ReadAll.Call(ctx, p.conn, &wire.ReadAllRequest{
			Topics: p.settings.Topics, Selection: wire.Selection{Start: api.StartLatest, Until: new(min(start.Position, page.Head))},
		})
	}
	return after, err
}
