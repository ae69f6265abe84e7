package engine

import (
	"errors"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
)

// writeConditional prechecks the conditions of a batch, and proposes it. Alone says that
// the batch has one commit.
func (c *call) writeConditional(req *command.Commit, alone bool) (*encoded.Outcomes, error) {
	if format, err := c.ensureFormat(c.ctx); err != nil {
		return nil, err
	} else if format < 2 {
		return write(c, fsm.Commit, req)
	}
	for attempt := 1; ; attempt++ {
		var err error
		if req.Extras.Precheck, err = c.precheck(req.Batch, req.Extras.Precheck, alone); err != nil {
			return nil, err
		}
		out, index, err := writeIndexed(c, fsm.Commit, req)
		if index == 0 || !errors.Is(err, api.ErrOverloaded) || attempt == precheckRounds {
			return out, err
		}
		// Too much was appended between the precheck and the entry. Catch up, and check
		// again.
		if c.replica.WaitApplied(c.ctx, index) != nil {
			return nil, err
		}
	}
}

// precheck checks a batch's conditions, continuing from found. Only a commit that is alone
// gets a long search, because the others in a batch would have to wait for it.
func (c *call) precheck(batch encoded.Batch, found *command.Precheck, alone bool) (*command.Precheck, error) {
	pass := func(thorough bool) (*command.Precheck, error) {
		return readLocal(c.Engine, func(v *fsm.View) (*command.Precheck, error) { return v.Precheck(batch, found, thorough), nil })
	}
	quick, err := pass(false)
	if err != nil || !alone || quick.Finished() {
		return quick, err
	}
	if err := c.acquireSearchSlot(); err != nil {
		return nil, err
	}
	defer func() { <-c.searchSlots }()
	for range precheckRounds {
		if found, err = pass(true); err != nil || !found.Finished() {
			break
		}
		// Check the records that were appended during the search.
		if quick, err = pass(false); err != nil || quick.Finished() {
			return quick, err
		}
	}
	return found, err
}

func (c *call) acquireSearchSlot() error {
	defer c.awaitingSearch.Add(-1)
	if c.awaitingSearch.Add(1) <= maxAwaitingSearch {
		select {
		case c.searchSlots <- struct{}{}:
			return nil
		case <-c.ctx.Done():
		case <-c.running.Done():
			return errStopped()
		case <-time.After(searchWait):
		}
	}
	return api.ErrOverloaded.Errorf("this node is busy with other commits whose conditions need a long search; try again, or give the conditions a later position")
}
