package log

import (
	"cmp"
	"slices"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/store"
)

// The cluster's time follows its leaders' wall clocks, and no entry can tell a clock
// that is wrong from a long outage. So a forward jump that the leader's monotonic clock
// does not explain is followed, but remembered. For a while it ages nothing, and a
// clock that later reads a time inside it takes it back.

// Times and durations here are in milliseconds.
const (
	// minJump is the least that counts as a jump.
	minJump = int64(time.Minute / time.Millisecond)
	// A jump ages nothing until the clock has run on for minDoubt, and for its own
	// length divided by doubtDivisor.
	minDoubt     = 24 * 60 * minJump
	doubtDivisor = 30
	// minCorrection is the least that is taken back. After a smaller error the time
	// stands still until the clock has caught up.
	minCorrection = 60 * minJump
	// minFirstCorrection replaces it for the cluster's first time. Nothing is known of
	// the time before that, so a clock that is behind would too easily pass as right.
	minFirstCorrection = 365 * minDoubt
	// maxJumps bounds those that are remembered. The shortest goes first.
	maxJumps = 16
)

// Jump is a stretch of wall-clock time that no leader saw go by.
type Jump struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// First marks the jump to the cluster's first time.
	First bool `json:"first,omitzero"`
	// Return marks a jump back to a time that a correction had left. That correction may
	// have been the error, and made records look older, so this jump never ages them.
	Return bool `json:"return,omitzero"`
}

func (j Jump) length() int64 { return j.To - j.From }

func (j Jump) doubted(now int64) bool {
	return j.Return || now-j.To < max(minDoubt, j.length()/doubtDivisor)
}

// StartClock notes that Time is the first that a new cluster has had.
func (t *Timeline) StartClock() {
	if first := (Jump{From: earliestTime.UnixMilli(), To: t.Time, First: true}); first.length() > minFirstCorrection {
		t.Jumps = []Jump{first}
	}
}

// Advance takes in a leader's clock, and the monotonic time since its last entry. It
// reports whether Time went back, in which case [Writer.CapTimes] must follow.
func (t *Timeline) Advance(now int64, elapsed time.Duration) (corrected bool) {
	if !t.Uses(2) {
		t.Time = max(t.Time, now)
		return false
	}
	from := t.Time + max(elapsed.Milliseconds(), 0)
	if i := t.refuted(now); i >= 0 {
		from, t.Jumps, t.CorrectedFrom, corrected = t.Jumps[i].From, t.Jumps[:i:i], t.Time, true
		t.Time = from
	}
	if now-from > minJump {
		t.remember(Jump{From: from, To: now, Return: from < t.CorrectedFrom && t.CorrectedFrom <= now+minJump})
	}
	t.Time = max(t.Time, now)
	return corrected
}

// Corrects reports whether an entry with this time would take a jump back.
func (t *Timeline) Corrects(now int64) bool { return t.refuted(now) >= 0 }

// refuted returns the index of the jump that now lies in, or -1. A jump stands once the
// clock has run on for as long as the jump was.
func (t *Timeline) refuted(now int64) int {
	end := t.Time // less the later jumps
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
	kept := slices.DeleteFunc(slices.Clone(t.Jumps), func(j Jump) bool { return !j.doubted(t.Time) && t.Time-j.To >= j.length() })
	if kept = append(kept, jump); len(kept) > maxJumps {
		i := slices.Index(kept, slices.MinFunc(kept, func(a, b Jump) int { return cmp.Compare(a.length(), b.length()) }))
		kept = slices.Delete(kept, i, i+1)
	}
	t.Jumps = kept
}

// Cutoff returns the latest time that is surely age ago. Whatever is deleted for its
// age must go by this, and not by Time.
func (t *Timeline) Cutoff(age time.Duration) int64 {
	cutoff := t.Time - age.Milliseconds()
	for _, j := range slices.Backward(t.Jumps) {
		if cutoff < j.To && j.doubted(t.Time) {
			cutoff -= j.length()
		}
	}
	return cutoff
}

// timeCap lowers the stored time of the records through a position, which were stamped
// by a clock that has since been corrected. It keeps times in position order, which
// seeks and retention rely on, without a rewrite of those records.
type timeCap struct {
	Through api.Position `json:"through"`
	Time    int64        `json:"time"`
}

var timeCapsKey = append(store.Globals.Key(), "time caps"...)

// CapTimes makes every record so far read as no later than now.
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

// timeOf returns the time of the record at p, given the one that is stored.
func (c *Catalog) timeOf(p api.Position, stored int64) int64 {
	for _, limit := range c.timeCaps {
		if p <= limit.Through {
			return min(stored, limit.Time)
		}
	}
	return stored
}
