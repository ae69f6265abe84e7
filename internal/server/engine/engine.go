package engine

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logd/logd/compaction/scheduler"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/log"
)

// Engine is one node. It implements wire.Backend.
type Engine struct {
	replica *replica.Replica
	machine *fsm.Machine
	logger  *slog.Logger

	// supported is the latest format that this node knows. upToDate is set once the
	// cluster has taken it up.
	supported int
	upToDate  atomic.Bool

	// running ends when the node begins to stop.
	running context.Context
	stop    context.CancelFunc
	timers  sync.WaitGroup
	waiting atomic.Int64
	close   func() error

	access  accessState
	pins    pins
	backups atomic.Int64
	// paging holds a token for each page that is being put together.
	paging chan struct{}
	// searching holds a token for each long search for a condition. They may take a
	// quarter of the cores.
	searching      chan struct{}
	awaitingSearch atomic.Int64
	// ahead holds what is to be read ahead next.
	ahead chan log.ReadAhead
	// commands holds the buffers in which they are encoded.
	commands encoded.Scratch
}

// Open starts a node. Ctx bounds only the start.
func Open(ctx context.Context, cfg replica.Config) (*Engine, error) {
	e := &Engine{machine: new(fsm.Machine), logger: cfg.Logger, paging: make(chan struct{}, maxPaging), ahead: make(chan log.ReadAhead, 1)}
	e.searching = make(chan struct{}, max(runtime.GOMAXPROCS(0)/4, 1))
	cfg.Features = cmp.Or(cfg.Features, fsm.Features)
	e.supported = cfg.Features
	if e.logger == nil {
		e.logger = slog.New(slog.DiscardHandler)
	}
	cfg.Tick, _ = fsm.Tick.Encode(&command.None{}, command.RequestID{}) // It has nothing to refuse.
	cfg, machine := withFaults(cfg, pinning{e.machine, &e.pins})
	var err error
	if e.replica, err = replica.Open(ctx, cfg, machine); err != nil {
		return nil, err
	}
	e.running, e.stop = context.WithCancel(context.Background())
	e.close = sync.OnceValue(func() error {
		e.stop()
		e.timers.Wait()
		return e.replica.Close()
	})
	if e.replica.Leading() {
		_, _ = e.settleFormat(ctx) // If it cannot, the first write does.
	}
	e.timers.Go(e.runClock)
	e.timers.Go(e.runReadAhead)
	e.timers.Go(func() { scheduler.Run(e.running, compactionNode{e}) })
	e.every(upkeepInterval, e.correctClock)
	e.every(upkeepInterval, e.reclaim)
	e.every(upkeepInterval, e.checkFormat)
	e.replica.OnAsk(e.answer)
	e.timers.Go(func() {
		select {
		case <-e.replica.Done():
			e.stop()
		case <-e.running.Done():
		}
	})
	return e, nil
}

// Close ends the requests that are waiting, and stops the node.
func (e *Engine) Close() error { return e.close() }

// Done is closed when the node has stopped, by a failure or by Close.
func (e *Engine) Done() <-chan struct{} { return e.replica.Done() }

// Err returns the failure that stopped the node, or nil.
func (e *Engine) Err() error { return e.replica.Err() }

// every calls fn in the background, at once and then at an interval, until the node stops.
func (e *Engine) every(interval time.Duration, fn func(context.Context)) {
	e.timers.Go(func() {
		for running := true; running; running = e.sleep(interval, nil) {
			fn(e.running)
		}
	})
}

// sleep waits for d or for changed, and reports whether the node is still running.
func (e *Engine) sleep(d time.Duration, changed <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-changed:
	case <-e.running.Done():
	}
	return e.running.Err() == nil
}
