package replica

import "time"

// MaxCommandBytes bounds one command.
const MaxCommandBytes = 24 << 20

const (
	// format is the version of the data directory and of the stores in it.
	format = 1

	// entryTargetBytes ends an entry; a larger command travels alone.
	entryTargetBytes = 512 << 10
	// maxEntriesInFlight lets the leader sync one entry while followers sync the
	// one before. More would only make the entries smaller.
	maxEntriesInFlight = 2
	// maxQueuedBytes of commands may wait for an entry. Each counts
	// proposalOverheadBytes more than its length.
	maxQueuedBytes        = 64 << 20
	proposalOverheadBytes = 1 << 10
	// applyBatchBytes of decoded commands end a call to Machine.Apply.
	applyBatchBytes = 4 << 20
	// maxUnappliedBytes of committed entries make a follower hold back new ones.
	maxUnappliedBytes = 32 << 20

	// outcomeTimeout is how long a write that was handed over may stay unanswered.
	outcomeTimeout = 30 * time.Second
	// retryPause separates tries to reach a leader that is known but not serving.
	retryPause = 20 * time.Millisecond
	// abandonGrace lets a former leader's last answers arrive.
	abandonGrace = 50 * time.Millisecond
	// contactTimeout is how long a node counts as present after its last word.
	contactTimeout = 3 * time.Second
	// visitTimeout bounds a question about a node's status.
	visitTimeout = time.Second
	// closeTimeout bounds each wait in Close.
	closeTimeout = 10 * time.Second

	// idleAppendInterval paces Raft's empty appends, which repair a lost commit
	// notice and find followers that are behind.
	idleAppendInterval = 250 * time.Millisecond
	// watchInterval paces the checks of leader, clock, disk and log size.
	watchInterval = 100 * time.Millisecond
	// membershipInterval paces joining and promotion.
	membershipInterval = 250 * time.Millisecond

	// heldInterval paces the saving of what the members are known to hold.
	heldInterval = time.Second

	// purgeDelay lies between a deletion and its purge. Remembered answers expire in it,
	// and a follower that is away for less finds its entries still in the log. A deletion
	// that just misses one purge waits twice as long, which leaves half of the hour.
	purgeDelay = 15 * time.Minute
	// sweepInterval paces the purges of the whole store. A backup makes up for one that
	// is missing after maxUnswept.
	sweepInterval = 12 * time.Hour
	maxUnswept    = 20 * time.Hour
	// purgeInterval paces the look for a purge that is due, and purgeRetryPause its tries.
	purgeInterval   = 500 * time.Millisecond
	purgeRetryPause = 2 * time.Minute

	// maxClockSkew is how far two wall clocks may differ and still agree.
	maxClockSkew = 5 * time.Second
)
