package engine

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/log"
)

// fresh runs a read at the consistency that it asks for.
func fresh[Out any](c *call, f *wire.Freshness, read func() (*Out, error)) (*Out, error) {
	if err := c.freshen(f); err != nil {
		return nil, err
	}
	out, err := read()
	// A reader that comes from another node may be ahead of this one.
	if f.Consistency == api.Connected && slices.Contains([]api.Code{api.ErrPositionAhead, api.ErrTopicNotFound, api.ErrHistoryDiverged, api.ErrFenced}, api.CodeOf(err)) {
		if err := c.replica.Sync(c.ctx); err != nil {
			return nil, err
		}
		return read()
	}
	return out, err
}

// find returns the topic that a name means to a read.
func (c *call) find(v *fsm.View, f *wire.Freshness, name string) (*log.Topic, error) {
	t, err := v.Find(name)
	if err == nil && f.Lease != "" {
		t, err = v.Consumers.Through(v.Env, f.Lease, t)
	}
	return t, check(err)
}

func (c *call) checkContact(f *wire.Freshness) error {
	if f.Consistency == api.Connected && !c.replica.InContact() {
		return api.ErrUnavailable.Errorf("this node has lost touch with its cluster; go on through another")
	}
	return nil
}

// inTopic answers a read of one topic that does not wait for records.
func inTopic[Out any](c *call, name string, f *wire.Freshness, read func(*fsm.View, *log.Topic) (*Out, error)) (*Out, error) {
	if err := cmp.Or(check(validate.Name("topic", name)), c.checkContact(f)); err != nil {
		return nil, err
	}
	return fresh(c, f, func() (*Out, error) {
		return look(c.Engine, func(v *fsm.View) (*Out, error) {
			defer c.pagingTurn()()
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
	p := within(req.Wait)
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

	if err := c.passTime(&req.Selection); err != nil {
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
		defer c.pagingTurn()()
		sel.MaxBytes = wire.Fit(c.ctx, req.MaxBytes)
		res, err := v.Read(q)
		switch {
		case err != nil:
			return nil, err
		case last || !res.CaughtUp || res.Ended || res.Skipped != nil || enough(res.Records.Len(), res.Bytes, req.Limit, req.MinBytes):
			c.readAhead(res.Ahead)
			return &res.Page, nil
		case res.Records.Len() == 0:
			sel = sel.Continue(res.Cursor)
		default:
			sel = sel.Continue(res.Start.String())
		}
		return nil, errNotYet
	}
	return fresh(c, &req.Freshness, func() (*wire.Page, error) { return watch(c, p, try) })
}

// passTime moves the cluster's clock past a read's end, once that has really
// passed. On an idle cluster nothing else would, and the read could never end.
func (c *call) passTime(s *wire.Selection) error {
	if s.UntilTime.IsZero() || s.Reverse || s.Consistency == api.Local || !time.Now().Add(-time.Millisecond).After(s.UntilTime) {
		return nil
	}
	var passed bool
	err := c.view(func(v *fsm.View) error {
		passed = time.UnixMilli(v.Time).After(s.UntilTime)
		return nil
	})
	if err == nil && !passed {
		if _, err = writeHere(c, fsm.Tick, &command.None{}); errors.Is(err, api.ErrOutcomeUnknown) {
			return api.ErrUnavailable.Errorf("the leader was lost during the read; try again")
		}
	}
	return err
}

// enough reports whether a page is worth sending before its wait ends.
func enough(records, bytes, limit, minBytes int) bool {
	return records > 0 && bytes >= minBytes || records >= cmp.Or(limit, validate.DefaultPageRecords)
}

func (c *call) getRecord(req *wire.RecordRequest) (*encoded.Record, error) {
	return inTopic(c, req.Topic, &req.Freshness, func(v *fsm.View, t *log.Topic) (*encoded.Record, error) {
		rec, ok := v.Get(t, req.Position)
		switch {
		case ok:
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
	return inTopic(c, req.Topic, &req.Freshness, func(v *fsm.View, t *log.Topic) (*wire.SeekReply, error) {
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

// fixedHead returns the position at which a topic's latest records are read.
func fixedHead(v *fsm.View, t *log.Topic, until *api.Position) (api.Position, error) {
	if until == nil {
		return v.Head, nil
	}
	return *until, check(v.CheckPosition("until", *until), v.CheckFixed(t, 0, *until))
}

func checkKey(field, key string) *api.Error {
	return cmp.Or(required(field, key != ""), validate.Text(field, key, api.MaxKeyBytes))
}

func (c *call) latest(req *wire.LatestRequest) (*encoded.Record, error) {
	if err := checkKey("key", req.Key); err != nil {
		return nil, err
	}
	found, err := c.lookup(&wire.LookupRequest{Topic: req.Topic, Keys: []string{req.Key}, Until: req.Until, Freshness: req.Freshness})
	if err != nil {
		return nil, err
	}
	for rec := range found.Records.All() {
		return rec, nil
	}
	missing := api.ErrKeyNotFound.Errorf("topic %q has no record for key %q as of position %d", req.Topic, req.Key, found.Head)
	missing.Topic, missing.Key, missing.Head = req.Topic, req.Key, &found.Head
	return nil, missing
}

func (c *call) lookup(req *wire.LookupRequest) (*wire.LookupReply, error) {
	if err := validate.Count("keys", len(req.Keys), api.MaxPageRecords); err != nil {
		return nil, err
	}
	for _, key := range req.Keys {
		if err := checkKey("keys", key); err != nil {
			return nil, err
		}
	}
	return inTopic(c, req.Topic, &req.Freshness, func(v *fsm.View, t *log.Topic) (*wire.LookupReply, error) {
		head, err := fixedHead(v, t, req.Until)
		if err != nil {
			return nil, err
		}
		var page log.Page
		answered := 0
		for _, key := range req.Keys {
			if rec, ok := v.Latest(t, key, head); ok && !page.Add(log.Size{Records: len(req.Keys)}, &rec) {
				break
			}
			answered++
		}
		return &wire.LookupReply{Records: page.Records, Answered: answered, Head: head}, nil
	})
}

func (c *call) state(req *wire.StateRequest) (*wire.StateReply, error) {
	err := check(validate.Text("prefix", req.Prefix, api.MaxKeyBytes), validate.Text("after_key", req.AfterKey, api.MaxKeyBytes),
		validate.Count("limit", req.Limit, api.MaxPageRecords))
	if err != nil {
		return nil, err
	}
	return inTopic(c, req.Topic, &req.Freshness, func(v *fsm.View, t *log.Topic) (*wire.StateReply, error) {
		if !t.IsReadModel() {
			return nil, validate.Invalid("topic", "%q has kind events, and only a read model can be listed by key", t.Name)
		}
		head, err := fixedHead(v, t, req.Until)
		if err != nil {
			return nil, err
		}
		out := &wire.StateReply{Head: head, Cursor: v.Cursor(v.Timeline, []*log.Topic{t}, head).String()}
		var page log.Page
		for rec := range v.State(t, req.Prefix, req.AfterKey, head) {
			if out.More = !page.Add(log.Size{Records: req.Limit}, rec); out.More {
				break
			}
		}
		out.Records = page.Records
		return out, nil
	})
}

// pagingTurn waits until there is room to put a page together. No holder of a
// turn waits for anything but the store.
func (e *Engine) pagingTurn() (done func()) {
	e.paging <- struct{}{}
	return func() { <-e.paging }
}
