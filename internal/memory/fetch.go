package memory

import (
	"context"
	"errors"
	"math"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/runner"
	"github.com/logd/logd/internal/wire"
)

// fetch reads the next page into the queue.
//
// After a gap, the topic that lost history is left out until the others have
// reached its floor. Jumping there with all of them would lose their records too.
func (p *Projection) fetch(ctx context.Context, revision uint64, at place, rebuilding bool) error {
	req := wire.ReadAllRequest{Selection: wire.Selection{Types: p.settings.Types, Limit: p.pageSize}}
	end := api.Position(math.MaxUint64)
	for _, topic := range p.settings.Topics {
		if floor := at.floors[topic]; floor > at.scanned {
			end = min(end, floor)
		} else {
			req.Topics = append(req.Topics, topic)
		}
	}
	whole := len(req.Topics) == len(p.settings.Topics)
	switch {
	case at.cursor != "":
		if req.Selection = req.Continue(at.cursor); !rebuilding {
			req.Wait = tailWait
		}
	case at.start.Kind == "":
		req.After = &at.scanned
	}
	page := &wire.Page{Next: end}
	var err error
	if len(req.Topics) > 0 {
		page, err = wire.ReadAll.Call(ctx, p.conn, &req)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if revision != p.revision {
		return nil
	}
	if err != nil {
		return p.lost(err)
	}
	var queue []runner.Record
	for r := range page.Records.All() {
		if r.Position <= end {
			queue = append(queue, runner.Record{Record: *r, History: page.History, Attempt: 1, Replay: r.Position <= p.delivered})
		}
	}
	p.place.start, p.place.queue, p.place.scanned = api.Start{}, queue, min(page.Next, end)
	if whole {
		p.place.cursor = page.Cursor
	}
	p.pass(0)
	return nil
}

// lost halts the projection, or skips, if a read's error says that its history is
// gone. It returns any other error. The caller holds p.mu, as for the next method.
func (p *Projection) lost(err error) error {
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok {
		return err
	}
	at := &p.place
	halt := &api.Halt{Reason: api.HaltGap, Topic: refusal.Topic, Position: at.applied + 1, Error: refusal.Detail}
	switch refusal.Code {
	case api.ErrHistoryDiverged:
		halt.Reason = api.HaltDiverged
	case api.ErrHistoryMissing, api.ErrTopicNotFound:
		at.gap = api.MissingRange{Topic: refusal.Topic, From: at.applied + 1, To: max(refusal.Oldest, at.applied+2) - 1}
		if p.settings.OnGap == api.PolicySkip && refusal.Code == api.ErrHistoryMissing {
			p.skipGap()
			return nil
		}
	default:
		return err
	}
	p.log.Warn("consumer halted", "reason", halt.Reason, "error", err)
	p.halt = halt
	return nil
}

func (p *Projection) skipGap() {
	at := &p.place
	floors := map[string]api.Position{at.gap.Topic: at.gap.To}
	for topic, floor := range at.floors {
		floors[topic] = max(floors[topic], floor)
	}
	at.floors, at.cursor = floors, ""
	p.missing = append(p.missing[max(len(p.missing)-maxMissing+1, 0):], at.gap)
}

// resolve returns the position after which a start begins.
func (p *Projection) resolve(ctx context.Context, start api.Start) (api.Position, error) {
	page, err := wire.ReadAll.Call(ctx, p.conn, &wire.ReadAllRequest{Topics: p.settings.Topics, Selection: wire.Selection{Start: api.StartLatest}})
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
		return 0, wire.Invalid("start", "%q is not a place in the log", start.Kind)
	}
	if after > page.Head {
		return 0, &api.Error{Code: api.ErrPositionAhead, Head: &page.Head, Detail: "the position is beyond the head; give one that the log has reached"}
	}
	return after, nil
}
