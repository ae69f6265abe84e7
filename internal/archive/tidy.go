package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/logd/logd/internal/archive/bucket"
)

func (s *Shipper) tidyInterval() time.Duration { return min(tidyInterval, s.keep/basesPerKeep) }

// startTidying prunes and merges. The last of the ranges must reach the mark.
func (s *Shipper) startTidying(ctx context.Context, l *Listing, ranges []Range, mergeThrough uint64) {
	limits := tidyLimits{cutoff: s.node.Cutoff(s.keep), mergeThrough: mergeThrough, mergedBy: time.Now().Add(-mergeGrace)}
	s.start(ctx, &s.tidying, tidyInterval, func(ctx context.Context) (func(), error) {
		changed, damaged, err := tidy(ctx, s.bucket, l, ranges, limits)
		if err != nil {
			return nil, fmt.Errorf("prune and merge: %w", err)
		}
		return func() {
			if damaged > max(s.base.Index, s.damaged) {
				s.damaged = damaged
				s.mark.Gaps++
				s.logger.Error("the archive has a damaged object, which `logd archive verify` names; a new base follows", "through_index", damaged)
			}
			if changed {
				s.Hurry()
			}
		}, nil
	})
}

type tidyLimits struct {
	// cutoff is the earliest time that must stay restorable.
	cutoff int64
	// mergeThrough is the last entry that may be merged.
	mergeThrough uint64
	// mergedBy is the time before which a merge must have been, for its parts to go.
	mergedBy time.Time
}

// tidy deletes what is no longer needed, and then merges small objects. It may stop at any point.
// Damaged is the last entry of the objects that it could not merge because one is damaged, or 0.
func tidy(ctx context.Context, b bucket.Bucket, l *Listing, ranges []Range, limits tidyLimits) (changed bool, damaged uint64, _ error) {
	oldest := oldestNeeded(ranges, limits.cutoff)
	var path []Object
	var merges [][]Object
	for _, r := range ranges {
		path, merges = append(path, r.Logs...), append(merges, planMerges(r, oldest.Index, limits.mergeThrough)...)
	}
	// Bases go first, so that none is left without its entries.
	for _, unneeded := range [][]Object{
		filter(l.Bases, func(o Object) bool { return o.Index < oldest.Index }),
		filter(l.Logs, func(o Object) bool { return o.Index <= oldest.Index || isMergedPart(o, path, limits.mergedBy) }),
		filter(l.Erasures, func(o Object) bool { return o.Index <= oldest.Index }),
	} {
		changed = changed || len(unneeded) > 0
		if err := forEach(ctx, unneeded, func(ctx context.Context, i int) error { return b.Delete(ctx, unneeded[i].Key) }); err != nil {
			return false, 0, err
		}
	}
	for _, parts := range merges {
		switch err := merge(ctx, b, l.History, parts); {
		case errors.Is(err, bucket.ErrDamaged):
			damaged = parts[len(parts)-1].Index
		case err != nil:
			return false, 0, err
		default:
			changed = true
		}
	}
	return changed, damaged, nil
}

// oldestNeeded returns the newest base from before cutoff, or else the first. Times are out of order
// where a clock was ahead.
func oldestNeeded(ranges []Range, cutoff int64) Object {
	oldest := ranges[0].Bases[0]
	for _, r := range ranges {
		for _, base := range r.Bases {
			if base.Time < cutoff {
				oldest = base
			}
		}
	}
	return oldest
}

// isMergedPart reports whether a larger object of path has had all of o's entries since mergedBy.
func isMergedPart(o Object, path []Object, mergedBy time.Time) bool {
	i := sort.Search(len(path), func(i int) bool { return path[i].Index >= o.Index })
	if i == len(path) {
		return false
	}
	whole := path[i]
	return whole.After.Index <= o.After.Index && whole.Index-whole.After.Index > o.Index-o.After.Index && whole.Modified.Before(mergedBy)
}

// planMerges returns runs of small objects in a span of entries. None crosses a base, which would lose its link.
func planMerges(r Range, after, through uint64) (merges [][]Object) {
	var run []Object
	var size int64
	endRun := func() {
		if len(run) >= minMergedObjects {
			merges = append(merges, run)
		}
		run, size = nil, 0
	}
	for _, o := range r.LogsAfter(after) {
		if o.Index > through {
			break
		}
		if size+o.Size > fullObjectBytes || slices.ContainsFunc(r.Bases, func(base Object) bool { return base.Link == o.After }) {
			endRun()
		}
		run, size = append(run, o), size+o.Size
	}
	endRun()
	return merges
}

// merge stores the entries of consecutive objects as one, once it has checked them.
func merge(ctx context.Context, b bucket.Bucket, history string, parts []Object) error {
	entries := make([][]Entry, len(parts))
	err := forEach(ctx, parts, func(ctx context.Context, i int) (err error) {
		entries[i], err = ReadEntries(ctx, b, parts[i])
		return err
	})
	if err != nil {
		return err
	}
	var body []byte
	for _, e := range slices.Concat(entries...) {
		body = appendEntry(body, e)
	}
	merged := parts[len(parts)-1]
	merged.After = parts[0].After
	return b.Put(ctx, merged.key(history, logFolder), bytes.NewReader(body), int64(len(body)))
}

func filter(objects []Object, keep func(Object) bool) []Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return !keep(o) })
}

// forEach makes a request for each object, several at a time, until one fails.
func forEach(ctx context.Context, objects []Object, request func(ctx context.Context, i int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(tidyRequests)
	for i := 0; i < len(objects) && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return request(groupCtx, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
