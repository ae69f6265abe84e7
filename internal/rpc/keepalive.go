package rpc

import (
	"context"
	"sync"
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
// again. It reports whether the instance's stamp has changed, or it is no longer a member.
//
// It does not report that the cluster cannot be reached. An error means that the request was
// refused, perhaps for another instance's sake, or by a cluster in format 1.
func (c *Conn) KeepAlive(ctx context.Context, in wire.KeptInstance, interval time.Duration) (changed bool, err error) {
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
		return b.changed[index], b.err
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// sendKeepAlive retries a request until its round ends. It never cancels an attempt, because the
// cluster would take that for the death of the instances.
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
		out, err := c.attempt(c.lifetime, n, wire.Request{Op: wire.KeepAlive.Op, In: req})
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
		Sleep(c.lifetime, Jitter(firstRetryPause, maxKeepAlivePause, attempt))
	}
	b.answer(nil, c.Err())
}
