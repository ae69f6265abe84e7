package client

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/unencodable"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/tracing"
	"github.com/logd/logd/internal/protocol/wire"
)

// ScheduleAt has the cluster append a record to a topic exactly once, at or soon after a time. It
// replaces the topic's pending schedule of that name, if there is one.
//
// With a handler's context, it joins the handler's transaction, as [Client.Append] does.
func (c *Client) ScheduleAt(ctx context.Context, topic, name string, at time.Time, record api.Draft) error {
	return failed(c.Commit(ctx, api.Commit{Schedules: []api.Schedule{scheduleAt(topic, name, at, record)}}))
}

// ScheduleAfter is [Client.ScheduleAt] for a delay, which counts from the commit by the cluster's
// clock. A negative delay counts as none.
func (c *Client) ScheduleAfter(ctx context.Context, topic, name string, delay time.Duration, record api.Draft) error {
	return failed(c.Commit(ctx, api.Commit{Schedules: []api.Schedule{scheduleAfter(topic, name, delay, record)}}))
}

func scheduleAt(topic, name string, at time.Time, record api.Draft) api.Schedule {
	return api.Schedule{ScheduleKey: api.ScheduleKey{Topic: topic, Name: name}, At: at, Record: record}
}

func scheduleAfter(topic, name string, delay time.Duration, record api.Draft) api.Schedule {
	return api.Schedule{ScheduleKey: api.ScheduleKey{Topic: topic, Name: name}, Delay: new(max(delay, 0)), Record: record}
}

// CancelSchedule removes a pending schedule, and reports whether it was in time: if so, the record
// will never be appended. If not, it has been appended, or there was no such schedule.
//
// A handler cannot know that before its commit, so it must call [Tx.CancelSchedule] instead.
func (c *Client) CancelSchedule(ctx context.Context, topic, name string) (inTime bool, err error) {
	if handlingOf(ctx) != nil {
		return false, errCannotJoin("only that commit can tell whether it is in time", "use tx.CancelSchedule")
	}
	result, err := c.Commit(ctx, api.Commit{CancelSchedules: []api.ScheduleKey{{Topic: topic, Name: name}}})
	return result.Cancelled > 0, err
}

// Schedule returns a pending schedule. If there is none of that name, the error is
// api.ErrKeyNotFound. It is no part of a handler's transaction.
func (c *Client) Schedule(ctx context.Context, topic, name string) (api.Schedule, error) {
	return value(wire.GetSchedule.Call(ctx, c.conn(), &api.ScheduleKey{Topic: topic, Name: name}))
}

// Schedules yields a topic's pending schedules, the earliest first. If key is not empty, it yields
// only those whose record has that key. It reads page by page, so it may miss or repeat a schedule
// that is set meanwhile. An error is the last thing that it yields.
func (c *Client) Schedules(ctx context.Context, topic, key string) iter.Seq2[api.Schedule, error] {
	const pageSize = 1000
	return func(yield func(api.Schedule, error) bool) {
		for cursor, more := "", true; more; more = cursor != "" {
			page, err := wire.ListSchedules.Call(ctx, c.conn(), &wire.ListSchedulesRequest{Topic: topic, Key: key, Cursor: cursor, Limit: pageSize})
			if err != nil {
				yield(api.Schedule{}, err)
				return
			}
			for _, s := range page.Schedules {
				if !yield(s, nil) {
					return
				}
			}
			cursor = page.Cursor
		}
	}
}

// ScheduleAt is [Client.ScheduleAt] as part of the transaction. Of a transaction's changes to one
// schedule, the last counts. While a projection replays records that it has handled before, its
// changes to schedules are dropped, because they were made the first time.
func (tx *Tx) ScheduleAt(topic, name string, at time.Time, record api.Draft) error {
	return tx.changeSchedules(nil, scheduleAt(topic, name, at, record))
}

// ScheduleAfter is [Tx.ScheduleAt] for a delay, which counts from the commit by the cluster's
// clock. A negative delay counts as none.
func (tx *Tx) ScheduleAfter(topic, name string, delay time.Duration, record api.Draft) error {
	return tx.changeSchedules(nil, scheduleAfter(topic, name, delay, record))
}

// CancelSchedule removes a schedule with the transaction's commit, if it is still pending then. A
// record that was appended before the commit stays, so whatever handles it must check that it still
// applies. A replay drops the call, as with [Tx.ScheduleAt].
func (tx *Tx) CancelSchedule(topic, name string) error {
	return tx.changeSchedules([]api.ScheduleKey{{Topic: topic, Name: name}})
}

// scheduleChange is a write that sets a schedule, or cancels the one of its key.
type scheduleChange struct {
	api.Schedule
	cancel bool
	origin *tracing.Origin
}

func (tx *Tx) changeSchedules(cancel []api.ScheduleKey, set ...api.Schedule) error {
	if err := cmp.Or(tx.usable(), checkEncodedSchedules(set)); err != nil || len(cancel)+len(set) == 0 {
		return err
	}
	if err := encoded.CheckCommit(&api.Commit{Schedules: set, CancelSchedules: cancel}); err != nil {
		return err
	}
	for _, key := range cancel {
		tx.addScheduleChange(&scheduleChange{Schedule: api.Schedule{ScheduleKey: key}, cancel: true})
	}
	for _, s := range set {
		if s.Record = cloneDraft(s.Record); s.Delay != nil {
			s.Delay = new(*s.Delay)
		}
		tx.addScheduleChange(&scheduleChange{Schedule: s, origin: tx.origin.Load()})
	}
	return nil
}

func (tx *Tx) addScheduleChange(change *scheduleChange) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.page != nil && tx.page.replaying {
		return
	}
	r := &change.Record
	tx.schedules, tx.bytes = tx.schedules+1, tx.bytes+len(change.Name)+len(r.Key)+len(r.Type)+len(r.Value)
	tx.writes = append(tx.writes, write{schedule: change})
}

// collectSchedules adds the last change of each schedule to a commit. The caller holds tx.mu.
func (tx *Tx) collectSchedules(commit *api.Commit) {
	seen := map[api.ScheduleKey]bool{}
	for _, w := range slices.Backward(tx.writes) {
		if w.schedule == nil || seen[w.schedule.ScheduleKey] {
			continue
		}
		if seen[w.schedule.ScheduleKey] = true; w.schedule.cancel {
			commit.CancelSchedules = append(commit.CancelSchedules, w.schedule.ScheduleKey)
		} else {
			commit.Schedules = append(commit.Schedules, w.schedule.Schedule)
		}
	}
	slices.Reverse(commit.Schedules) // Those that are due together are appended in this order.
}

func changesSchedules(commit *api.Commit) bool {
	return len(commit.Schedules)+len(commit.CancelSchedules) > 0
}

func checkEncodedSchedules(set []api.Schedule) error {
	for i := range set {
		if err := unencodable.Check([]api.Draft{set[i].Record}); err != nil {
			return err
		}
	}
	return nil
}
