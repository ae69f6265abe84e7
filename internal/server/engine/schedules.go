package engine

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/log"
	"github.com/logd/logd/schedules"
)

const (
	// fireInterval is the least time from the start of one step of firing to the next, so that
	// schedules that are due close together share an entry.
	fireInterval = 5 * time.Millisecond
	// A page of schedules has defaultSchedulePage of them, unless the request gives a limit. It ends
	// early at schedulePageBytes.
	defaultSchedulePage = 100
	schedulePageBytes   = 1 << 20
)

// runSchedules fires the schedules that are due, while this node leads. It proposes one bounded
// step at a time, so other writes get their turn however many are due, and nothing before one is.
func (e *Engine) runSchedules() {
	sooner, stop := e.machine.Watch(fsm.SoonerSchedule)
	defer stop()
	for e.running.Err() == nil {
		_, leaderChanged := e.replica.LeaderTerm()
		began := time.Now()
		wait := e.fireSchedules()
		if wait == 0 {
			e.sleep(fireInterval-time.Since(began), nil)
			continue
		}
		select {
		case <-time.After(wait):
		case <-sooner:
		case <-leaderChanged:
		case <-e.running.Done():
		}
	}
}

// fireSchedules takes one step and returns 0, or else returns how long to wait. That is at most
// upkeepInterval, because the wall clock may be set meanwhile.
func (e *Engine) fireSchedules() (wait time.Duration) {
	if !e.replica.Leading() {
		return upkeepInterval
	}
	var due int64
	if !peek(e, func(v *fsm.View) (pending bool) { due, pending = v.Schedules.NextDue(); return pending }) {
		return upkeepInterval
	}
	now, agreed := e.replica.AgreedTime()
	if _, full := e.replica.LowDisk(); full || !agreed {
		return minTickInterval
	}
	if now < due {
		return time.Duration(min(due-now, upkeepInterval.Milliseconds())) * time.Millisecond
	}
	e.keepBehindClock()
	if _, _, err := propose(e.running, e, fsm.FireSchedules, &command.FireSchedules{Through: now}, command.RequestID{}); err != nil {
		return minTickInterval
	}
	return 0
}

// commitScheduleChange commits a change of one schedule.
func (c *call) commitScheduleChange(commit *api.Commit) (encoded.Outcome, error) {
	batch, err := encoded.EncodeCommit(nil, commit)
	var out *encoded.Outcomes
	if err == nil {
		out, err = c.commitWith(&batch, command.CommitExtras{})
	}
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		refusal.Detail = strings.TrimPrefix(refusal.Detail, "schedules[0].") // The request has no such list.
	}
	if err != nil {
		return encoded.Outcome{}, err
	}
	return out.Outcomes[0], check(out.Outcomes[0].Error)
}

func (c *call) putSchedule(req *wire.PutScheduleRequest) (*wire.PutScheduleReply, error) {
	if err := wire.RequireRecords(req.Schedule); err != nil {
		return nil, err
	}
	out, err := c.commitScheduleChange(&api.Commit{Schedules: []api.Schedule{req.Schedule}, IdempotencyKey: c.IdempotencyKey})
	return &wire.PutScheduleReply{ScheduleKey: req.ScheduleKey, At: time.UnixMilli(out.Schedules.LastDue).UTC(), Replaced: out.Schedules.Replaced > 0}, err
}

func (c *call) cancelSchedule(key *api.ScheduleKey) (*wire.CancelScheduleReply, error) {
	if err := validate.Schedule(*key); err != nil {
		return nil, err
	}
	out, err := c.commitScheduleChange(&api.Commit{CancelSchedules: []api.ScheduleKey{*key}})
	return &wire.CancelScheduleReply{Cancelled: out.Cancelled > 0}, err
}

func (c *call) getSchedule(key *api.ScheduleKey) (*api.Schedule, error) {
	if err := validate.Schedule(*key); err != nil {
		return nil, err
	}
	return readFromTopic(c, key.Topic, &wire.Freshness{}, func(v *fsm.View, t *log.Topic) (*api.Schedule, error) {
		p, found := v.Schedules.Get(v.Rows, t.ID, key.Name)
		if !found {
			return nil, api.ErrKeyNotFound.Errorf("topic %q has no pending schedule %.200q: it has fired, was cancelled, or was never set", t.Name, key.Name)
		}
		return new(describeSchedule(t, p)), nil
	})
}

func (c *call) listSchedules(req *wire.ListSchedulesRequest) (*wire.ScheduleList, error) {
	if err := check(validate.Key("key", req.Key), validate.Count("limit", req.Limit, api.MaxPageRecords)); err != nil {
		return nil, err
	}
	from := schedules.Start
	if req.Cursor != "" {
		place, err := base64.RawURLEncoding.DecodeString(req.Cursor)
		if err != nil || len(place) != schedules.PlaceBytes {
			return nil, validate.Invalid("cursor", "%.80q is not from a list of schedules", req.Cursor)
		}
		from = schedules.ReadPlace(place)
	}
	return readFromTopic(c, req.Topic, &wire.Freshness{}, func(v *fsm.View, t *log.Topic) (*wire.ScheduleList, error) {
		out, size := new(wire.ScheduleList), 0
		for p := range v.Schedules.List(v.Rows, t.ID, req.Key, from) {
			if len(out.Schedules) == cmp.Or(req.Limit, defaultSchedulePage) || size >= schedulePageBytes {
				out.Cursor = base64.RawURLEncoding.EncodeToString(p.Append(nil))
				break
			}
			out.Schedules, size = append(out.Schedules, describeSchedule(t, p)), size+len(p.Name)+len(p.Record.Body)
		}
		return out, nil
	})
}

func describeSchedule(t *log.Topic, p schedules.Pending) api.Schedule {
	p.Record.Body = bytes.Clone(p.Record.Body)
	return api.Schedule{ScheduleKey: api.ScheduleKey{Topic: t.Name, Name: p.Name}, At: time.UnixMilli(p.Due).UTC(), Record: p.Record.Decode()}
}
