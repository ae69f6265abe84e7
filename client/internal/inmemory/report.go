package inmemory

import (
	"context"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// report describes the projection. If at is not nil, it takes that for the checkpoint.
func (p *Projection) report(ctx context.Context, at *api.Position) *api.Report {
	p.mu.Lock()
	r := &api.Report{
		ConsumerKey: p.key, State: p.status(), Settings: p.settings, Generation: p.generation,
		Undelivered: p.undelivered, MissingHistory: slices.Clone(p.missing), LastError: p.lastError, PassedOver: slices.Clone(p.passedOver),
	}
	if p.halt != nil {
		r.Halt = new(*p.halt)
	}
	if !p.lastRebuild.Started.IsZero() {
		r.Rebuild = new(p.lastRebuild)
	}
	if at == nil {
		at = new(p.progress.applied)
	}
	p.mu.Unlock()

	r.ReadModels = p.state.Count()
	for _, topic := range p.settings.Topics {
		progress, err := p.topicProgress(ctx, topic, *at)
		if err != nil {
			p.Log.Warn("could not read a topic's figures", "topic", topic, "error", err)
			progress = api.TopicProgress{Topic: topic}
		}
		r.Topics = append(r.Topics, progress)
	}
	return r
}

// topicProgress counts a topic's pending records by reading them. If there are too many, it
// leaves Pending unknown.
func (p *Projection) topicProgress(ctx context.Context, name string, applied api.Position) (api.TopicProgress, error) {
	topic, err := wire.GetTopic.Call(ctx, p.Conn, &wire.TopicRequest{Topic: name})
	if err != nil {
		return api.TopicProgress{}, err
	}
	mark := topic.HighWaterMark
	progress := api.TopicProgress{Topic: name, HighWaterMark: mark, Lag: new(int64), Pending: new(int64)}
	for i := range topic.Partitions {
		progress.Partitions = append(progress.Partitions, api.PartitionProgress{
			Partition: i, Checkpoint: mark, HighWaterMark: mark, Lag: new(int64), Pending: new(int64), Behind: new(time.Duration),
		})
	}
	if applied >= mark {
		return progress, nil
	}
	// read counts the pending records of the given partitions, or of all. It reports whether it
	// reached the end within limit.
	read := func(limit int, partitions ...int) (all bool, _ error) {
		page, err := wire.Read.Call(ctx, p.Conn, &wire.ReadRequest{Topic: name, Selection: wire.Selection{
			After: new(max(applied+1, topic.Oldest) - 1), Until: &mark, Partitions: partitions, Types: p.settings.Types,
			Limit: limit, MaxBytes: maxCountedBytes, Freshness: wire.Freshness{Consistency: api.Local, MinPosition: mark},
		}})
		if err != nil {
			return false, err
		}
		for r := range page.Records.All() {
			if r.Partition >= len(progress.Partitions) {
				continue // The topic has just been replaced.
			}
			part := &progress.Partitions[r.Partition]
			if *part.Pending == 0 {
				part.Checkpoint, *part.Lag, *part.Behind = applied, int64(mark-applied), max(time.Since(r.Decode().Time), 0)
				*progress.Lag = *part.Lag
			}
			*part.Pending++
			*progress.Pending++
		}
		return page.CaughtUp, nil
	}
	all, err := read(maxCounted)
	if all || err != nil {
		return progress, err
	}
	// Too many are pending to count, but a partition that has none can still show that.
	for i := range progress.Partitions {
		part := &progress.Partitions[i]
		if *part.Pending == 0 {
			if all, err := read(1, i); err != nil {
				return progress, err
			} else if all {
				continue
			}
		}
		part.Pending = nil
	}
	progress.Pending = nil
	return progress, nil
}
