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

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/peer"
	"github.com/logd/logd/internal/cluster/transport"
	"github.com/logd/logd/internal/store"
)

// Replica is one node's part in a cluster. It is safe for concurrent use.
type Replica struct {
	cfg Config
	id  string
	run string // New at each start.

	storage   *storage
	applier   applier
	network   *peer.Network
	transport *transport.Transport
	raft      *raft.Raft

	reign        atomic.Pointer[reign]
	queue        queue
	syncRounds   rounds
	leaderRounds rounds
	snapshots    snapshots
	membership   membership
	copies       copies
	disk         disk
	answer       atomic.Pointer[func(context.Context, []byte) ([]byte, error)]

	// ctx ends when the node stops, with the reason as its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// halted is closed once Raft and every goroutine have ended after that.
	halted chan struct{}
	close  func() error

	spawnMu sync.Mutex // Orders wg.Go before the end of ctx.
	wg      sync.WaitGroup
}

var errClosed = errors.New("the node was closed")

// Open starts a node. If it is its cluster's only voter, it leads and has
// applied its whole log when Open returns. ctx bounds only that wait.
//
// The Replica takes over machine, and closes it even if Open fails.
func Open(ctx context.Context, cfg Config, machine Machine) (*Replica, error) {
	r := &Replica{cfg: cfg, run: rand.Text(), halted: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	r.close = sync.OnceValue(r.shutDown)
	r.applier.machine = machine
	r.queue.wake = make(chan struct{}, 1)
	r.membership.changing = make(chan struct{}, 1)
	r.syncRounds = rounds{r: r, run: r.fetchReadIndex}
	r.leaderRounds = rounds{r: r, run: r.confirmReadIndex}
	r.beginReign("")

	if err := r.start(); err != nil {
		r.cancel(errClosed)
		if r.transport != nil {
			r.transport.Stop()
		}
		if r.cfg.PeerListener != nil {
			_ = r.cfg.PeerListener.Close()
		}
		r.applier.close()
		if r.storage != nil {
			err = errors.Join(err, r.storage.closeWithin(r.storage.close))
		}
		return nil, err
	}
	if err := r.leadAlone(ctx); err != nil || r.Err() != nil {
		return nil, errors.Join(cmp.Or(r.Err(), err), r.Close())
	}
	r.spawn(r.tendMembership)
	r.spawn(r.tendPurges)
	r.spawn(r.tendCopies)
	r.spawn(r.catchUpCopy)
	return r, nil
}

func (r *Replica) start() (err error) {
	if err := r.cfg.complete(); err != nil {
		return err
	}
	if r.storage, err = lockStorage(r.cfg, r.stop); err != nil {
		return err
	}
	r.cfg.fitDisk(r.diskSize())
	r.storage.storeOptions.KeepFreeBytes = max(r.cfg.ReserveBytes/3, 0)
	if err := r.cfg.listen(); err != nil {
		return err
	}
	if r.storage.identity().Node == "" {
		if err := r.storage.create(r.cfg.Name, r.cfg.Now()); err != nil {
			return err
		}
	}
	db, err := r.storage.open()
	if err != nil {
		return err
	}
	if err := r.applier.load(db); err != nil {
		return err
	}
	if err := r.storage.update(func(id *identity) { id.Name = cmp.Or(r.cfg.Name, id.Name) }); err != nil {
		return err
	}
	if err := r.storage.noticeCopy(); err != nil {
		return err
	}
	r.copies.note(r.storage.logs.State().Acknowledged)
	r.id = r.storage.identity().Node
	r.checkDisk()

	r.network, err = peer.New(peer.Config{
		Listener: r.cfg.PeerListener, TLS: r.cfg.PeerTLS, Logger: r.cfg.Logger,
		Self: r.self, Adopt: r.adopt, Handle: r.handle,
		ListedAddress: func(id string) string { return r.target(id).Address },
		OnCopyDetected: func(err error) {
			r.stop(fmt.Errorf("%w. Never start a copy of a data directory: empty %s, and give this node a name of its own", err, r.storage.path))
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
	r.spawn(r.pack)
	r.spawn(r.watch)
	r.spawn(r.tendLog)
	go r.halt()
	return nil
}

// spawn runs f on a goroutine that halt waits for, unless the node has stopped.
func (r *Replica) spawn(f func()) bool {
	r.spawnMu.Lock()
	defer r.spawnMu.Unlock()
	if r.ctx.Err() != nil {
		return false
	}
	r.wg.Go(f)
	return true
}

// every calls f at each interval, until the node stops.
func (r *Replica) every(interval time.Duration, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for r.ctx.Err() == nil {
		f()
		select {
		case <-ticker.C:
		case <-r.ctx.Done():
		}
	}
}

// stop latches the reason for which the node stops. It does not block.
func (r *Replica) stop(reason error) {
	r.spawnMu.Lock()
	first := r.ctx.Err() == nil
	r.cancel(reason)
	r.spawnMu.Unlock()
	if first && !errors.Is(reason, errClosed) {
		r.cfg.Logger.Error("this node has stopped", "error", reason)
	}
}

// halt takes a stopped node out of its cluster. Connections go first: Raft's
// shutdown waits for calls, and a stuck Raft would go on sending heartbeats.
func (r *Replica) halt() {
	defer close(r.halted)
	<-r.ctx.Done()
	r.network.Close()
	r.transport.Stop()
	r.storage.logs.Stop()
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

// Close hands leadership over if it can, stops the node and flushes its store.
// When it returns nil the machine and every store are closed, and nothing touches the
// directory any more. If something is stuck, such as the disk or a reader of the machine,
// it returns an error after closeTimeout, and the directory stays locked until that ends.
func (r *Replica) Close() error { return r.close() }

func (r *Replica) shutDown() error {
	if r.Leading() {
		r.queue.pause() // For good: Raft never answers what is in flight when it stops.
		if err := r.handOver(r.ctx, nil); err != nil {
			r.cfg.Logger.Debug("stopping without a successor", "error", err)
		}
	}
	r.stop(errClosed)
	return r.storage.closeWithin(func() error {
		<-r.halted
		if r.Err() == nil {
			ctx, cancel := context.WithTimeout(context.Background(), closeTimeout/2)
			defer cancel()
			if err := r.applier.withStore(func(db *store.DB) error { return db.Persist(ctx) }); err != nil {
				r.cfg.Logger.Warn("stopping without a flush; the next start replays the Raft log instead", "error", err)
			}
		}
		r.applier.close()
		return r.storage.close()
	})
}
