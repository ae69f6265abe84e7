package main

import (
	"context"
	"fmt"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
)

// The schedule workload sets schedules, and then leaves, replaces or cancels each at about the time
// that it is due. Some are due only long after the run, and within reach of a jump of one clock.
var scheduleWorkload = workload{
	name: "schedule", start: startSchedules, check: checkSchedules,
	quota: map[string]int{"schedule.set": 20, "schedule.cancel": 3},
}

const (
	scheduleTopic = "scheduled"
	nearDelay     = 400 * time.Millisecond
	farDelay      = 30 * time.Minute
)

// scheduleChange sets or cancels a schedule. Each name is used by one process, which stops at the
// first change that does not succeed.
type scheduleChange struct {
	Name string `json:"name"`
	// ID is the record's, and Far says that it is due after the run. A cancellation has neither.
	ID  string `json:"id,omitzero"`
	Far bool   `json:"far,omitzero"`
	// Due and Removed are from the answer. Removed says that a schedule was still pending.
	Due     time.Time `json:"due,omitzero"`
	Removed bool      `json:"removed,omitzero"`
}

// scheduleState is what is found at the end.
type scheduleState struct {
	Pending []string      `json:"pending"`
	Fired   []firedRecord `json:"fired"`
}

type firedRecord struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
}

func startSchedules(ctx context.Context, r *run) (func(context.Context) error, error) {
	if err := r.declare(ctx, api.TopicSettings{Partitions: 2}, scheduleTopic); err != nil {
		return nil, err
	}
	r.each("scheduler", 3, 50*time.Millisecond, func(ctx context.Context, p *process) {
		name := p.newID()
		for p.setSchedule(ctx, name) == nil && !p.oneIn(3) && rpc.Sleep(ctx, p.between(0, nearDelay)) {
			if p.oneIn(2) {
				p.cancelSchedule(ctx, name)
				return
			}
		}
	})
	return func(ctx context.Context) error {
		var state scheduleState
		return r.process("final").record("schedule.final", "", &state, func() error { return state.read(ctx, r) })
	}, nil
}

func (p *process) setSchedule(ctx context.Context, name string) error {
	v := &scheduleChange{Name: name, ID: p.newID(), Far: p.oneIn(5)}
	req := &wire.PutScheduleRequest{Schedule: api.Schedule{
		ScheduleKey: api.ScheduleKey{Topic: scheduleTopic, Name: name}, Delay: new(p.between(0, nearDelay)), Record: draft("", name, v.ID, 0),
	}}
	if v.Far {
		*req.Delay = farDelay
	}
	return p.recordAtAnyNode("schedule.set", v, func(node nodeClient) error {
		out, err := node.Call(ctx, wire.Request{Op: wire.PutSchedule.Op, In: req, ID: newRequestID()})
		if err == nil {
			reply := out.(*wire.PutScheduleReply)
			v.Due, v.Removed = reply.At, reply.Replaced
		}
		return err
	})
}

func (p *process) cancelSchedule(ctx context.Context, name string) {
	v := &scheduleChange{Name: name}
	_ = p.recordAtAnyNode("schedule.cancel", v, func(node nodeClient) error {
		done, err := node.commit(ctx, newRequestID(), api.Commit{CancelSchedules: []api.ScheduleKey{{Topic: scheduleTopic, Name: name}}})
		v.Removed = done.Cancelled > 0
		return err
	})
}

// read fails until only the far schedules are pending.
func (s *scheduleState) read(ctx context.Context, r *run) error {
	pending, err := collect(r.direct.Schedules(ctx, scheduleTopic, ""))
	if err != nil {
		return err
	}
	for _, each := range pending {
		if time.Until(each.At) < time.Minute {
			return fmt.Errorf("schedule %s is due at %v, and has not fired", each.Name, each.At)
		}
		s.Pending = append(s.Pending, entryOf(api.Record{Value: each.Record.Value, JSON: each.Record.JSON}).ID)
	}
	records, err := collect(r.direct.Read(ctx, client.Query{Topic: scheduleTopic}))
	for _, rec := range records {
		s.Fired = append(s.Fired, firedRecord{entryOf(rec).ID, rec.Time})
	}
	return err
}

func checkSchedules(c *checker) {
	final, found := finalOf[scheduleState](c, "schedule.final")
	if !found {
		return
	}
	copies, fired, pending := map[string]int{}, map[string]time.Time{}, map[string]bool{}
	for _, id := range final.v.Pending {
		copies[id], pending[id] = copies[id]+1, true
	}
	for _, rec := range final.v.Fired {
		copies[rec.ID], fired[rec.ID] = copies[rec.ID]+1, rec.Time
	}
	byName := map[string][]typed[scheduleChange]{}
	for _, change := range opsOf[scheduleChange](c, "", "schedule.set", "schedule.cancel") {
		byName[change.v.Name] = append(byName[change.v.Name], change)
	}
	for _, changes := range byName {
		for i, set := range changes {
			if set.v.ID == "" {
				continue
			}
			next := typed[scheduleChange]{op: op{Outcome: failed}}
			if i+1 < len(changes) {
				next = changes[i+1]
			}
			id, removed := set.v.ID, next.Outcome == ok && next.v.Removed
			at, hasFired := fired[id]
			switch {
			case copies[id] > 1:
				c.report("duplicate", set.op, "%s is there %d times", id, copies[id])
			case copies[id] == 1 && set.Outcome == failed:
				c.report("failed-write-appeared", set.op, "%s is there, though its answer was %q", id, set.Error)
			case copies[id] == 1 && removed:
				c.report("cancelled-in-vain", next.op, "%s is there, though it was removed in time", id)
			case copies[id] == 0 && set.Outcome == ok && !removed && next.Outcome != unknown:
				c.report("lost", set.op, "%s was scheduled and not removed, and is gone", id)
			case hasFired && (set.v.Far || at.Before(set.v.Due)):
				c.report("fired-early", set.op, "%s was appended at %v, and due at %v", id, at, set.v.Due)
			case pending[id] && !set.v.Far:
				c.report("never-fired", set.op, "%s is still pending", id)
			case pending[id] && next.Outcome == ok:
				c.report("cancelled-in-vain", next.op, "%s is pending, though a later change did not find it", id)
			}
			delete(copies, id)
		}
	}
	for id := range copies {
		c.report("never-written", final.op, "nobody scheduled %q", id)
	}
}
