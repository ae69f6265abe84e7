package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// The retention workload reads by cursor from a topic that keeps little. A reader
// that retention has passed must be told, and one that it has not passed must not.
var retentionWorkload = workload{
	name: "retention", start: startRetention, check: checkRetention,
	quota: map[string]int{"retention.append": 20, "retention.read": 10},
}

const (
	shortTopic       = "short"
	shortRecordBytes = 1 << 10
	shortRecords     = 8
)

func startRetention(ctx context.Context, r *run) (func(context.Context) error, error) {
	keep := api.Retention{MaxBytes: new(int64(shortRecords * shortRecordBytes))}
	if err := r.declare(ctx, api.TopicSettings{Partitions: 2, Retention: keep}, shortTopic); err != nil {
		return nil, err
	}
	r.each("short-writer", 1, 120*time.Millisecond, func(ctx context.Context, p *process) {
		_ = p.appendID(ctx, "retention.append", shortTopic, "", shortRecordBytes)
	})
	r.spawn("short-reader", 1, 250*time.Millisecond, func(p *process) func(context.Context) {
		var cursor string
		var next api.Position
		return func(ctx context.Context) {
			page := &logPage{After: next}
			err := p.recordAtAnyNode("retention.read", page, func(node nodeClient) error {
				reply, err := node.read(ctx, []string{shortTopic}, wire.Selection{Cursor: cursor, Limit: 1 + p.IntN(3)})
				if err != nil {
					return err
				}
				page.Next = reply.Next
				if page.setRecords(reply.Records); cursor == "" {
					// It began at the oldest record, and has missed nothing before that.
					if page.After = page.Next; len(page.Records) > 0 {
						page.After = page.Records[0].Position - 1
					}
				}
				cursor, next = reply.Cursor, reply.Next
				return nil
			})
			if errors.Is(err, api.ErrHistoryMissing) {
				cursor = ""
			}
		}
	})
	return func(ctx context.Context) error {
		if _, err := wire.CompactTopic.Call(ctx, r.retryingBackend(), &wire.TopicRequest{Topic: shortTopic}); err != nil {
			return err
		}
		return r.readFinal(ctx, "retention.final", shortTopic)
	}, nil
}

func checkRetention(c *checker) {
	final, found := finalOf[[]entry](c, "retention.final")
	if !found {
		return
	}
	appends := opsOf[entry](c, "", "retention.append")
	var acked []entry // in position order, since there is one writer
	inDoubt := map[string]bool{}
	for _, a := range appends {
		if inDoubt[a.v.ID] = a.Outcome == unknown; a.Outcome == ok {
			acked = append(acked, a.v)
		}
	}
	pages := opsOf[logPage](c, ok, "retention.read")
	if len(final.v) > 0 {
		pages = append(pages, typed[logPage]{final.op, logPage{After: final.v[0].Position - 1, Next: 1 << 62, Records: final.v}})
	}
	for _, page := range pages {
		page.v.Records = slices.DeleteFunc(slices.Clone(page.v.Records), func(e entry) bool { return inDoubt[e.ID] })
		checkPage(c, page, acked)
	}
	// A record counts for a little more than its padding, so one fewer fit.
	if need := min(len(acked), shortRecords-1); len(final.v) < need {
		c.report("lost", final.op, "the topic holds %d records, and has room for %d", len(final.v), need)
	}
	// One more may have been on its way when the run ended.
	if len(final.v) > shortRecords+1 {
		c.report("never-removed", final.op, "the topic holds %d records, and has room for %d", len(final.v), shortRecords)
	}
	// With no more than that after a reader's place, retention cannot have passed it.
	for _, told := range opsOf[logPage](c, failed, "retention.read") {
		later := 0
		for _, a := range appends {
			if a.Call < told.Return && (a.Outcome == unknown || a.Outcome == ok && a.v.Position > told.v.After) {
				later++
			}
		}
		if told.Code == api.ErrHistoryMissing && later < shortRecords {
			c.report("false-gap", told.op, "at most %d records follow %d, yet it was told: %s", later, told.v.After, told.Error)
		}
	}
}
