package runner

import "time"

// ShutdownTimeout bounds the last commits, and then the leave, so that a shutdown ends
// even if the cluster is unreachable.
const ShutdownTimeout = 3 * time.Second

// The delay after a failed call doubles from firstRetryDelay to maxRetryDelay.
const (
	firstRetryDelay = 20 * time.Millisecond
	maxRetryDelay   = 2 * time.Second
)

// Polls and pages.
const (
	// pollWait is how long an idle poll stays open.
	pollWait = 30 * time.Second
	// pollGrace is how long a poll that is expected to bring records may take before it
	// is replaced by one that asks for more partitions.
	pollGrace = 25 * time.Millisecond
	// maxPageTime is how long a page takes new records before it commits what it has,
	// so that slow handlers still show progress.
	maxPageTime = time.Second
	// maxFillWait is how long a lane waits for a full page during a backlog. It is also the
	// longest that busy partitions can delay a quiet one.
	maxFillWait = 250 * time.Millisecond
	// commitTime is roughly what a commit costs. A page whose handlers take less gains
	// nothing from running in parallel with others.
	commitTime = 2 * time.Millisecond
	// maxMergeWait is how long a split lane waits for its running pages to end, in order to
	// apply its short pages as one.
	maxMergeWait = 100 * time.Millisecond
	// maxLaneBytes bounds the read-ahead of a lane whose records are large.
	maxLaneBytes = 4 << 20
)

// Conflicts.
const (
	// The delay after a conflict is short, because the cluster may be holding other
	// instances back until this one has committed.
	firstConflictDelay = 2 * time.Millisecond
	maxConflictDelay   = 50 * time.Millisecond
	// contentionPeriod is how long after a conflict an instance's lanes take turns.
	contentionPeriod = 2 * time.Second
	// A turn lasts firstTurn, doubled for each conflict that the page has had, up to maxTurn.
	firstTurn = 100 * time.Millisecond
	maxTurn   = time.Minute
)

// Queues.
const (
	// receiveWait is how long an idle receive stays open, and so how long a worker takes
	// to stop. A receive is not cancelled, because the jobs in its reply would wait for
	// their timeout and lose an attempt.
	receiveWait = 500 * time.Millisecond
	// throughputWindow is the period over which a worker counts its quick jobs, to decide
	// how many to receive in advance. It is several commits long, so fast handlers seldom
	// wait. Jobs that take longer than this are not received in advance.
	throughputWindow = 25 * time.Millisecond
	// maxJobWait is how long a job may wait for a handler before it is returned to the queue.
	maxJobWait = 10 * throughputWindow
	// ackLinger is how long an acknowledgement waits for others to share its commit. A batch
	// with maxAckJobs jobs, or maxAckBytes of records, is sent at once.
	ackLinger   = 2 * time.Millisecond
	maxAckJobs  = 2000
	maxAckBytes = 1 << 20
)
