package archive

import (
	"context"
	"slices"
	"strings"

	"github.com/logd/logd/internal/archive/bucket"
)

// Histories returns the names of the folders that have a base, in order.
func Histories(ctx context.Context, b bucket.Bucket) (names []string, _ error) {
	for after, more := "", true; more; {
		var page []bucket.Object
		var err error
		if page, more, err = b.List(ctx, "", after); err != nil {
			return nil, err
		}
		for _, o := range page {
			history, _, _ := strings.Cut(o.Key, "/")
			if after = max(after, o.Key); strings.HasPrefix(o.Key, history+baseFolder) && !slices.Contains(names, history) {
				names, after = append(names, history), history+"/~" // Skip its other pages.
			}
		}
	}
	return names, nil
}

// Listing is the objects of one history, each kind in order of its first entry.
type Listing struct {
	History               string
	Bases, Logs, Erasures []Object
}

// List lists a history. It reads no object.
func List(ctx context.Context, b bucket.Bucket, history string) (l *Listing, err error) {
	l = &Listing{History: history}
	// A base is uploaded after the entries through it, so in this order none is listed without them.
	if l.Bases, err = ListBases(ctx, b, history); err != nil {
		return nil, err
	}
	if l.Logs, err = listFolder(ctx, b, history, logFolder, ""); err != nil {
		return nil, err
	}
	l.Erasures, err = listFolder(ctx, b, history, erasureFolder, "")
	return l, err
}

// ListBases lists only the bases of a history, oldest first.
func ListBases(ctx context.Context, b bucket.Bucket, history string) ([]Object, error) {
	return listFolder(ctx, b, history, baseFolder, "")
}

func listFolder(ctx context.Context, b bucket.Bucket, history, folder, after string) (objects []Object, _ error) {
	listed, err := bucket.ListAll(ctx, b, history+folder, after)
	if err != nil {
		return nil, err
	}
	for _, item := range listed {
		o, ours, err := parseObject(history, folder, item)
		if err != nil {
			return nil, err
		}
		if ours {
			objects = append(objects, o)
		}
	}
	return objects, nil
}

// LastIndex returns the last entry that a base or a log object covers. If the last range ends earlier, the
// archive has a hole.
func (l *Listing) LastIndex() (index uint64) {
	for _, o := range slices.Concat(l.Bases, l.Logs) {
		index = max(index, o.Index)
	}
	return index
}

// Range is a stretch of a history without a hole.
type Range struct {
	// Bases is never empty. Each stands where a log object starts, or at the end.
	Bases []Object
	// Logs lead from the first base to the end, and do not overlap.
	Logs []Object
}

// End returns the object with the range's last entry.
func (r Range) End() Object {
	if len(r.Logs) == 0 {
		return r.Bases[0]
	}
	return r.Logs[len(r.Logs)-1]
}

// LogsAfter returns the log objects that have entries after an index.
func (r Range) LogsAfter(index uint64) []Object {
	if i := slices.IndexFunc(r.Logs, func(o Object) bool { return o.Index > index }); i >= 0 {
		return r.Logs[i:]
	}
	return nil
}

// Ranges returns what can be restored, oldest first. There is a hole between each two. Objects in
// no range are left over from a merge or a change of leader, or follow a hole.
func (l *Listing) Ranges() (ranges []Range) {
	// Two leaders may have cut the same entries differently. From each link, take the object
	// that leads furthest in the end, and among those the largest.
	next, reach := map[Link]Object{}, map[Link]uint64{}
	for _, o := range slices.Backward(l.Logs) {
		if end := max(o.Index, reach[o.Link]); end > reach[o.After] || end == reach[o.After] && o.Index > next[o.After].Index {
			next[o.After], reach[o.After] = o, end
		}
	}
	onPath, end := map[Link]bool{}, uint64(0)
	for _, base := range l.Bases {
		switch {
		case onPath[base.Link]:
			last := &ranges[len(ranges)-1]
			last.Bases = append(last.Bases, base)
		case max(base.Index, reach[base.Link]) > end:
			r := Range{Bases: []Object{base}}
			onPath = map[Link]bool{base.Link: true}
			for o, ok := next[base.Link]; ok; o, ok = next[o.Link] {
				r.Logs, onPath[o.Link] = append(r.Logs, o), true
			}
			ranges, end = append(ranges, r), r.End().Index
		}
	}
	return ranges
}
