// Package restore makes a data directory from an archive, and checks an archive. It needs only the
// bucket, and never writes to it.
package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/cluster/snapshot"
)

// Source is an archive to read.
type Source struct {
	Bucket bucket.Bucket
	// History is a folder of the archive. A restore needs it if there are several.
	History string
	// Progress, if set, is told how much of a stage is done. It is called from one goroutine.
	Progress func(stage string, done, total int64)
	// Patience is how long a failing bucket is tried. The default is 2 minutes.
	Patience time.Duration
}

// reader is a Source in use.
type reader struct {
	Source
	stage       string
	done, total int64
}

func (s Source) open() *reader {
	s.Bucket = &patient{Bucket: s.Bucket, patience: cmp.Or(s.Patience, defaultPatience)}
	return &reader{Source: s}
}

func (r *reader) beginStage(stage string, total int64) {
	r.stage, r.done, r.total = stage, 0, total
	r.advance(0)
}

func (r *reader) advance(bytes int64) {
	if r.done += bytes; r.Progress != nil {
		r.Progress(r.stage, min(r.done, r.total), r.total)
	}
}

// Write counts bytes as progress.
func (r *reader) Write(p []byte) (int, error) {
	r.advance(int64(len(p)))
	return len(p), nil
}

// listings lists the chosen history, or else every one.
func (r *reader) listings(ctx context.Context) (all []*archive.Listing, _ error) {
	names, err := archive.Histories(ctx, r.Bucket)
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0:
		return nil, errors.New("there is no archive at this URL, or it has no base yet")
	case slices.Contains(names, r.History):
		names = []string{r.History}
	case r.History != "":
		return nil, fmt.Errorf("the archive has no history %q, but only %s", r.History, strings.Join(names, ", "))
	}
	for _, name := range names {
		l, err := archive.List(ctx, r.Bucket, name)
		if err != nil {
			return nil, err
		}
		all = append(all, l)
	}
	return all, nil
}

// listing lists the chosen history, or the only one.
func (r *reader) listing(ctx context.Context) (*archive.Listing, error) {
	all, err := r.listings(ctx)
	if err != nil {
		return nil, err
	}
	if len(all) == 1 {
		return all[0], nil
	}
	var choices strings.Builder
	for _, l := range all {
		for _, span := range spansOf(l) {
			fmt.Fprintf(&choices, "\n  %s, from %v through %v", l.History, span.From, span.Through)
		}
	}
	return nil, fmt.Errorf("the archive holds %d histories, since each cluster and each restore begins one; choose one with --history:%s", len(all), &choices)
}

// logs yields the entries of log objects, and counts each object as progress once it has been used.
func (r *reader) logs(ctx context.Context, objects []archive.Object) iter.Seq2[archive.Object, fetched[[]archive.Entry]] {
	return readEach(ctx, r, objects, archive.ReadEntries)
}

func readEach[T any](ctx context.Context, r *reader, objects []archive.Object, read func(context.Context, bucket.Bucket, archive.Object) (T, error)) iter.Seq2[archive.Object, fetched[T]] {
	return func(yield func(archive.Object, fetched[T]) bool) {
		for o, got := range prefetch(ctx, objects, func(ctx context.Context, o archive.Object) (T, error) { return read(ctx, r.Bucket, o) }) {
			if !yield(o, got) {
				return
			}
			r.advance(o.Size)
		}
	}
}

// isBadObject reports whether an error is the fault of one object, and not of the bucket.
func isBadObject(err error) bool {
	return errors.Is(err, bucket.ErrNotFound) || errors.Is(err, bucket.ErrDamaged) || errors.Is(err, snapshot.ErrDamaged)
}

// badObject is an object that is missing or damaged.
type badObject struct {
	key     string
	missing bool
}

func (b *badObject) Error() string {
	if b.missing {
		return b.key + " is missing"
	}
	return b.key + " is damaged"
}

// blame turns an error into a *badObject, if it is the object's fault.
func blame(key string, err error) error {
	if isBadObject(err) {
		return &badObject{key, errors.Is(err, bucket.ErrNotFound)}
	}
	return err
}

// leaveOut removes bad objects from a listing.
func leaveOut(l *archive.Listing, bad []*badObject) {
	isBad := func(o archive.Object) bool {
		return slices.ContainsFunc(bad, func(b *badObject) bool { return b.key == o.Key })
	}
	l.Bases, l.Logs = slices.DeleteFunc(l.Bases, isBad), slices.DeleteFunc(l.Logs, isBad)
}
