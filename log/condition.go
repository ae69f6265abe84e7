package log

import (
	"fmt"
	"iter"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// Seen is what is known of a condition from a look at its topic. It stays true in
// every later state, since a topic gains records only at its end.
type Seen struct {
	// Through is a position up to which no record breaks the condition, unless Broken is set.
	Through api.Position
	// Later says that the key has had a record, of any type, since the condition's position.
	Later bool
	// Broken is the first record that breaks the condition, or 0.
	Broken api.Position
}

// Check returns nil if a condition holds on t. It goes on from what was seen, and
// spends budget on the records that it has to look at.
func (w *Writer) Check(t *Topic, c *api.Condition, seen Seen, budget *Budget) *api.Error {
	if err := w.CheckPosition("after", c.After); err != nil {
		return err
	}
	if !seen.Later && seen.Broken == 0 && w.holdsByMemory(t, c, max(c.After, seen.Through)) {
		return nil
	}

	conflict := func(at api.Position, format string, args ...any) *api.Error {
		err := api.ErrConflict.Errorf(format+"; read it again and retry", args...)
		err.Topic, err.Key, err.Position = t.Name, c.Key, at
		return err
	}
	seen, finished := w.Look(t, c, seen, budget)
	switch {
	case !finished:
		return TooMuchToCheck(t, c)
	case seen.Broken != 0:
		return conflict(seen.Broken, "%s changed at position %d, after %d", subject(t, c), seen.Broken, c.After)
	case c.After == 0:
		return nil // It is judged on what the topic still holds.
	case c.After < t.Replaced:
		return conflict(t.Replaced, "topic %q was replaced at position %d, after %d", t.Name, t.Replaced, c.After)
	}
	if removed := w.unknownThrough(t, c, seen.Later); c.After < removed {
		return conflict(removed, "%s may have changed after position %d, since records through %d are gone", subject(t, c), c.After, removed)
	}
	return nil
}

// holdsByMemory is a short cut for a key that has had no record up to from. It says
// yes only where the indexes would, and where they would spend nothing.
func (w *Writer) holdsByMemory(t *Topic, c *api.Condition, from api.Position) bool {
	if t.IsReadModel() {
		v, known := w.recent.get(t, c.Key)
		return known && max(v.position, t.Replaced) <= c.After
	}
	return c.Key != "" && max(t.Replaced, t.RemovedThrough) <= c.After && t.tail.noneAfter(keyTerm([]byte(c.Key)), from)
}

// Look brings what was seen of a condition up to this state, unless budget runs out.
func (r *Reader) Look(t *Topic, c *api.Condition, seen Seen, budget *Budget) (_ Seen, finished bool) {
	if seen.Broken != 0 {
		if c.After > 0 {
			return seen, true
		}
		if _, held := r.Get(t, seen.Broken); held {
			return seen, true
		}
		seen.Through, seen.Broken = seen.Broken, 0
	}
	rest := *c
	rest.After = max(c.After, seen.Through)
	for rec, matched := range r.candidates(t, &rest, budget) {
		if seen.Later = c.Key != ""; matched {
			seen.Broken = rec.Position
			return seen, true
		}
		if !budget.Spend(rec) {
			return seen, false
		}
	}
	seen.Through = r.Head
	return seen, true
}

// TooMuchToCheck returns the refusal for a commit whose budget ran out at a condition.
func TooMuchToCheck(t *Topic, c *api.Condition) *api.Error {
	err := api.ErrTooLarge.Errorf("conditions: they need a look at more than %d records; give the one on %s a later position, or a rarer key or tag", NewBudget(), subject(t, c))
	err.Field, err.Limit = "conditions", int64(NewBudget())
	return err
}

// Meter gives look a budget of records for a condition, and charges work for the time
// that they took: one that an index leads to costs a leap.
func Meter(c *api.Condition, work *Budget, look func(records *Budget)) {
	cost := Budget(1)
	if c.Key != "" || len(c.Tags) == 1 { // With more tags, candidates charges for the leaps.
		cost = LeapCost
	}
	records := *work / cost
	before := records
	look(&records)
	*work -= (before - records) * cost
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

// LeapCost is what a look-up in an index costs, in records scanned.
const LeapCost = 16

// candidates yields the records that must be looked at to judge c, and whether
// each breaks it. For several tags it leaps from one tag's next record to the
// next tag's. Intersecting the postings would be quicker, but that work cannot be
// budgeted, since postings may be stale on one replica and swept on another.
func (r *Reader) candidates(t *Topic, c *api.Condition, budget *Budget) iter.Seq2[*encoded.Record, bool] {
	if len(c.Tags) < 2 {
		return r.Scan(false, Range{Topic: t, After: c.After, Through: End, Key: c.Key, Tags: c.Tags, Types: c.Types})
	}
	return func(yield func(*encoded.Record, bool) bool) {
		scanners := make([]*scanner, len(c.Tags))
		for i := range scanners {
			if scanners[i] = r.newScanner(Range{Topic: t, After: c.After, Through: End, Tags: c.Tags[i : i+1]}, false); scanners[i] == nil {
				return
			}
			defer scanners[i].chunks.close()
		}
		var f encoded.Fields
		for after, i := c.After, 0; ; i = (i + 1) % len(scanners) {
			s := scanners[i]
			if s.next = max(s.next, after+1); !s.advance() {
				return
			}
			parse(s.record, &f)
			if after, *budget = s.at, *budget-LeapCost; !yield(s.record, hasTags(&f, c.Tags) && HasType(&f, c.Types)) {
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
