package engine

import (
	"context"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/sys/wait"
	"github.com/logd/logd/log"
)

const (
	// eraseWork is the size of a step: about this many small records, or a few from each of sixty
	// chunks. Appends wait while it is applied.
	eraseWork = 2048
	// eraseStepAttempts bounds the failures in a row after which a request leaves its erasure to
	// the leader. Each may have waited for an election.
	eraseStepAttempts = 5
)

// erase begins an erasure, and proposes its steps until it is done.
func (c *call) erase(req *wire.EraseRequest) (*api.Erasure, error) {
	key, fault := jsonform.JoinKey(req.Key, req.KeyBase64)
	if fault != nil {
		return nil, validate.Invalid(fault.Field, "%s", fault.Problem)
	}
	if err := check(validate.Name("topic", req.Topic), checkKey("key", key), validate.WaitUpTo(req.Wait, api.MaxErasureWait)); err != nil {
		return nil, err
	}
	if req.DryRun {
		return readFromTopic(c, req.Topic, &wire.Freshness{}, func(v *fsm.View, t *log.Topic) (*api.Erasure, error) {
			return v.PreviewErasure(c.ctx, t, key)
		})
	}
	tombstone, index, err := c.runErasure(&command.Erase{Topic: req.Topic, Key: []byte(key), Work: eraseWork})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.ctx, applyWait)
	defer cancel()
	if c.replica.WaitApplied(ctx, index) != nil {
		return nil, errUnreported()
	}
	out, err := readAfterWrite(c, func(v *fsm.View) (*api.Erasure, error) { return v.DescribeErasure(req.Topic, key, tombstone), nil })
	if err != nil || req.Wait == 0 {
		return out, err
	}
	deadline := time.Now().Add(req.Wait)
	if err := c.awaitPurges(index, req.Wait); err != nil {
		return out, err
	}
	return out, c.awaitRewrites(req.Topic, deadline)
}

// runErasure returns the erasure's tombstone, and the index of an entry by which it was done.
func (c *call) runErasure(begin *command.Erase) (api.Position, uint64, error) {
	res, index, err := writeIndexed(c, fsm.Erase, begin)
	for err == nil && res.Tombstone == 0 {
		begin.Schedules, begin.Cursor = res.Schedules, res.Cursor
		if res, index, err = writeIndexed(c, fsm.Erase, begin); err != nil {
			err = api.ErrOutcomeUnknown.Errorf("%d schedules of the key were removed, but its records may not have been; erase it again: %v", begin.Schedules, err)
		}
	}
	if err != nil {
		return 0, 0, err
	}
	for failures := 0; !res.Done; {
		next, at, err := c.eraseStep(c.ctx, res.Tombstone)
		if err == nil {
			res, index, failures = next, at, 0
		} else if failures++; failures == eraseStepAttempts || wait.For(c.ctx, minTickInterval) != nil {
			return 0, 0, api.ErrOutcomeUnknown.Errorf("the erasure has begun, and the cluster will finish it; erase the key again to know when: %v", err)
		}
	}
	return res.Tombstone, index, nil
}

func (e *Engine) eraseStep(ctx context.Context, tombstone api.Position) (*command.EraseResult, uint64, error) {
	return propose(ctx, e, fsm.EraseStep, &command.EraseStep{Tombstone: tombstone, Work: eraseWork}, command.RequestID{})
}

// finishErasures takes steps of the unfinished erasures while this node leads, since the requests
// that began them may have ended. It leaves at least half of the time to other writes.
func (e *Engine) finishErasures(ctx context.Context) {
	for e.replica.Leading() {
		unfinished := peek(e, (*fsm.View).UnfinishedErasures)
		if len(unfinished) == 0 {
			return
		}
		for _, tombstone := range unfinished {
			began := time.Now()
			if _, _, err := e.eraseStep(ctx, tombstone); err != nil || wait.For(ctx, time.Since(began)) != nil {
				return // The next call tries again.
			}
		}
	}
}
