package fsm

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/log"
)

func (s *state) checkConditions(conditions []api.Condition, parties []*party) *api.Error {
	if len(conditions) == 0 {
		return nil
	}
	// A projection's instances take turns, once one of them keeps losing.
	var racer *consumers.Consumer
	var slot int
	if i := slices.IndexFunc(parties, func(p *party) bool { return p.Key.Type == api.Projection }); i >= 0 {
		racer, slot = s.consumers.Get(parties[i].ID), parties[i].moves[0].Slot
	}
	lost := func(yielded bool) {
		s.env.Writes = nil
		c := racer.Clone()
		c.NoteConflict(s.env, slot, yielded)
		s.put(c)
	}
	if racer != nil && racer.MustYield(s.env, slot) {
		lost(true)
		return api.ErrConflict.Errorf("another instance of %s has lost several conflicts in a row, and commits first; read again and retry", racer.Key)
	}

	judge := s.judge
	if !s.Uses(2) {
		judge = s.judgeInFormat1
	}
	err := judge(conditions, parties)
	if err != nil && err.Code == api.ErrConflict && racer != nil {
		lost(false)
	}
	return err
}

// judge looks only at what came after the commit's survey, with the entry's work.
func (s *state) judge(conditions []api.Condition, parties []*party) *api.Error {
	last := s.survey.last()
	if last.Unfinished && !s.survey.Thorough {
		return api.ErrOverloaded.Errorf("the conditions of this commit take long to check; send it in a request of its own")
	}
	for i := range conditions {
		c := &conditions[i]
		s.steps.Add(1)
		t, _, err := s.resolve(c.Topic, parties)
		switch {
		case err != nil:
		case last.Unfinished && i == last.Condition:
			err = log.TooMuchToCheck(t, c)
		default:
			log.Meter(c, &s.conditionWork, func(records *log.Budget) { err = s.log.Check(t, c, s.survey.seen(i, t, c), records) })
			if err != nil && err.Code == api.ErrTooLarge {
				return api.ErrOverloaded.Errorf("too many records were written while the conditions of this commit were checked; send it again")
			}
		}
		if err != nil {
			err.Condition = new(*c)
			return err
		}
	}
	return nil
}

// judgeInFormat1 searches the history while it applies the commit.
func (s *state) judgeInFormat1(conditions []api.Condition, parties []*party) *api.Error {
	if s.spent >= 2*log.NewBudget() {
		return api.ErrOverloaded.Errorf("the conditions of other commits in the same request took too much work; send this one again")
	}
	budget := log.NewBudget()
	defer func() { s.spent += log.NewBudget() - budget }()
	for i := range conditions {
		s.steps.Add(1)
		t, _, err := s.resolve(conditions[i].Topic, parties)
		if err == nil {
			err = s.log.Check(t, &conditions[i], log.ConditionScan{}, &budget)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
