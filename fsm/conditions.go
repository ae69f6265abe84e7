package fsm

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/log"
)

// checkConditions returns the refusal for the first condition that does not hold.
func (s *state) checkConditions(conditions []api.Condition, changes []*consumerChanges) *api.Error {
	if len(conditions) == 0 {
		return nil
	}
	// Conflicts are counted for a projection or saga, so that an instance which keeps losing gets
	// priority over the others.
	var projection *consumers.Consumer
	var slot int
	if i := slices.IndexFunc(changes, func(change *consumerChanges) bool { return consumers.MayHaveTables(change.Key.Type) }); i >= 0 {
		projection, slot = s.consumers.Get(changes[i].ID), changes[i].moves[0].Slot
	}
	noteConflict := func(yielded bool) {
		s.env.Writes = nil
		c := projection.Clone()
		c.NoteConflict(s.env, slot, yielded)
		s.put(c)
	}
	if projection != nil && projection.MustYield(s.env, slot) {
		noteConflict(true)
		return api.ErrConflict.Errorf("another instance of %s has lost several conflicts in a row, and commits first; read again and retry", projection.Key)
	}

	check := s.checkSincePrecheck
	if !s.Uses(2) {
		check = s.checkInFormat1
	}
	err := check(conditions, changes)
	if err != nil && err.Code == api.ErrConflict && projection != nil {
		noteConflict(false)
	}
	return err
}

// checkSincePrecheck scans only the records that were appended after the commit's
// precheck. It spends the entry's work budget.
func (s *state) checkSincePrecheck(conditions []api.Condition, changes []*consumerChanges) *api.Error {
	last := s.precheck.last()
	if last.Unfinished && !s.precheck.Thorough {
		return api.ErrOverloaded.Errorf("the conditions of this commit take long to check; send it in a request of its own")
	}
	for i := range conditions {
		c := &conditions[i]
		s.steps.Add(1)
		t, _, err := s.resolve(c.Topic, changes)
		switch {
		case err != nil:
		case last.Unfinished && i == last.Condition:
			err = log.TooMuchToCheck(t, c)
		default:
			log.Meter(c, &s.conditionWork, func(records *log.Budget) { err = s.log.Check(t, c, s.precheck.scanOf(i, t, c), records) })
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

// checkInFormat1 has no precheck to rely on, and searches the history while the commit is
// applied.
func (s *state) checkInFormat1(conditions []api.Condition, changes []*consumerChanges) *api.Error {
	if s.format1Work >= 2*log.NewBudget() {
		return api.ErrOverloaded.Errorf("the conditions of other commits in the same request took too much work; send this one again")
	}
	budget := log.NewBudget()
	defer func() { s.format1Work += log.NewBudget() - budget }()
	for i := range conditions {
		s.steps.Add(1)
		t, _, err := s.resolve(conditions[i].Topic, changes)
		if err == nil {
			err = s.log.Check(t, &conditions[i], log.ConditionScan{}, &budget)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
