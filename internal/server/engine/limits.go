package engine

import (
	"time"

	"github.com/logd/logd/fsm"
)

const (
	// writeAttempts bounds how often a write of unknown outcome is sent, for a caller that
	// does no retries of its own. Each election costs one attempt.
	writeAttempts = 3
	// requestIDLifetime is how long such a write's result is stored. It outlasts every
	// attempt's wait for a leader.
	requestIDLifetime = time.Minute
	// applyWait bounds the wait for this node to apply what it has proposed.
	applyWait = 5 * time.Second

	// maxWaiting bounds the requests that are held open. Each costs a goroutine
	// and a connection, some 50 KiB together.
	maxWaiting = 10_000
	// contactInterval is how often a waiting read checks that its node is in contact with
	// the cluster.
	contactInterval = time.Second
	// progressInterval is how long a poll holds a page that has no records, and
	// only moves checkpoints over filtered ones.
	progressInterval = time.Second

	// closeSettle is how long a node waits before it reports a keep-alive's closed connection.
	// The last requests of a dead process arrive meanwhile, and a node that closed the
	// connection itself begins to stop.
	closeSettle = 100 * time.Millisecond
	// maxCommandMembers bounds the instances that one command renews, or sets deadlines for.
	maxCommandMembers = 256

	// While something can expire, the leader ticks after a quarter of the time that is
	// left, within these bounds. An election loses at most one such interval from the
	// elapsed clock.
	minTickInterval = 100 * time.Millisecond
	maxTickInterval = fsm.MaxElapsed * 4 / 5
	// upkeepInterval is how often a node looks for disk space to free, a format to upgrade
	// to, and a clock to correct.
	upkeepInterval = time.Second
	// forcedScale is the size of compaction steps that a caller is waiting for.
	forcedScale = 16
	// maxWriterScale bounds the total scale of the steps that a node's writers have proposed
	// at once, and so the removal work that they can put into one entry.
	maxWriterScale = 2 * forcedScale

	// A commit whose conditions need a long search waits at most searchWait for a slot,
	// behind at most maxAwaitingSearch others, so that it is refused before its caller
	// gives up. precheckRounds bounds how often a search catches up with the log.
	searchWait        = 5 * time.Second
	maxAwaitingSearch = 256
	precheckRounds    = 3

	// maxPageSlots bounds the pages that are built at once, each of which may be as large
	// as api.MaxPageBytes.
	maxPageSlots = 8
	// maxBackups and maxPins bound the backups and verifications in progress. Each
	// keeps the disk space of what is deleted meanwhile.
	maxBackups = 2
	maxPins    = 4
	// pinLifetime is how long a pinned state is kept while nobody asks about it.
	pinLifetime = 30 * time.Second
	// A member answers a question within answerWait, if only to say that it is still
	// working. After askTimeout it counts as unreachable.
	answerWait = time.Second
	askTimeout = 10 * time.Second
	// reachPinWait is how long a member may take to apply the entry to be verified.
	reachPinWait = 20 * time.Second
)
