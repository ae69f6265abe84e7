package store

import "time"

// Elapsed is a reading of the replicated clock that leases, timeouts and
// back-off use. It stands still while the cluster has no leader. As a deadline,
// zero means none.
type Elapsed int64

// Add returns the reading d later.
func (e Elapsed) Add(d time.Duration) Elapsed { return e + Elapsed(d) }

// Due reports whether e is a deadline that now has reached.
func (e Elapsed) Due(now Elapsed) bool { return e != 0 && e <= now }

// Sooner returns the earlier of two deadlines.
func (e Elapsed) Sooner(other Elapsed) Elapsed {
	if e == 0 || other != 0 && other < e {
		return other
	}
	return e
}
