package archive

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/fsm/command"
)

// tip is the link that the next log object starts from.
func (s *Shipper) tip() Link { return Link{s.mark.Through, s.mark.Sum} }

// errLost says that no member's Raft log holds an entry any more.
var errLost = errors.New("the entry is lost")

// entry returns an applied entry. A leader that has caught up by snapshot lacks some that the others hold.
func (s *Shipper) entry(ctx context.Context, index uint64) (_ Entry, err error) {
	if e, held := s.node.Entry(index); held {
		s.fetched = nil
		return e, nil
	}
	if len(s.fetched) == 0 || index < s.fetched[0].Index || index > s.fetched[len(s.fetched)-1].Index {
		if s.fetched, err = s.node.FetchEntries(ctx, index); len(s.fetched) == 0 {
			return Entry{}, cmp.Or(err, errLost)
		}
	}
	return s.fetched[index-s.fetched[0].Index], nil
}

// shipThrough uploads and marks the entries through target. If the chain cannot be continued, it
// starts a new one, which begins at or after target.
func (s *Shipper) shipThrough(ctx context.Context, target State) error {
	if s.mark.Through >= target.Index {
		return nil
	}
	return s.skipIfLost(ctx, s.continueChain(ctx, target))
}

// skipIfLost passes an error on, unless it is errLost, for which it starts a new chain.
func (s *Shipper) skipIfLost(ctx context.Context, err error) error {
	if errors.Is(err, errLost) {
		return s.skipLostEntries(ctx)
	}
	return err
}

func (s *Shipper) continueChain(ctx context.Context, target State) error {
	began := time.Now()
	if err := s.adoptUnmarked(ctx); err != nil {
		return err
	}
	var body []byte
	for s.mark.Through < target.Index {
		o := Object{After: s.tip(), Link: s.tip()}
		body = slices.Grow(body[:0], int(min(s.node.LogBytesAfter(o.Index), fullObjectBytes+fullObjectBytes/8)))
		for o.Index < target.Index && len(body) < fullObjectBytes {
			e, err := s.entry(ctx, o.Index+1)
			if err != nil {
				return err
			}
			body, o.Link = appendEntry(body, e), o.next(e)
		}
		// Only the target's position and time are known. Before it, the last known ones stand.
		cut := s.mark.Cut
		if o.Index == target.Index {
			o.Position, o.Time, cut = target.Position, target.Time, target.Now
		} else if n := len(s.mark.Ranges); n > 0 {
			o.Position, o.Time = s.mark.Ranges[n-1].Through.Position, s.mark.Ranges[n-1].Through.Time
		}
		o.Key, o.Size = o.key(s.mark.Folder, logFolder), int64(len(body))
		if err := s.shipErasures(ctx, o.Index); err != nil {
			return err
		}
		if err := s.bucket.Put(ctx, o.Key, bytes.NewReader(body), o.Size); err != nil {
			return fmt.Errorf("upload entries %d to %d: %w", o.After.Index+1, o.Index, err)
		}
		s.advance(o)
		s.mark.Cut = cut
		if err := s.commit(ctx); err != nil {
			return err
		}
	}
	s.shipped = began
	return nil
}

// advance moves the tip to the end of a log object that is in the bucket.
func (s *Shipper) advance(o Object) {
	if s.mark.Restorable() {
		s.mark.Ranges = slices.Clone(s.mark.Ranges)
		s.mark.Ranges[len(s.mark.Ranges)-1].Through = o.Point()
	}
	s.mark.Through, s.mark.Sum, s.tipPoint = o.Index, o.Sum, o.Point()
	s.mark.Bytes += o.Size
	s.shippedBytes += o.Size
	s.sinceBase += o.Size
}

// adoptUnmarked looks for objects beyond the tip. Those that match this node's log were uploaded by
// an earlier leader, or by a request that seemed to fail. Any other comes from a copy of the cluster.
func (s *Shipper) adoptUnmarked(ctx context.Context) error {
	beyond, err := s.logsBeyondTip(ctx)
	if err != nil {
		return err
	}
	if len(beyond) == 0 {
		return s.commit(ctx) // Nothing is uploaded from a link that is not marked.
	}
	if err := s.node.Sync(ctx); err != nil {
		return err
	}
	state, err := s.node.State()
	if err != nil {
		return err
	}
	for _, o := range beyond {
		if o.After.Index < s.mark.Through {
			continue // Another cut of entries that were just adopted.
		}
		at := s.tip()
		for at.Index < min(o.Index, state.Index) {
			e, err := s.entry(ctx, at.Index+1)
			if err != nil {
				return err
			}
			at = at.next(e)
		}
		if at != o.Link {
			s.leaveFolder(o)
			break
		}
		if o.After == s.tip() {
			s.advance(o)
		}
	}
	return s.commit(ctx)
}

