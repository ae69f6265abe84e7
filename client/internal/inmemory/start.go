package inmemory

import (
	"context"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// declare checks the settings, and resolves the start to a position.
func (p *Projection) declare(ctx context.Context) error {
	for _, policy := range []api.Policy{p.settings.OnPoison, p.settings.OnGap} {
		if policy != api.PolicyHalt && policy != api.PolicySkip {
			return validate.Invalid("policy", "%q is neither %q nor %q", policy, api.PolicyHalt, api.PolicySkip)
		}
	}
	p.mu.Lock()
	start := p.progress.start
	p.mu.Unlock()
	if start.Kind == "" || start.Kind == api.StartNone {
		return nil
	}
	after, err := p.resolve(ctx, start)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && p.progress.start == start && start.Kind != api.StartEarliest {
		p.progress = progressAt(start, after)
		p.broadcast()
	}
	return err
}

// resolve returns the position after which a start begins.
func (p *Projection) resolve(ctx context.Context, start api.Start) (api.Position, error) {
	page, err := p.read(ctx, wire.Selection{Start: api.StartLatest})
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
			reply, err := wire.Seek.Call(ctx, p.Conn, &wire.SeekRequest{Topic: topic, Time: start.Time, By: start.By})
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
	if start.Position != 0 { // This read fails if a restore has lost the position.
		_, err = p.read(ctx, wire.Selection{Start: api.StartLatest, Until: new(min(start.Position, page.Head))})
	}
	return after, err
}

// startFilter implements a start by time: it leaves out each partition's records until one
// has reached that time. With any other start it admits every record.
type startFilter struct {
	start api.Start
	// first has the position of each partition's first admitted record.
	first map[runner.Partition]api.Position
}

func newStartFilter(start api.Start) startFilter {
	return startFilter{start, map[runner.Partition]api.Position{}}
}

func (s startFilter) isActive() bool { return s.start.Kind == api.StartSince }

// admits must see the records in position order. It gives the same answers on a replay.
func (s startFilter) admits(r *encoded.Record) bool {
	if !s.isActive() {
		return true
	}
	partition := runner.Partition{Topic: r.Topic, Number: r.Partition}
	if first, ok := s.first[partition]; ok {
		return r.Position >= first
	}
	at := time.UnixMilli(r.Time)
	if f := new(encoded.Fields); s.start.By == api.ByEventTime && r.Body.Parse(f) && !f.EventTime.IsZero() {
		at = f.EventTime
	}
	if at.Before(s.start.Time) {
		return false
	}
	s.first[partition] = r.Position
	return true
}
