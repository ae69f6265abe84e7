package rpc

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// selector chooses the node for each attempt. It prefers the leader, which saves a hop.
//
// A timeout alone cannot tell a frozen node from a long poll or a large commit. So the
// nodes are probed while the connection is in use. If one does not answer while another
// does, its attempts are cancelled, and their callers retry on the other.
type selector struct {
	lifetime       context.Context
	active         atomic.Int64 // attempts in flight
	used           atomic.Bool  // whether a node was picked since the last probe
	wake           chan struct{}
	firstProbeDone chan struct{} // closed after the first round of probes
	current        atomic.Pointer[node]

	mu  sync.Mutex
	all []*node
}

// node is a backend, with a context that cancels its attempts. A node that is found
// unreachable is cancelled, and replaced by a new value for the same backend.
type node struct {
	index   int
	backend wire.Backend
	ctx     context.Context
	abandon context.CancelFunc
}

// health is the result of a probe. Higher is better.
type health int

const (
	unreachable health = iota
	leaderless         // it has no leader, or it refused the probe
	following
	leading
)

func newSelector(lifetime context.Context, backends []wire.Backend) *selector {
	s := &selector{lifetime: lifetime, wake: make(chan struct{}, 1), firstProbeDone: make(chan struct{})}
	for i, b := range backends {
		s.all = append(s.all, s.newNode(i, b))
	}
	s.current.Store(s.all[0])
	if len(backends) == 1 {
		close(s.firstProbeDone)
	}
	return s
}

func (s *selector) newNode(index int, b wire.Backend) *node {
	n := &node{index: index, backend: b}
	n.ctx, n.abandon = context.WithCancel(s.lifetime)
	return n
}

// pick returns the node to try. The first call waits for a round of probes, so that a
// write is not sent to a node that will never answer.
func (s *selector) pick(ctx context.Context) *node {
	s.used.Store(true)
	select {
	case <-s.firstProbeDone:
	default:
		s.requestProbe()
		select {
		case <-s.firstProbeDone:
		case <-ctx.Done():
		case <-s.lifetime.Done():
		}
	}
	return s.current.Load()
}

// markFailed moves on to the next node if n is still the current one, and asks for a
// probe.
func (s *selector) markFailed(n *node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current.CompareAndSwap(n, s.all[(n.index+1)%len(s.all)]) {
		s.requestProbe()
	}
}

func (s *selector) requestProbe() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// watch probes the nodes whenever the connection is in use, until it is closed.
func (s *selector) watch() {
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	markProbed := sync.OnceFunc(func() { close(s.firstProbeDone) })
	var probes sync.WaitGroup
	defer probes.Wait()
	for {
		select {
		case <-s.lifetime.Done():
			return
		case <-s.wake:
		case <-ticker.C:
			if !s.used.Swap(false) && s.active.Load() == 0 {
				continue
			}
		}
		s.probeAll(&probes)
		markProbed()
	}
}

// probeAll probes every node, and makes the best one current. It returns as soon as it
// finds the leader. A probe that fails after that still abandons its node's attempts.
func (s *selector) probeAll(probes *sync.WaitGroup) {
	s.mu.Lock()
	all := slices.Clone(s.all)
	s.mu.Unlock()

	var inCluster atomic.Bool // whether some node is in touch with a leader
	found := make([]health, len(all))
	answered := make(chan int, len(all))
	for i, n := range all {
		probes.Go(func() {
			if found[i] = probe(n); found[i] >= following {
				inCluster.Store(true)
			} else if found[i] == unreachable && inCluster.Load() {
				s.abandonAttempts(n)
			}
			answered <- i
		})
	}
	best := -1
	for range all {
		i := <-answered
		if best < 0 || found[i] > found[best] {
			best = i
		}
		if found[i] == leading {
			s.choose(i)
			return
		}
	}
	if found[best] > found[s.current.Load().index] {
		s.choose(best)
	}
	for i, n := range all {
		if found[i] == unreachable && found[best] > unreachable {
			s.abandonAttempts(n)
		}
	}
}

func probe(n *node) health {
	ctx, cancel := context.WithTimeout(n.ctx, probeTimeout)
	defer cancel()
	cluster, err := wire.GetCluster.Call(ctx, n.backend, &wire.Empty{})
	switch code := api.CodeOf(err); {
	case err != nil && (code == "" || code == api.ErrUnavailable || code == api.ErrOutcomeUnknown):
		return unreachable
	case err != nil || cluster.Leader == "":
		return leaderless
	case cluster.Leader == cluster.Name:
		return leading
	}
	return following
}

func (s *selector) choose(index int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current.Store(s.all[index])
}

// abandonAttempts cancels the attempts on an unreachable node, and moves on from it.
func (s *selector) abandonAttempts(n *node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all[n.index] != n {
		return
	}
	s.all[n.index] = s.newNode(n.index, n.backend)
	s.current.CompareAndSwap(n, s.all[(n.index+1)%len(s.all)])
	n.abandon()
}
