package restore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/archive/bucket"
)

// erasureFolder follows a history in the keys of its erasures.
const erasureFolder = "/erasure/"

// erasuresAfter returns at least the erasures that began after an entry, also beyond a hole.
func (r *reader) erasuresAfter(ctx context.Context, l *archive.Listing, index uint64) (erasures []command.ArchivedErasure, _ error) {
	objects := slices.DeleteFunc(slices.Clone(l.Erasures), func(o archive.Object) bool { return o.Index <= index })
	r.beginStage("Reading erasures", totalSize(objects))
	for o, got := range readEach(ctx, r, objects, archive.ReadErasures) {
		if isBadObject(got.err) {
			return nil, fmt.Errorf("%s, so erased keys could come back; to accept that, delete it, and erase those keys again after the restore", blame(o.Key, got.err).Error())
		} else if got.err != nil {
			return nil, got.err
		}
		erasures = append(erasures, got.value...)
	}
	return erasures, nil
}

// laterErasures returns each key once, if one of its erasures has its tombstone after a position.
// A topic goes by its name, since a rebuild gives a table another ID.
func laterErasures(erasures []command.ArchivedErasure, head api.Position) (later []command.Erase) {
	seen := map[[2]string]bool{}
	for _, e := range erasures {
		if id := [2]string{e.Topic, string(e.Key)}; e.Through >= head && !seen[id] {
			later, seen[id] = append(later, command.Erase{Topic: e.Topic, Key: e.Key}), true
		}
	}
	return later
}

// othersErasingSince returns the other histories that have uploaded an erasure since a time.
func (r *reader) othersErasingSince(ctx context.Context, since time.Time) (others []string, _ error) {
	histories, err := archive.Histories(ctx, r.Bucket)
	if err != nil {
		return nil, err
	}
	since = since.Truncate(time.Second) // As some buckets do.
	for _, history := range slices.DeleteFunc(histories, func(h string) bool { return h == r.History }) {
		objects, err := bucket.ListAll(ctx, r.Bucket, history+erasureFolder, "")
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(objects, func(o bucket.Object) bool { return !o.Modified.Before(since) }) {
			others = append(others, history)
		}
	}
	return others, nil
}
