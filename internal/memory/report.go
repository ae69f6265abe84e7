package memory

import (
	"context"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/wire"
)

// report describes the projection, as if it were at a position if one is given.
func (p *Projection) report(ctx context.Context, at *api.Position) *api.Report {
	p.mu.Lock()
	r := &api.Report{
		ConsumerKey: p.key, State: p.status(), Settings: p.settings, Generation: p.generation,
		Undelivered: p.undelivered, MissingHistory: slices.Clone(p.missing), LastError: p.lastError,
	}
	if p.halt != nil {
		r.Halt = new(*p.halt)
	}
	if at == nil {
		at = new(p.place.applied)
	}
	p.mu.Unlock()

	r.ReadModels = p.state.Count()
	for _, topic := range p.settings.Topics {
		progress, err := p.progress(ctx, topic, *at)
		if err != nil {
			p.log.Warn("could not read a topic's figures", "topic", topic, "error", err)
			progress = api.TopicProgress{Topic: topic}
		}
		r.Topics = append(r.Topics, progress)
	}
	return r
}

// progress leaves Pending unknown unless it is 0: counting would mean reading.
func (p *Projection) progress(ctx context.Context, name string, applied api.Position) (api.TopicProgress, error) {
	topic, err := wire.GetTopic.Call(ctx, p.conn, &wire.TopicRequest{Topic: name})
	if err != nil {
		return api.TopicProgress{}, err
	}
	mark := topic.HighWaterMark
	progress := api.TopicProgress{Topic: name, HighWaterMark: mark, Lag: new(int64), Pending: new(int64)}
	for i := range topic.Partitions {
		part := api.PartitionProgress{
			Partition: i, Checkpoint: mark, HighWaterMark: mark, Lag: new(int64), Pending: new(int64), Behind: new(time.Duration),
		}
		if applied < mark {
			page, err := wire.Read.Call(ctx, p.conn, &wire.ReadRequest{Topic: name, Selection: wire.Selection{
				After: new(max(applied+1, topic.Oldest) - 1), Partitions: []int{i}, Types: p.settings.Types, Limit: 1,
				Freshness: wire.Freshness{Consistency: api.Local, MinPosition: mark},
			}})
			if err != nil {
				return api.TopicProgress{}, err
			}
			if next := page.Records.Decode(); len(next) > 0 && next[0].Position <= mark {
				part.Checkpoint, part.Lag, part.Pending = applied, new(int64(mark-applied)), nil
				part.Behind = new(max(time.Since(next[0].Time), 0))
				progress.Lag, progress.Pending = new(*part.Lag), nil
			}
		}
		progress.Partitions = append(progress.Partitions, part)
	}
	return progress, nil
}
