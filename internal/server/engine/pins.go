package engine

import (
	"context"
	"sync"
	"time"

	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/store"
)

// pinningMachine is a state machine that keeps a frozen copy of its state at each fsm.Pin.
type pinningMachine struct {
	*fsm.Machine
	pins *pins
}

func (p pinningMachine) Apply(entries []store.Entry, applied store.Applied) ([][][]byte, error) {
	results, err := p.Machine.Apply(entries, applied)
	if err == nil && p.EndsBatch(entries) {
		p.pins.add(applied.Index, p.Machine)
	}
	return results, err
}

func (p pinningMachine) Close() {
	p.pins.close()
	p.Machine.Close()
}

// pins holds the frozen states that wait to be hashed, oldest first.
type pins struct {
	work sync.WaitGroup

	mu     sync.Mutex
	list   []*pin
	closed bool
}

// pin is the state at one entry. Nothing is read until its hash is asked for, so a pin
// that is replayed after a restart costs nothing.
type pin struct {
	index  uint64
	drop   context.CancelFunc
	expiry *time.Timer
	want   func()
	// hash and err are set when done is closed.
	done chan struct{}
	hash string
	err  error
}

func (ps *pins) add(index uint64, m *fsm.Machine) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.closed {
		return
	}
	frozen, err := m.Freeze()
	if err != nil {
		return
	}
	if len(ps.list) == maxPins {
		ps.list[0].drop()
		ps.list = ps.list[1:]
	}
	ctx, drop := context.WithCancel(context.Background())
	wanted := make(chan struct{})
	p := &pin{index: index, drop: drop, expiry: time.AfterFunc(pinLifetime, drop), want: sync.OnceFunc(func() { close(wanted) }), done: make(chan struct{})}
	ps.list = append(ps.list, p)
	ps.work.Go(func() {
		defer close(p.done)
		defer frozen.Close()
		select {
		case <-wanted:
			p.err = frozen.Read(func(v *fsm.View) (err error) {
				p.hash, err = v.Hash(ctx)
				return err
			})
		case <-ctx.Done():
			p.err = ctx.Err()
		}
	})
}

// startHash starts hashing the pin at an entry, unless that has begun, and returns the
// pin. It returns nil if there is none.
func (ps *pins) startHash(index uint64) *pin {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.list {
		if p.index == index {
			p.expiry.Reset(pinLifetime)
			p.want()
			return p
		}
	}
	return nil
}

func (ps *pins) close() {
	ps.mu.Lock()
	ps.closed = true
	for _, p := range ps.list {
		p.drop()
		p.expiry.Stop()
	}
	ps.mu.Unlock()
	ps.work.Wait()
}
