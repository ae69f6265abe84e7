package engine

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/logd/logd/compaction/scheduler"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/server/cold"
	"github.com/logd/logd/internal/server/liveness"
	"github.com/logd/logd/log"
)

// Engine is one node. It implements wire.Backend.
type Engine struct {
	replica *replica.Replica
	machine *fsm.Machine
	logger  *slog.Logger

	// archive has no bucket if this node does not archive. shipper is that of the last term that it led.
	archive archive.Config
	shipper atomic.Pointer[archive.Shipper]
	opened  time.Time
	// cold holds segments of the records that have moved to the archive.
	cold *cold.Cache

	// supported is the latest format that this node knows. upToDate is set once the
	// cluster uses it.
	supported int
	upToDate  atomic.Bool

	// running is cancelled when the node begins to stop.
	running    context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
	close      func() error
	// spawning is held while a request adds to background, and while the node begins to close.
	spawning sync.Mutex

	// waiting counts the long polls that are open, and backups those being sent.
	waiting, backups atomic.Int64
	access           accessState
	pins             pins
	brokers          brokerCache
	purges           purges
	// liveness is the table of the last term that this node led. scanDue asks for a scan of it.
	liveness atomic.Pointer[liveness.Table]
	scanDue  chan struct{}
	polls    openPolls
	// pageSlots is a semaphore for the pages that are being built.
	pageSlots chan struct{}
	// searchSlots is a semaphore for long searches for a condition, which may take a
	// quarter of the cores. awaitingSearch counts the commits that wait for it.
	searchSlots    chan struct{}
	awaitingSearch atomic.Int64
	// writerSteps is a semaphore for the removal steps that writers propose, weighted by scale.
	writerSteps *semaphore.Weighted
	// readAheads holds the next range to read ahead.
	readAheads chan log.ReadAhead
	// commands holds the buffers in which commands are encoded.
	commands encoded.BufferPool
}

// Open starts a node. Ctx bounds only the start.
func Open(ctx context.Context, cfg replica.Config) (*Engine, error) {
	return OpenArchiving(ctx, cfg, archive.Config{})
}

// OpenArchiving is Open for a node that may have an archive.
func OpenArchiving(ctx context.Context, cfg replica.Config, to archive.Config) (*Engine, error) {
	e := &Engine{machine: new(fsm.Machine), logger: cfg.Logger, pageSlots: make(chan struct{}, maxPageSlots), readAheads: make(chan log.ReadAhead, 1)}
	e.writerSteps = semaphore.NewWeighted(maxWriterScale)
	e.searchSlots = make(chan struct{}, max(runtime.GOMAXPROCS(0)/4, 1))
	e.scanDue, e.polls = make(chan struct{}, 1), openPolls{sooner: make(chan struct{}, 1), byMember: map[command.Member]*heldPoll{}}
	cfg.Features = cmp.Or(cfg.Features, fsm.Features)
	e.supported, cfg.AdoptedFeatures = cfg.Features, e.features
	if e.logger == nil {
		e.logger = slog.New(slog.DiscardHandler)
	}
	if e.archive, e.opened = to, time.Now(); to.Bucket != nil {
		e.archive.Keep = cmp.Or(to.Keep, archive.DefaultKeep)
		cfg.Archived = e.archivedThrough
	}
	e.cold = e.newColdCache()
	cfg.Tick, _ = fsm.Tick.Encode(&command.None{}, command.RequestID{}) // An empty argument cannot fail.
	cfg, machine := withFaults(cfg, pinningMachine{e.machine, &e.pins})
	var err error
	if e.replica, err = replica.Open(ctx, cfg, machine); err != nil {
		return nil, err
	}
	e.running, e.stop = context.WithCancel(context.Background())
	e.close = sync.OnceValue(func() error {
		e.shipBeforeClosing()
		e.spawning.Lock()
		e.stop()
		e.spawning.Unlock()
		e.background.Wait()
		return e.replica.Close()
	})
	if e.replica.Leading() {
		_, _ = e.ensureFormat(ctx) // If this fails, the first write tries again.
	}
	e.background.Go(e.runClock)
	e.background.Go(e.runSchedules)
	e.background.Go(e.runLiveness)
	e.background.Go(e.runPollRenewals)
	e.background.Go(e.runReadAhead)
	e.background.Go(func() { scheduler.Run(e.running, compactionNode{e}) })
	e.every(upkeepInterval, e.correctClock)
	e.every(upkeepInterval, e.reclaim)
	e.every(upkeepInterval, e.finishErasures)
	e.every(upkeepInterval, e.checkFormat)
	e.every(kafkaExpiryInterval, e.expireKafkaGroups)
	if to.Bucket != nil {
		e.background.Go(e.runArchive)
		e.background.Go(e.runCold)
	} else {
		e.background.Go(e.warnOfMissingArchive)
	}
	e.replica.OnAsk(e.answer)
	e.replica.OnAskLeader(e.answerAsLeader)
	e.background.Go(func() {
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

// spawn runs a request's work in the background, unless the node is stopping.
func (e *Engine) spawn(work func()) bool {
	e.spawning.Lock()
	defer e.spawning.Unlock()
	if e.running.Err() != nil {
		return false
	}
	e.background.Go(work)
	return true
}

// every calls fn in the background, at once and then at an interval, until the node stops.
func (e *Engine) every(interval time.Duration, fn func(context.Context)) {
	e.background.Go(func() {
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
