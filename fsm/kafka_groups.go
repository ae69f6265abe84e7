package fsm

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/kafkagroups"
)

// The commands of Kafka groups. They refuse with a code in their result.
var (
	JoinKafkaGroup     = jsonCommand(120, (*state).joinKafkaGroup).Since(2)
	AssignKafkaGroup   = jsonCommand(121, (*state).assignKafkaGroup).Since(2)
	LeaveKafkaGroup    = jsonCommand(122, (*state).leaveKafkaGroup).Since(2)
	CommitKafkaOffsets = jsonCommand(123, (*state).commitKafkaOffsets).Since(2)
	DeleteKafkaGroup   = jsonCommand(124, (*state).deleteKafkaGroup).Since(2)
	ExpireKafkaGroups  = jsonCommand(125, (*state).expireKafkaGroups).Since(2)
)

// cloneKafkaGroup returns a copy of a group to change. If there is none it returns a new one, which
// has no members.
func (s *state) cloneKafkaGroup(g kafkagroups.Group) *consumers.Consumer {
	if c, missing := s.consumers.Find(g.ConsumerKey); missing == nil {
		return c.Clone()
	}
	return consumers.NewKafkaGroup(s.env, g)
}

// putKafkaGroup stores a group, unless it is new and there is no room for it.
func (s *state) putKafkaGroup(c *consumers.Consumer) kafkagroups.Code {
	if n := s.consumers.Count(); s.consumers.Get(c.ID) == nil &&
		(n >= api.MaxConsumers || n >= kafkagroups.MaxGroups && len(s.consumers.KafkaGroups()) >= kafkagroups.MaxGroups) {
		return kafkagroups.PolicyViolation
	}
	s.put(c)
	return 0
}

func (s *state) joinKafkaGroup(req *kafkagroups.Join) (*kafkagroups.Admission, *api.Error) {
	c := s.cloneKafkaGroup(req.Group)
	out := c.JoinKafka(s.env, req)
	if out.Code == 0 {
		out.Code = s.putKafkaGroup(c)
	}
	return &out, nil
}

func (s *state) assignKafkaGroup(req *kafkagroups.Sync) (*kafkagroups.Result, *api.Error) {
	c := s.cloneKafkaGroup(req.Group)
	code := c.AssignKafka(req)
	if code == 0 {
		s.put(c)
	}
	return &kafkagroups.Result{Code: code}, nil
}

func (s *state) leaveKafkaGroup(req *kafkagroups.Leave) (*kafkagroups.Result, *api.Error) {
	c, out := s.cloneKafkaGroup(req.Group), new(kafkagroups.Result)
	for _, id := range req.Members {
		out.Items = append(out.Items, c.LeaveKafka(id))
	}
	if slices.Contains(out.Items, 0) {
		s.put(c)
	}
	return out, nil
}

func (s *state) commitKafkaOffsets(req *kafkagroups.Commit) (*kafkagroups.Result, *api.Error) {
	c := s.cloneKafkaGroup(req.Group)
	out := c.CommitKafka(s.env, req)
	if slices.Contains(out.Items, 0) {
		out.Code = s.putKafkaGroup(c)
	}
	return &out, nil
}

func (s *state) deleteKafkaGroup(req *kafkagroups.Group) (*kafkagroups.Result, *api.Error) {
	switch c, missing := s.consumers.Find(req.ConsumerKey); {
	case missing != nil:
		return &kafkagroups.Result{Code: kafkagroups.GroupIDNotFound}, nil
	case len(c.Instances) > 0:
		return &kafkagroups.Result{Code: kafkagroups.NonEmptyGroup}, nil
	default:
		s.removeVersion(c, nil)
		return &kafkagroups.Result{}, nil
	}
}

// expireKafkaGroups decides for itself what has expired, so it is safe at any time.
func (s *state) expireKafkaGroups(req *kafkagroups.Expire) (*command.None, *api.Error) {
	for _, name := range req.Names {
		switch c, missing := s.consumers.Find(api.ConsumerKey{Type: api.Kafka, Name: name}); {
		case missing != nil:
		case c.Abandoned(s.env):
			s.removeVersion(c, nil)
		case c.HasExpiredTopics(s.env):
			c = c.Clone()
			c.ForgetExpiredTopics(s.env)
			s.put(c)
		}
	}
	return none, nil
}
