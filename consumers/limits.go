package consumers

import (
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/policy"
)

// defaults returns the settings that apply where a first declaration sets none.
func defaults(env *Env, t api.ConsumerType) api.ConsumerSettings {
	s := policy.WithDefaults(t, api.ConsumerSettings{Version: 1})
	if t == api.Queue {
		s.AckTimeout, s.MaxInFlight, s.MaxDeadLetters, s.OrderedByKey = 30*time.Second, 10_000, 10_000, new(false)
		if !env.Uses(2) {
			s.MaxInFlight = 1000
		}
		return s
	}
	s.Distribution = api.Partitioned
	if t == api.Saga { // The records of one process may have different keys, and must stay in order.
		s.Distribution = api.SingleOwner
	}
	s.LeaseTTL, s.HandoverTimeout, s.MaxPollInterval = 30*time.Second, time.Minute, 5*time.Minute
	return s
}

const (
	// minLeaseTTL keeps renewals from flooding the log.
	minLeaseTTL = 100 * time.Millisecond
	// MaxDuration bounds timeouts and delays, so that deadlines cannot overflow.
	MaxDuration = 365 * 24 * time.Hour
	// HoldTTL is how long a consumer stays held if a node stops in the middle of a reset.
	HoldTTL = 10 * time.Second
	// maxInstances bounds what each change has to copy, and maxJobs a queue's memory.
	maxInstances = 4096
	maxJobs      = 100_000
	// maxHandledTypes bounds Handled.Types, which is rewritten with every change to the consumer.
	maxHandledTypes = 1024
	// maxLabelBytes bounds the name of an instance, a host or a database.
	maxLabelBytes = 256

	// These bound the lists that keep only their newest entries: the missing ranges in a report,
	// the instances that left, the versions that can be rolled back to, and the histories that a
	// reset has overridden.
	keptRanges    = 128
	keptDeparted  = 32
	keptVersions  = 8
	keptHistories = 8

	// A non-member stays in the report for nonMemberTTL after it last asked for records. At most
	// keptNonMembers are listed.
	nonMemberTTL   = 30 * time.Second
	keptNonMembers = 64

	// A projection's new version takes the lead once its last round took less than shortRound,
	// or its next has at most shortRoundRecords. The visible tables are not updated during that
	// final round.
	shortRound        = time.Second
	shortRoundRecords = 100

	// keptOldest is how many of a gap's records are known by position. If a page in flight holds
	// more than that from one partition, the gap's count is too high.
	keptOldest = 1024

	// An instance gets a turn after turnConflicts conflicts in a row. Each further conflict
	// makes the others wait turnStep longer for it, up to maxTurn.
	turnConflicts = 3
	turnStep      = 500 * time.Millisecond
	maxTurn       = 30 * time.Second
)

// keepLast returns a new list with item appended, and only the last n entries.
func keepLast[T any](list []T, item T, n int) []T {
	list = list[max(0, len(list)+1-n):]
	return append(list[:len(list):len(list)], item)
}
