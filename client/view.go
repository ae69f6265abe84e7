package client

import (
	"context"
	"errors"
	"reflect"
	"sync"

	"github.com/logd/logd/client/internal/inmemory"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/validate"
)

// View is a projection's state in this process's memory. S is a map, or a pointer
// to whatever the handlers change.
type View[S any] struct {
	empty func() S

	mu      sync.RWMutex
	visible S
	// repaired is set while visible is being repaired. Readers wait for it to be closed.
	repaired chan struct{}
	taken    bool // whether a projection uses the view
}

// NewView returns a view whose state is at first what empty returns. Each rebuild
// and repair calls it again, for a state that shares nothing with the last.
func NewView[S any](empty func() S) *View[S] { return &View[S]{empty: empty, visible: empty()} }

// Read calls read with the state, which no handler changes meanwhile. Read must not
// change or keep it, and a handler of the view must not call Read.
func (v *View[S]) Read(read func(state S)) {
	v.mu.RLock()
	for v.repaired != nil {
		repaired := v.repaired
		v.mu.RUnlock()
		<-repaired
		v.mu.RLock()
	}
	defer v.mu.RUnlock()
	read(v.visible)
}

// InMemory keeps read models in a view. Every process that runs the projection
// applies every record, once and in position order, from the start; its state,
// report and operations are its own, and the cluster knows nothing of it.
//
// A handler that fails may have made half a change, so the view then repairs itself:
// it gives a new state the records that the old one had, as replays, while readers
// wait. [Unchanged] avoids the repair.
func InMemory[S any](view *View[S]) Sink[S] {
	return newSink(func(def *definition, d *dispatcher[S]) {
		view.mu.Lock()
		defer view.mu.Unlock()
		if view.taken {
			def.err = errors.Join(def.err, validate.Invalid("sink", "the view belongs to another projection; make one for each"))
		}
		view.taken = true
		p := inmemory.New(def.runnerConfig(), &viewState[S]{view: view, handlers: d})
		def.inMemory, def.run = p, p.Run
	})
}

// Unchanged marks the error of a view's handler that has not changed the state, which
// then needs no repair. It combines with [Transient]. Unchanged(nil) is nil.
func Unchanged(err error) error {
	if err == nil {
		return nil
	}
	return &inmemory.Unchanged{Err: err}
}

// viewState is an [inmemory.State].
type viewState[S any] struct {
	view     *View[S]
	handlers *dispatcher[S]
	// hidden is the state that a rebuild is filling, if there is one.
	hidden *S
}

func (s *viewState[S]) Apply(ctx context.Context, records []runner.Record, next func(int) bool) (int, *runner.HandlerError) {
	if s.hidden != nil {
		return s.handlers.handle(ctx, *s.hidden, records, next)
	}
	s.view.mu.Lock()
	defer s.view.mu.Unlock()
	n, failure := s.handlers.handle(ctx, s.view.visible, records, func(i int) bool {
		s.view.mu.Unlock() // Let readers in between records.
		defer s.view.mu.Lock()
		return next(i)
	})
	if inmemory.NeedsRepair(failure) {
		s.view.discard()
	}
	return n, failure
}

// discard empties the state, and blocks readers. The caller holds v.mu.
func (v *View[S]) discard() {
	if v.visible = v.empty(); v.repaired == nil {
		v.repaired = make(chan struct{})
	}
}

func (s *viewState[S]) Discard() {
	if s.hidden != nil {
		s.StartHidden()
		return
	}
	s.view.mu.Lock()
	defer s.view.mu.Unlock()
	s.view.discard()
}

func (s *viewState[S]) UnblockReaders() {
	s.view.mu.Lock()
	defer s.view.mu.Unlock()
	if s.view.repaired != nil {
		close(s.view.repaired)
		s.view.repaired = nil
	}
}

func (s *viewState[S]) StartHidden() { s.hidden = new(s.view.empty()) }

func (s *viewState[S]) Switch() {
	s.view.mu.Lock()
	defer s.view.mu.Unlock()
	s.view.visible, s.hidden = *s.hidden, nil
}

func (s *viewState[S]) Count() *int64 {
	s.view.mu.RLock()
	defer s.view.mu.RUnlock()
	if s.view.repaired != nil {
		return nil
	}
	if counter, ok := any(s.view.visible).(interface{ Len() int }); ok {
		return new(int64(counter.Len()))
	}
	if v := reflect.ValueOf(s.view.visible); v.Kind() == reflect.Map {
		return new(int64(v.Len()))
	}
	return nil
}
