package fsm

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm/command"
)

// Received is the result of [Receive].
type Received struct {
	Consumer   consumers.ID
	Deliveries []queue.Delivery
}

func (s *state) receive(req *command.Receive) (*Received, *api.Error) {
	out := new(Received)
	_, err := s.edit(req.ConsumerKey, func(c *consumers.Consumer) *api.Error {
		if err := c.CheckVersion(req.Version); err != nil {
			return err
		}
		out.Consumer, out.Deliveries = c.ID, queue.Receive(s.env, s.batch, c, req)
		s.repeatable = out.Deliveries == nil // The request keeps waiting under the same ID.
		return nil
	})
	return out, err
}

// editDelivered runs an operation on the jobs that receipts name.
func (s *state) editDelivered(key api.ConsumerKey, receipts []string, op func(*consumers.Consumer, []api.Position) *api.Error) (*command.None, *api.Error) {
	return s.edit(key, func(c *consumers.Consumer) *api.Error {
		positions, err := queue.ResolveReceipts(s.env, c, receipts)
		if err != nil {
			return err
		}
		return op(c, positions)
	})
}

func (s *state) ack(req *command.Ack) (*command.None, *api.Error) {
	return s.editDelivered(req.ConsumerKey, req.Receipts, func(c *consumers.Consumer, at []api.Position) *api.Error {
		queue.Ack(s.env, c, at)
		return nil
	})
}

func (s *state) nack(req *command.Nack) (*command.None, *api.Error) {
	return s.editDelivered(req.ConsumerKey, req.Receipts, func(c *consumers.Consumer, at []api.Position) *api.Error {
		return queue.Nack(s.env, c, at, req)
	})
}

func (s *state) extend(req *command.Extend) (*command.None, *api.Error) {
	return s.editDelivered(req.ConsumerKey, req.Receipts, func(c *consumers.Consumer, at []api.Position) *api.Error {
		queue.Extend(s.env, c, at, req.Timeout)
		return nil
	})
}

func (s *state) purge(req *command.DeadLetters) (*command.CountResult, *api.Error) {
	return s.editDeadLetters(req, queue.Purge)
}

func (s *state) redrive(req *command.DeadLetters) (*command.CountResult, *api.Error) {
	return s.editDeadLetters(req, queue.Redrive)
}

// editDeadLetters runs an operation on the dead letters that req selects, if the caller's
// scope covers their topics.
func (s *state) editDeadLetters(req *command.DeadLetters, op func(*consumers.Env, *consumers.Consumer, *command.DeadLetters) int) (*command.CountResult, *api.Error) {
	out := new(command.CountResult)
	_, err := s.edit(req.ConsumerKey, func(c *consumers.Consumer) *api.Error {
		if err := s.log.CheckNotLost("positions", req.Positions...); err != nil {
			return err
		}
		if s.scope != nil {
			if err := queue.CheckRights(s.env, c, req, s.scope.Topics); err != nil {
				return err
			}
		}
		out.Count = op(s.env, c, req)
		return nil
	})
	return out, err
}
