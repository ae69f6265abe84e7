package rpc

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
)

// keeper combines the renewals of a connection's instances.
//
// Time is divided into rounds of one renewal interval. The instances that ask within
// keepAliveLinger share a request, and all are answered when the round ends, so the next round
// has one request for all. A request stays open a little longer than its round. The cluster
// therefore always holds one, and sees it close if this process dies.
type keeper struct {
	start time.Time

	mu sync.Mutex
	// filling has the request that instances can still join, by interval.
	filling map[time.Duration]*keepAliveBatch
}

type keepAliveBatch struct {
	instances []wire.KeptInstance
	// failed says that an attempt has failed, so the instances may not have been renewed.
	failed atomic.Bool
	// answer sets changed and err, and closes done. Only its first call counts.
	once    sync.Once
	done    chan struct{}
	changed map[int]bool
	err     error
}

func (b *keepAliveBatch) answer(changed []int, err error) {
	b.once.Do(func() {
		b.changed, b.err = map[int]bool{}, err
		for _, i := range changed {
			b.changed[i] = true
		}
		close(b.done)
	})
}

// KeepAlive tries to renew an instance, and returns within interval, when it is to be called
// again. It reports whether a heartbeat is due: the instance's stamp has changed, it is no longer
// a member, or the request may not have arrived, as when a gateway blocks its path.
//
// An error means that the request was refused, perhaps for another instance's sake, or by a
// cluster in format 1.
func (c *Conn) KeepAlive(ctx context.Context, in wire.KeptInstance, interval time.Duration) (heartbeatDue bool, err error) {
	k := &c.keeper
	k.mu.Lock()
	b := k.filling[interval]
	if b == nil || len(b.instances) == wire.MaxKeptInstances {
		b = &keepAliveBatch{done: make(chan struct{})}
		k.filling[interval] = b
		if !c.spawn(func() { c.sendKeepAlive(b, interval) }) {
			b.answer(nil, c.Err())
		}
	}
	index := len(b.instances)
	b.instances = append(b.instances, in)
	k.mu.Unlock()

	select {
	case <-b.done:
		return b.changed[index] || b.failed.Load(), b.err
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// sendKeepAlive retries a request until its round ends.
func (c *Conn) sendKeepAlive(b *keepAliveBatch, interval time.Duration) {
	k := &c.keeper
	Sleep(c.lifetime, keepAliveLinger)
	k.mu.Lock()
	if k.filling[interval] == b {
		delete(k.filling, interval)
	}
	k.mu.Unlock()

	end := time.Now().Add(interval - time.Since(k.start)%interval)
	defer time.AfterFunc(time.Until(end), func() { b.answer(nil, nil) }).Stop()
	for attempt := 0; c.Err() == nil && (attempt == 0 || time.Now().Before(end)); attempt++ {
		n := c.nodes.pick(c.lifetime)
		req := &wire.KeepAliveRequest{Instances: b.instances, Wait: min(max(time.Until(end), 0)+interval/8, api.MaxWait)}
		out, err := c.attemptKeepAlive(n, req)
		switch code := api.CodeOf(err); {
		case err == nil:
			b.answer(out.(*wire.KeepAliveReply).Changed, nil)
			return
		case code != "" && !IsRetryable(err):
			b.answer(nil, err)
			return
		case code != api.ErrOverloaded:
			c.nodes.markFailed(n)
		}
		b.failed.Store(true)
		Sleep(c.lifetime, Jitter(firstRetryPause, maxKeepAlivePause, attempt))
	}
	b.answer(nil, c.Err())
}

// attemptKeepAlive gives up on a node that the probes find unreachable, but leaves the request
// open. The node may only be slow, and would take a closed connection for the instances' death.
func (c *Conn) attemptKeepAlive(n *node, req *wire.KeepAliveRequest) (any, error) {
	var out any
	var err error
	done := make(chan struct{})
	c.work.Go(func() {
		defer close(done)
		out, err = c.attempt(c.lifetime, &node{backend: n.backend, ctx: c.lifetime}, wire.Request{Op: wire.KeepAlive.Op, In: req})
	})
	select {
	case <-done:
		return out, err
	case <-n.ctx.Done():
		return nil, n.ctx.Err()
	}
}
