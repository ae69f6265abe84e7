package consumers

import (
	"time"

	"github.com/logd/logd/api"
)

// defaults fills in what a first declaration leaves out.
func defaults(t api.ConsumerType) api.ConsumerSettings {
	s := api.ConsumerSettings{
		Version: 1, MaxAttempts: 5, Backoff: api.Backoff{Initial: time.Second, Max: time.Minute}, OnGap: api.PolicyHalt,
	}
	if t == api.Queue {
		s.AckTimeout, s.MaxInFlight, s.MaxDeadLetters, s.OrderedByKey = 30*time.Second, 1000, 10_000, new(false)
		return s
	}
	s.Distribution, s.OnPoison = api.Partitioned, api.PolicyHalt
	s.LeaseTTL, s.HandoverTimeout, s.MaxPollInterval = 30*time.Second, time.Minute, 5*time.Minute
	return s
}

const (
	// minLeaseTTL keeps renewals from flooding the log.
	minLeaseTTL = 100 * time.Millisecond
	// MaxDuration bounds timeouts and delays, so that deadlines cannot overflow.
	MaxDuration = 365 * 24 * time.Hour
	// HoldTTL is how long a node that stops in the middle of a reset holds up the consumer.
	HoldTTL = 10 * time.Second
	// maxInstances, and maxJobs for a queue, bound what is copied on each change.
	maxInstances = 4096
	maxJobs      = 100_000
	// maxLabelBytes bounds the name of an instance, a host or a database.
	maxLabelBytes = 256

	// The newest this many are kept: of missing ranges in a report, of instances
	// that left and whose late polls are ignored, of earlier versions that can be
	// rolled back to, and of histories whose rows a reset has disowned.
	keptRanges    = 128
	keptDeparted  = 32
	keptVersions  = 8
	keptHistories = 8

	// An instance that is no member shows in the report for sightingTTL after it last
	// asked for records, and keptSightings of them do.
	sightingTTL   = 30 * time.Second
	keptSightings = 64

	// A projection's new version takes the lead once its last round took less than
	// handoverRound, or the next has at most handoverRecords. The tables in sight stand
	// still for that one round.
	handoverRound   = time.Second
	handoverRecords = 100

	// keptOldest is how many of a gap's records are known by position. If a page
	// in hand held more of one partition than that, the gap counts too many.
	keptOldest = 1024

	// An instance earns a turn with turnConflicts conflicts in a row. The others
	// wait for it turnStep longer with each further one, and maxTurn at most.
	turnConflicts = 3
	turnStep      = 500 * time.Millisecond
	maxTurn       = 30 * time.Second
)

func keepLast[T any](list []T, item T, n int) []T {
	list = list[max(0, len(list)+1-n):]
	return append(list[:len(list):len(list)], item)
}
