package fsm

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm/command"
)

// maxExpiring bounds the consumers that one tick looks at.
const maxExpiring = 256

// tick expires the leases, deliveries and back-offs that are due. Its entry has already
// advanced the elapsed clock.
func (s *state) tick(*command.None) (*command.None, *api.Error) {
	for range maxExpiring {
		c, due := s.consumers.NextDue()
		if !due.Due(s.Elapsed) {
			break
		}
		c = c.Clone()
		c.Expire(s.env)
		queue.Expire(s.env, c)
		s.put(c)
		if c.Deadline().Due(s.Elapsed) {
			break // This consumer has used up the work of one tick.
		}
	}
	return none, nil
}
