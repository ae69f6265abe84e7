package log

import (
	"fmt"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/wire"
)

// Check returns nil if a condition holds on t. It spends budget on records that
// it has to look at.
func (r *Reader) Check(t *Topic, c *api.Condition, budget *Budget) *api.Error {
	if err := r.CheckPosition("after", c.After); err != nil {
		return err
	}
	conflict := func(at api.Position, format string, args ...any) *api.Error {
		err := api.ErrConflict.Errorf(format+"; read it again and retry", args...)
		err.Topic, err.Key, err.Position = t.Name, c.Key, at
		return err
	}

	later := false // whether the key has a later record, of any type
	for rec, matched := range r.Scan(false, Range{Topic: t, After: c.After, Through: End, Key: c.Key, Tags: c.Tags, Types: c.Types}) {
		if matched {
			return conflict(rec.Position, "%s changed at position %d, after %d", subject(t, c), rec.Position, c.After)
		}
		if later = true; !budget.Spend(rec) {
			err := wire.TooLarge("conditions", int(NewBudget())+1, int(NewBudget()), "records examined for a commit")
			err.Detail += fmt.Sprintf("; give the condition on %s a later position, or a key or tags", subject(t, c))
			return err
		}
	}
	if c.After == 0 {
		return nil // It is judged on what the topic still holds.
	}

	// A key's record at the very position shows that the reader saw this table.
	if c.After < t.Replaced && !r.holdsKey(t, c.Key, c.After-1, c.After) {
		return conflict(t.Replaced, "topic %q was replaced at position %d, after %d", t.Name, t.Replaced, c.After)
	}
	if removed := r.unknownThrough(t, c, later); c.After < removed {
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
	if t.IsReadModel() && removed > c.After && r.holdsKey(t, c.Key, 0, c.After) {
		return 0 // A key's records go oldest first, so none after that one has.
	}
	if later {
		removed = max(removed, t.CompactedThrough)
	}
	return removed
}

func (r *Reader) holdsKey(t *Topic, key string, after, through api.Position) bool {
	if key == "" {
		return false
	}
	_, ok := r.Last(Range{Topic: t, After: after, Through: through, Key: key})
	return ok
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
