package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
)

// errNotYet is returned by an attempt that has no answer yet, and wants to be called
// again.
var errNotYet = errors.New("not yet")

// longPoll says when a request that is held open is tried again: when one of subjects
// changes, and at the deadline.
type longPoll struct {
	subjects []fsm.Subject
	deadline time.Time
	// every, if set, also tries again at this interval.
	every time.Duration
	// due, if set, points to the time of the next attempt. Each attempt updates it.
	due *time.Time
	// wake and leaderChanged, if set, also cause an attempt. Once leaderChanged is closed, the
	// attempt must answer.
	wake, leaderChanged <-chan struct{}
}

// await calls try until it returns something other than errNotYet. At the deadline it
// calls try with last set, and try must then answer.
func await[Out any](c *call, p longPoll, try func(last bool) (*Out, error)) (*Out, error) {
	if !time.Now().Before(p.deadline) {
		return try(true)
	}
	changed, stop := c.machine.Watch(p.subjects...)
	defer stop()
	out, err := try(false)
	if !errors.Is(err, errNotYet) {
		return out, err
	}

	defer c.waiting.Add(-1)
	if c.waiting.Add(1) > maxWaiting {
		return nil, api.ErrOverloaded.Errorf("this node holds %d requests open already; try again, or use another node", maxWaiting)
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for errors.Is(err, errNotYet) {
		left := time.Until(p.deadline)
		if p.due != nil {
			left = min(left, time.Until(*p.due))
		}
		timer.Reset(min(left, cmp.Or(p.every, left)))
		select {
		case <-changed:
		case <-p.wake:
		case <-p.leaderChanged:
		case <-timer.C:
		case <-c.ctx.Done():
			return nil, c.ctx.Err()
		case <-c.running.Done():
			return nil, errStopped()
		}
		out, err = try(!time.Now().Before(p.deadline))
	}
	return out, err
}

// awaitView is await for attempts that only read this node's state.
func awaitView[Out any](c *call, p longPoll, try func(v *fsm.View, last bool) (*Out, error)) (*Out, error) {
	return await(c, p, func(last bool) (*Out, error) {
		return readRecords(c, func(v *fsm.View) (*Out, error) { return try(v, last) })
	})
}

func newLongPoll(wait time.Duration, subjects ...fsm.Subject) longPoll {
	return longPoll{subjects: subjects, deadline: time.Now().Add(wait)}
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
