package replica

import (
	"slices"
	"time"

	"github.com/logd/logd/internal/cluster/membership"
)

// Now reads this node's wall clock.
func (r *Replica) Now() time.Time { return r.cfg.Now() }

// clockOf estimates a member's wall clock, in Unix milliseconds, from its last reply and
// this node's monotonic clock.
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
	voters := r.members().Voters()
	c := clocks{voters: len(voters)}
	for _, m := range voters {
		if reading, known := r.clockOf(m.ID); known {
			c.readings = append(c.readings, reading)
		}
	}
	return c
}

// agreesWithMajority reports whether a majority of the voters is within maxClockSkew of
// reading.
func (c clocks) agreesWithMajority(reading int64) bool {
	agreeing := 0
	for _, other := range c.readings {
		if max(other-reading, reading-other) <= maxClockSkew.Milliseconds() {
			agreeing++
		}
	}
	return agreeing >= membership.Majority(c.voters)
}

// choose returns the time for an entry, or false if a majority agrees on a time that is
// not own. If no majority agrees on any time it returns the lower median, because a
// timestamp in the future is much harder to correct than one in the past.
func (c clocks) choose(own int64) (int64, bool) {
	switch {
	case len(c.readings) == 0 || c.agreesWithMajority(own):
		return own, true
	case slices.ContainsFunc(c.readings, c.agreesWithMajority):
		return 0, false
	}
	slices.Sort(c.readings)
	return c.readings[(len(c.readings)-1)/2], true
}

// AgreedTime returns the time that an entry would get now, or false unless this node knows the
// clocks of a majority and may lead by them. A new leader knows only its own at first.
func (r *Replica) AgreedTime() (unixMilli int64, agreed bool) {
	c := r.voterClocks()
	unixMilli, trusted := c.choose(r.cfg.Now().UnixMilli())
	return unixMilli, trusted && len(c.readings) >= membership.Majority(c.voters)
}

// entryTime returns the time for an entry, or false if this node's clock is too
// far from the majority's for it to lead.
func (r *Replica) entryTime() (unixMilli int64, trusted bool) {
	return r.voterClocks().choose(r.cfg.Now().UnixMilli())
}
