package fsm

import (
	"cmp"
	"maps"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/log"
)

// A quick survey takes some milliseconds for a commit, and some tens for a batch.
const (
	quickCommitWork = 32_000
	quickBatchWork  = 200_000
)

// Survey looks at the conditions of a checked batch, going on from an earlier survey of
// it, which may be nil. It returns nil if applying the batch needs none.
func (v *View) Survey(batch encoded.Batch, earlier *command.Precheck, thorough bool) *command.Precheck {
	s := &command.Precheck{Through: v.Head, Thorough: thorough}
	topics := map[uint64]bool{}
	commit, left := 0, log.Budget(quickBatchWork)
	_ = batch.Each(func(c *encoded.ParsedCommit) error {
		work := min(left, quickCommitWork)
		if thorough {
			work = log.NewBudget()
		}
		left -= work
		v.surveyCommit(s, commit, c.Conditions, surveyOf(earlier, commit), topics, &work)
		commit, left = commit+1, left+work
		return nil
	})
	if s.Topics = slices.Sorted(maps.Keys(topics)); len(s.Topics) == 0 && len(s.Matches) == 0 {
		return nil
	}
	return s
}

func (v *View) surveyCommit(s *command.Precheck, commit int, conditions []api.Condition, earlier commitSurvey, topics map[uint64]bool, work *log.Budget) {
	for i := range conditions {
		c := &conditions[i]
		t := v.Named(c.Topic)
		if t == nil {
			continue
		}
		seen, finished := earlier.seen(i, t, c), true
		if !s.Thorough {
			// Applying it will take a look-up too, so a batch must not hold any number.
			*work -= log.LookupCost / 2
			finished = *work > 0
		}
		if finished && !direct(t, c) {
			topics[uint64(t.ID)] = true
			look := func(records *log.Budget) { seen, finished = v.ScanCondition(t, c, seen, records) }
			if s.Thorough {
				look(work)
			} else {
				log.Meter(c, work, look)
			}
		}
		if seen.KeyWritten || seen.Violation != 0 || !finished {
			s.Matches = append(s.Matches, command.ConditionMatch{Commit: commit, Condition: i, Later: seen.KeyWritten, Broken: seen.Violation, Unfinished: !finished})
		}
		if seen.Violation != 0 || !finished {
			return
		}
	}
}

// direct reports whether one look-up settles a condition, as it does a write of that key.
func direct(t *log.Topic, c *api.Condition) bool {
	return t.IsReadModel() && c.Key != "" && len(c.Types) == 0
}

// commitSurvey is a survey with only one commit's findings. The zero value knows nothing.
type commitSurvey struct{ command.Precheck }

func surveyOf(s *command.Precheck, commit int) commitSurvey {
	if s == nil {
		return commitSurvey{}
	}
	byCommit := func(f command.ConditionMatch, commit int) int { return cmp.Compare(f.Commit, commit) }
	from, _ := slices.BinarySearchFunc(s.Matches, commit, byCommit)
	to, _ := slices.BinarySearchFunc(s.Matches, commit+1, byCommit)
	own := commitSurvey{*s}
	own.Matches = s.Matches[from:to]
	return own
}

// last returns the commit's last finding, or the zero Finding.
func (s commitSurvey) last() command.ConditionMatch {
	if len(s.Matches) == 0 {
		return command.ConditionMatch{}
	}
	return s.Matches[len(s.Matches)-1]
}

// seen returns what is known of a condition, whose topic is now t.
func (s commitSurvey) seen(condition int, t *log.Topic, c *api.Condition) log.ConditionScan {
	last := s.last()
	_, sameTopic := slices.BinarySearch(s.Topics, uint64(t.ID))
	if !sameTopic || direct(t, c) || last.Unfinished && condition >= last.Condition || last.Broken != 0 && condition > last.Condition {
		return log.ConditionScan{}
	}
	i, found := slices.BinarySearchFunc(s.Matches, condition, func(f command.ConditionMatch, n int) int { return cmp.Compare(f.Condition, n) })
	if !found {
		return log.ConditionScan{Through: s.Through}
	}
	return log.ConditionScan{Through: s.Through, KeyWritten: s.Matches[i].Later, Violation: s.Matches[i].Broken}
}
