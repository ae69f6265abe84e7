package log

import (
	"cmp"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/protocol/validate"
)

// before returns the last position whose time is before at, or the head.
func (rd *queryRun) before(at time.Time) api.Position {
	p := rd.Head
	for _, t := range rd.topics {
		p = min(p, rd.Before(t, at))
	}
	return p
}

func justAfter(t time.Time) time.Time { return t.Truncate(time.Millisecond).Add(time.Millisecond) }

// start puts the cursor just before the first position to read.
func (rd *queryRun) start() *api.Error {
	c := &rd.cursor
	if rd.Reverse {
		c.Position = rd.Head + 1
	}
	switch {
	case rd.Selection.Cursor != "":
		return rd.resume()
	case rd.After != nil:
		c.Position = *rd.After
		return cmp.Or(rd.CheckPosition("after", *rd.After), rd.checkStartPosition())
	case rd.From != nil:
		if c.Position = max(*rd.From, 1) - 1; rd.Reverse {
			c.Position = *rd.From + 1
		}
		return cmp.Or(rd.CheckPosition("from", *rd.From), rd.checkStartPosition())
	case !rd.Since.IsZero() && rd.Reverse:
		c.Position = rd.before(justAfter(rd.Since)) + 1
	case !rd.Since.IsZero():
		rd.startSince(rd.Since)
		return rd.checkSince("since", rd.Since)
	case rd.Reverse:
	case rd.Start == api.StartLatest:
		c.Position = rd.Head
	default:
		c.Began = rd.dedupedThrough()
	}
	return nil
}

func (rd *queryRun) startSince(since time.Time) {
	rd.cursor.Position = max(rd.cursor.Position, rd.before(since))
	if time.UnixMilli(rd.Timeline.Time).Before(since) {
		rd.cursor.Since = justAfter(since.Add(-1)).UnixMilli()
	}
}

func (rd *queryRun) checkSince(field string, since time.Time) *api.Error {
	for _, t := range rd.topics {
		if t.RemovedSince(since) && rd.removedThrough(t) != 0 {
			return rd.HistoryMissing(t, "%s: topic %q no longer holds its records up to %s; read from a later time, or from the earliest record",
				field, t.Name, time.UnixMilli(t.RemovedTime).UTC().Format(time.RFC3339Nano))
		}
	}
	return nil
}

// dedupedThrough returns the lowest [Reader.DedupedThrough] of the topics.
func (rd *queryRun) dedupedThrough() api.Position {
	p := rd.Head
	for _, t := range rd.topics {
		p = min(p, rd.DedupedThrough(t))
	}
	return p
}

// removedThrough returns the position of the last removed record that the selection could match.
func (rd *queryRun) removedThrough(t *Topic) (through api.Position) {
	switch {
	case rd.Key != "":
		return t.boundsOfKey(rd.Key).RemovedThrough
	case len(rd.Partitions) == 0:
		return max(t.RemovedThrough, t.TombstonesThrough)
	}
	for _, p := range rd.Partitions {
		if p < len(t.Partitions) {
			through = max(through, t.Partitions[p].RemovedThrough)
		}
	}
	return through
}

// checkStartPosition checks a start that was given as a position. It leaves out read models,
// because only a cursor says which tombstones its reader needs.
func (rd *queryRun) checkStartPosition() *api.Error {
	if rd.cursor.Position == 0 {
		rd.cursor.Began = rd.dedupedThrough()
	}
	return rd.checkHeld(func(t *Topic) bool { return !t.IsReadModel() })
}

// checkHeld refuses the read if a topic for which matters is true has removed records that the
// reader needs.
func (rd *queryRun) checkHeld(matters func(*Topic) bool) *api.Error {
	at := rd.cursor.Position
	for _, t := range rd.topics {
		removed := rd.removedThrough(t)
		switch {
		case !matters(t):
		case rd.Reverse && !t.IsReadModel() && len(rd.topics) == 1 && 0 < at && at <= removed,
			!rd.Reverse && !t.IsReadModel() && at < removed:
			return rd.HistoryMissing(t, "topic %q no longer holds its records through position %d, and this read is at %d; go on from the oldest record, knowing that some are lost", t.Name, removed, at)
		case !rd.Reverse && t.IsReadModel() && max(at, rd.cursor.Began) < removed && (rd.Topics != nil || t.Switched < removed):
			return rd.HistoryMissing(t, "topic %q no longer holds its tombstones through position %d, and this read is at %d; drop what was read, and start again", t.Name, removed, at)
		}
	}
	return nil
}

