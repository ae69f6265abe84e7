package engine

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/log"
)

// find returns the topic that a name means to a read. With a lease, a projection's table
// is the copy that the projection is writing.
func (c *call) find(v *fsm.View, f *wire.Freshness, name string) (*log.Topic, error) {
	t, err := v.Find(name)
	if err == nil && f.Lease != "" {
		t, err = v.Consumers.TableForLease(v.Env, f.Lease, t)
	}
	return t, check(err)
}

// readFromTopic answers a read of one topic that does not wait for records. It holds a
// page slot while read runs.
func readFromTopic[Out any](c *call, name string, f *wire.Freshness, read func(*fsm.View, *log.Topic) (*Out, error)) (*Out, error) {
	if err := cmp.Or(check(validate.Name("topic", name)), c.checkContact(f)); err != nil {
		return nil, err
	}
	return readConsistently(c, f, func() (*Out, error) {
		return readRecords(c, func(v *fsm.View) (*Out, error) {
			defer c.acquirePageSlot()()
			t, err := c.find(v, f, name)
			if err != nil {
				return nil, err
			}
			return read(v, t)
		})
	})
}

func (c *call) readTopic(req *wire.ReadRequest) (*wire.Page, error) {
	return c.readAll(&wire.ReadAllRequest{Topics: []string{req.Topic}, Selection: req.Selection})
}

func (c *call) readAll(req *wire.ReadAllRequest) (*wire.Page, error) {
	if err := check(log.CheckSelection(&req.Selection), validate.Count("topic", len(req.Topics), api.MaxTopics)); err != nil {
		return nil, err
	}
	names := slices.Compact(slices.Sorted(slices.Values(req.Topics)))
	p := newLongPoll(req.Wait)
	for _, name := range names {
		if err := validate.Name("topic", name); err != nil {
			return nil, err
		}
		p.subjects = append(p.subjects, fsm.Topic(name))
	}
	if len(names) == 0 {
		p.subjects = []fsm.Subject{fsm.AnyTopic}
	}
	if req.Consistency == api.Connected {
		p.every = contactInterval
	}

	if err := c.advanceClockToEnd(&req.Selection); err != nil {
		return nil, err
	}

	sel := req.Selection
	try := func(v *fsm.View, last bool) (*wire.Page, error) {
		if err := c.checkContact(&req.Freshness); err != nil {
			return nil, err
		}
		q := log.Query{Selection: &sel, Timeline: v.Timeline}
		for _, name := range names {
			t, err := c.find(v, &req.Freshness, name)
			if err != nil {
				return nil, err
			}
			q.Topics = append(q.Topics, t)
		}
		defer c.acquirePageSlot()()
		sel.MaxBytes = wire.LimitPageBytes(c.ctx, req.MaxBytes)
		res, err := v.Read(q)
		switch {
		case err != nil:
			return nil, err
		case last || !res.CaughtUp || res.Ended || res.Skipped != nil || isPageReady(res.Records.Len(), res.Bytes, req.Limit, req.MinBytes):
			c.readAhead(res.ReadAhead)
			return &res.Page, nil
		case res.Records.Len() == 0:
			sel = sel.Continue(res.Cursor)
		default:
			sel = sel.Continue(res.Start.String())
		}
		return nil, errNotYet
	}
	return readConsistently(c, &req.Freshness, func() (*wire.Page, error) { return awaitView(c, p, try) })
}

// isPageReady reports whether a page is worth sending before its wait ends.
func isPageReady(records, bytes, limit, minBytes int) bool {
	return records > 0 && bytes >= minBytes || records >= cmp.Or(limit, validate.DefaultPageRecords)
}

func (c *call) getRecord(req *wire.RecordRequest) (*encoded.Record, error) {
	return readFromTopic(c, req.Topic, &req.Freshness, func(v *fsm.View, t *log.Topic) (*encoded.Record, error) {
		rec, ok := v.Get(t, req.Position)
		switch {
		case ok:
			if rec = v.Whole(&rec); req.Offsets {
				rec.Body = rec.Body.AppendWithOffset(nil, v.Offsets().Of(t, &rec))
			}
			return &rec, nil
		case v.CheckNotLost("position", req.Position) != nil:
			return nil, v.CheckNotLost("position", req.Position)
		case 0 < req.Position && req.Position <= t.RemovedThrough:
			return nil, v.HistoryMissing(t, "topic %q no longer holds its records through position %d", t.Name, t.RemovedThrough)
		}
		err := api.ErrRecordNotFound.Errorf("topic %q holds no record at position %d; its last is at %d", t.Name, req.Position, t.HighWaterMark)
		err.Topic, err.Position = t.Name, req.Position
		return nil, err
	})
}

func (c *call) seek(req *wire.SeekRequest) (*wire.SeekReply, error) {
	err := check(required("time", !req.Time.IsZero()), log.CheckTime("time", req.Time), validate.Choice("by", req.By, api.ByTime, api.ByEventTime))
	if err != nil {
		return nil, err
	}
	return readFromTopic(c, req.Topic, &req.Freshness, func(v *fsm.View, t *log.Topic) (*wire.SeekReply, error) {
		out := new(wire.SeekReply)
		for partition, p := range v.Seek(t, req.Time, req.By) {
			found := api.PartitionPosition{Partition: partition}
			if p != 0 {
				found.Position = &p
			}
			out.Partitions = append(out.Partitions, found)
		}
		return out, nil
	})
}

// acquirePageSlot waits until there is room to build a page. A holder of a slot must wait
// for nothing but the store, and must not acquire a second.
func (e *Engine) acquirePageSlot() (release func()) {
	e.pageSlots <- struct{}{}
	return func() { <-e.pageSlots }
}
