package jobs

import (
	"cmp"
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"github.com/logd/logd/api"
)

// Set is an immutable set of jobs, in order of position. A change returns a new set that shares
// the rest with the old one, so its cost follows the jobs changed and not the jobs held. The
// zero Set is empty. The jobs that it returns by pointer must not be changed.
type Set struct {
	root *node
	// byKey holds the sorted positions of each key's jobs, for those that [Job.holdsKey].
	byKey *btree.Map[string, []api.Position]
}

// holdsKey reports whether the job can keep another of its key waiting. A key has few such jobs:
// one for each chain, and one that is redriven.
func (j *Job) holdsKey() bool { return j.Key != "" && (!j.Redriven || j.Receipt != 0) }

// Totals returns the set's counts.
func (s Set) Totals() Totals {
	if s.root == nil {
		return Totals{}
	}
	return s.root.Totals
}

// Len returns the number of jobs.
func (s Set) Len() int { return s.Totals().Jobs }

// Groups returns a summary of each partition's jobs. It must not be changed.
func (s Set) Groups() []Group {
	if s.root == nil {
		return nil
	}
	return s.root.groups
}

// At returns the job at a position, or nil.
func (s Set) At(p api.Position) *Job { return s.root.find(p) }

// All yields the jobs.
func (s Set) All() iter.Seq[*Job] { return s.Where(func(Totals) bool { return true }) }

// Where yields the jobs whose own totals match. It skips each run of jobs whose totals do not, so
// match must be true of a run if it is true of any job in it.
func (s Set) Where(match func(Totals) bool) iter.Seq[*Job] {
	return func(yield func(*Job) bool) { s.root.walk(match, yield) }
}

// PositionsOfKey returns the positions of the jobs that [Set.OfKey] yields. They must not be changed.
func (s Set) PositionsOfKey(key string) (positions []api.Position) {
	if s.byKey != nil {
		positions, _ = s.byKey.Get(key)
	}
	return positions
}

// OfKey yields a key's jobs in order, except redriven ones that are not in flight.
func (s Set) OfKey(key string) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for _, p := range s.PositionsOfKey(key) {
			if !yield(s.At(p)) {
				return
			}
		}
	}
}

// With returns the set with these jobs, each in place of any at its position.
func (s Set) With(jobs ...Job) Set {
	changes := make([]change, len(jobs))
	for i := range jobs {
		changes[i] = change{jobs[i].Position, &jobs[i]}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.position, b.position) })
	return s.apply(changes)
}

// Without returns the set without the jobs at these positions, which must be sorted and distinct.
func (s Set) Without(positions ...api.Position) Set {
	changes := make([]change, len(positions))
	for i, p := range positions {
		changes[i].position = p
	}
	return s.apply(changes)
}

// WithoutFunc returns the set without the jobs that match. It looks at every job.
func (s Set) WithoutFunc(match func(Job) bool) Set {
	var positions []api.Position
	for j := range s.All() {
		if match(*j) {
			positions = append(positions, j.Position)
		}
	}
	return s.Without(positions...)
}

func (s Set) apply(changes []change) Set {
	next := s
	next.root = s.root.apply(changes, func(old, j *Job) {
		held, holds := old != nil && old.holdsKey(), j != nil && j.holdsKey()
		if !held && !holds || held && holds && old.Key == j.Key {
			return
		}
		if next.byKey == s.byKey {
			next.byKey = copyIndex(s.byKey)
		}
		if held {
			next.unindex(old)
		}
		if holds {
			next.index(j)
		}
	})
	return next
}

// indexDegree keeps the index's nodes small, because a change copies each node on its path.
const indexDegree = 8

func copyIndex(index *btree.Map[string, []api.Position]) *btree.Map[string, []api.Position] {
	if index == nil {
		return btree.NewMap[string, []api.Position](indexDegree)
	}
	header := *index // Copy writes to its receiver, which other goroutines may be reading.
	return header.Copy()
}

func (s Set) index(j *Job) {
	if others, had := s.byKey.Set(j.Key, []api.Position{j.Position}); had {
		i, _ := slices.BinarySearch(others, j.Position)
		s.byKey.Set(j.Key, slices.Insert(slices.Clone(others), i, j.Position))
	}
}

func (s Set) unindex(j *Job) {
	if positions, _ := s.byKey.Delete(j.Key); len(positions) > 1 {
		s.byKey.Set(j.Key, slices.DeleteFunc(slices.Clone(positions), func(p api.Position) bool { return p == j.Position }))
	}
}
