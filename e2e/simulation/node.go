package main

import (
	"context"
	"log"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logd/logd/e2e/simulation/simdisk"
	"github.com/logd/logd/e2e/simulation/simnet"
	"github.com/logd/logd/httpapi"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/auth"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/store"
)

const (
	httpPort, peerPort = "7400", "7401"
	// The sizes are small, so that a short run rolls segments, flushes and compacts.
	memTableBytes = 1 << 20
	minFreeBytes  = 2 << 20
	reserveBytes  = 512 << 10
	restartDelay  = 100 * time.Millisecond
)

var _ datadir.FS = (*simdisk.Disk)(nil)

// node is a machine, with a service manager that restarts logd unless a fault holds it down.
type node struct {
	run  *run
	name string
	// clockOffset is how far its wall clock is off.
	clockOffset atomic.Int64

	mu      sync.Mutex
	disk    *simdisk.Disk
	process *process // The latest, or nil.
	holds   int
	// fills counts the faults that keep its disk full.
	fills int
	traps []*trap
}

// trap lets a fault act at a disk operation, or at a named step. Either function may be nil.
type trap struct {
	onDisk func(p *process, op simdisk.Op, path string) error
	onStep func(p *process, step string)
}

// process is one run of logd. Goroutines cannot be killed, so a dead process winds down in private:
// it has no network and no bucket, and its node has gone on with a copy of its disk.
type process struct {
	node    *node
	network *simnet.Process
	disk    *simdisk.Disk
	engine  atomic.Pointer[engine.Engine]
	// alive ends at its death, and running when it is asked to stop.
	alive, running context.Context
	die, terminate context.CancelFunc
	// excused says that a fault has given it a reason to stop.
	excused atomic.Bool
}

func newNode(r *run, name string) *node {
	return &node{run: r, name: name, disk: simdisk.New(r.plan.diskBytes())}
}

func (n *node) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *node) supervise() {
	for ; ; time.Sleep(restartDelay) {
		var p *process
		n.locked(func() {
			if n.holds == 0 {
				p = n.newProcess()
			}
		})
		if p != nil {
			go p.serve()
			<-p.alive.Done()
		}
	}
}

// newProcess needs the node's lock.
func (n *node) newProcess() *process {
	p := &process{node: n, network: n.run.network.Start(n.name), disk: n.disk}
	p.alive, p.die = context.WithCancel(context.Background())
	p.running, p.terminate = context.WithCancel(p.alive)
	p.excused.Store(n.fills > 0)
	p.disk.SetHook(p.beforeDiskOp)
	n.process = p
	return p
}

// hold keeps the node from starting, until release is called.
func (n *node) hold() (release func()) {
	n.locked(func() { n.holds++ })
	return func() { n.locked(func() { n.holds-- }) }
}

// setTrap applies to this process and to later ones, until remove is called.
func (n *node) setTrap(t *trap) (remove func()) {
	n.locked(func() { n.traps = append(slices.Clip(n.traps), t) })
	return func() {
		n.locked(func() { n.traps = slices.DeleteFunc(slices.Clone(n.traps), func(o *trap) bool { return o == t }) })
	}
}

func (p *process) traps() (traps []*trap) {
	p.node.locked(func() {
		if p.alive.Err() == nil {
			traps = p.node.traps
		}
	})
	return traps
}

func (p *process) beforeDiskOp(op simdisk.Op, path string) error {
	if least := p.node.run.plan.SyncTime; op == simdisk.Sync && p.alive.Err() == nil {
		time.Sleep(least + rand.N(least))
	}
	for _, t := range p.traps() {
		if t.onDisk != nil {
			if err := t.onDisk(p, op, path); err != nil {
				p.excused.Store(true)
				return err
			}
		}
	}
	return nil
}

// live returns the running process, or nil.
func (n *node) live() (p *process) {
	n.locked(func() {
		if n.process != nil && n.process.alive.Err() == nil {
			p = n.process
		}
	})
	return p
}

// end ends p unless it is nil or dead, and gives the node the disk that next returns. It needs the
// node's lock.
func (n *node) end(p *process, powerLoss bool, next func() *simdisk.Disk) {
	if p != nil && p.alive.Err() == nil {
		p.network.End(powerLoss)
		p.die()
	}
	n.disk = next()
}

// kill ends the process. The kernel keeps its unsynced writes.
func (p *process) kill() {
	p.node.locked(func() {
		if p.alive.Err() == nil {
			p.node.end(p, false, p.disk.AfterKill)
		}
	})
}

