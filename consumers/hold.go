package consumers

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
)

// Hold keeps a consumer still while a node counts what a reset passes over. A count
// without one would be out of date on any consumer that is at work.
type Hold struct {
	Serial uint64 `json:"serial"`
	// Until is when it lapses, in case that node has stopped.
	Until store.Elapsed `json:"until"`
}

// HoldForReset refuses a reset that cannot be made. Otherwise it stops deliveries, fences
// what is in hand where the reset applies, and returns the hold's serial.
func (c *Consumer) HoldForReset(env *Env, req *command.Reset, bounds command.ResetBounds) (uint64, *api.Error) {
	err := c.Clone().reset(env, req, bounds, nil)
	if env.Writes = nil; err != nil {
		return 0, err
	}
	moving := c.lanesWith(env, func(p Part) bool { return covers(req, p.Source.Name, p.Partition) })
	for p := range c.Parts(env) {
		if moving[p.Index] || c.singleOwner() {
			fence(env, p.Lease)
		}
	}
	for i := range c.Jobs {
		if j := &c.Jobs[i]; j.Receipt != 0 && !j.Redriven && covers(req, env.Topic(j.Topic).Name, j.Partition) {
			j.Withdraw()
		}
	}
	if c.Hold.Until = env.Now.Add(HoldTTL); c.Hold.Serial == 0 { // A retry must not void its first attempt's count.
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

// CountedReset makes a reset, and puts what it passes over on the account.
func (c *Consumer) CountedReset(env *Env, req *command.CountedReset) *api.Error {
	if err := c.checkHold(req.Hold); err != nil {
		return err
	}
	c.Undelivered.Reset += req.PassedOver
	return c.reset(env, &req.Reset, req.Bounds, nil)
}
