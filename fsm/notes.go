package fsm

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
)

func (s *state) passOver(req *command.PassOver) (*command.None, *api.Error) {
	return s.editFor(req.ConsumerKey, consumers.ByLease(s.env, req.Records[0].Lease), func(c *consumers.Consumer) *api.Error {
		return c.PassOver(s.env, req.Records)
	})
}

func (s *state) consult(req *command.Consult) (*command.None, *api.Error) {
	return s.editFor(req.ConsumerKey, consumers.ByLease(s.env, req.Lease), func(c *consumers.Consumer) *api.Error { return c.Consult(s.env, req) })
}

// maxEarlierSkips bounds the work of the upgrade.
const maxEarlierSkips = 10_000

// oweEarlierSkips has a rebuild emit for the records that format 1 skipped.
func (s *state) oweEarlierSkips() {
	left := maxEarlierSkips
	for c := range s.consumers.All() {
		left -= c.OweEarlierSkips(s.env, left)
	}
	s.env.Writes.WriteTo(s.batch)
}
