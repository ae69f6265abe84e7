package fsm

import (
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// view is the state after one batch. It keeps its store open.
type view struct {
	globals
	index     uint64
	topics    *log.Catalog
	consumers *consumers.Catalog
	// advanced is when this node last saw the clocks move. No command reads it.
	advanced time.Time

	db       *store.DB
	snapshot *pebble.Snapshot
	refs     atomic.Int32
}

func (m *Machine) publish(v *view, garbage []log.KeyRange) {
	if v != nil {
		v.db.Retain()
		v.snapshot = v.db.NewSnapshot()
		v.refs.Store(1)
	}
	m.mu.Lock()
	old := m.current
	m.current, m.garbage = v, append(m.garbage, garbage...)
	m.mu.Unlock()
	if old != nil {
		old.release()
	}
}

func (m *Machine) acquire() (*view, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current == nil {
		return nil, api.ErrUnavailable.Errorf("this node has stopped; try another")
	}
	m.current.refs.Add(1)
	return m.current, nil
}

func (v *view) release() {
	if v.refs.Add(-1) == 0 {
		_ = v.snapshot.Close() // It fails only if closed twice.
		v.db.Release()
	}
}

// View is the whole state at one moment.
type View struct {
	*consumers.Env
	Consumers *consumers.Catalog
	// Index is the last entry applied.
	Index uint64
	// Age is how long ago Now and Time were current.
	Age time.Duration

	era    era
	guards *guards
}

// Read calls fn with the latest state, which fn must neither keep nor hold while
// it waits. A storage error comes back as a *ReadError.
func (m *Machine) Read(fn func(*View) error) error {
	v, err := m.acquire()
	if err != nil {
		return err
	}
	defer v.release()
	rows := store.NewReader(v.snapshot)
	defer rows.Close()

	var failure error
	func() {
		defer store.Catch(&failure)
		env := &consumers.Env{Reader: v.topics.Reader(rows), Timeline: new(v.Timeline), Now: v.Elapsed}
		err = fn(&View{Env: env, Consumers: v.consumers, Index: v.index, Age: time.Since(v.advanced), era: v.Era, guards: v.Guards})
	}()
	if failure != nil {
		return &ReadError{failure}
	}
	return err
}

// ReadError says that the store could not be read.
type ReadError struct{ Err error }

func (e *ReadError) Error() string { return "read the store: " + e.Err.Error() }
func (e *ReadError) Unwrap() error { return e.Err }
