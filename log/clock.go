package log

import (
	"cmp"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// The cluster's time follows its leaders' wall clocks, and one entry cannot tell a wrong clock
// from a long outage. So when the wall clock jumps forward by more than the leader's monotonic
// clock explains, the cluster follows it but remembers the jump. For a while the jump does not
// count towards the age of records. If a later clock reads a time inside the jump, the jump is
// undone.

// Times and durations here are in milliseconds.
const (
	// minJump is the smallest step that counts as a jump.
	minJump = int64(time.Minute / time.Millisecond)
	// A jump does not count towards ages until the clock has run on for minProbation, and for
	// the jump's length divided by probationDivisor.
	minProbation     = 24 * 60 * minJump
	probationDivisor = 30
	// minCorrection is the smallest error that is undone. After a smaller one, the time stands
	// still until the wall clock has caught up.
	minCorrection = 60 * minJump
	// minFirstCorrection replaces minCorrection for the cluster's first time. Nothing is known
	// about earlier times, so a slow clock could too easily pass as the right one.
	minFirstCorrection = 365 * minProbation
	// maxJumps bounds the remembered jumps. The shortest is forgotten first.
	maxJumps = 16
)

// Jump is an interval of wall-clock time that no leader observed.
type Jump struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// First marks the jump to the cluster's first time.
	First bool `json:"first,omitzero"`
	// Return marks a jump forward to the time from before a correction. The correction may
	// itself have been wrong, and have made records look older, so this jump never counts
	// towards ages.
	Return bool `json:"return,omitzero"`
}

func (j Jump) length() int64 { return j.To - j.From }

// onProbation reports whether the jump is still left out of the age of records.
func (j Jump) onProbation(now int64) bool {
	return j.Return || now-j.To < max(minProbation, j.length()/probationDivisor)
}

// StartClock records that Time is a new cluster's first time.
func (t *Timeline) StartClock() {
	if first := (Jump{From: earliestTime.UnixMilli(), To: t.Time, First: true}); first.length() > minFirstCorrection {
		t.Jumps = []Jump{first}
	}
}

// Advance updates Time from a leader's wall clock and the monotonic time since its last entry.
// It reports whether Time went back. If so, the caller must call [Writer.CapTimes].
func (t *Timeline) Advance(now int64, elapsed time.Duration) (corrected bool) {
	if !t.Uses(2) {
		t.Time = max(t.Time, now)
		return false
	}
	from := t.Time + max(elapsed.Milliseconds(), 0)
	if i := t.jumpToUndo(now); i >= 0 {
		from, t.Jumps, t.CorrectedFrom, corrected = t.Jumps[i].From, t.Jumps[:i:i], t.Time, true
		t.Time = from
	}
	if now-from > minJump {
		t.remember(Jump{From: from, To: now, Return: from < t.CorrectedFrom && t.CorrectedFrom <= now+minJump})
	}
	t.Time = max(t.Time, now)
	return corrected
}

// Corrects reports whether an entry with this time would undo a jump.
func (t *Timeline) Corrects(now int64) bool { return t.jumpToUndo(now) >= 0 }

// jumpToUndo returns the index of the jump that contains now, or -1. A jump can be undone only
// until the clock has run on for the jump's own length.
func (t *Timeline) jumpToUndo(now int64) int {
	end := t.Time // minus the later jumps
	for i, j := range slices.Backward(t.Jumps) {
		least := minCorrection
		if j.First {
			least = minFirstCorrection
		}
		if j.From-minJump <= now && now < j.To-least && end-j.To < j.length() {
			return i
		}
		end -= j.length()
	}
	return -1
}

func (t *Timeline) remember(jump Jump) {
	kept := slices.DeleteFunc(slices.Clone(t.Jumps), func(j Jump) bool { return !j.onProbation(t.Time) && t.Time-j.To >= j.length() })
	if kept = append(kept, jump); len(kept) > maxJumps {
		i := slices.Index(kept, slices.MinFunc(kept, func(a, b Jump) int { return cmp.Compare(a.length(), b.length()) }))
		kept = slices.Delete(kept, i, i+1)
	}
	t.Jumps = kept
}

// Cutoff returns the latest time that is certainly at least age in the past. Anything that
// deletes by age must use this instead of Time.
func (t *Timeline) Cutoff(age time.Duration) int64 {
	cutoff := t.Time - age.Milliseconds()
	for _, j := range slices.Backward(t.Jumps) {
		if cutoff < j.To && j.onProbation(t.Time) {
			cutoff -= j.length()
		}
	}
	return cutoff
}

// timeCap is an upper limit on the time of the records through a position, which were stamped by
// a clock that was later corrected. It keeps times in position order without rewriting those
// records. Seeks and retention rely on that order.
type timeCap struct {
	Through api.Position `json:"through"`
	Time    int64        `json:"time"`
}

var timeCapsKey = append(store.Globals.Key(), "time caps"...)

// CapTimes limits the time of every existing record to now.
func (w *Writer) CapTimes(now int64) {
	earlier := slices.DeleteFunc(slices.Clone(w.timeCaps), func(c timeCap) bool { return c.Time >= now })
	w.timeCaps = append(earlier, timeCap{w.Head, now})
	w.batch.Set(timeCapsKey, store.Encode(w.timeCaps))
	for _, t := range w.All() {
		if t.RemovedTime > now {
			w.edit(t.ID).RemovedTime = now
		}
	}
}

// LastCorrection returns the time to which the cluster's time last went back, or 0.
func (c *Catalog) LastCorrection() int64 {
	if len(c.timeCaps) == 0 {
		return 0
	}
	return c.timeCaps[len(c.timeCaps)-1].Time
}

// timeOf applies the time caps to the stored time of the record at p.
func (c *Catalog) timeOf(p api.Position, stored int64) int64 {
	for _, limit := range c.timeCaps {
		if p <= limit.Through {
			return min(stored, limit.Time)
		}
	}
	return stored
}
