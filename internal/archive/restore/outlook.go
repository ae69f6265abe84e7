package restore

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
	"github.com/logd/logd/schedules"
)

// coldFolder follows a history in the keys of its segments.
const coldFolder = "/cold/"

// Outlook is what an operator should know before a restored node starts.
type Outlook struct {
	// OverdueSchedules fire as soon as it does.
	OverdueSchedules int64 `json:"overdue_schedules,omitzero"`
	Cold             Cold  `json:"cold,omitzero"`
}

// Cold describes the records of a restored store that are in an archive alone.
type Cold struct {
	Records int64 `json:"records"`
	// Archives are the URLs that they were written to.
	Archives []string `json:"archives"`
	// Missing names their segments that the archive lacks. Reading those records will fail.
	Missing []string `json:"missing,omitzero"`
}

// Describe fills in o, apart from the missing segments, from a store that no node uses.
func (o *Outlook) Describe(_ context.Context, db *store.DB) error {
	now := time.Now().UnixMilli()
	return view(db, func(v *fsm.View) error {
		for _, t := range v.All() {
			if o.Cold.Records += t.Cold.Records; t.Cold.Records > 0 && !slices.Contains(o.Cold.Archives, t.Cold.Archive) {
				o.Cold.Archives = append(o.Cold.Archives, t.Cold.Archive)
			}
			for pending := range v.Schedules.List(v.Rows, t.ID, "", schedules.Place{}) {
				if pending.Due > now {
					break
				}
				o.OverdueSchedules++
			}
		}
		return nil
	})
}

// view reads a store that no node uses.
func view(db *store.DB, fn func(*fsm.View) error) error {
	var m fsm.Machine
	if err := m.Load(db); err != nil {
		return err
	}
	defer m.Close()
	return m.Read(fn)
}

// eachSegment calls fn with each segment that a store lists.
func eachSegment(db *store.DB, fn func(log.Segment)) error {
	return view(db, func(v *fsm.View) error {
		for _, t := range v.All() {
			for s := range v.Segments(t, 0) {
				fn(s)
			}
		}
		return nil
	})
}

// missingSegments looks for a store's segments in listings, and reads none. One that is missing
// does not fail the restore, which would lose every other record too.
func (r *reader) missingSegments(ctx context.Context, db *store.DB) ([]string, error) {
	missing := map[string]bool{}
	if err := eachSegment(db, func(s log.Segment) { missing[s.Object] = true }); err != nil {
		return nil, err
	}
	histories := map[string]bool{}
	for key := range missing {
		history, _, _ := strings.Cut(key, "/")
		histories[history] = true
	}
	for history := range histories {
		listed, err := bucket.ListAll(ctx, r.Bucket, history+coldFolder, "")
		if err != nil {
			return nil, err
		}
		for _, o := range listed {
			delete(missing, o.Key)
		}
	}
	return slices.Sorted(maps.Keys(missing)), nil
}
