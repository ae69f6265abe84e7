package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/archive"
	"github.com/logd/logd/internal/archive/bucket"
	"github.com/logd/logd/internal/cluster/entrycodec"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// Report is what [Verify] found.
type Report struct {
	// Objects counts those that are whole.
	Objects int `json:"objects"`
	// Spans are what can be restored in spite of the problems.
	Spans    []Span   `json:"ranges"`
	Problems []string `json:"problems"`
}

// verifier checks one history.
type verifier struct {
	*reader
	report   *Report
	scratch  string
	bad      []*badObject
	segments map[string]neededSegment
	// erased has the topic of each entry that began an erasure.
	erased map[uint64]string
}

// neededSegment is a segment, with the last entry after which a state is known to list it.
type neededSegment struct {
	log.Segment
	index uint64
}

// Verify reads every object of the chosen history, or else of all. Only a store says which cold
// segments and erasures must exist, so it unpacks each base in turn in a new directory under scratch,
// and replays the log on the latest. An error means that it could not finish.
func Verify(ctx context.Context, source Source, scratch string) (_ *Report, err error) {
	r, report := source.open(), new(Report)
	all, err := r.listings(ctx)
	if err != nil {
		return nil, err
	}
	if scratch, err = os.MkdirTemp(scratch, "logd-verify-"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	for _, l := range all {
		v := &verifier{reader: r, report: report, scratch: scratch, segments: map[string]neededSegment{}, erased: map[uint64]string{}}
		if err := v.verify(ctx, l); err != nil {
			return nil, err
		}
	}
	return report, nil
}

func (v *verifier) verify(ctx context.Context, l *archive.Listing) error {
	last := l.LastIndex()
	v.beginStage("Reading the log", totalSize(l.Erasures)+totalSize(l.Logs))
	for o, got := range readEach(ctx, v.reader, l.Erasures, archive.ReadErasures) {
		if err := v.note(blame(o.Key, got.err)); err != nil {
			return err
		}
	}
	var decoder entrycodec.Decoder
	for o, got := range v.logs(ctx, l.Logs) {
		if err := v.note(blame(o.Key, got.err)); err != nil {
			return err
		}
		if len(l.Bases) > 0 && o.Index > l.Bases[0].Index {
			if err := eachCommand(&decoder, got.value, v.addPutSegment); err != nil {
				return err
			}
		}
	}
	leaveOut(l, v.bad)
	if err := v.verifyBases(ctx, l); err != nil {
		return err
	}

	// A running cluster merges and prunes objects, so one that went missing is no fault by itself.
	// If it was needed, it leaves a hole.
	l, err := v.listAgain(ctx, l.History)
	if err != nil {
		return err
	}
	for _, b := range v.bad {
		if !b.missing {
			v.problem("%v", b)
		}
	}
	leaveOut(l, v.bad)
	spans := spansOf(l)
	for i, span := range spans {
		if i+1 < len(spans) {
			v.problem("history %s has a hole after %v, until index %d", l.History, span.Through, spans[i+1].From.Index)
		} else if span.Through.Index < last {
			v.problem("history %s has a hole after %v, and no later base, though it reached index %d", l.History, span.Through, last)
		}
	}
	if v.report.Spans = append(v.report.Spans, spans...); spans == nil {
		v.problem("history %s has no whole base", l.History)
	}
	v.verifyErasures(l)
	return v.verifySegments(ctx, l.History)
}

// listAgain returns a listing during which no entries or erasures were pruned. Pruning deletes bases
// first, so none were if the oldest base is still there afterwards.
func (v *verifier) listAgain(ctx context.Context, history string) (*archive.Listing, error) {
	for {
		l, err := archive.List(ctx, v.Bucket, history)
		if err != nil || len(l.Bases) == 0 {
			return l, err
		}
		bases, err := archive.ListBases(ctx, v.Bucket, history)
		if err != nil || len(bases) > 0 && bases[0].Key == l.Bases[0].Key {
			return l, err
		}
	}
}

func (v *verifier) need(s log.Segment, index uint64) {
	v.segments[s.Object] = neededSegment{s, max(index, v.segments[s.Object].index)}
}

// addSegments notes the segments of a store whose last entry is index.
func (v *verifier) addSegments(db *store.DB, index uint64) error {
	return eachSegment(db, func(s log.Segment) { v.need(s, index) })
}

// addPutSegment notes the segment that a command lists. One that came and went between two bases is in
// neither, but a restore to that time needs it. An earlier term's command was refused.
func (v *verifier) addPutSegment(e archive.Entry, _ int64, command []byte) {
	if put, _, ok := fsm.PutSegment.Peek(command); ok && put.Term == e.Term && put.Object != "" {
		v.need(fsm.SegmentOf(put), e.Index)
	}
}

func (v *verifier) addErasures(state *fsm.View) error {
	for _, t := range state.All() {
		for e := range state.Erasures(t) {
			v.erased[e.Index] = t.Name
		}
	}
	return nil
}

// verifyErasures looks for each erasure that a restore of an earlier point would have to repeat.
func (v *verifier) verifyErasures(l *archive.Listing) {
	for _, index := range slices.Sorted(maps.Keys(v.erased)) {
		covers := func(o archive.Object) bool { return o.After.Index < index && index <= o.Index }
		if len(l.Bases) > 0 && index > l.Bases[0].Index && !slices.ContainsFunc(l.Erasures, covers) {
			v.problem("history %s lacks the erasure at index %d in topic %q, so a restore of an earlier point brings that key back", l.History, index, v.erased[index])
		}
	}
}

func (v *verifier) problem(format string, args ...any) {
	v.report.Problems = append(v.report.Problems, fmt.Sprintf(format, args...))
}

// note takes the outcome of reading an object, and returns it unless it is the object's fault.
func (v *verifier) note(err error) error {
	if bad, ok := errors.AsType[*badObject](err); ok {
		v.bad = append(v.bad, bad)
		return nil
	}
	if err == nil {
		v.report.Objects++
	}
	return err
}

// knows reports whether the same fault has been found before.
func (v *verifier) knows(bad *badObject) bool {
	return slices.ContainsFunc(v.bad, func(b *badObject) bool { return *b == *bad })
}

// errTried ends a trial restore, which then removes its files.
var errTried = errors.New("the trial is over")

func (v *verifier) verifyBases(ctx context.Context, l *archive.Listing) error {
	replayed := false
	for i, base := range slices.Backward(l.Bases) {
		p := plan{base: base}
		for _, r := range l.Ranges() {
			if !replayed && slices.Contains(r.Bases, base) {
				p.logs = r.LogsAfter(base.Index)
			}
		}
		v.beginStage(fmt.Sprintf("Trying base %d of %d", len(l.Bases)-i, len(l.Bases)), p.bytes())
		err := v.try(ctx, p)
		if replayed = replayed || err == nil; v.note(err) != nil {
			return fmt.Errorf("try %s in %s: %w", base.Key, v.scratch, err)
		}
	}
	return nil
}

// try restores a plan, and notes the segments and erasures that its states know of.
func (v *verifier) try(ctx context.Context, p plan) error {
	base, err := v.Bucket.Get(ctx, p.base.Key, 0, bucket.ToEnd)
	if err != nil {
		return err
	}
	defer base.Close()
	_, err = replica.RestoreAndReplay(ctx, io.TeeReader(base, v.reader), replica.Config{Dir: v.scratch}, func(ctx context.Context, db *store.DB) error {
		if err := v.addSegments(db, p.base.Index); err != nil {
			return err
		}
		end, err := v.replay(ctx, db, p, Target{})
		if err != nil {
			return err
		}
		return cmp.Or(v.addSegments(db, end.Index), view(db, v.addErasures), errTried)
	}, nil)
	if errors.Is(err, errTried) {
		return nil
	}
	return blame(p.base.Key, err)
}

func (v *verifier) verifySegments(ctx context.Context, history string) error {
	keys := slices.Sorted(maps.Keys(v.segments))
	listed, err := bucket.ListAll(ctx, v.Bucket, history+coldFolder, "")
	if err != nil {
		return err
	}
	var size int64
	for _, o := range listed {
		size += o.Size
	}
	v.beginStage("Reading cold records", size)
	var bad []*badObject
	for key, got := range prefetch(ctx, keys, func(ctx context.Context, key string) (int, error) {
		data, err := bucket.ReadAll(ctx, v.Bucket, key, log.MaxSegmentBytes)
		if err == nil {
			if _, err = v.segments[key].Decode(data); err != nil {
				err = bucket.ErrDamaged
			}
		}
		return len(data), err
	}) {
		if v.advance(int64(got.value)); got.err == nil {
			v.report.Objects++
		} else if b, ok := errors.AsType[*badObject](blame(key, got.err)); ok {
			bad = append(bad, b)
		} else {
			return got.err
		}
	}
	return v.reportSegments(ctx, history, bad)
}

// reportSegments reports the bad segments that a restore can still need. A running cluster deletes a
// segment once the oldest base is later than every state that lists it. So this looks at the bases
// only now, after the segments were found missing.
func (v *verifier) reportSegments(ctx context.Context, history string, bad []*badObject) error {
	if len(bad) == 0 {
		return nil
	}
	bases, err := archive.ListBases(ctx, v.Bucket, history)
	if err != nil {
		return err
	}
	isNeeded := func(b *badObject) bool { return len(bases) == 0 || v.segments[b.key].index >= bases[0].Index }
	if slices.ContainsFunc(bad, func(b *badObject) bool { return !isNeeded(b) }) {
		// The oldest base may be one that has not been tried, and may list them.
		p := plan{base: bases[0]}
		v.beginStage("Trying the oldest base", p.bytes())
		err := v.try(ctx, p)
		switch b, isBad := errors.AsType[*badObject](err); {
		case err == nil:
		case !isBad:
			return fmt.Errorf("try %s in %s: %w", p.base.Key, v.scratch, err)
		case b.missing && !v.knows(b): // It was pruned in its turn.
			v.bad = append(v.bad, b)
			return v.reportSegments(ctx, history, bad)
		case b.missing || !v.knows(b):
			v.problem("%v", b)
		}
	}
	for _, b := range bad {
		if s := v.segments[b.key]; isNeeded(b) {
			v.problem("%v, with %d cold records between positions %d and %d", b, s.Records, s.After+1, s.Through)
		}
	}
	return nil
}
