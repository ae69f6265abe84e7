package auth

import (
	"fmt"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/access"
	"github.com/logd/logd/internal/protocol/wire"
)

// patterns returns the topic patterns on which the caller has a right.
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

// need returns an error unless the caller has a right on every topic. The error names the topic,
// so use it only for topics that the request named.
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

// checkConsumer looks up a consumer, and runs check on its settings. If the consumer is unknown or the
// check fails, this node's state may be stale, so it syncs and tries once more. A consumer that
// does not exist is left for the backend to refuse.
func (c *call) checkConsumer(find func() (*api.ConsumerSettings, error), check func(*api.ConsumerSettings) error) error {
	for {
		settings, err := find()
		if err != nil {
			return err
		}
		if settings != nil {
			if err = check(settings); err == nil {
				return nil
			}
		}
		if c.synced {
			return err
		}
		if syncErr := c.sync(); syncErr != nil && err == nil {
			return syncErr
		} else if syncErr != nil {
			return err
		}
	}
}

func (c *call) sync() error {
	err := c.state.Sync(c.ctx)
	c.synced = err == nil
	return err
}

func (c *call) checkByKey(key api.ConsumerKey, version int, check func(*api.ConsumerSettings) error) error {
	return c.checkConsumer(func() (*api.ConsumerSettings, error) { return c.state.Settings(key, version) }, check)
}

func (c *call) checkLeaseOrReceipt(leaseOrReceipt string) error {
	if !c.hasAny(wire.RightConsume) {
		return c.forbidden("the consume right, which leases and receipts need")
	}
	return c.checkConsumer(func() (*api.ConsumerSettings, error) { return c.state.Holder(leaseOrReceipt) }, c.mayRun)
}

// The errors of the checks below do not name the consumer's topics, which the caller may
// have no right to know.

func (c *call) maySee(s *api.ConsumerSettings) error {
	if !c.hasEach(wire.RightConsume, s.Topics) {
		return c.forbidden("the consume right on a topic of this consumer")
	}
	return nil
}

// mayRun needs the append right on the tables too, because whoever moves a projection's
// checkpoints decides what its tables will lack.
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

// actOn checks a request that changes a consumer. It also attaches a scope, so that the state
// machine refuses the command if the consumer's topics or tables have changed to ones that the
// caller lacks these rights on.
func (c *call) actOn(onTopics, onTables wire.Right, check func(*api.ConsumerSettings) error) error {
	target := c.target()
	c.Scope = &access.Scope{Target: target, Topics: c.patterns(onTopics), Tables: c.patterns(onTables)}
	return c.checkConsumer(func() (*api.ConsumerSettings, error) { return c.state.Targeted(target) }, check)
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
		t.Instance = *requestField[string](c, "Instance")
	case *wire.FailRequest, *wire.AlignRequest, *wire.ConsultRequest:
		t.Lease = *requestField[string](c, "Lease")
	case *wire.PassOverRequest: // It is refused unless the other leases are of the same version.
		if len(req.Records) > 0 {
			t.Lease = req.Records[0].Lease
		}
	}
	return t
}

// mayWait allows a caller that may read any of a consumer's topics or tables.
func (c *call) mayWait(s *api.ConsumerSettings) error {
	if !slices.ContainsFunc(slices.Concat(s.Topics, s.Tables), func(topic string) bool { return c.has(wire.RightRead, topic) }) {
		return c.forbidden("the read right on any topic or table of the consumer that it waits for")
	}
	return nil
}

// mayList reports whether a listing may name a consumer.
func (c *call) mayList(key api.ConsumerKey) bool {
	s, _ := c.state.Targeted(access.Target{ConsumerKey: key, Version: new(0)})
	return s != nil && c.hasEach(wire.RightConsume, s.Topics)
}
