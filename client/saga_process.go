package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

// A timer is a scheduled record in the saga's own topic, so it takes its place in the order of the
// other records. It may be appended while the record that cancels it still waits to be handled. So
// a process lists its pending timers, and a timer's record counts only if it is on that list.

// timerHeader holds the ID of the timer that a record comes from.
const timerHeader = "logd-timer"

// Process is one run of a [Saga], as a step sees it. Append through it to emit records.
type Process[S any] struct {
	*Tx
	// Key is the correlation key.
	Key string
	// State is stored when the step returns nil.
	State S

	saga *Saga[S]
	// cause is the position of the record being handled.
	cause  api.Position
	timers []timer
	// stored says that the process was running before this step.
	stored, ended bool
}

// processRow is what a saga's table holds for a process.
type processRow struct {
	State  json.RawMessage `json:"state"`
	Timers []timer         `json:"timers,omitempty"`
}

// timer is a pending timer. A process has at most one of each type.
type timer struct {
	Type string `json:"type"`
	// SetBy is the record whose step set it.
	SetBy api.Position `json:"set_by"`
}

func (t timer) id() string { return fmt.Sprintf("%d/%s", t.SetBy, t.Type) }

// End ends the process when the step returns: its state is deleted, and its timers are cancelled.
func (p *Process[S]) End() { p.ended = true }

// SetTimer has event delivered to its [OnTimer] step, at or soon after a time. It replaces the
// process's pending timer of that type. Count the time from the Time of the record being handled,
// so that it does not depend on how far behind the saga is.
func (p *Process[S]) SetTimer(at time.Time, event Typed) error {
	if err := p.CancelTimer(event); err != nil {
		return err
	}
	t, record := timer{Type: event.EventType(), SetBy: p.cause}, NewEvent(p.Key, event)
	record.Headers = map[string]string{timerHeader: t.id()}
	if err := p.ScheduleAt(p.saga.timers, p.scheduleName(t), at, record); err != nil {
		return err
	}
	p.timers = append(p.timers, t)
	return nil
}

// CancelTimer cancels the process's pending timer of event's type, if it has one.
func (p *Process[S]) CancelTimer(event Typed) error {
	wanted := event.EventType()
	if !slices.Contains(p.saga.timerTypes, wanted) {
		return validate.Invalid("timer", "%s has no OnTimer step for type %q", p.saga.key, wanted)
	}
	return p.cancelTimers(func(t timer) bool { // Earlier code may have set it under an old type.
		to, _ := p.client.upcasters().target(t.Type, func(name string) bool { return slices.Contains(p.saga.timerTypes, name) })
		return to == wanted
	})
}

func (p *Process[S]) cancelTimers(match func(timer) bool) error {
	for _, t := range p.timers {
		if !match(t) {
			continue
		}
		if err := p.CancelSchedule(p.saga.timers, p.scheduleName(t)); err != nil {
			return err
		}
	}
	p.timers = slices.DeleteFunc(p.timers, match)
	return nil
}

// scheduleName escapes the key, since a name is text and a key may be any bytes.
func (p *Process[S]) scheduleName(t timer) string { return t.Type + "/" + url.PathEscape(p.Key) }

// takeTimer reports whether a record is that of a pending timer, which is then no longer pending.
func (p *Process[S]) takeTimer(m *Message) bool {
	before := len(p.timers)
	p.timers = slices.DeleteFunc(p.timers, func(t timer) bool { return m.Topic == p.saga.timers && t.id() == m.Headers[timerHeader] })
	return len(p.timers) < before
}

func (p *Process[S]) load(ctx context.Context) error {
	if p.Key == "" {
		return nil
	}
	row, found, err := p.saga.table.In(p.Tx).Get(ctx, p.Key)
	if found {
		p.State, err = p.saga.decode(p.Key, row)
	}
	p.stored, p.timers = found, row.Timers
	return err
}

func (p *Process[S]) save() error {
	table := p.saga.table.In(p.Tx)
	if p.ended {
		if err := p.cancelTimers(func(timer) bool { return true }); err != nil || !p.stored {
			return err
		}
		return table.Delete(p.Key)
	}
	state, err := encodeRow(p.State)
	if err != nil {
		return validate.Invalid("state", "%T cannot be stored as JSON: %v", p.State, err)
	}
	return table.Put(p.Key, processRow{State: state, Timers: p.timers})
}
