package engine

import (
	"cmp"
	"errors"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
)

// errNotYet is how a try asks to be called again.
var errNotYet = errors.New("not yet")

// longPoll says when a request that is held open is tried again.
type longPoll struct {
	subjects []fsm.Subject
	deadline time.Time
	// every, if set, tries again this often even if nothing changes.
	every time.Duration
	// due, if set, is where each try leaves the time by which to try again.
	due *time.Time
}

// await calls try until it returns something other than errNotYet. At the
// deadline it calls it once more with last set, and it must answer then.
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

// watch is await for a try that only looks.
func watch[Out any](c *call, p longPoll, try func(v *fsm.View, last bool) (*Out, error)) (*Out, error) {
	return await(c, p, func(last bool) (*Out, error) {
		return look(c.Engine, func(v *fsm.View) (*Out, error) { return try(v, last) })
	})
}

func within(wait time.Duration, subjects ...fsm.Subject) longPoll {
	return longPoll{subjects: subjects, deadline: time.Now().Add(wait)}
}
