package auth

import (
	"fmt"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/access"
	"github.com/logd/logd/internal/protocol/wire"
)

// patterns returns those that give the caller a right on topics.
func (c *call) patterns(right wire.Right) []string {
	switch r := &c.caller.Rights; right {
	case wire.RightRead:
		return slices.Concat(r.Read, r.Consume, r.Admin)
	case wire.RightAppend:
		return slices.Concat(r.Append, r.Admin)
	case wire.RightConsume:
		return slices.Concat(r.Consume, r.Admin)
	case wire.RightAdmin:
		return r.Admin
	}
	return nil
}

func (c *call) hasAny(right wire.Right) bool {
	return right == wire.RightMonitor && c.caller.Monitor || len(c.patterns(right)) > 0
}

func (c *call) hasAll(right wire.Right) bool { return slices.Contains(c.patterns(right), "*") }

func (c *call) has(right wire.Right, topic string) bool {
	return access.Covers(c.patterns(right), topic)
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

// actOn judges a request that writes to a consumer. It has the log refuse the request's
// commands too, if by their turn the caller lacks these rights on that consumer.
func (c *call) actOn(onTopics, onTables wire.Right, verdict func(*api.ConsumerSettings) error) error {
	target := c.target()
	c.Scope = &access.Scope{Target: target, Topics: c.patterns(onTopics), Tables: c.patterns(onTables)}
	return c.judge(func() (*api.ConsumerSettings, error) { return c.state.Targeted(target) }, verdict)
}

func (c *call) target() access.Target {
	t := access.Target{ConsumerKey: c.key()}
	switch req := c.In.(type) {
	case *wire.DeclareRequest:
		t.Version = &req.Version
	case *wire.PollRequest:
		t.Version = &req.Version
	case *wire.ClearedRequest: // It is always for the current version.
		t.Version = new(0)
	case *wire.HeartbeatRequest, *wire.ReleaseRequest, *wire.LeaveRequest:
		t.Instance = *part[string](c, "Instance")
	case *wire.FailRequest, *wire.AlignRequest, *wire.ConsultRequest:
		t.Lease = *part[string](c, "Lease")
	case *wire.PassOverRequest: // It is refused unless the other leases are of the same version.
		if len(req.Records) > 0 {
			t.Lease = req.Records[0].Lease
		}
	}
	return t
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
