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
		c.Conflicted(s.env, slot, yielded)
		s.put(c)
	}
	if racer != nil && racer.MustYield(s.env, slot) {
		lost(true)
		return api.ErrConflict.Errorf("another instance of %s has lost several conflicts in a row, and commits first; read again and retry", racer.Key)
	}

	// Each commit has its own budget, so that one does not fail for another's sake,
	// but a batch must not hold up the log for thousands of them.
	if s.spent >= 2*log.NewBudget() {
		return api.ErrOverloaded.Errorf("the conditions of other commits in the same request took too much work; send this one again")
	}
	budget := log.NewBudget()
	defer func() { s.spent += log.NewBudget() - budget }()
	for i := range conditions {
		t, _, err := s.resolve(conditions[i].Topic, parties)
		if err == nil {
			err = s.log.Check(t, &conditions[i], &budget)
		}
		if err != nil {
			if err.Code == api.ErrConflict && racer != nil {
				lost(false)
			}
			return err
		}
	}
	return nil
}
