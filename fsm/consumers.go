package fsm

import (
	"cmp"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
)

// edit runs an operation on a clone of a consumer, and stores the clone unless the
// operation is refused.
func (s *state) edit(key api.ConsumerKey, op func(*consumers.Consumer) *api.Error) (*command.None, *api.Error) {
	return s.editFor(key, consumers.ByVersion(0), op)
}

// editFor is edit for an instance's request, which may be for a projection's old version.
func (s *state) editFor(key api.ConsumerKey, route consumers.VersionSelector, op func(*consumers.Consumer) *api.Error) (*command.None, *api.Error) {
	c, err := s.consumers.Resolve(key, route)
	if err != nil {
		return nil, err
	}
	c = c.Clone()
	if err := op(c); err != nil {
		return nil, err
	}
	c.NoteActivity(s.env)
	s.put(c)
	return none, nil
}

func (s *state) declare(req *command.Declare) (*command.PutResult, *api.Error) {
	result, err := s.putDeclaration(req)
	if err == nil {
		s.createTimers(req.ConsumerKey)
	}
	return result, err
}

func (s *state) putDeclaration(req *command.Declare) (*command.PutResult, *api.Error) {
	if c, missing := s.consumers.Resolve(req.ConsumerKey, consumers.ByVersion(req.Version)); missing == nil {
		return &command.PutResult{}, s.redefine(c, req.Force, func(c *consumers.Consumer) *api.Error {
			if err := c.Declare(s.env, req); err != nil {
				return err
			}
			return c.DeclareHandlers(s.env, req.Handlers)
		})
	}
	if s.consumers.Count() >= api.MaxConsumers {
		return nil, validate.TooLarge("name", s.consumers.Count()+1, api.MaxConsumers, "consumers")
	}
	c, err := consumers.New(s.env, req)
	if err == nil {
		err = cmp.Or(c.DeclareHandlers(s.env, req.Handlers), s.checkTables(c, req.Force))
	}
	if err != nil {
		return nil, err
	}
	s.put(c)
	return &command.PutResult{Created: true}, nil
}

func (s *state) deleteConsumer(key *api.ConsumerKey) (*command.None, *api.Error) {
	c, err := s.consumers.Find(*key)
	if err != nil {
		return nil, err
	}
	if old := s.consumers.OldVersion(c); old != nil {
		s.removeVersion(old, nil)
	}
	s.removeVersion(c, nil)
	return none, nil
}

func (s *state) pause(key *api.ConsumerKey) (*command.None, *api.Error) {
	if err := consumers.RefuseKafka(key.Type, "paused"); err != nil && s.Uses(2) {
		return nil, err
	}
	return s.edit(*key, func(c *consumers.Consumer) *api.Error {
		c.Pause(s.env)
		return nil
	})
}

func (s *state) resume(key *api.ConsumerKey) (*command.None, *api.Error) {
	return s.edit(*key, func(c *consumers.Consumer) *api.Error { return c.Resume(s.env) })
}

func (s *state) resumePastPoison(req *command.ResumePastPoison) (*command.None, *api.Error) {
	return s.edit(req.ConsumerKey, func(c *consumers.Consumer) *api.Error { return c.ResumePastPoison(s.env, req.Position) })
}

func (s *state) resumePastGap(key *api.ConsumerKey) (*command.None, *api.Error) {
	return s.edit(*key, func(c *consumers.Consumer) *api.Error { return c.ResumePastGap(s.env) })
}

// put stores a changed consumer and the rows that its operation deferred. It also creates
// the topics that its tables need.
func (s *state) put(c *consumers.Consumer) {
	s.steps.Add(1)
	was := s.consumers.Get(c.ID)
	s.arrangeTables(was, c)
	if c.IsQueue() && s.Uses(2) {
		queue.StoreRetries(s.env, s.batch, c)
	}
	c.Reconcile(s.env)
	s.env.Writes.WriteTo(s.batch)
	s.consumers.Put(c)
	if c.Rebuild != nil {
		s.rebuilding = append(s.rebuilding, c.ID)
	}
	if was != nil && (c.Role != "" || c.Rollout.OldVersion != 0) && c.StartedNewTopic(was) {
		if current, missing := s.consumers.Find(c.Key); missing == nil {
			s.rebuilding, s.startedTopic = append(s.rebuilding, current.ID), append(s.startedTopic, current.ID)
		}
	}
}

// endCommand makes the changes that a command causes in other consumers: it tells readers
// of new topics, and advances or finishes rebuilds. It runs last, because the command's
// own clones would overwrite these changes.
func (s *state) endCommand() {
	s.env.Writes = nil // Writes that are still deferred belong to a refused operation.
	for ; len(s.created) > 0; s.created = s.created[1:] {
		for _, c := range s.consumers.Readers(s.created[0]) {
			s.put(c.Clone())
		}
	}
	for ; len(s.rebuilding) > 0; s.rebuilding = s.rebuilding[1:] {
		c := s.consumers.Get(s.rebuilding[0])
		if c == nil || s.advanceRollout(c) || !c.Rebuilt(s.env) {
			continue
		}
		hidden, old := c.Rebuild.Hidden, s.consumers.OldVersion(c)
		c = c.Clone()
		c.FinishRebuild(s.env)
		s.consumers.Put(c)
		if old != nil {
			s.removeVersion(old, c)
		}
		if len(hidden) > 0 {
			s.removeTopics(c.Settings.Tables, func() { s.log.Switch(hidden) })
		}
	}
}
