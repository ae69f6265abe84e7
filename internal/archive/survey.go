package archive

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/logd/logd/fsm/command"
)

// startSurvey checks the mark against a listing, which is how a new base is counted, and how a
// changed URL or a lost object is noticed. It answers the requests through one number.
func (s *Shipper) startSurvey(ctx context.Context, request uint64) {
	folder, tip, shippedBytes := s.mark.Folder, s.tip(), s.shippedBytes
	mergeThrough := tip.Index
	if s.basing.running() {
		mergeThrough = s.baseIndex // The listing may lack that base, whose link must survive.
	}
	s.start(ctx, &s.surveying, maxRetryDelay, func(jobCtx context.Context) (func(), error) {
		l, err := List(jobCtx, s.bucket, folder)
		if err != nil {
			return nil, fmt.Errorf("list the archive: %w", err)
		}
		// What ends after the tip is not the survey's to judge: it may be a later leader's.
		crossing := slices.IndexFunc(l.Logs, func(o Object) bool { return o.After.Index < tip.Index && o.Index >= tip.Index && o.Link != tip })
		var foreign Object
		if crossing >= 0 {
			foreign = l.Logs[crossing]
		}
		afterTip := func(o Object) bool { return o.Index > tip.Index }
		l.Bases, l.Logs = slices.DeleteFunc(l.Bases, afterTip), slices.DeleteFunc(l.Logs, afterTip)
		ranges := l.Ranges()
		whole := len(ranges) > 0 && ranges[len(ranges)-1].End().Link == tip

		return func() {
			switch {
			case request < s.chainBegan:
				return // Another survey has been requested.
			case !whole && crossing >= 0 && s.mark.Restorable():
				s.leaveFolder(foreign)
				return
			}
			if request > s.surveyed {
				s.surveyed, s.basing.notBefore = request, time.Time{} // A sync does not wait out a base's back-off.
			}
			s.applySurvey(l, ranges, whole, s.shippedBytes-shippedBytes)
			if !s.tidying.ready() {
				return
			}
			if s.tidying.notBefore = time.Now().Add(s.tidyInterval()); whole {
				s.startTidying(ctx, l, ranges, mergeThrough)
			}
		}, nil
	})
}

// applySurvey puts a listing's findings in the mark. Whole says that the last range reached the
// tip, after which newBytes of log have been shipped.
func (s *Shipper) applySurvey(l *Listing, ranges []Range, whole bool, newBytes int64) {
	was := s.mark
	s.mark.Ranges, s.mark.OldestBase = rangesOf(ranges), 0
	s.mark.Bytes = newBytes + totalSize(l.Bases) + totalSize(l.Logs) + totalSize(l.Erasures)
	if len(l.Bases) > 0 {
		s.mark.OldestBase = l.Bases[0].Index
	}
	if whole {
		last := ranges[len(ranges)-1]
		s.base = last.Bases[len(last.Bases)-1]
		s.sinceBase = newBytes + totalSize(last.LogsAfter(s.base.Index))
		if last.End().Index < s.mark.Through {
			s.mark.Ranges[len(s.mark.Ranges)-1].Through = s.tipPoint
		}
	}
	if was.Restorable() && (!whole || s.hasShrunk(was.Ranges)) {
		s.mark.Gaps++
		s.logger.Error("the archive has a gap, because the bucket lacks objects that were archived; check that every node has the same --archive, and that nothing else deletes there",
			"folder", l.History)
	}
}

// hasShrunk reports whether the last range begins later than it did, and too late for pruning to be the cause.
func (s *Shipper) hasShrunk(was []command.ArchiveRange) bool {
	from := s.mark.Ranges[len(s.mark.Ranges)-1].From
	return from.Index > was[len(was)-1].From.Index && from.Time >= s.node.Cutoff(s.keep)
}

func totalSize(objects []Object) (size int64) {
	for _, o := range objects {
		size += o.Size
	}
	return size
}
