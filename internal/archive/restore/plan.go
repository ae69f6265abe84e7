package restore

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/archive"
)

// Target says where a restore ends. At most one field is set. With none, it is the archive's end.
type Target struct {
	// Position ends it with the commit that took this position, or before it if it took later ones too.
	Position api.Position
	// Time ends it before the first entry with a later time.
	Time time.Time
	// Index ends it with this Raft entry.
	Index uint64
}

func (t Target) check() error {
	if t.Position != 0 && t.Index != 0 || !t.Time.IsZero() && (t.Position != 0 || t.Index != 0) {
		return errors.New("give only one of a position, a time and an index")
	}
	return nil
}

func (t Target) String() string {
	switch {
	case t.Position != 0:
		return fmt.Sprint("position ", t.Position)
	case t.Index != 0:
		return fmt.Sprint("index ", t.Index)
	case !t.Time.IsZero():
		return t.Time.UTC().Format(timeLayout)
	}
	return "its end"
}

// compare is negative if the target is before the end of an object, and positive if it is after it.
func (t Target) compare(o archive.Object) int64 {
	switch {
	case t.Position != 0:
		return int64(t.Position) - int64(o.Position)
	case t.Index != 0:
		return int64(min(t.Index, 1<<62)) - int64(o.Index)
	case !t.Time.IsZero():
		// Later entries may have the same time, so the target is past each that has it.
		return 2*(t.Time.UnixMilli()-o.Time) + 1
	}
	return 1
}

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

// Point is a Raft entry, with the last position and the cluster's time after it.
type Point struct {
	Index    uint64       `json:"index"`
	Position api.Position `json:"position"`
	Time     time.Time    `json:"time"`
}

func pointOf(o archive.Object) Point { return Point{o.Index, o.Position, time.UnixMilli(o.Time).UTC()} }

func (p Point) String() string {
	return fmt.Sprintf("index %d (position %d, %s)", p.Index, p.Position, p.Time.Format(timeLayout))
}

// plan is the objects that lead to a target.
type plan struct {
	base archive.Object
	// logs may go on past the target.
	logs []archive.Object
}

// makePlan finds the latest base before the target, from which the log leads there without a hole.
// last is the last index that the archive is known to have reached.
func makePlan(l *archive.Listing, last uint64, t Target) (plan, error) {
	ranges := l.Ranges()
	if len(ranges) == 0 {
		return plan{}, errors.New("the archive has no whole base, so it can restore nothing")
	}
	if first := ranges[0].Bases[0]; t.compare(first) < 0 {
		return plan{}, fmt.Errorf("the archive does not go back to %v; the first point that it can restore is %v", t, pointOf(first))
	}
	// A deletion takes no position. So of two ranges or bases that have the target's position,
	// take the earlier, which may still be before the deletion.
	var r archive.Range
	for _, r = range ranges[:1+lastBefore(ranges, func(r archive.Range) int64 { return t.compare(r.Bases[0]) })] {
		if t.compare(r.End()) <= 0 {
			break
		}
	}
	if end := r.End(); t.compare(end) > 0 {
		remedy := fmt.Sprintf("the last point before it that can be restored is %v, with --until-index %d", pointOf(end), end.Index)
		if end.Index < last {
			return plan{}, fmt.Errorf("the archive has a hole after index %d, so it cannot be restored to %v; %s", end.Index, t, remedy)
		}
		// An idle cluster writes nothing, so a later time is not known to be missing.
		if t.Position != 0 || t.Index != 0 {
			return plan{}, fmt.Errorf("the archive does not reach %v; %s", t, remedy)
		}
	}
	base := r.Bases[lastBefore(r.Bases, func(o archive.Object) int64 { return t.compare(o) - 1 })]
	logs := r.LogsAfter(base.Index)
	// A name's position and time are never above the truth.
	if i := slices.IndexFunc(logs, func(o archive.Object) bool { return t.compare(o) <= 0 }); i >= 0 {
		logs = logs[:i+1]
	}
	return plan{base, logs}, nil
}

// lastBefore returns the index of the last item for which compare is not negative, or else 0.
func lastBefore[T any](list []T, compare func(T) int64) int {
	for i, item := range slices.Backward(list) {
		if compare(item) >= 0 {
			return i
		}
	}
	return 0
}

func (p plan) bytes() int64 { return p.base.Size + totalSize(p.logs) }
