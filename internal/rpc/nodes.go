package rpc

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// nodes chooses where attempts go. It prefers the leader, which saves a hop.
//
// A timeout alone cannot tell a frozen node from a long poll or a large commit.
// So while attempts are in flight the node is probed, and if it stays silent while
// another answers, they are ended and their callers try that other.
type nodes struct {
	life    context.Context
	active  atomic.Int64 // attempts in flight
	used    atomic.Bool  // whether a node was picked since the last probe
	wake    chan struct{}
	chosen  chan struct{} // closed after the first survey
	current atomic.Pointer[visit]

	mu     sync.Mutex
	visits []*visit
}

// visit is a node for as long as it is trusted. Its attempts end with ctx.
type visit struct {
	index   int
	backend wire.Backend
	ctx     context.Context
	abandon context.CancelFunc
}

// health ranks what a probe found.
type health int

const (
	silent     health = iota
	leaderless        // also a node that would not say
	following
	leading
)

func newNodes(life context.Context, backends []wire.Backend) *nodes {
	n := &nodes{life: life, wake: make(chan struct{}, 1), chosen: make(chan struct{})}
	for i, b := range backends {
		n.visits = append(n.visits, n.newVisit(i, b))
	}
	n.current.Store(n.visits[0])
	if len(backends) == 1 {
		close(n.chosen)
	}
	return n
}

func (n *nodes) newVisit(index int, b wire.Backend) *visit {
	v := &visit{index: index, backend: b}
	v.ctx, v.abandon = context.WithCancel(n.life)
	return v
}

// pick returns the node to try. The first call waits for a survey, so that a
// write is not sent blindly to a node that will never answer.
func (n *nodes) pick(ctx context.Context) *visit {
	n.used.Store(true)
	select {
	case <-n.chosen:
	default:
		n.prompt()
		select {
		case <-n.chosen:
		case <-ctx.Done():
		case <-n.life.Done():
		}
	}
	return n.current.Load()
}

// leave moves on from a node that failed an attempt.
func (n *nodes) leave(v *visit) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.current.CompareAndSwap(v, n.visits[(v.index+1)%len(n.visits)]) {
		n.prompt()
	}
}

func (n *nodes) prompt() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

// watch surveys the nodes while the connection is in use, until it is closed.
func (n *nodes) watch() {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	surveyed := sync.OnceFunc(func() { close(n.chosen) })
	var probes sync.WaitGroup
	defer probes.Wait()
	for {
		select {
		case <-n.life.Done():
			return
		case <-n.wake:
		case <-ticker.C:
			if !n.used.Swap(false) && n.active.Load() == 0 {
				continue
			}
		}
		n.survey(&probes)
		surveyed()
	}
}

// survey probes every node. It returns once it has found the leader or heard all
// it will; a node that turns out silent after that is still abandoned.
func (n *nodes) survey(probes *sync.WaitGroup) {
	n.mu.Lock()
	visits := append([]*visit(nil), n.visits...)
	n.mu.Unlock()

	var inCluster atomic.Bool // whether some node is in touch with a leader
	found := make([]health, len(visits))
	answered := make(chan int, len(visits))
	for i, v := range visits {
		probes.Go(func() {
			if found[i] = probe(v); found[i] >= following {
				inCluster.Store(true)
			} else if found[i] == silent && inCluster.Load() {
				n.distrust(v)
			}
			answered <- i
		})
	}
	best := -1
	for range visits {
		i := <-answered
		if best < 0 || found[i] > found[best] {
			best = i
		}
		if found[i] == leading {
			n.choose(i)
			return
		}
	}
	if found[best] > found[n.current.Load().index] {
		n.choose(best)
	}
	for i, v := range visits {
		if found[i] == silent && found[best] > silent {
			n.distrust(v)
		}
	}
}

func probe(v *visit) health {
	ctx, cancel := context.WithTimeout(v.ctx, probeTimeout)
	defer cancel()
	cluster, err := wire.GetCluster.Call(ctx, v.backend, &wire.Empty{})
	switch code := api.CodeOf(err); {
	case err != nil && (code == "" || code == api.ErrUnavailable || code == api.ErrOutcomeUnknown):
		return silent
	case err != nil || cluster.Leader == "":
		return leaderless
	case cluster.Leader == cluster.Name:
		return leading
	}
	return following
}

func (n *nodes) choose(index int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.current.Store(n.visits[index])
}

// distrust ends the attempts on a silent node.
func (n *nodes) distrust(v *visit) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.visits[v.index] != v {
		return
	}
	n.visits[v.index] = n.newVisit(v.index, v.backend)
	n.current.CompareAndSwap(v, n.visits[(v.index+1)%len(n.visits)])
	v.abandon()
}
