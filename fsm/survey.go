package fsm

import (
	"cmp"
	"maps"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/log"
)

// Survey is what the proposing node found of a batch's conditions. That node searches
// the history, which may take seconds, so that applying the batch has only to look at
// the records that came since. A survey of any earlier state gives the same answers.
type Survey struct {
	// Through is the head of the state that was looked at.
	Through api.Position `json:"through"`
	// Topics lists, in order, the topics that the conditions named in that state.
	Topics []log.TopicID `json:"topics"`
	// Findings lists, in order, the conditions for which a record was found.
	Findings []Finding `json:"findings,omitzero"`
	// Thorough says that each commit had all the work that one may take.
	Thorough bool `json:"thorough,omitzero"`
}

// Finding is what was seen of one condition. A commit's conditions after one that is
// broken or unfinished were not looked at.
type Finding struct {
	Commit     int          `json:"commit"`
	Condition  int          `json:"condition"`
	Later      bool         `json:"later,omitzero"`
	Broken     api.Position `json:"broken,omitzero"`
	Unfinished bool         `json:"unfinished,omitzero"`
}

// Finished reports whether no commit ran out of work.
func (s *Survey) Finished() bool {
	return s == nil || !slices.ContainsFunc(s.Findings, func(f Finding) bool { return f.Unfinished })
}

// A quick survey takes some milliseconds for a commit, and some tens for a batch.
const (
	quickCommitWork = 32_000
	quickBatchWork  = 200_000
)

// Survey looks at the conditions of a checked batch, going on from an earlier survey of
// it, which may be nil. It returns nil if applying the batch needs none.
func (v *View) Survey(batch encoded.Batch, earlier *Survey, thorough bool) *Survey {
	s := &Survey{Through: v.Head, Thorough: thorough}
	topics := map[log.TopicID]bool{}
	commit, left := 0, log.Budget(quickBatchWork)
	_ = batch.Each(func(c *encoded.ParsedCommit) error {
		work := min(left, quickCommitWork)
		if thorough {
			work = log.NewBudget()
		}
		left -= work
		v.surveyCommit(s, commit, c.Conditions, earlier.of(commit), topics, &work)
		commit, left = commit+1, left+work
		return nil
	})
	if s.Topics = slices.Sorted(maps.Keys(topics)); len(s.Topics) == 0 && len(s.Findings) == 0 {
		return nil
	}
	return s
}

func (v *View) surveyCommit(s *Survey, commit int, conditions []api.Condition, earlier commitSurvey, topics map[log.TopicID]bool, work *log.Budget) {
	for i := range conditions {
		c := &conditions[i]
		t := v.Named(c.Topic)
		if t == nil {
			continue
		}
		seen, finished := earlier.seen(i, t, c), true
		if !s.Thorough {
			// Applying it will take a look-up too, so a batch must not hold any number.
			*work -= log.LeapCost / 2
			finished = *work > 0
		}
		if finished && !direct(t, c) {
			topics[t.ID] = true
			look := func(records *log.Budget) { seen, finished = v.Look(t, c, seen, records) }
			if s.Thorough {
				look(work)
			} else {
				log.Meter(c, work, look)
			}
		}
		if seen.Later || seen.Broken != 0 || !finished {
			s.Findings = append(s.Findings, Finding{commit, i, seen.Later, seen.Broken, !finished})
		}
		if seen.Broken != 0 || !finished {
			return
		}
	}
}

// direct reports whether one look-up settles a condition, as it does a write of that key.
func direct(t *log.Topic, c *api.Condition) bool {
	return t.IsReadModel() && c.Key != "" && len(c.Types) == 0
}

// commitSurvey is a survey with only one commit's findings. The zero value knows nothing.
type commitSurvey struct{ Survey }

func (s *Survey) of(commit int) commitSurvey {
	if s == nil {
		return commitSurvey{}
	}
	byCommit := func(f Finding, commit int) int { return cmp.Compare(f.Commit, commit) }
	from, _ := slices.BinarySearchFunc(s.Findings, commit, byCommit)
	to, _ := slices.BinarySearchFunc(s.Findings, commit+1, byCommit)
	own := commitSurvey{*s}
	own.Findings = s.Findings[from:to]
	return own
}

// last returns the commit's last finding, or the zero Finding.
func (s commitSurvey) last() Finding {
	if len(s.Findings) == 0 {
		return Finding{}
	}
	return s.Findings[len(s.Findings)-1]
}

// seen returns what is known of a condition, whose topic is now t.
func (s commitSurvey) seen(condition int, t *log.Topic, c *api.Condition) log.Seen {
	last := s.last()
	_, sameTopic := slices.BinarySearch(s.Topics, t.ID)
	if !sameTopic || direct(t, c) || last.Unfinished && condition >= last.Condition || last.Broken != 0 && condition > last.Condition {
		return log.Seen{}
	}
	i, found := slices.BinarySearchFunc(s.Findings, condition, func(f Finding, n int) int { return cmp.Compare(f.Condition, n) })
	if !found {
		return log.Seen{Through: s.Through}
	}
	return log.Seen{Through: s.Through, Later: s.Findings[i].Later, Broken: s.Findings[i].Broken}
}
