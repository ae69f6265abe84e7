package jobs

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Totals counts some jobs by their state.
type Totals struct {
	Jobs int
	// Each job is in one of these states: a worker has it, it waits only for a worker, or it
	// waits for its Due time.
	InFlight, Ready, BackingOff int
	// Attempted counts the jobs that have been delivered, and Isolated those with an IsolatedBy.
	Redriven, Attempted, Isolated int
	// Due is the earliest of their Due times, or 0.
	Due store.Elapsed
}

func (t *Totals) addJob(j *Job) {
	t.Jobs++
	switch {
	case j.Receipt != 0:
		t.InFlight++
	case j.Due == 0:
		t.Ready++
	default:
		t.BackingOff++
	}
	if j.Redriven {
		t.Redriven++
	}
	if j.Attempts > 0 {
		t.Attempted++
	}
	if j.IsolatedBy != "" {
		t.Isolated++
	}
	t.Due = t.Due.Sooner(j.Due)
}

func (t Totals) plus(u Totals) Totals {
	return Totals{
		t.Jobs + u.Jobs, t.InFlight + u.InFlight, t.Ready + u.Ready, t.BackingOff + u.BackingOff,
		t.Redriven + u.Redriven, t.Attempted + u.Attempted, t.Isolated + u.Isolated, t.Due.Sooner(u.Due),
	}
}

// Group summarises a partition's jobs that are redriven, or those that are not.
type Group struct {
	Topic     log.TopicID
	Partition int
	Redriven  bool
	// Jobs is the number of jobs, Blocked is the sum of theirs, and First is the lowest position.
	Jobs, Blocked int64
	First         api.Position
}

func (g *Group) compare(other *Group) int {
	switch {
	case g.Topic != other.Topic:
		return cmp.Compare(g.Topic, other.Topic)
	case g.Partition != other.Partition:
		return cmp.Compare(g.Partition, other.Partition)
	case g.Redriven == other.Redriven:
		return 0
	case g.Redriven:
		return 1
	}
	return -1
}

// groupsOf returns the sorted groups of one block's jobs.
func groupsOf(jobs []Job) []Group {
	groups := make([]Group, 0, blockPositions)
	for i := range jobs {
		j := &jobs[i]
		g, at := Group{j.Topic, j.Partition, j.Redriven, 1, j.Blocked, j.Position}, 0
		for at < len(groups) && groups[at].compare(&g) < 0 {
			at++
		}
		if at < len(groups) && groups[at].compare(&g) == 0 {
			groups[at].Jobs++
			groups[at].Blocked += j.Blocked
		} else {
			groups = slices.Insert(groups, at, g)
		}
	}
	return slices.Clone(groups)
}

// mergeGroups combines the sorted groups of some jobs with those of later jobs.
func mergeGroups(earlier, later []Group) []Group {
	merged := make([]Group, 0, max(len(earlier), len(later)))
	for len(earlier) > 0 && len(later) > 0 {
		switch order := earlier[0].compare(&later[0]); {
		case order < 0:
			merged, earlier = append(merged, earlier[0]), earlier[1:]
		case order > 0:
			merged, later = append(merged, later[0]), later[1:]
		default:
			g := earlier[0]
			g.Jobs, g.Blocked = g.Jobs+later[0].Jobs, g.Blocked+later[0].Blocked
			merged, earlier, later = append(merged, g), earlier[1:], later[1:]
		}
	}
	return append(append(merged, earlier...), later...)
}
