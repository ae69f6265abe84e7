package client

import (
	"context"
	"encoding"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/validate"
)

// stateSuffix follows a saga's name in the name of its table.
const stateSuffix = ".state"

// Saga is a process manager: a consumer that keeps an S for each running [Process]. Give its
// Consumer to [Run].
type Saga[S any] struct {
	*Consumer
	table  *Table[processRow]
	timers string
	// timerTypes lists the types that have an OnTimer step.
	timerTypes []string
}

// SagaStep handles one type of record in a saga. [StartOn], [ContinueOn] and [OnTimer] make them.
type SagaStep[S any] struct {
	bind  func(*Saga[S]) Handler[*Tx]
	timer bool
}

// StepFunc is the code of a step. What it does through p is committed with the record's checkpoint,
// so it takes effect exactly once. It may run more than once, so it should have no other effect.
type StepFunc[S, T any] = func(ctx context.Context, p *Process[S], e Event[T]) error

// NewSaga defines a saga. One instance at a time handles the records of all its topics, in position
// order. Set Distribution to api.Partitioned only if each process's key is its records' key.
//
// The states are stored as JSON in the table NAME.state, and the timers pass through the topic
// NAME.timers. Declaring the saga creates both. A higher Version takes them over as they are.
func NewSaga[S any](c *Client, name string, cfg ConsumerConfig, steps ...SagaStep[S]) *Saga[S] {
	s := &Saga[S]{table: NewTable[processRow](c, name+stateSuffix), timers: name + api.TimersSuffix}
	handlers := make([]Handler[*Tx], len(steps))
	for i, step := range steps {
		if step.bind != nil {
			handlers[i] = step.bind(s)
		}
		if step.timer {
			s.timerTypes = append(s.timerTypes, handlers[i].recordType)
		}
	}
	s.Consumer = define(c, api.ConsumerKey{Type: api.Saga, Name: name}, cfg, handlers, func(def *definition, d *dispatcher[*Tx]) {
		def.declaration.Topics = append(def.declaration.Topics, s.timers)
		def.declaration.Tables = []string{s.table.name}
		def.setSink(def.txSink(d))
		if field := unexportedField(reflect.TypeFor[S](), nil); field != "" {
			def.err = errors.Join(def.err, validate.Invalid("state", "JSON would lose the field %s; export it, or tag it `json:\"-\"`", field))
		}
	})
	return s
}

// ByKey is the correlation of a record whose own key names its process.
func ByKey[T any](e Event[T]) string { return e.Key }

// StartOn handles the records of T's type in the process whose key correlate returns. If that
// process is not running, it starts with the zero S.
func StartOn[S any, T Typed](correlate func(Event[T]) string, step StepFunc[S, T]) SagaStep[S] {
	return newStep(correlate, step, func(p *Process[S], _ *Message) (bool, error) {
		if p.Key == "" {
			return false, errors.New("the record starts a process, and its correlation key is empty")
		}
		return true, nil
	})
}

// ContinueOn is like [StartOn], but ignores a record whose process has not started, or has ended.
func ContinueOn[S any, T Typed](correlate func(Event[T]) string, step StepFunc[S, T]) SagaStep[S] {
	return newStep(correlate, step, func(p *Process[S], _ *Message) (bool, error) { return p.stored, nil })
}

// OnTimer handles the timers of T's type, which [Process.SetTimer] sets. It never gets one that the
// process has since cancelled or set again, or whose process has ended.
func OnTimer[S any, T Typed](step StepFunc[S, T]) SagaStep[S] {
	s := newStep(ByKey[T], step, func(p *Process[S], m *Message) (bool, error) { return p.takeTimer(m), nil })
	s.timer = true
	return s
}

// EndOnErase ends the process whose key [Client.Erase] has removed from one of the saga's topics.
// To remove the state at once, erase the key from the saga's table too.
func EndOnErase[S any]() SagaStep[S] {
	return ContinueOn(ByKey, func(_ context.Context, p *Process[S], _ Event[erased]) error {
		p.End()
		return nil
	})
}

type erased struct{}

func (erased) EventType() string { return api.ErasedType }

// newStep returns a step that runs for the records that admit accepts.
func newStep[S any, T Typed](correlate func(Event[T]) string, step StepFunc[S, T], admit func(*Process[S], *Message) (bool, error)) SagaStep[S] {
	if correlate == nil || step == nil {
		return SagaStep[S]{}
	}
	return SagaStep[S]{bind: func(s *Saga[S]) Handler[*Tx] {
		return On(func(ctx context.Context, tx *Tx, e Event[T]) error {
			p := &Process[S]{Tx: tx, Key: correlate(e), saga: s, cause: e.Position}
			if err := p.load(ctx); err != nil {
				return err
			}
			if ok, err := admit(p, &e.Message); !ok {
				return err
			}
			if err := step(ctx, p, e); err != nil {
				return err
			}
			return p.save()
		})
	}}
}

// State returns the state of a process, and whether that process is running.
func (s *Saga[S]) State(ctx context.Context, key string) (state S, running bool, err error) {
	row, running, err := s.table.Get(ctx, key)
	if running {
		state, err = s.decode(key, row)
	}
	return state, running && err == nil, err
}

// Processes yields the running processes whose keys begin with prefix, as [Table.List] does.
func (s *Saga[S]) Processes(ctx context.Context, prefix string) iter.Seq2[Row[S], error] {
	return func(yield func(Row[S], error) bool) {
		for row, err := range s.table.List(ctx, prefix) {
			process := Row[S]{Key: row.Key}
			if err == nil {
				process.Value, err = s.decode(row.Key, row.Value)
			}
			if !yield(process, err) || err != nil {
				return
			}
		}
	}
}

func (s *Saga[S]) decode(key string, row processRow) (S, error) {
	return NewTable[S](s.client, s.table.name).decode(key, row.State)
}

// unexportedField names a field within t that encoding/json would silently leave out, if there is
// one. Within lists the types that enclose t.
func unexportedField(t reflect.Type, within []reflect.Type) string {
	if slices.Contains(within, t) || decodesItself(t) || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return ""
	}
	within = append(within, t)
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return unexportedField(t.Elem(), within)
	case reflect.Struct:
		for f := range t.Fields() {
			if f.Tag.Get("json") == "-" || f.Name == "_" {
				continue
			}
			if !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct) {
				return fmt.Sprintf("%s of %s", f.Name, t)
			}
			if name := unexportedField(f.Type, within); name != "" {
				return name
			}
		}
	}
	return ""
}