// logsBeyondTip lists the log objects that start at the tip or after it, unless a base shows that the folder is another's.
func (s *Shipper) logsBeyondTip(ctx context.Context) ([]Object, error) {
	if err := s.checkBases(ctx); err != nil {
		return nil, err
	}
	folder := s.mark.Folder
	return listFolder(ctx, s.bucket, folder, logFolder, fmt.Sprintf("%s%s%020d", folder, logFolder, s.mark.Through))
}

// checkBases looks, once in each term, for a base beyond the mark. A base follows its mark, so such a one
// is the original's, and pruning may have left no log object to show that this cluster is a copy.
func (s *Shipper) checkBases(ctx context.Context) error {
	if s.basesChecked {
		return nil
	}
	bases, err := ListBases(ctx, s.bucket, s.mark.Folder)
	if err != nil {
		return err
	}
	if s.basesChecked = true; len(bases) == 0 || bases[len(bases)-1].Index <= s.mark.Through {
		return nil
	}
	s.leaveFolder(bases[len(bases)-1])
	return s.commit(ctx) // If it was a later leader's after all, this is refused.
}

// leaveFolder continues in a new folder, and leaves the old one as it is.
func (s *Shipper) leaveFolder(foreign Object) {
	history, _, _ := strings.Cut(s.mark.Folder, ".")
	s.mark.Folder = history + "." + strings.ToLower(rand.Text()[:8])
	s.mark.Ranges, s.mark.OldestBase, s.mark.Bytes = nil, 0, 0
	s.mark.Gaps++
	s.logger.Error("the archive has entries that this cluster never committed, so its data directory was copied or rolled back; it continues in a new folder",
		"found", foreign.Key, "folder", s.mark.Folder)
	s.chainBegan = s.Hurry()
}

// skipLostEntries starts a new chain at the latest entry. It is marked before anything is uploaded
// to it, or the next leader would take those objects for a copy's.
func (s *Shipper) skipLostEntries(ctx context.Context) error {
	state, err := s.node.State()
	if err != nil {
		return err
	}
	// Without the entries, the sums cannot be compared. But only another cluster's objects start after the tip.
	// The tip must not move before this check, since a later one would look past those objects.
	beyond, err := s.logsBeyondTip(ctx)
	if err != nil {
		return err
	}
	if n := len(beyond); n > 0 && beyond[n-1].After.Index > s.mark.Through {
		s.leaveFolder(beyond[n-1])
	}
	if s.mark.Restorable() {
		s.mark.Gaps++
		s.logger.Error("the archive has a gap, because the Raft log no longer holds the entries that it lacks; a new base follows",
			"after_index", s.mark.Through, "through_index", state.Index)
	}
	s.mark.Through, s.mark.Cut, s.tipPoint = state.Index, state.Now, state.ArchivePoint
	s.chainBegan = s.Hurry()
	return s.commit(ctx)
}

func (s *Shipper) isMarked() bool { return reflect.DeepEqual(s.mark, s.marked) }

// commit commits the mark, if it has changed. That makes the nodes forget the erasures that it
// covers, so they are uploaded first.
func (s *Shipper) commit(ctx context.Context) error {
	if s.isMarked() {
		return nil
	}
	if err := s.shipErasures(ctx, s.mark.Through); err != nil {
		return err
	}
	s.mark.Term = s.term
	if err := s.node.Mark(ctx, new(s.mark)); err != nil {
		return fmt.Errorf("record what is archived: %w", err)
	}
	s.marked = s.mark
	return nil
}

// shipErasures uploads the erasures through an entry. They go before that entry does, so that no
// archive which has an erasure can be restored to an earlier point without it.
func (s *Shipper) shipErasures(ctx context.Context, through uint64) error {
	for s.erasuresThrough < through {
		erasures, err := s.node.Erasures(s.erasuresThrough, through, erasuresPerObject)
		if err != nil || len(erasures) == 0 {
			return err
		}
		o, err := putErasures(ctx, s.bucket, s.mark.Folder, erasures)
		if err != nil {
			return fmt.Errorf("upload the record of an erasure: %w", err)
		}
		s.erasuresThrough = o.Index
	}
	return nil
}

// rangesOf returns the newest ranges, as a mark has them.
func rangesOf(ranges []Range) (out []command.ArchiveRange) {
	for _, r := range ranges[max(len(ranges)-maxMarkedRanges, 0):] {
		out = append(out, command.ArchiveRange{From: r.Bases[0].Point(), Through: r.End().Point()})
	}
	return out
}
