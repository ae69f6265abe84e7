package engine

import (
	"time"

	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/store"
)

// loggedPoll is the state of an open poll in format 1, where each renewal is a command.
type loggedPoll struct{ renewed time.Time }

// renewInFormat1 applies the poll's command. After the first time, the command is a renewal.
func (p *openPoll) renewInFormat1() error {
	p.logged.renewed = time.Now()
	polled, err := writeAndWait(p.call, fsm.Poll, &p.req)
	if err == nil {
		p.req.Renews = polled.Poll
	}
	return err
}

// renewIn returns how long an open poll may wait before it renews: a third of the time
// that its instance may stay silent. While heartbeats renew the lease, the poll does so
// only when one is overdue, which halves an idle consumer's writes.
func renewIn(in *consumers.Instance, maxInterval time.Duration, now store.Elapsed, sinceRenewal time.Duration) time.Duration {
	left := in.TTL/3 - sinceRenewal
	if hasHeartbeats := in.Expires.Add(maxInterval) > in.PollBy.Add(in.TTL); hasHeartbeats {
		left = max(left, time.Duration(in.Expires-now)-in.TTL/2)
	}
	return min(left, maxInterval/3-sinceRenewal)
}
