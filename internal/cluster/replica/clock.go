package replica

import (
	"slices"
	"time"
)

// Now reads this node's wall clock.
func (r *Replica) Now() time.Time { return r.cfg.Now() }

// clockOf returns what a member's wall clock reads now, in Unix milliseconds,
// going by its last reply and this node's monotonic clock.
func (r *Replica) clockOf(id string) (unixMilli int64, known bool) {
	if id == r.id {
		return r.cfg.Now().UnixMilli(), true
	}
	p := r.transport.Progress(id)
	return p.Clock + time.Since(p.ClockAt).Milliseconds(), !p.ClockAt.IsZero()
}

// clocks are the known wall clocks of the voters.
type clocks struct {
	readings []int64
	voters   int
}

func (r *Replica) voterClocks() clocks {
	voters := votersOf(r.members())
	c := clocks{voters: len(voters)}
	for _, m := range voters {
		if reading, known := r.clockOf(m.ID); known {
			c.readings = append(c.readings, reading)
		}
	}
	return c
}

// backed reports whether a majority of the voters agrees with a reading.
func (c clocks) backed(reading int64) bool {
	agreeing := 0
	for _, other := range c.readings {
		if max(other-reading, reading-other) <= maxClockSkew.Milliseconds() {
			agreeing++
		}
	}
	return agreeing >= majority(c.voters)
}

// choose returns the time to stamp, or false if a majority agrees on another
// time than own. Where no majority agrees on any, it errs on the early side:
// a late stamp is much harder to take back than an early one.
func (c clocks) choose(own int64) (int64, bool) {
	switch {
	case len(c.readings) == 0 || c.backed(own):
		return own, true
	case slices.ContainsFunc(c.readings, c.backed):
		return 0, false
	}
	slices.Sort(c.readings)
	return c.readings[(len(c.readings)-1)/2], true
}

// stampTime returns the time for an entry, or false if this node's clock is too
// far from the majority's for it to lead.
func (r *Replica) stampTime() (unixMilli int64, trusted bool) {
	return r.voterClocks().choose(r.cfg.Now().UnixMilli())
}
