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
	settings, err := settingsAfter(s.log.Catalog, req)
	if err != nil {
		return nil, err
	}
	settings.Automatic = req.Automatic
	if t := s.log.Named(req.Topic); t != nil {
		s.log.Configure(t.ID, settings)
		return &command.PutResult{}, nil
	}
	s.log.Create(log.TopicID(s.serial()), req.Topic, cmp.Or(req.Partitions, api.DefaultPartitions), settings)
	s.created = append(s.created, req.Topic)
	return &command.PutResult{Created: true}, nil
}

// CheckPutTopic returns the refusal that [PutTopic] would get now, if any.
func (v *View) CheckPutTopic(req *command.PutTopic) *api.Error {
	_, err := settingsAfter(v.Catalog, req)
	return err
}

// settingsAfter returns the settings that req would leave its topic with, or its refusal.
func settingsAfter(topics *log.Catalog, req *command.PutTopic) (none log.Settings, _ *api.Error) {
	switch t, missing := topics.Find(req.Topic); {
	case t == nil && req.Exists != nil && *req.Exists:
		return none, missing
	case t == nil:
		settings, err := log.NewSettings(req.Kind).With(&req.TopicSettings)
		return settings, cmp.Or(err, checkTopicLimit(topics, 1))
	case req.Exists != nil && !*req.Exists:
		return none, api.ErrConflict.Errorf("topic %q already exists", t.Name)
	case req.Partitions != 0 && req.Partitions != len(t.Partitions):
		return none, validate.Invalid("partitions", "topic %q has %d, and that cannot change, since keys would move", t.Name, len(t.Partitions))
	default:
		return t.With(&req.TopicSettings)
	}
}

func checkTopicLimit(topics *log.Catalog, added int) *api.Error {
	if n := topics.Count() + added; n > api.MaxTopics {
		return validate.TooLarge("topic", n, api.MaxTopics, "topics")
	}
	return nil
}

func (s *state) compact(req *command.Compact) (*command.CompactResult, *api.Error) {
	progress := func() { s.steps.Add(1) }
	return compaction.State{Log: s.log, Consumers: s.consumers, Env: s.env, Put: s.put, Progress: progress}.Compact(req), nil
}
