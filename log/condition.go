package log

import (
	"fmt"
	"iter"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// ConditionScan is the progress of a search for a record that violates a condition. It stays
// valid in every later state, because a topic gains records only at its end.
type ConditionScan struct {
	// Through is how far the search has come without a violation. It is ignored if Violation is
	// set.
	Through api.Position
	// KeyWritten says that the key has a record, of any type, after the condition's position.
	KeyWritten bool
	// Violation is the position of the first record that violates the condition, or 0.
	Violation api.Position
}

// Check returns nil if a condition holds on t. It continues from an earlier scan, and charges
// budget for the records that it reads.
func (w *Writer) Check(t *Topic, c *api.Condition, scan ConditionScan, budget *Budget) *api.Error {
	if err := w.CheckPosition("after", c.After); err != nil {
		return err
	}
	if !scan.KeyWritten && scan.Violation == 0 && w.holdsInMemory(t, c, max(c.After, scan.Through)) {
		return nil
	}

	conflict := func(at api.Position, format string, args ...any) *api.Error {
		err := api.ErrConflict.Errorf(format+"; read it again and retry", args...)
		err.Topic, err.Key, err.Position = t.Name, c.Key, at
		return err
	}
	scan, finished := w.ScanCondition(t, c, scan, budget)
	switch {
	case !finished:
		return TooMuchToCheck(t, c)
	case scan.Violation != 0:
		return conflict(scan.Violation, "%s changed at position %d, after %d", subject(t, c), scan.Violation, c.After)
	case c.After == 0:
		return nil // With no position, only the records that the topic still holds count.
	case c.After < t.Replaced:
		return conflict(t.Replaced, "topic %q was replaced at position %d, after %d", t.Name, t.Replaced, c.After)
	}
	if removed := w.lastRemovedCandidate(t, c, scan.KeyWritten); c.After < removed {
		return conflict(removed, "%s may have changed after position %d, since records through %d are gone", subject(t, c), c.After, removed)
	}
	if erased := w.lastErasedCandidate(t, c); c.After < erased {
		return conflict(erased, "%s may have changed after position %d, since an erasure reaches position %d", subject(t, c), c.After, erased)
	}
	return nil
}

// holdsInMemory is the fast path for a key that has no record after from. It returns true only
// where the indexes would give the same answer at no cost to the budget, so replicas agree
// whatever they have cached.
func (w *Writer) holdsInMemory(t *Topic, c *api.Condition, from api.Position) bool {
	if t.IsReadModel() {
		v, known := w.versionCache.get(t, c.Key)
		return known && max(v.position, t.Replaced) <= c.After
	}
	return c.Key != "" && max(t.Replaced, t.RemovedThrough, t.ErasedThrough) <= c.After && t.tail.noneAfter(keyTerm([]byte(c.Key)), from)
}

// KeyIsUnchanged reports whether memory alone shows that an events topic has no record of a
// condition's key after its position. [Reader.ScanCondition] would then find nothing.
func (t *Topic) KeyIsUnchanged(c *api.Condition) bool {
	if c.Key == "" || t.IsReadModel() {
		return false
	}
	t.tail.mu.RLock()
	defer t.tail.mu.RUnlock()
	return t.tail.noneAfter(keyTerm([]byte(c.Key)), c.After)
}

// ScanCondition continues a scan up to the head. Finished is false if budget ran out first.
func (r *Reader) ScanCondition(t *Topic, c *api.Condition, scan ConditionScan, budget *Budget) (_ ConditionScan, finished bool) {
	if scan.Violation != 0 {
		if c.After > 0 {
			return scan, true
		}
		if _, held := r.Get(t, scan.Violation); held {
			return scan, true
		}
		scan.Through, scan.Violation = scan.Violation, 0
	}
	rest := *c
	rest.After = max(c.After, scan.Through)
	var lookups Budget // Opening the type index costs one for each type. The first record pays for one.
	if r.TypesIndexed {
		lookups = Budget(max(len(c.Types)-1, 0))
	}
	for rec, matched := range r.candidates(t, &rest, budget) {
		if scan.KeyWritten = c.Key != ""; matched {
			scan.Violation = rec.Position
			return scan, true
		}
		if *budget, lookups = *budget-lookups, 0; !budget.Spend(rec) {
			return scan, false
		}
	}
	scan.Through = r.Head
	return scan, true
}

// TooMuchToCheck returns the error for a commit whose budget ran out at a condition.
func TooMuchToCheck(t *Topic, c *api.Condition) *api.Error {
	err := api.ErrTooLarge.Errorf("conditions: they need a look at more than %d records; give the one on %s a later position, or a rarer key or tag", NewBudget(), subject(t, c))
	err.Field, err.Limit = "conditions", int64(NewBudget())
	return err
}

// Meter converts work into a budget of records for a condition, calls scan with it, and charges
// work for what scan used. A record found through an index costs [LookupCost].
func Meter(c *api.Condition, work *Budget, scan func(records *Budget)) {
	cost := Budget(1)
	if c.Key != "" || len(c.Tags) == 1 || len(c.Tags) == 0 && len(c.Types) > 0 { // With more tags, candidates charges for the look-ups itself.
		cost = LookupCost
	}
	records := *work / cost
	before := records
	scan(&records)
	*work -= (before - records) * cost
}

// lastRemovedCandidate returns the position of the last removed record that might have violated
// c.
func (r *Reader) lastRemovedCandidate(t *Topic, c *api.Condition, keyWritten bool) api.Position {
	if c.Key == "" {
		return max(t.RemovedThrough, t.CompactedThrough, t.TombstonesThrough)
	}
	removed := t.boundsOfKey(c.Key).RemovedThrough
	if t.IsReadModel() && removed > c.After && r.holdsKey(t, c.Key, c.After) {
		return 0 // A key's records are removed oldest first, so none after c.After is gone.
	}
	if keyWritten {
		removed = max(removed, t.CompactedThrough)
	}
	return removed
}

func (r *Reader) holdsKey(t *Topic, key string, through api.Position) bool {
	_, ok := r.Last(Range{Topic: t, Through: through, Key: key})
	return ok
}

// LookupCost is the cost of one index look-up, in records scanned.
const LookupCost = 16

// candidates yields the records that must be read to decide c, and whether each violates it.
// With several tags it goes from one tag's next record to the next tag's. Intersecting the
// postings would be faster, but that work cannot be charged to a budget: stale postings may be
// present on one replica and swept on another.
func (r *Reader) candidates(t *Topic, c *api.Condition, budget *Budget) iter.Seq2[*encoded.Record, bool] {
	if len(c.Tags) < 2 {
		return r.Scan(false, Range{Topic: t, After: c.After, Through: End, Key: c.Key, Tags: c.Tags, Types: c.Types})
	}
	return func(yield func(*encoded.Record, bool) bool) {
		scanners := make([]*scanner, len(c.Tags))
		for i := range scanners {
			if scanners[i] = r.newScanner(Range{Topic: t, After: c.After, Through: End, Tags: c.Tags[i : i+1], Types: c.Types}, false); scanners[i] == nil {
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
			if after, *budget = s.at, *budget-LookupCost; !yield(s.record, hasTags(&f, c.Tags) && HasType(&f, c.Types)) {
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