// resume continues from the selection's cursor.
func (rd *queryRun) resume() *api.Error {
	c, err := reads.ParseCursor(rd.Selection.Cursor)
	if err != nil {
		return err
	}
	last := c.Position // the last position that the reader can have seen
	if c.Reverse {
		last = max(last, 1) - 1
	}
	shared, related := rd.Timeline.Shared(c.History)
	switch {
	case !related && c.History != "":
		return api.ErrHistoryDiverged.Errorf("the cursor comes from another cluster; drop what was read, and start again")
	case last > shared:
		return api.ErrHistoryDiverged.Errorf("the cursor is at position %d of a history that was restored from a backup ending at %d; drop what was read after that", last, shared)
	case c.Names != rd.cursor.Names:
		return validate.Invalid("cursor", "it belongs to a read of other topics")
	case c.Reverse != rd.Reverse:
		return validate.Invalid("cursor", "it belongs to a read in the other direction")
	case c.Topics != rd.cursor.Topics:
		return api.ErrHistoryDiverged.Errorf("the cursor's topic was deleted or rebuilt, and another has its name; drop what was read, and start again")
	}
	if err := rd.CheckPosition("cursor", last); err != nil {
		return err
	}
	if shared != End {
		c.Removals = 0 // The two histories counted their removals separately.
	}
	rd.cursor.Position, rd.cursor.Began, rd.cursor.Removals = c.Position, min(c.Began, shared), max(c.Removals, rd.Removals)
	if err := rd.checkHeld(func(t *Topic) bool { return t.LastRemoval > c.Removals }); err != nil {
		return err
	}
	for _, d := range rd.Deletions {
		if rd.Topics == nil && !c.Reverse && d.Removal > c.Removals && d.Through > c.Position {
			err := api.ErrHistoryMissing.Errorf("a topic with records through position %d was deleted, and this read is at %d; go on from there without the cursor, knowing that some are lost", d.Through, c.Position)
			err.Oldest = rd.NextPosition(c.Position)
			return err
		}
	}
	if c.Since != 0 {
		rd.startSince(time.UnixMilli(c.Since))
	}
	return nil
}

// end returns the last position to read, and whether nothing can come after it.
func (rd *queryRun) end() (end api.Position, final bool, err *api.Error) {
	if rd.Until != nil {
		if err := rd.CheckPosition("until", *rd.Until); err != nil {
			return 0, false, err
		}
	}
	if rd.Reverse {
		end, err = rd.reverseEnd()
		return end, true, err
	}
	end = rd.Head
	if rd.Until != nil {
		end, final = *rd.Until, true
		for _, t := range rd.Topics {
			if err := rd.CheckAsOf(t, rd.cursor.Position, end); err != nil {
				return 0, false, err
			}
		}
	}
	if !rd.UntilTime.IsZero() {
		end = min(end, rd.before(justAfter(rd.UntilTime)))
		final = final || time.UnixMilli(rd.Timeline.Time).After(rd.UntilTime)
	}
	return end, final, nil
}

// reverseEnd returns the lowest position of a reverse read.
func (rd *queryRun) reverseEnd() (api.Position, *api.Error) {
	end := rd.NextPosition(0)
	if len(rd.topics) == 1 {
		end = rd.NextPosition(rd.topics[0].RemovedThrough)
	}
	if rd.Until != nil {
		end = max(end, *rd.Until)
		for _, t := range rd.topics {
			if removed := rd.removedThrough(t); !t.IsReadModel() && max(*rd.Until, 1) <= removed {
				return 0, rd.HistoryMissing(t, "until: topic %q no longer holds its records through position %d; stop later", t.Name, removed)
			}
		}
	}
	if !rd.UntilTime.IsZero() {
		return max(end, rd.before(rd.UntilTime)+1), rd.checkSince("until_time", rd.UntilTime)
	}
	return end, nil
}

// CheckAsOf refuses a read of the records after a position, as they were when the head was at
// until, if compaction or a rebuild may have replaced some of them since.
func (r *Reader) CheckAsOf(t *Topic, after, until api.Position) *api.Error {
	switch {
	case after >= until:
	case until < t.Replaced:
		return r.HistoryMissing(t, "until: topic %q was replaced at position %d, after %d; read again at a later position", t.Name, t.Replaced, until)
	case until < t.CompactedBy && after < t.CompactedThrough:
		return r.HistoryMissing(t, "until: topic %q is compacted through position %d, so how it stood at %d is lost; read again at a later position", t.Name, t.CompactedBy, until)
	}
	return nil
}
