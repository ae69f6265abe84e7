package log

import (
	"fmt"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// A restore cannot know which positions were assigned after its backup was taken, or by other
// restores of that backup. So it derives its first position from the wall clock, which they all
// share. A restored cluster must then never assign positions faster than that clock: see
// [Catalog.TimeAhead].

const (
	// positionTick is the wall-clock time per position. At this rate positions stay below
	// maxPosition until the year 2168.
	positionTick = 500 * time.Nanosecond
	// maxPosition is the last integer that JavaScript holds exactly.
	maxPosition = 1<<53 - 1
	// roomAfterRestore is how many positions must remain available after a restore.
	roomAfterRestore = 1 << 46
)

// earliestTime is before any cluster existed. A clock that reads less is wrong.
var earliestTime = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func clockPosition(now time.Time) api.Position {
	return api.Position(max(now.Sub(earliestTime), 0) / positionTick)
}

// lostRange is the positions that a restore skipped: those between After, the backup's head, and
// Before, the head after the restore.
type lostRange struct {
	After  api.Position `json:"after"`
	Before api.Position `json:"before"`
}

var lostKey = append(store.Globals.Key(), "lost"...)

// SkipLostPositions moves the head of a restored log past every position that another copy of
// its history can have assigned by now.
func (w *Writer) SkipLostPositions(now time.Time) error {
	head := clockPosition(now)
	if head <= w.Head { // An earlier restore used a clock that was ahead.
		head += w.Head
	}
	if !now.After(earliestTime) || head > maxPosition-roomAfterRestore {
		return fmt.Errorf("this machine's clock reads %s, and the new positions are taken from it; set the clock, and try again", now.UTC().Format(time.RFC3339))
	}
	w.lost = append(slices.Clip(w.lost), lostRange{After: w.Head, Before: head})
	w.batch.Set(lostKey, store.Encode(w.lost))
	w.Head = head
	return nil
}

// TimeAhead returns how long a restored log must wait for the wall clock to reach its head.
func (c *Catalog) TimeAhead(now time.Time) time.Duration {
	if at := clockPosition(now); len(c.lost) > 0 && c.Head > at {
		return time.Duration(c.Head-at) * positionTick
	}
	return 0
}

// CheckNotLost refuses positions that a restore skipped. It allows the one just before the
// restore's head, because "from the head" means "after that position".
func (c *Catalog) CheckNotLost(field string, positions ...api.Position) *api.Error {
	for _, lost := range c.lost {
		for _, p := range positions {
			if lost.After < p && p < lost.Before-1 {
				err := api.ErrHistoryDiverged.Errorf("%s: position %d was lost when this cluster was restored to position %d; drop what was read after that, and read again", field, p, lost.After)
				err.Field, err.Position = field, lost.After
				return err
			}
		}
	}
	return nil
}

// CheckPosition refuses a position that is beyond the head, or lost.
func (c *Catalog) CheckPosition(field string, p api.Position) *api.Error {
	if p <= c.Head {
		return c.CheckNotLost(field, p)
	}
	err := api.ErrPositionAhead.Errorf("%s: position %d is beyond the head, %d", field, p, c.Head)
	err.Field, err.Head = field, new(c.Head)
	return err
}

// NextPosition returns the first position after p that is not lost.
func (c *Catalog) NextPosition(p api.Position) api.Position {
	for _, lost := range c.lost {
		if lost.After <= p && p < lost.Before {
			return lost.Before
		}
	}
	return p + 1
}

// Distance counts the positions in (from, to] that are not lost.
func (c *Catalog) Distance(from, to api.Position) int64 {
	n := int64(to) - int64(from)
	for _, lost := range c.lost {
		n -= max(int64(min(to, lost.Before))-int64(max(from, lost.After)), 0)
	}
	return n
}
