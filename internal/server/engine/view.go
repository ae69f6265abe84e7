package engine

import (
	"errors"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
)

// view calls fn with this node's latest state.
func (e *Engine) view(fn func(*fsm.View) error) error {
	return e.checkRead(e.machine.Read(fn))
}

// checkRead stops the node if err says that its store is failing.
func (e *Engine) checkRead(err error) error {
	if failed, ok := errors.AsType[*fsm.ReadError](err); ok {
		e.replica.ReadFailed(failed.Err)
		return api.ErrUnavailable.Errorf("this node cannot read its store; try another, and see this one's log")
	}
	return err
}

// readLocal runs fn on this node's latest state, which may be behind the leader's.
func readLocal[Out any](e *Engine, fn func(*fsm.View) (*Out, error)) (out *Out, err error) {
	err = e.view(func(v *fsm.View) error {
		out, err = fn(v)
		return err
	})
	return out, err
}

// query runs fn on a linearizable view: one that holds every commit made before the call.
func query[Out any](c *call, fn func(*fsm.View) (*Out, error)) (*Out, error) {
	if err := c.replica.Sync(c.ctx); err != nil {
		return nil, err
	}
	return readLocal(c.Engine, fn)
}

// peek is readLocal for callers that can do without an answer. It returns the zero value
// if the node has stopped, or cannot read its store.
func peek[T any](e *Engine, fn func(*fsm.View) T) (out T) {
	_ = e.view(func(v *fsm.View) error {
		out = fn(v)
		return nil
	})
	return out
}

func (e *Engine) head() api.Position {
	return peek(e, func(v *fsm.View) api.Position { return v.Head })
}
