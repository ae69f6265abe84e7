package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// awaitConsistency returns once this node's state is as recent as a read asks for.
func (c *call) awaitConsistency(f *wire.Freshness) error {
	err := check(validate.Choice("consistency", f.Consistency, api.Linearizable, api.Local, api.Connected), validate.Wait(f.Wait))
	if err != nil {
		return err
	}
	var key api.ConsumerKey
	if f.WaitFor != "" {
		var bad *api.Error
		if key, bad = consumers.ParseKey("wait_for", f.WaitFor); bad != nil {
			return bad
		}
	}
	if cmp.Or(f.Consistency, api.Linearizable) == api.Linearizable {
		if err := c.replica.Sync(c.ctx); err != nil {
			return err
		}
	}

	wait := newLongPoll(cmp.Or(f.Wait, validate.DefaultWait), fsm.AnyTopic)
	if f.MinPosition != 0 {
		_, err = awaitView(c, wait, func(v *fsm.View, last bool) (*wire.Empty, error) {
			switch {
			case v.Head >= f.MinPosition:
				return nil, check(v.CheckNotLost("min_position", f.MinPosition))
			case last:
				return nil, api.ErrWaitTimeout.Errorf("min_position: this node holds the log through position %d, and %d did not come in time", v.Head, f.MinPosition)
			}
			return nil, errNotYet
		})
	}
	if err == nil && f.WaitFor != "" {
		position := &f.MinPosition
		if f.MinPosition == 0 {
			position = nil
		}
		_, err = c.awaitApplied(&wire.WaitRequest{ConsumerKey: key, Position: position}, wait.deadline)
	}
	return err
}

// awaitApplied waits until a consumer has applied the request's position, or the current
// head if it gives none.
func (c *call) awaitApplied(req *wire.WaitRequest, deadline time.Time) (*wire.WaitReply, error) {
	key, position := req.ConsumerKey, req.Position
	p := longPoll{subjects: []fsm.Subject{fsm.Consumer(key)}, deadline: deadline}
	return awaitView(c, p, func(v *fsm.View, last bool) (*wire.WaitReply, error) {
		position = cmp.Or(position, new(v.Head))
		con, missing := v.Consumers.Find(key)
		if err := check(missing, v.CheckPosition("position", *position)); err != nil {
			return nil, err
		}
		stuck := func(con *consumers.Consumer) bool { return con.Paused || con.Halt(v.Env) != nil }
		switch state, inSight := con.State(v.Env), v.Consumers.VisibleVersion(con); {
		case inSight.Applied(v.Env, *position):
			reply := &wire.WaitReply{Position: *position, Head: v.Head}
			if req.Checkpoints {
				reply.Checkpoints = inSight.Checkpoints(v.Env, *position)
			}
			return reply, nil
		case con.Incomplete() && stuck(con):
			return nil, con.WrongState(v.Env, "its read models are incomplete until its rebuild ends")
		case con.Incomplete() && last:
			return nil, api.ErrWaitTimeout.Errorf("the read models of %s are incomplete until its rebuild ends; it has %d instances", key, len(con.Instances))
		case stuck(con) && stuck(inSight):
			return nil, con.WrongState(v.Env, "position %d is not applied, and will not be as things stand", *position)
		case last:
			return nil, api.ErrWaitTimeout.Errorf("%s did not apply position %d in time; it is %s, with %d instances", key, *position, state, len(con.Instances))
		}
		return nil, errNotYet
	})
}

// readConsistently runs a read at the consistency that it asks for.
func readConsistently[Out any](c *call, f *wire.Freshness, read func() (*Out, error)) (*Out, error) {
	if err := c.awaitConsistency(f); err != nil {
		return nil, err
	}
	out, err := read()
	// A reader that has moved here from another node may be ahead of this one. Catch up,
	// and try once more.
	if f.Consistency == api.Connected && slices.Contains([]api.Code{api.ErrPositionAhead, api.ErrTopicNotFound, api.ErrHistoryDiverged, api.ErrFenced}, api.CodeOf(err)) {
		if err := c.replica.Sync(c.ctx); err != nil {
			return nil, err
		}
		return read()
	}
	return out, err
}

// checkContact refuses a read at consistency "connected" if this node has lost its
// cluster.
func (c *call) checkContact(f *wire.Freshness) error {
	if f.Consistency == api.Connected && !c.replica.InContact() {
		return api.ErrUnavailable.Errorf("this node has lost touch with its cluster; go on through another")
	}
	return nil
}
