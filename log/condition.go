package log

import (
	"fmt"
	"iter"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/wire"
)

// Check returns nil if a condition holds on t. It spends budget on records that
// it has to look at.
func (w *Writer) Check(t *Topic, c *api.Condition, budget *Budget) *api.Error {
	if err := w.CheckPosition("after", c.After); err != nil {
		return err
	}
	if t.IsReadModel() {
		if v, known := w.recent.get(t, c.Key); known && max(v.position, t.Replaced) <= c.After {
			return nil
		}
	} else if c.Key != "" && max(t.Replaced, t.RemovedThrough) <= c.After && t.tail.noneAfter(keyTerm([]byte(c.Key)), c.After) {
		return nil
	}
	return w.checkRecords(t, c, budget)
}

// checkRecords judges a condition by the indexes and the records. Check's short
// cuts give its answers, and like it spend nothing where they apply.
func (w *Writer) checkRecords(t *Topic, c *api.Condition, budget *Budget) *api.Error {
	conflict := func(at api.Position, format string, args ...any) *api.Error {
		err := api.ErrConflict.Errorf(format+"; read it again and retry", args...)
		err.Topic, err.Key, err.Position = t.Name, c.Key, at
		return err
	}

	later := false // whether the key has a later record, of any type
	for rec, matched := range w.candidates(t, c, budget) {
		if matched {
			return conflict(rec.Position, "%s changed at position %d, after %d", subject(t, c), rec.Position, c.After)
		}
		if later = true; !budget.Spend(rec) {
			err := api.ErrTooLarge.Errorf("conditions: they need a look at more than %d records; give the one on %s a later position, or a rarer key or tag", NewBudget(), subject(t, c))
			err.Field, err.Limit = "conditions", int64(NewBudget())
			return err
		}
	}
	if c.After == 0 {
		return nil // It is judged on what the topic still holds.
	}

	if c.After < t.Replaced {
		return conflict(t.Replaced, "topic %q was replaced at position %d, after %d", t.Name, t.Replaced, c.After)
	}
	if removed := w.unknownThrough(t, c, later); c.After < removed {
		return conflict(removed, "%s may have changed after position %d, since records through %d are gone", subject(t, c), c.After, removed)
	}
	return nil
}

// unknownThrough returns the last removed record that might have broken c.
func (r *Reader) unknownThrough(t *Topic, c *api.Condition, later bool) api.Position {
	if c.Key == "" {
		return max(t.RemovedThrough, t.CompactedThrough, t.TombstonesThrough)
	}
	removed := t.Partitions[t.PartitionOf(c.Key)].RemovedThrough
	if t.IsReadModel() && removed > c.After && r.holdsKey(t, c.Key, c.After) {
		return 0 // A key's records go oldest first, so none after that one has.
	}
	if later {
		removed = max(removed, t.CompactedThrough)
	}
	return removed
}

func (r *Reader) holdsKey(t *Topic, key string, through api.Position) bool {
	_, ok := r.Last(Range{Topic: t, Through: through, Key: key})
	return ok
}

// leapCost is what a look-up in an index costs, in records scanned.
const leapCost = 16

// candidates yields the records that must be looked at to judge c, and whether
// each breaks it. For several tags it leaps from one tag's next record to the
// next tag's. Intersecting the postings would be quicker, but that work cannot be
// budgeted, since postings may be stale on one replica and swept on another.
func (r *Reader) candidates(t *Topic, c *api.Condition, budget *Budget) iter.Seq2[*wire.Record, bool] {
	if len(c.Tags) < 2 {
		return r.Scan(false, Range{Topic: t, After: c.After, Through: End, Key: c.Key, Tags: c.Tags, Types: c.Types})
	}
	return func(yield func(*wire.Record, bool) bool) {
		scanners := make([]*scanner, len(c.Tags))
		for i := range scanners {
			if scanners[i] = r.newScanner(Range{Topic: t, After: c.After, Through: End, Tags: c.Tags[i : i+1]}, false); scanners[i] == nil {
				return
			}
			defer scanners[i].chunks.close()
		}
		var f wire.Fields
		for after, i := c.After, 0; ; i = (i + 1) % len(scanners) {
			s := scanners[i]
			if s.next = max(s.next, after+1); !s.advance() {
				return
			}
			parse(s.record, &f)
			if after, *budget = s.at, *budget-leapCost; !yield(s.record, hasTags(&f, c.Tags) && HasType(&f, c.Types)) {
				return
			}
		}
	}
}

func subject(t *Topic, c *api.Condition) string {
	switch {
	case c.Key != "":
		return fmt.Sprintf("key %q of topic %q", c.Key, t.Name)
	case len(c.Tags) > 0:
		return fmt.Sprintf("what has tags %q in topic %q", c.Tags, t.Name)
	}
	return fmt.Sprintf("topic %q", t.Name)
}
