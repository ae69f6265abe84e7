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
	if format, err := c.settleFormat(c.ctx); err != nil {
		return nil, err
	} else if format < 2 {
		return done(c, fsm.Commit, req)
	}
	for attempt := 1; ; attempt++ {
		var err error
		if req.Extras.Precheck, err = c.survey(req.Batch, req.Extras.Precheck, alone); err != nil {
			return nil, err
		}
		out, index, err := write(c, fsm.Commit, req)
		if index == 0 || !errors.Is(err, api.ErrOverloaded) || attempt == surveyRounds {
			return out, err
		}
		// Too much was written between the survey and the entry.
		if c.replica.WaitApplied(c.ctx, index) != nil {
			return nil, err
		}
	}
}

// survey looks at a batch's conditions, going on from found. Only a commit that is alone
// gets a long search, since the others of a batch would have to wait for it.
func (c *call) survey(batch encoded.Batch, found *command.Precheck, alone bool) (*command.Precheck, error) {
	pass := func(thorough bool) (*command.Precheck, error) {
		return look(c.Engine, func(v *fsm.View) (*command.Precheck, error) { return v.Survey(batch, found, thorough), nil })
	}
	quick, err := pass(false)
	if err != nil || !alone || quick.Finished() {
		return quick, err
	}
	if err := c.takeSearchTurn(); err != nil {
		return nil, err
	}
	defer func() { <-c.searching }()
	for range surveyRounds {
		if found, err = pass(true); err != nil || !found.Finished() {
			break
		}
		// The log grew meanwhile.
		if quick, err = pass(false); err != nil || quick.Finished() {
			return quick, err
		}
	}
	return found, err
}

func (c *call) takeSearchTurn() error {
	defer c.awaitingSearch.Add(-1)
	if c.awaitingSearch.Add(1) <= maxAwaitingSearch {
		select {
		case c.searching <- struct{}{}:
			return nil
		case <-c.ctx.Done():
		case <-c.running.Done():
			return errStopped()
		case <-time.After(searchWait):
		}
	}
	return api.ErrOverloaded.Errorf("this node is busy with other commits whose conditions need a long search; try again, or give the conditions a later position")
}
