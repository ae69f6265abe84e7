package auth

import (
	"fmt"
	"slices"
	"strings"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/wire"
)

// grants reports whether match holds for a pattern that gives the caller a right.
func (c *call) grants(right wire.Right, match func(pattern string) bool) bool {
	in := func(patterns []string) bool { return slices.ContainsFunc(patterns, match) }
	switch r := &c.caller.Rights; right {
	case wire.RightRead:
		return in(r.Read) || in(r.Consume) || in(r.Admin)
	case wire.RightAppend:
		return in(r.Append) || in(r.Admin)
	case wire.RightConsume:
		return in(r.Consume) || in(r.Admin)
	case wire.RightAdmin:
		return in(r.Admin)
	case wire.RightMonitor:
		return r.Monitor
	}
	return false
}

func (c *call) hasAny(right wire.Right) bool {
	return c.grants(right, func(string) bool { return true })
}

func (c *call) hasAll(right wire.Right) bool {
	return c.grants(right, func(pattern string) bool { return pattern == "*" })
}

func (c *call) has(right wire.Right, topic string) bool {
	return c.grants(right, func(pattern string) bool {
		prefix, open := strings.CutSuffix(pattern, "*")
		return pattern == topic || open && strings.HasPrefix(topic, prefix)
	})
}

func (c *call) hasEach(right wire.Right, topics []string) bool {
	return !slices.ContainsFunc(topics, func(topic string) bool { return !c.has(right, topic) })
}

// need refuses unless the caller has a right on each of the topics, which it named.
func (c *call) need(right wire.Right, topics ...string) error {
	for _, topic := range topics {
		if !c.has(right, topic) {
			err := c.forbidden("the %s right on topic %.200q", right, topic)
			err.Topic = topic[:min(len(topic), api.MaxNameBytes)]
			return err
		}
	}
	return nil
}

func (c *call) forbidden(format string, args ...any) *api.Error {
	return api.ErrForbidden.Errorf("token %q lacks %s; use a token that has it", c.caller.Name, fmt.Sprintf(format, args...))
}

// judge looks a consumer up, and asks verdict about it. A consumer that is unknown or
// refused may have changed since this node's state, so it is looked up once more.
// One that does not exist is left for the backend to refuse.
func (c *call) judge(find func() (*api.ConsumerSettings, error), verdict func(*api.ConsumerSettings) error) error {
	for {
		settings, err := find()
		if err != nil {
			return err
		}
		if settings != nil {
			if err = verdict(settings); err == nil {
				return nil
			}
		}
		if c.synced {
			return err
		}
		if behind := c.sync(); behind != nil && err == nil {
			return behind
		} else if behind != nil {
			return err
		}
	}
}

func (c *call) sync() error {
	err := c.state.Sync(c.ctx)
	c.synced = err == nil
	return err
}

func (c *call) byKey(key api.ConsumerKey, version int, verdict func(*api.ConsumerSettings) error) error {
	return c.judge(func() (*api.ConsumerSettings, error) { return c.state.Settings(key, version) }, verdict)
}

func (c *call) byHolder(leaseOrReceipt string) error {
	if !c.hasAny(wire.RightConsume) {
		return c.forbidden("the consume right, which leases and receipts need")
	}
	return c.judge(func() (*api.ConsumerSettings, error) { return c.state.Holder(leaseOrReceipt) }, c.mayRun)
}

// The verdicts on a consumer do not name its topics, which the caller may not know.

func (c *call) maySee(s *api.ConsumerSettings) error {
	if !c.hasEach(wire.RightConsume, s.Topics) {
		return c.forbidden("the consume right on a topic of this consumer")
	}
	return nil
}

// mayRun covers the tables too: whoever moves a projection's checkpoints decides what
// they will lack.
func (c *call) mayRun(s *api.ConsumerSettings) error {
	if err := c.maySee(s); err != nil || c.hasEach(wire.RightAppend, s.Tables) {
		return err
	}
	return c.forbidden("the append right on a table of this projection")
}

func (c *call) mayManage(s *api.ConsumerSettings) error {
	if !c.hasEach(wire.RightAdmin, s.Topics) || !c.hasEach(wire.RightAdmin, s.Tables) {
		return c.forbidden("the admin right on a topic or table of this consumer")
	}
	return nil
}

// mayWait lets whoever reads what goes into a consumer, or what comes out, wait for it.
func (c *call) mayWait(s *api.ConsumerSettings) error {
	if !slices.ContainsFunc(slices.Concat(s.Topics, s.Tables), func(topic string) bool { return c.has(wire.RightRead, topic) }) {
		return c.forbidden("the read right on any topic or table of the consumer that it waits for")
	}
	return nil
}

// sees reports whether a listing may name a consumer.
func (c *call) sees(key api.ConsumerKey) bool {
	s, _ := c.state.Settings(key, 0)
	return s != nil && c.hasEach(wire.RightConsume, s.Topics)
}
