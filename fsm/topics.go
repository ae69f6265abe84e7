package fsm

import (
	"cmp"

	"github.com/logd/logd/api"
	"github.com/logd/logd/compaction"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/log"
)

func (s *state) putTopic(req *command.PutTopic) (*command.PutResult, *api.Error) {
	t := s.log.Named(req.Topic)
	if t == nil {
		settings, err := log.NewSettings(req.Kind).With(&req.TopicSettings)
		if err = cmp.Or(err, s.checkRoom(1)); err != nil {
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

func (s *state) checkRoom(topics int) *api.Error {
	if n := s.log.Count() + topics; n > api.MaxTopics {
		return validate.TooLarge("topic", n, api.MaxTopics, "topics")
	}
	return nil
}

func (s *state) compact(req *command.Compact) (*command.CompactResult, *api.Error) {
	t := s.log.Topic(log.TopicID(req.Topic))
	if t == nil {
		return &command.CompactResult{}, nil
	}
	plan := func(scale int) (compaction.Step, bool) {
		return compaction.Planner{
			Log: &s.log.Reader, Topic: s.log.Topic(t.ID), Readers: s.consumers.Readers(t.Name), Clock: &s.Timeline, Force: req.Force, Scale: scale,
		}.Next()
	}
	step, _ := plan(req.Scale)
	var losers []*consumers.Consumer
	for _, c := range s.consumers.Readers(t.Name) {
		if c.Needs(t, step.Prefix.Through) {
			s.steps.Add(1)
			c = c.Clone()
			c.NoteRemovedRecords(s.env, t, step.Prefix.Through)
			losers = append(losers, c)
		}
	}
	swept := step.Apply(s.log, t.ID)
	if step.Prefix.Records > 0 && s.Uses(2) {
		s.log.TrimFirstChunk(t.ID)
	}
	for _, c := range losers {
		s.put(c)
	}
	next, more := plan(0)
	return &command.CompactResult{More: more, Swept: swept && !next.Removes(req.Force)}, nil
}
