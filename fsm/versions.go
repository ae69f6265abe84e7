package fsm

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
)

// redefine is edit for an operation that may change a consumer's version.
func (s *state) redefine(was *consumers.Consumer, force bool, op func(*consumers.Consumer) *api.Error) *api.Error {
	c := was.Clone()
	if err := cmp.Or(op(c), s.checkTables(c, force)); err != nil {
		return err
	}
	switch old := s.consumers.OldVersion(was); {
	case c.ID != was.ID:
		s.put(was.AsOldVersion())
		s.put(c)
	case old == nil:
		s.put(c)
	case c.Rollout.OldVersion == 0:
		c.InheritDelivered(s.env, old)
		s.put(c)
		s.removeVersion(old, c)
	default:
		old = old.Clone()
		old.InheritDelivered(s.env, was) // was may be further ahead on a topic that c does not read.
		s.put(old)
		s.put(c)
	}
	return nil
}

func (s *state) rebuild(req *command.Rebuild) (*command.None, *api.Error) {
	c, err := s.consumers.Find(req.ConsumerKey)
	if err != nil {
		return nil, err
	}
	if old := s.consumers.OldVersion(c); old != nil && old.Settings.Version == req.Version && !req.EmitAgain {
		old = old.Clone()
		old.Reinstate(s.env, c)
		s.removeVersion(c, old)
		s.put(old)
		return none, nil
	}
	return none, s.redefine(c, req.Force, func(c *consumers.Consumer) *api.Error { return c.StartRebuild(s.env, req) })
}

// removeVersion removes one version of a consumer. The version that stays, if any, keeps
// its tables.
func (s *state) removeVersion(gone, stays *consumers.Consumer) {
	s.arrangeTables(gone, stays)
	s.consumers.Delete(s.env, gone)
	s.env.Writes.WriteTo(s.batch)
}

// advanceRollout takes the next step in replacing a projection's old version, and reports
// whether there was one. Storing the new version queues it for endCommand again.
func (s *state) advanceRollout(c *consumers.Consumer) bool {
	old, startedTopic := s.consumers.OldVersion(c), slices.Contains(s.startedTopic, c.ID)
	s.startedTopic = slices.DeleteFunc(s.startedTopic, func(id consumers.ID) bool { return id == c.ID })
	if old == nil {
		return false
	}
	if c, old = c.AdvanceRollout(s.env, old, startedTopic); c != nil {
		s.put(old)
		s.put(c)
	}
	return c != nil
}
