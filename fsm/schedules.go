package fsm

import (
	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/log"
)

// A wrong clock may make a record late, but must not make it early. The cluster's time never falls
// with a slow clock, so delays count from it. But it stays ahead for a while after a fast one, so
// a schedule fires only once the leader's own clock has reached it too.

// checkSchedules refuses a change whose topic is missing, or could not take its record.
func (s *state) checkSchedules(changes []encoded.ScheduleChange) *api.Error {
	set := 0
	for i := range changes {
		change := &changes[i]
		t, err := s.log.Find(change.Topic)
		if err != nil {
			return err
		}
		if change.Kind == encoded.CancelSchedule {
			continue
		}
		if t.Owner != "" {
			err := api.ErrForbidden.Errorf("topic %q is a table of %s, so no record can be scheduled for it; schedule an event that it handles", t.Name, t.Owner.Key())
			err.Topic = t.Name
			return err
		}
		if err := checkDraft(t, "scheduled record", set, &change.ParsedDraft); err != nil {
			return err
		}
		if err := s.checkScheduledPlacement(t, set, &change.ParsedDraft); err != nil {
			return err
		}
		set++
	}
	return nil
}

// changeSchedules makes the changes that checkSchedules has passed.
func (s *state) changeSchedules(changes []encoded.ScheduleChange) (cancelled int, out encoded.ScheduleOutcome) {
	for _, change := range changes {
		s.steps.Add(1)
		topic := s.log.Named(change.Topic).ID
		if change.Kind == encoded.CancelSchedule {
			if s.schedules.Cancel(topic, change.Name) {
				cancelled++
			}
			continue
		}
		if out.LastDue = change.Millis; change.Kind == encoded.ScheduleAfter {
			out.LastDue += s.Time
		}
		if s.schedules.Set(topic, change.Name, out.LastDue, change.ParsedDraft) {
			out.Replaced++
		}
	}
	return cancelled, out
}

// fireSchedules appends due records and removes their schedules in the same step, which is what
// makes each appear exactly once. It may be proposed any number of times, by any leader.
func (s *state) fireSchedules(req *command.FireSchedules) (*command.None, *api.Error) {
	s.schedules.Fire(min(req.Through, s.Time), func(topic log.TopicID, records []encoded.ParsedDraft) {
		s.log.Append(topic, s.Time, records)
	})
	return none, nil
}
