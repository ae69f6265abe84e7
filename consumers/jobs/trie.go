package jobs

import (
	"cmp"
	"math/bits"
	"slices"
	"sort"

	"github.com/logd/logd/api"
)

// node is an immutable binary trie of jobs by position. A leaf holds the jobs of one block, as a
// stored row does. Any other node has two children, which divide its jobs at the highest bit in
// which their positions differ. A nil node is empty.
type node struct {
	first, last api.Position
	left, right *node
	jobs        []Job

	Totals
	groups []Group
}

func newLeaf(jobs []Job) *node {
	if len(jobs) == 0 {
		return nil
	}
	n := &node{first: jobs[0].Position, last: jobs[len(jobs)-1].Position, jobs: jobs, groups: groupsOf(jobs)}
	for i := range jobs {
		n.addJob(&jobs[i])
	}
	return n
}

func join(left, right *node) *node {
	switch {
	case left == nil:
		return right
	case right == nil:
		return left
	}
	return &node{first: left.first, last: right.last, left: left, right: right, Totals: left.plus(right.Totals), groups: mergeGroups(left.groups, right.groups)}
}

// midpoint returns where a trie divides the positions from first through last. It returns false
// if they are in one block.
func midpoint(first, last api.Position) (api.Position, bool) {
	if blockOf(first) == blockOf(last) {
		return 0, false
	}
	bit := bits.Len64(uint64(first^last)) - 1
	return last >> bit << bit, true
}

// split divides n at the midpoint of a range that includes all its jobs.
func (n *node) split(mid api.Position) (left, right *node) {
	switch {
	case n == nil || n.last < mid:
		return n, nil
	case n.first >= mid:
		return nil, n
	}
	return n.left, n.right
}

// widen extends a range of positions to include n's jobs.
func (n *node) widen(first, last api.Position) (api.Position, api.Position) {
	if n == nil {
		return first, last
	}
	return min(first, n.first), max(last, n.last)
}

func (n *node) leafJobs() []Job {
	if n == nil {
		return nil
	}
	return n.jobs
}

func (n *node) find(p api.Position) *Job {
	if n == nil || p < n.first || p > n.last {
		return nil
	}
	for n.left != nil {
		if p <= n.left.last {
			n = n.left
		} else {
			n = n.right
		}
	}
	i := sort.Search(len(n.jobs), func(i int) bool { return n.jobs[i].Position >= p })
	if i == len(n.jobs) || n.jobs[i].Position != p {
		return nil
	}
	return &n.jobs[i]
}

// walk implements [Set.Where]. It returns false if yield did.
func (n *node) walk(match func(Totals) bool, yield func(*Job) bool) bool {
	if n == nil || !match(n.Totals) {
		return true
	}
	for i := range n.jobs {
		var own Totals
		if own.addJob(&n.jobs[i]); match(own) && !yield(&n.jobs[i]) {
			return false
		}
	}
	return n.left.walk(match, yield) && n.right.walk(match, yield)
}

// change sets the job at a position, or removes it if job is nil.
type change struct {
	position api.Position
	job      *Job
}

// apply returns the trie after changes, which must be sorted and distinct. It calls replaced for
// each change, with the jobs before and after it. Either may be nil.
func (n *node) apply(changes []change, replaced func(old, j *Job)) *node {
	if len(changes) == 0 {
		return n
	}
	if mid, ok := midpoint(n.widen(changes[0].position, changes[len(changes)-1].position)); ok {
		left, right := n.split(mid)
		i := sort.Search(len(changes), func(i int) bool { return changes[i].position >= mid })
		return join(left.apply(changes[:i], replaced), right.apply(changes[i:], replaced))
	}
	rest, jobs := n.leafJobs(), make([]Job, 0, blockPositions)
	for _, c := range changes {
		for len(rest) > 0 && rest[0].Position < c.position {
			jobs, rest = append(jobs, rest[0]), rest[1:]
		}
		var old *Job
		if len(rest) > 0 && rest[0].Position == c.position {
			old, rest = &rest[0], rest[1:]
		}
		if replaced(old, c.job); c.job != nil {
			jobs = append(jobs, *c.job)
		}
	}
	return newLeaf(slices.Concat(jobs, rest))
}

// diff calls changed, in order, for each block whose jobs differ between two tries. It skips the
// nodes that they share.
func diff(old, n *node, changed func(block uint64, jobs []Job)) {
	if old == n {
		return
	}
	either := cmp.Or(old, n)
	first, last := n.widen(either.first, either.last)
	if mid, ok := midpoint(first, last); ok {
		oldLeft, oldRight := old.split(mid)
		left, right := n.split(mid)
		diff(oldLeft, left, changed)
		diff(oldRight, right, changed)
	} else if !slices.Equal(old.leafJobs(), n.leafJobs()) {
		changed(blockOf(first), n.leafJobs())
	}
}
