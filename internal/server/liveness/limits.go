package liveness

import "time"

const (
	// inheritedSilence is how long a new leader waits to hear from an instance before it logs
	// the instance's deadline. Clients find a new leader sooner.
	inheritedSilence = 500 * time.Millisecond
	// closeGrace is how long an instance has to renew, once its connection is reported closed.
	closeGrace = 500 * time.Millisecond

	// The instances are scanned ten times in the shortest of their limits, within these bounds.
	minScanInterval = 10 * time.Millisecond
	maxScanInterval = 250 * time.Millisecond
	// maxClockStep caps the time between two uses of a table, so that a leader which was frozen
	// does not hold that time against the instances.
	maxClockStep = 2 * maxScanInterval
)
