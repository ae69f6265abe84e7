package auth

import (
	"errors"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/internal/protocol/wire"
)

// rejectedCommit replaces a forbidden commit in a batch. The engine always refuses it.
//
// A client combines the commits of unrelated callers, so one forbidden commit must not fail the
// others. Removing it would shift their indexes. A retry gets the first attempt's outcomes by
// index, and may have different commits forbidden.
var rejectedCommit = api.Commit{Acks: []string{"-"}}

func commit(c *call) error {
	batch := c.In.(*encoded.Batch)
	count := 0
	err := batch.Each(func(p *encoded.ParsedCommit) error {
		if count++; count > validate.MaxBatchCommits {
			return batch.Check()
		}
		err := c.mayCommit(p)
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.ErrForbidden {
			if c.refused == nil {
				c.refused = map[int]*api.Error{}
			}
			c.refused[count-1] = refusal
			return nil
		}
		return err
	})
	if err != nil || c.refused == nil {
		return err
	}
	if count == 1 {
		return c.refused[0]
	}
	allowed, i := new(encoded.Batch), 0
	c.In = allowed
	return batch.Each(func(p *encoded.ParsedCommit) error {
		if c.refused[i] != nil {
			allowed.Add(&rejectedCommit)
		} else {
			allowed.AddParsed(p)
		}
		i++
		return nil
	})
}

func (c *call) mayCommit(p *encoded.ParsedCommit) error {
	for i, r := range p.Records {
		if i == 0 || r.Topic != p.Records[i-1].Topic {
			if err := c.need(wire.RightAppend, r.Topic); err != nil {
				return err
			}
		}
	}
	for i := range p.Schedules {
		if err := c.need(wire.RightAppend, p.Schedules[i].Topic); err != nil {
			return err
		}
	}
	for _, condition := range p.Conditions {
		if err := c.need(wire.RightRead, condition.Topic); err != nil {
			return err
		}
	}
	for _, l := range p.Checkpoints {
		if err := c.checkLeaseOrReceipt(l.Token); err != nil {
			return err
		}
	}
	for _, receipt := range p.Acks {
		if err := c.checkLeaseOrReceipt(receipt); err != nil {
			return err
		}
	}
	return nil
}

// commitOutcomes gives each forbidden commit its error. It keeps a successful outcome, which means
// that an earlier attempt was allowed.
func commitOutcomes(c *call, out any) error {
	outcomes := out.(*encoded.Outcomes).Outcomes
	for i, refusal := range c.refused {
		if i < len(outcomes) && outcomes[i].Error != nil {
			outcomes[i].Error = refusal
		}
	}
	return nil
}
