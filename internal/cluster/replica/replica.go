package replica

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/peer"
	"github.com/logd/logd/internal/cluster/transport"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/sys/wait"
)

// Replica is one node's part in a cluster. It is safe for concurrent use.
type Replica struct {
	cfg   Config
	id    string
	runID string // Random for each start.

	dir       *datadir.Dir
	applier   applier
	network   *peer.Network
	transport *transport.Transport
	raft      *raft.Raft

	leaderView        atomic.Pointer[leaderView]
	queue             queue
	readIndexRequests readBatcher
	leadershipChecks  readBatcher
	snapshots         snapshots
	reconfig          reconfigState
	rollbackGuard     rollbackGuard
	disk              disk
	leaderAnswer      atomic.Pointer[func(context.Context, []byte) ([]byte, error)]
	answer            atomic.Pointer[func(context.Context, []byte) ([]byte, error)]

	// ctx ends when the node stops, with the reason as its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// raftStopped is closed once Raft and every spawned goroutine have ended after that.
	raftStopped chan struct{}
	close       func() error

	spawnMu sync.Mutex // Orders wg.Go before the end of ctx.
	wg      sync.WaitGroup
}

var errClosed = errors.New("the node was closed")

// Open starts a node. If it is its cluster's only voter, it leads and has
// applied its whole log when Open returns. ctx bounds only that wait.
//
// The Replica takes over machine, and closes it even if Open fails.
func Open(ctx context.Context, cfg Config, machine Machine) (*Replica, error) {
	r := &Replica{cfg: cfg, runID: rand.Text(), raftStopped: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	r.close = sync.OnceValue(r.shutDown)
	r.applier.machine = machine
	r.queue.wake = make(chan struct{}, 1)
	r.reconfig.changing = semaphore.NewWeighted(1)
	r.readIndexRequests = readBatcher{r: r, run: r.fetchReadIndex}
	r.leadershipChecks = readBatcher{r: r, run: r.confirmReadIndex}
	r.setLeader("")

	if err := r.start(); err != nil {
		r.cancel(errClosed)
		if r.transport != nil {
			r.transport.Stop()
		}
		if r.cfg.PeerListener != nil {
			_ = r.cfg.PeerListener.Close()
		}
		r.applier.close()
		if r.dir != nil {
			err = errors.Join(err, r.dir.Close(func() error { return nil }))
		}
		return nil, err
	}
	if err := r.leadIfOnlyVoter(ctx); err != nil || r.Err() != nil {
		return nil, errors.Join(cmp.Or(r.Err(), err), r.Close())
	}
	r.spawn(r.maintainMembership)
	r.spawn(r.runPurges)
	r.spawn(r.upgradeDirectory)
	r.spawn(r.trackAcknowledgements)
	r.spawn(r.clearCopiedFlag)
	return r, nil
}

func (r *Replica) start() (err error) {
	if err := r.cfg.complete(); err != nil {
		return err
	}
	if r.dir, err = datadir.Lock(r.cfg.dirOptions(r.Fail)); err != nil {
		return err
	}
	_, diskBytes, _ := store.DiskSpace(r.cfg.Store.FS, r.dir.Path)
	r.cfg.applyDiskDefaults(diskBytes)
	r.dir.StoreOptions.KeepFreeBytes = max(r.cfg.ReserveBytes/3, 0)
	if err := r.cfg.listen(); err != nil {
		return err
	}
	if r.dir.Identity().Node == "" {
		if err := r.dir.Create(r.cfg.Name, r.cfg.Now()); err != nil {
			return err
		}
	}
	db, err := r.dir.Open()
	if err != nil {
		return err
	}
	if err := r.applier.load(db); err != nil {
		return err
	}
	if err := r.dir.UpdateIdentity(func(id *datadir.Identity) { id.Name = cmp.Or(r.cfg.Name, id.Name) }); err != nil {
		return err
	}
	if err := r.dir.DetectCopy(); err != nil {
		return err
	}
	r.rollbackGuard.merge(r.dir.Log.State().Acknowledged)
	r.id = r.dir.Identity().Node
	r.checkDisk()

	r.network, err = peer.New(peer.Config{
		Listener: r.cfg.PeerListener, Dial: r.cfg.PeerDial, TLS: r.cfg.PeerTLS, Logger: r.cfg.Logger,
		Self: r.self, Adopt: r.adopt, Handle: r.handle,
		ListedAddress: func(id string) string { return r.target(id).Address },
		OnCopyDetected: func(err error) {
			r.Fail(fmt.Errorf("%w. Never start a copy of a data directory: empty %s, and give this node a name of its own", err, r.dir.Path))
		},
		HandleStream: func(ctx context.Context, s *peer.Stream) { r.transport.HandleStream(ctx, s) },
	})
	if err != nil {
		return err
	}
	r.transport = transport.New(r.id, r.network, transportNode{r})
	if err := r.startRaft(); err != nil {
		return err
	}
	r.network.Serve()
	r.spawn(r.batchProposals)
	r.spawn(r.runHealthChecks)
	r.spawn(r.maintainLog)
	go r.shutDownRaft()
	return nil
}

// spawn runs f on a goroutine that shutDownRaft waits for. It returns false, and does not
// run f, if the node has stopped.
func (r *Replica) spawn(f func()) bool {
	r.spawnMu.Lock()
	defer r.spawnMu.Unlock()
	if r.ctx.Err() != nil {
		return false
	}
	r.wg.Go(f)
	return true
}

// repeat calls f now and then at each interval, until the node stops.
func (r *Replica) repeat(interval time.Duration, f func()) {
	for r.ctx.Err() == nil {
		f()
		_ = wait.For(r.ctx, wait.UntilTick(interval))
	}
}

// Fail stops the node, without blocking. The first reason becomes its [Replica.Err].
func (r *Replica) Fail(reason error) {
	r.spawnMu.Lock()
	first := r.ctx.Err() == nil
	r.cancel(reason)
	r.spawnMu.Unlock()
	if first && !errors.Is(reason, errClosed) {
		r.cfg.Logger.Error("this node has stopped", "error", reason)
	}
}

// shutDownRaft waits until the node stops, and then ends Raft and all goroutines. It
// closes the connections first: Raft's shutdown waits for calls in progress, and a stuck
// Raft would keep sending heartbeats.
func (r *Replica) shutDownRaft() {
	defer close(r.raftStopped)
	<-r.ctx.Done()
	r.network.Close()
	r.transport.Stop()
	r.dir.Log.Stop()
	_ = r.raft.Shutdown().Error()
	r.network.Wait()
	r.wg.Wait()
}

// Done is closed when the node stops, by a failure or by Close.
func (r *Replica) Done() <-chan struct{} { return r.ctx.Done() }

// Err returns the failure that stopped the node, or nil.
func (r *Replica) Err() error {
	if err := context.Cause(r.ctx); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

func (r *Replica) errStopped() error {
	return api.ErrUnavailable.Errorf("node %s has stopped: %v", r.self().Name, context.Cause(r.ctx))
}

// Close transfers leadership if it can, stops the node and flushes its store. When it
// returns nil, the machine and every store are closed, and nothing touches the directory
// any more. If something is stuck, such as the disk or a reader of the machine, it returns
// an error after [datadir.CloseTimeout], and the directory stays locked until that ends.
func (r *Replica) Close() error { return r.close() }

func (r *Replica) shutDown() error {
	if r.Leading() {
		r.queue.pause() // Never resumed: Raft does not answer the entries in flight when it stops.
		if err := r.transferLeadership(r.ctx, ""); err != nil {
			r.cfg.Logger.Debug("stopping without a successor", "error", err)
		}
	}
	r.Fail(errClosed)
	return r.dir.Close(func() error {
		<-r.raftStopped
		if r.Err() == nil {
			ctx, cancel := context.WithTimeout(context.Background(), datadir.CloseTimeout/2)
			defer cancel()
			if err := r.applier.withStore(func(db *store.DB) error { return db.Persist(ctx) }); err != nil {
				r.cfg.Logger.Warn("stopping without a flush; the next start replays the Raft log instead", "error", err)
			}
		}
		r.applier.close()
		return nil
	})
}
