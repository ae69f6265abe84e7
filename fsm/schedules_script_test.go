package fsm_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/schedules"
)

func init() {
	verbs["schedule"], verbs["cancel"], verbs["fire"], verbs["schedules"] = (*step).schedule, (*step).cancel, (*step).fireDue, (*step).listSchedules
}

// schedule takes a name, then the record to schedule, and then any records to append with it. "at"
// is a duration from the start of the script.
func (s *step) schedule() (string, error) {
	set := api.Schedule{ScheduleKey: api.ScheduleKey{Topic: s.subject, Name: s.words[0]}, Record: s.drafts(s.subject)[1]}
	if at := s.take("at"); at != "" {
		set.At = epoch.Add(testkit.Must(time.ParseDuration(at)))
	} else {
		set.Delay = new(testkit.Must(time.ParseDuration(s.take("delay"))))
	}
	s.words = s.words[2:]
	return s.send(api.Commit{Schedules: []api.Schedule{set}}, s.subject)
}

func (s *step) cancel() (string, error) {
	done, err := s.commit(api.Commit{CancelSchedules: []api.ScheduleKey{{Topic: s.subject, Name: s.words[0]}}, IdempotencyKey: s.take("id")})
	if err != nil {
		return "", err
	}
	return fmt.Sprint("cancelled ", done.Cancelled), nil
}

// fire takes one step, as a leader does whose clock reads now.
func (l *leader) fire() {
	mustRun(l, fsm.FireSchedules, command.FireSchedules{Through: l.now.UnixMilli()})
}

func (s *step) fireDue() (string, error) {
	s.fire()
	return "", nil
}

func (s *step) listSchedules() (string, error) {
	var words []string
	s.read(func(v *fsm.View) {
		for p := range v.Schedules.List(v.Rows, v.Named(s.subject).ID, "", schedules.Start) {
			words = append(words, fmt.Sprintf("%s@%v", p.Name, time.UnixMilli(p.Due).Sub(epoch)))
		}
	})
	return "pending [" + strings.Join(words, " ") + "]", nil
}
