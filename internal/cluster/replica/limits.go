package replica

import (
	"time"

	"github.com/logd/logd/internal/cluster/entrycodec"
)

// MaxCommandBytes bounds one command.
const MaxCommandBytes = entrycodec.MaxCommandBytes

const (
	// maxEntriesInFlight lets the leader sync one entry while followers sync the
	// one before. More would only make the entries smaller.
	maxEntriesInFlight = 2
	// A small command is a lease, a checkpoint or a few records. A medium one is up to a
	// client's combined request, or a record of the largest size.
	maxSmallCommandBytes  = 64 << 10
	maxMediumCommandBytes = 2 << 20
	// maxQueuedBytes bounds the commands of one size class that wait for an entry. Each
	// counts as its length plus proposalOverheadBytes.
	maxQueuedBytes        = 64 << 20
	proposalOverheadBytes = 1 << 10
	// applyBatchBytes is the decoded size at which entries are passed to Machine.Apply.
	applyBatchBytes = 4 << 20
	// maxUnappliedBytes is the backlog of committed entries at which a follower stops
	// accepting new ones.
	maxUnappliedBytes = 32 << 20

	// outcomeTimeout is how long to wait for the result of a write that has reached Raft
	// or the leader.
	outcomeTimeout = 30 * time.Second
	// retryDelay separates attempts to reach a leader that is known but not serving.
	retryDelay = 20 * time.Millisecond
	// leaderChangeGrace is how long a call still waits for its reply after the leader
	// changes.
	leaderChangeGrace = 50 * time.Millisecond
	// contactTimeout is how long a node counts as reachable after its last message.
	contactTimeout = 3 * time.Second
	// probeTimeout bounds a request for a node's status.
	probeTimeout = time.Second

	// idleAppendInterval paces Raft's empty appends, which repair a lost commit
	// notice and find followers that are behind.
	idleAppendInterval = 250 * time.Millisecond
	// checkInterval paces the checks of leader, clock, disk and log size.
	checkInterval = 100 * time.Millisecond
	// membershipInterval paces joining and promotion.
	membershipInterval = 250 * time.Millisecond

	// acknowledgementSaveInterval paces the saving of what the members have acknowledged.
	acknowledgementSaveInterval = time.Second

	// purgeDelay is the time between a deletion and its purge. Request results expire
	// within it, and a follower that is away for less still finds its entries in the log.
	// A deletion that just misses one purge waits twice as long, which is half of the
	// promised hour.
	purgeDelay = 15 * time.Minute
	// fullPurgeInterval paces the purges of the whole store. If the last one is older than
	// maxFullPurgeAge, a backup runs one first.
	fullPurgeInterval = 12 * time.Hour
	maxFullPurgeAge   = 20 * time.Hour
	// purgeInterval paces the checks for a purge that is due. purgeRetryDelay follows a
	// failed purge.
	purgeInterval   = 500 * time.Millisecond
	purgeRetryDelay = 2 * time.Minute

	// maxClockSkew is how far two wall clocks may differ and still agree.
	maxClockSkew = 5 * time.Second
)
