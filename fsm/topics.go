package fsm

import (
	"cmp"

	"github.com/logd/logd/api"
	"github.com/logd/logd/compaction"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/log"
)

func (s *state) putTopic(req *command.PutTopic) (*command.PutResult, *api.Error) {
	t := s.log.Named(req.Topic)
	if t == nil {
		settings, err := log.NewSettings(req.Kind).With(&req.TopicSettings)
		if err = cmp.Or(err, s.checkTopicLimit(1)); err != nil {
			return nil, err
		}
		s.log.Create(log.TopicID(s.serial()), req.Topic, cmp.Or(req.Partitions, log.DefaultPartitions), settings)
		s.created = append(s.created, req.Topic)
		return &command.PutResult{Created: true}, nil
	}

	if req.Partitions != 0 && req.Partitions != len(t.Partitions) {
		return nil, validate.Invalid("partitions", "topic %q has %d, and that cannot change, since keys would move", t.Name, len(t.Partitions))
	}
	settings, err := t.With(&req.TopicSettings)
	if err != nil {
		return nil, err
	}
	s.log.Configure(t.ID, settings)
	return &command.PutResult{}, nil
}

func (s *state) checkTopicLimit(topics int) *api.Error {
	if n := s.log.Count() + topics; n > api.MaxTopics {
		return validate.TooLarge("topic", n, api.MaxTopics, "topics")
	}
	return nil
}

func (s *state) compact(req *command.Compact) (*command.CompactResult, *api.Error) {
	progress := func() { s.steps.Add(1) }
	return compaction.State{Log: s.log, Consumers: s.consumers, Env: s.env, Put: s.put, Progress: progress}.Compact(req), nil
}
