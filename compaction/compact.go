package compaction

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/log"
)

// State is the part of the state machine that a step changes.
type State struct {
	Log       *log.Writer
	Consumers *consumers.Writer
	Env       *consumers.Env
	// Put stores a changed consumer.
	Put func(*consumers.Consumer)
	// Progress is called during long work, to show that the machine is not stuck.
	Progress func()
}

// Compact plans and applies one step. It does nothing if the topic has been deleted.
func (s State) Compact(req *command.Compact) *command.CompactResult {
	t := s.Log.Topic(log.TopicID(req.Topic))
	if t == nil {
		return &command.CompactResult{}
	}
	plan := func(scale int) (step, bool) {
		return planner{
			Log: &s.Log.Reader, Topic: s.Log.Topic(t.ID), Readers: s.Consumers.Readers(t.Name), Clock: s.Env.Timeline, Force: req.Force, Scale: scale,
		}.next()
	}
	work, _ := plan(req.Scale)

	// Consumers count what they lose while the records are still there.
	var affected []*consumers.Consumer
	for _, c := range s.Consumers.Readers(t.Name) {
		if c.Needs(t, work.Prefix.Through) {
			s.Progress()
			c = c.Clone()
			c.NoteRemovedRecords(s.Env, t, work.Prefix.Through)
			affected = append(affected, c)
		}
	}
	swept := s.remove(t.ID, work)
	for _, c := range affected {
		s.Put(c)
	}
	next, more := plan(0)
	return &command.CompactResult{More: more, Swept: swept && !next.removesThrough(req.Force)}
}

// remove applies a step to the log, and reports whether it finished a sweep.
func (s State) remove(topic log.TopicID, work step) (swept bool) {
	if work.Obsolete != nil {
		s.Log.RemoveObsolete(topic, work.Obsolete)
	}
	if work.Prefix.Records > 0 {
		s.Log.RemovePrefix(topic, work.Prefix)
	}
	if work.IndexTypes > 0 {
		s.Log.IndexOldTypes(topic, work.IndexTypes)
	}
	swept = work.Sweep > 0 && s.Log.Sweep(topic, work.Sweep)
	if work.Prefix.Records > 0 && s.Env.Uses(2) {
		s.Log.TrimFirstChunk(topic)
	}
	return swept
}

// removesThrough reports whether the step starts with something that was already
// removable at a position.
func (s step) removesThrough(p api.Position) bool {
	return s.Obsolete != nil && s.Obsolete[0].Since <= p || s.Prefix.Records > 0 && s.Prefix.Through <= p
}
