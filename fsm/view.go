package fsm

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
	"github.com/logd/logd/schedules"
)

// view is the immutable state after one batch. It keeps its store open until it is
// released.
type view struct {
	globals
	index     uint64
	topics    *log.Catalog
	consumers *consumers.Catalog
	schedules *schedules.Catalog
	// advanced is when this node last applied an entry that moved the clocks. No command
	// reads it.
	advanced time.Time

	db       *store.DB
	snapshot *pebble.Snapshot
	refs     atomic.Int32
}

// publish makes v the latest state. A nil v closes the machine.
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
	Schedules *schedules.Catalog
	Archive   command.ArchiveState
	// Index is the last entry applied.
	Index uint64
	// Age is how long ago, by this node's clock, Now and Time were current.
	Age time.Duration

	period     period
	rootTokens *rootTokens
}

// Read calls fn with the latest state. Fn must not keep the view, or wait while it holds
// it. A storage error is returned as a *ReadError.
func (m *Machine) Read(fn func(*View) error) error { return m.ReadCold(nil, fn) }

// ReadCold is Read for a caller that may return cold records. It fails with log.ErrNotFetched if fn
// needed a body that cold did not have.
func (m *Machine) ReadCold(cold *log.ColdRead, fn func(*View) error) error {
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
		if cold != nil {
			env.UseCold(cold)
		}
		err = fn(&View{Env: env, Consumers: v.consumers, Schedules: v.schedules, Archive: v.Archive, Index: v.index, Age: time.Since(v.advanced), period: v.Period, rootTokens: v.RootTokens})
		env.CheckFetched()
	}()
	if errors.Is(failure, log.ErrNotFetched) {
		return failure
	} else if failure != nil {
		return &ReadError{failure}
	}
	return err
}

// ReadError says that the store could not be read.
type ReadError struct{ Err error }

func (e *ReadError) Error() string { return "read the store: " + e.Err.Error() }
func (e *ReadError) Unwrap() error { return e.Err }