// losePower keeps a random part of the unsynced writes, even those of an earlier process.
func (n *node) losePower(random *rand.Rand) {
	keep := pick(random, 0, 0.3, 0.6, 0.9)
	n.locked(func() { n.end(n.process, true, func() *simdisk.Disk { return n.disk.AfterPowerLoss(random, keep) }) })
}

// loseDisk ends the process, and gives the node an empty disk.
func (n *node) loseDisk() {
	n.locked(func() { n.end(n.process, true, func() *simdisk.Disk { return simdisk.New(n.run.plan.diskBytes()) }) })
}

func (p *process) config() replica.Config {
	n := p.node
	return replica.Config{
		Dir: "/data", Name: n.name, Logger: slog.New(whileAlive{n.run.logger.With("node", n.name).Handler(), p.alive}),
		Store:         store.Options{FS: p.disk, MemTableBytes: memTableBytes, CacheBytes: 4 * memTableBytes},
		SnapshotBytes: n.run.plan.SnapshotBytes, MinFreeBytes: minFreeBytes, ReserveBytes: reserveBytes,
		Now: func() time.Time { return time.Now().Add(time.Duration(n.clockOffset.Load())) },
		OnStep: func(step string) {
			for _, t := range p.traps() {
				if t.onStep != nil {
					t.onStep(p, step)
				}
			}
		},
	}
}

// serve does what "logd serve" does.
func (p *process) serve() {
	defer p.kill()
	r, cfg := p.node.run, p.config()
	cfg.PeerListener, cfg.PeerDial = p.network.Listen(peerPort), simnet.Dialer{From: p.network}.DialContext
	for _, n := range r.nodes {
		cfg.Peers = append(cfg.Peers, n.name+":"+peerPort)
	}
	var to archive.Config
	if r.plan.Archive {
		to = archive.Config{Bucket: r.bucketWhile(p.alive), URL: "s3://simulation"}
	}
	e, err := engine.OpenArchiving(p.running, cfg, to)
	if err != nil {
		p.stopped(err)
		return
	}
	p.engine.Store(e)
	e.KeepAccess(p.running, false)
	guard := auth.New(e, e, nil)
	server := &http.Server{
		Handler:  httpapi.New(guard, httpapi.Config{Logger: cfg.Logger, Authenticate: guard.Authenticate, Open: guard.Open, AllowedHosts: []string{"*"}}),
		ErrorLog: log.New(panicReporter{r}, "", 0),
	}
	go func() { _ = server.Serve(p.network.Listen(httpPort)) }() // It ends with the process.
	select {
	case <-p.running.Done():
	case <-e.Done():
		p.stopped(e.Err())
	}
	if err := e.Close(); err != nil && p.alive.Err() == nil {
		r.note("%s could not close: %v", p.node.name, err)
		if e.Err() != nil {
			r.lastSlowExit.Store(int64(now()))
		}
	}
}

// stopped fails the run if the process has given up without a fault that explains it.
func (p *process) stopped(reason error) {
	if p.running.Err() != nil {
		return
	}
	p.node.run.note("%s stops: %v", p.node.name, reason)
	if !p.excused.Load() {
		p.node.run.report("node-stopped", "%s at %s, with no fault of its disk: %v", p.node.name, seconds(now()), reason)
	}
}

// leads reports whether the node takes itself for the leader.
func (n *node) leads() bool {
	p := n.live()
	if p == nil || p.engine.Load() == nil {
		return false
	}
	cluster, err := wire.GetCluster.Call(p.alive, p.engine.Load(), &wire.Empty{})
	return err == nil && cluster.Leader == n.name
}

// whileAlive drops what a dead process logs.
type whileAlive struct {
	slog.Handler
	alive context.Context
}

func (h whileAlive) Enabled(ctx context.Context, level slog.Level) bool {
	return h.alive.Err() == nil && h.Handler.Enabled(ctx, level)
}

func (h whileAlive) WithAttrs(attrs []slog.Attr) slog.Handler {
	return whileAlive{h.Handler.WithAttrs(attrs), h.alive}
}

// panicReporter fails the run on whatever net/http logs, which here can only be a handler's fault.
type panicReporter struct{ run *run }

func (w panicReporter) Write(text []byte) (int, error) {
	w.run.report("crash", "%s", text)
	return len(text), nil
}
