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

// A quick precheck takes some milliseconds for a commit, and some tens of them for a
// batch.
const (
	quickCommitWork = 32_000
	quickBatchWork  = 200_000
)

// Precheck checks the conditions of a valid batch. It continues from an earlier precheck
// of that batch, which may be nil. It returns nil if applying the batch needs none.
func (v *View) Precheck(batch encoded.Batch, earlier *command.Precheck, thorough bool) *command.Precheck {
	s := &command.Precheck{Through: v.Head, Thorough: thorough}
	topics, lastOfTypes := map[uint64]bool{}, lastOfTypes{}
	commit, left := 0, log.Budget(quickBatchWork)
	_ = batch.Each(func(c *encoded.ParsedCommit) error {
		work := min(left, quickCommitWork)
		if thorough {
			work = log.NewBudget()
		}
		left -= work
		v.precheckCommit(s, commit, c.Conditions, precheckOf(earlier, commit), topics, lastOfTypes, &work)
		commit, left = commit+1, left+work
		return nil
	})
	if s.Topics = slices.Sorted(maps.Keys(topics)); len(s.Topics) == 0 && len(s.Matches) == 0 {
		return nil
	}
	return s
}

func (v *View) precheckCommit(s *command.Precheck, commit int, conditions []api.Condition, earlier commitPrecheck, topics map[uint64]bool, types lastOfTypes, work *log.Budget) {
	for i := range conditions {
		c := &conditions[i]
		t := v.Named(c.Topic)
		if t == nil {
			continue
		}
		scan, finished := earlier.scanOf(i, t, c), true
		if !s.Thorough {
			// Applying the condition costs a look-up too, so their number in a batch must
			// be bounded.
			*work -= log.LookupCost / 2
			finished = *work > 0
		}
		if finished && !isSingleLookup(t, c) {
			topics[uint64(t.ID)] = true
			if !scan.KeyWritten && scan.Violation == 0 && (t.KeyIsUnchanged(c) || types.noneAfter(v, t, c)) {
				continue
			}
			search := func(records *log.Budget) { scan, finished = v.ScanCondition(t, c, scan, records) }
			if s.Thorough {
				search(work)
			} else {
				log.Meter(c, work, search)
			}
		}
		if scan.KeyWritten || scan.Violation != 0 || !finished {
			s.Matches = append(s.Matches, command.ConditionMatch{Commit: commit, Condition: i, KeyWritten: scan.KeyWritten, Violation: scan.Violation, Unfinished: !finished})
		}
		if scan.Violation != 0 || !finished {
			return
		}
	}
}

// lastOfTypes remembers a precheck's look-ups in the type index, so that many conditions on one
// rare type share a look-up, and read no record.
type lastOfTypes map[topicType]api.Position

type topicType struct {
	topic      log.TopicID
	recordType string
}

// maxTypeLookups bounds those look-ups, which no budget pays for.
const maxTypeLookups = 64

// noneAfter reports whether the index shows that no record after a condition's position has one
// of its types. It says no where compaction or an erasure may have removed one, since applying
// must then know whether the key was written.
func (known lastOfTypes) noneAfter(v *View, t *log.Topic, c *api.Condition) bool {
	if len(c.Types) == 0 || t.IsReadModel() || 0 < c.After && c.After < t.ErasedThrough {
		return false
	}
	for _, recordType := range c.Types {
		key := topicType{t.ID, recordType}
		last, ok := known[key]
		if !ok && len(known) < maxTypeLookups {
			last, ok = v.LastOfType(t, recordType), true
			known[key] = last
		}
		if !ok || last > c.After {
			return false
		}
	}
	return true
}

// isSingleLookup reports whether a condition takes just one look-up, no more than a write
// of its key.
func isSingleLookup(t *log.Topic, c *api.Condition) bool {
	return t.IsReadModel() && c.Key != "" && len(c.Types) == 0
}

// commitPrecheck is a precheck with only one commit's matches. The zero value means that
// nothing was checked.
type commitPrecheck struct{ command.Precheck }

func precheckOf(s *command.Precheck, commit int) commitPrecheck {
	if s == nil {
		return commitPrecheck{}
	}
	byCommit := func(m command.ConditionMatch, commit int) int { return cmp.Compare(m.Commit, commit) }
	from, _ := slices.BinarySearchFunc(s.Matches, commit, byCommit)
	to, _ := slices.BinarySearchFunc(s.Matches, commit+1, byCommit)
	own := commitPrecheck{*s}
	own.Matches = s.Matches[from:to]
	return own
}

// last returns the commit's last match, or the zero value.
func (s commitPrecheck) last() command.ConditionMatch {
	if len(s.Matches) == 0 {
		return command.ConditionMatch{}
	}
	return s.Matches[len(s.Matches)-1]
}

// scanOf returns how far a condition has been checked. Its topic is now t, and if that is
// not the topic which was checked, the answer is not at all.
func (s commitPrecheck) scanOf(condition int, t *log.Topic, c *api.Condition) log.ConditionScan {
	last := s.last()
	_, sameTopic := slices.BinarySearch(s.Topics, uint64(t.ID))
	if !sameTopic || isSingleLookup(t, c) || last.Unfinished && condition >= last.Condition || last.Violation != 0 && condition > last.Condition {
		return log.ConditionScan{}
	}
	i, found := slices.BinarySearchFunc(s.Matches, condition, func(m command.ConditionMatch, n int) int { return cmp.Compare(m.Condition, n) })
	if !found {
		return log.ConditionScan{Through: s.Through}
	}
	return log.ConditionScan{Through: s.Through, KeyWritten: s.Matches[i].KeyWritten, Violation: s.Matches[i].Violation}
}
