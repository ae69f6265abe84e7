package consumers

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
)

// Hold stops deliveries while a node counts the records that a reset would pass over. Without
// it, the count would be out of date for any busy consumer.
type Hold struct {
	Serial uint64 `json:"serial"`
	// Until is when the hold expires, in case that node has stopped.
	Until store.Elapsed `json:"until"`
}

// HoldForReset validates a reset, stops deliveries, and fences the work in flight on the
// partitions that the reset covers. It returns the hold's serial.
func (c *Consumer) HoldForReset(env *Env, req *command.Reset, bounds command.ResetBounds) (uint64, *api.Error) {
	err := c.Clone().reset(env, req, bounds, nil)
	if env.Writes = nil; err != nil {
		return 0, err
	}
	moving := c.lanesWith(env, func(p SlotRef) bool { return covers(req, p.Source.Name, p.Partition) })
	for p := range c.SlotRefs(env) {
		if moving[p.Index] || c.singleOwner() {
			fence(env, p.Lease)
		}
	}
	c.WithdrawFunc(func(j jobs.Job) bool {
		return j.Receipt != 0 && !j.Redriven && covers(req, env.Topic(j.Topic).Name, j.Partition)
	})
	if c.Hold.Until = env.Now.Add(HoldTTL); c.Hold.Serial == 0 { // A retry keeps the serial, so that the first attempt's count stays valid.
		c.Hold.Serial = env.Serial()
	}
	return c.Hold.Serial, nil
}

func (c *Consumer) checkHold(serial uint64) *api.Error {
	if serial == 0 || c.Hold.Serial != serial {
		return api.ErrConflict.Errorf("%s was changed while its reset was being counted, so the reset was not made; try again", c.Key)
	}
	return nil
}

// KeepHold renews a hold, or ends it.
func (c *Consumer) KeepHold(env *Env, serial uint64, end bool) *api.Error {
	if err := c.checkHold(serial); err != nil {
		return err
	}
	if c.Hold.Until = env.Now.Add(HoldTTL); end {
		c.Hold = Hold{}
	}
	return nil
}

// CountedReset performs a reset, and adds the records that it passes over to Undelivered.
func (c *Consumer) CountedReset(env *Env, req *command.CountedReset) *api.Error {
	if err := c.checkHold(req.Hold); err != nil {
		return err
	}
	c.Undelivered.Reset += req.PassedOver
	return c.reset(env, &req.Reset, req.Bounds, nil)
}
