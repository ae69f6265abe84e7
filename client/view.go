package client

import (
	"context"
	"errors"
	"reflect"
	"sync"

	"github.com/logd/logd/internal/memory"
	"github.com/logd/logd/internal/runner"
	"github.com/logd/logd/internal/wire"
)

// View is a projection's state in this process's memory. S is a map, or a pointer
// to whatever the handlers change.
type View[S any] struct {
	empty func() S

	mu      sync.RWMutex
	visible S
	taken   bool // by a projection
}

// NewView returns a view whose state is at first, and at the start of each rebuild,
// what empty returns.
func NewView[S any](empty func() S) *View[S] { return &View[S]{empty: empty, visible: empty()} }

// Read calls read with the state, which no handler changes meanwhile. Read must not
// change or keep it, and a handler of the view must not call Read.
func (v *View[S]) Read(read func(state S)) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	read(v.visible)
}

// InMemory keeps read models in a view. Every process that runs the projection
// applies every record, once and in position order, from the start; its state,
// report and operations are its own, and the cluster knows nothing of it.
//
// A handler's changes cannot be undone, so it should fail before it makes any.
func InMemory[S any](view *View[S]) Sink[S] {
	return newSink(func(def *definition, d *dispatcher[S]) {
		view.mu.Lock()
		defer view.mu.Unlock()
		if view.taken {
			def.err = errors.Join(def.err, wire.Invalid("sink", "the view belongs to another projection; make one for each"))
		}
		view.taken = true
		p := memory.New(def.client.conn(), def.log, &def.declaration, def.cfg.PageSize, &viewState[S]{view: view, handlers: d})
		def.local, def.run = p, p.Run
	})
}

// viewState is a [memory.State].
type viewState[S any] struct {
	view     *View[S]
	handlers *dispatcher[S]
	// hidden is the state that a rebuild is filling, if there is one.
	hidden *S
}

func (s *viewState[S]) Apply(ctx context.Context, records []runner.Record, next func(int) bool) (int, *runner.Failure) {
	if s.hidden != nil {
		return s.handlers.handle(ctx, *s.hidden, records, next)
	}
	s.view.mu.Lock()
	defer s.view.mu.Unlock()
	return s.handlers.handle(ctx, s.view.visible, records, func(i int) bool {
		s.view.mu.Unlock() // Readers get in between records.
		defer s.view.mu.Lock()
		return next(i)
	})
}

func (s *viewState[S]) Restart() { s.hidden = new(s.view.empty()) }

func (s *viewState[S]) Switch() {
	s.view.mu.Lock()
	defer s.view.mu.Unlock()
	s.view.visible, s.hidden = *s.hidden, nil
}

func (s *viewState[S]) Count() (count *int64) {
	s.view.Read(func(state S) {
		if counter, ok := any(state).(interface{ Len() int }); ok {
			count = new(int64(counter.Len()))
		} else if v := reflect.ValueOf(state); v.Kind() == reflect.Map {
			count = new(int64(v.Len()))
		}
	})
	return count
}
