package restore

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/store"
)

// maxBadObjects bounds how often a restore begins again, to find a way around an object.
const maxBadObjects = 4

// Result describes a restore.
type Result struct {
	Cluster string `json:"cluster_id"`
	// History is the one that was restored, and Point the last of its entries that took effect.
	History string `json:"history"`
	Point
	// ErasedKeys counts the keys that were erased again, because they were erased after that point.
	ErasedKeys int `json:"erased_keys"`
	// ErasedElsewhere names the other histories that have archived an erasure since that point. One
	// may be a restored copy of this one, but its erasures were not repeated.
	ErasedElsewhere []string `json:"erased_elsewhere,omitzero"`
	// Avoided names the bad objects for which the archive had a substitute.
	Avoided []string `json:"avoided,omitzero"`
	// Hash is that of the state at the point, if it was asked for.
	Hash string `json:"hash,omitzero"`
	Outlook
}

// Options configures [Run].
type Options struct {
	Target Target
	// Node is used as by [replica.Restore].
	Node replica.Config
	// Hash asks for the state's hash before the new history begins, which reads the whole store.
	Hash bool
}

// Run makes a directory, which must hold no node, the only member of a new cluster with the
// archive's state at a target. Like a restored backup it begins a new history. After a failure the
// directory is as it was.
func Run(ctx context.Context, source Source, opts Options) (*Result, error) {
	if err := opts.Target.check(); err != nil {
		return nil, err
	}
	r := source.open()
	var bad []*badObject
	var problems []error
	var last uint64
	for {
		l, err := r.listing(ctx) // Again each time, since a running cluster merges and prunes objects.
		if err != nil {
			return nil, err
		}
		r.History, last = l.History, max(last, l.LastIndex())
		leaveOut(l, bad)
		p, err := makePlan(l, last, opts.Target)
		var result *Result
		if err == nil {
			result, err = r.restore(ctx, l, p, opts)
		}
		if err == nil {
			for _, problem := range problems {
				result.Avoided = append(result.Avoided, problem.Error())
			}
			return result, nil
		}
		object, ok := errors.AsType[*badObject](err)
		if problems = append(problems, err); !ok || len(bad) == maxBadObjects {
			return nil, errors.Join(problems...)
		}
		bad = append(bad, object)
	}
}

func (r *reader) restore(ctx context.Context, l *archive.Listing, p plan, opts Options) (*Result, error) {
	erasures, err := r.erasuresAfter(ctx, l, p.base.Index)
	if err != nil {
		return nil, err
	}
	result := &Result{History: l.History}
	replay := func(ctx context.Context, db *store.DB) (err error) {
		if result.Point, err = r.replay(ctx, db, p, opts.Target); err != nil || !opts.Hash {
			return err
		}
		return view(db, func(v *fsm.View) (err error) {
			result.Hash, err = v.Hash(ctx)
			return err
		})
	}
	fork := func(db *store.DB) error {
		applied, err := store.ReadApplied(db)
		if err != nil {
			return err
		}
		// The fork comes first, so that the tombstones take no position that was lost.
		if err := fsm.Fork(db, applied.Cluster, time.Now()); err != nil {
			return err
		}
		if result.ErasedKeys, err = fsm.RepeatErasures(ctx, db, laterErasures(erasures, result.Position)); err != nil {
			return err
		}
		if len(erasures) > 0 { // Their records were in the base or the log, and must not stay in the files.
			purger := store.Purger{DB: db, BetweenBatches: func(write func() error) error { return write() }}
			if err := purger.Rows(ctx, false); err != nil {
				return err
			}
		}
		if err := result.Describe(ctx, db); err != nil {
			return err
		}
		if result.Cold.Missing, err = r.missingSegments(ctx, db); err != nil {
			return err
		}
		result.ErasedElsewhere, err = r.othersErasingSince(ctx, result.Time)
		return err
	}
	r.beginStage("Restoring", p.bytes())
	base, err := r.Bucket.Get(ctx, p.base.Key, 0, bucket.ToEnd)
	if err != nil {
		return nil, err
	}
	defer base.Close()
	result.Cluster, err = replica.RestoreAndReplay(ctx, io.TeeReader(base, r), opts.Node, replay, fork)
	return result, blame(p.base.Key, err) // Other objects have been blamed already.
}

func totalSize(objects []archive.Object) (n int64) {
	for _, o := range objects {
		n += o.Size
	}
	return n
}
