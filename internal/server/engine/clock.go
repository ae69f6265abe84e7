package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/wire"
)

// runClock proposes ticks while this node leads and something can expire. Otherwise an
// idle cluster writes nothing. A tick decides what is due when it is applied, so one that
// is lost, or sent by a deposed leader, does no harm.
func (e *Engine) runClock() {
	changed, stop := e.machine.Watch(fsm.AnyConsumer)
	defer stop()
	for {
		wait := time.Hour
		_ = e.view(func(v *fsm.View) error {
			if _, due := v.Consumers.NextDue(); due != 0 {
				left := time.Duration(due - v.Now)
				wait = min(left, max(left/4, minTickInterval), maxTickInterval) - v.Age
			}
			return nil
		})
		wake := changed
		if wait <= 0 && e.replica.Leading() {
			if _, _, err := propose(e.running, e, fsm.Tick, &command.None{}, command.RequestID{}); err == nil {
				continue
			}
		}
		if wait <= 0 {
			wait, wake = minTickInterval, nil
		}
		if !e.sleep(wait, wake) {
			return
		}
	}
}

// correctClock proposes a tick if this node leads, and its clock would undo a jump in the
// cluster's time. On an idle cluster no other entry would.
func (e *Engine) correctClock(ctx context.Context) {
	corrects := func(v *fsm.View) bool { return v.Corrects(e.replica.Now().UnixMilli()) }
	if e.replica.Leading() && peek(e, corrects) {
		_, _, _ = propose(ctx, e, fsm.Tick, &command.None{}, command.RequestID{})
	}
}

// now returns the later of this node's clock and the cluster's.
func (e *Engine) now() time.Time {
	return cmp.Or(peek(e, clock), time.Now())
}

func clock(v *fsm.View) time.Time { return time.UnixMilli(max(v.Time, time.Now().UnixMilli())) }

// advanceClockToEnd moves the cluster's clock past a read's end time, once that has really
// passed. On an idle cluster nothing else would, and the read could never end.
func (c *call) advanceClockToEnd(s *wire.Selection) error {
	if s.UntilTime.IsZero() || s.Reverse || s.Consistency == api.Local || !time.Now().Add(-time.Millisecond).After(s.UntilTime) {
		return nil
	}
	if peek(c.Engine, func(v *fsm.View) bool { return time.UnixMilli(v.Time).After(s.UntilTime) }) {
		return nil
	}
	_, err := writeAndWait(c, fsm.Tick, &command.None{})
	if errors.Is(err, api.ErrOutcomeUnknown) {
		return api.ErrUnavailable.Errorf("the leader was lost during the read; try again")
	}
	return err
}

// maxClockLead bounds the delay of keepBehindClock. No writer gets that far ahead of the
// clock, so a longer lead means that the clock was ahead during the restore.
const maxClockLead = 2 * time.Second

// keepBehindClock delays a commit to a restored log whose positions have got ahead of the
// clock. The next restore derives its positions from the clock, and must not repeat any.
func (e *Engine) keepBehindClock() {
	lead := peek(e, func(v *fsm.View) time.Duration { return v.TimeAhead(time.Now()) })
	if 0 < lead && lead < maxClockLead {
		e.sleep(lead, nil)
	}
}
