package runner

import "time"

const (
	// pollWait is how long an idle poll stays open.
	pollWait = 30 * time.Second
	// pollGrace is how long a poll that is expected to bring records is given,
	// before one that asks for more partitions replaces it.
	pollGrace = 25 * time.Millisecond
	// receiveWait is how long an idle receive stays open, and so how long a worker
	// takes to stop. It is not cancelled: jobs in its reply would be stranded until
	// their timeout, and charged an attempt.
	receiveWait = 500 * time.Millisecond
	// paceWindow sets how far ahead a worker receives: by twice the jobs that it began
	// and ended in the last one or two of these. It is several commits long, so that
	// fast handlers seldom wait, and handlers that take longer get nothing ahead.
	paceWindow = 25 * time.Millisecond
	// maxHold is how long a job may wait for a handler before it goes back, for others.
	maxHold = 10 * paceWindow
	// ackLinger is how long an acknowledgement waits for those of running jobs, unless
	// it has maxAckJobs or maxAckBytes of records with it already.
	ackLinger   = 2 * time.Millisecond
	maxAckJobs  = 2000
	maxAckBytes = 1 << 20
	// maxPageTime is how long a page takes new records before it commits what it has,
	// so that slow handlers still show progress.
	maxPageTime = time.Second
	// maxFillWait is how long a lane waits for a full page during a backlog, and so how
	// much a quiet partition can be delayed by the others.
	maxFillWait = 250 * time.Millisecond
	// commitTime is about what a commit costs. Handlers that take less over a page gain
	// nothing by running beside others.
	commitTime = 2 * time.Millisecond
	// maxMergeWait is how long a split lane holds pages back for those in progress to
	// end, so that it can apply them as one.
	maxMergeWait = 100 * time.Millisecond
	// maxLaneBytes stops reading ahead for a lane whose records are large.
	maxLaneBytes = 4 << 20
	// ShutdownTimeout bounds each of the last commits and the leave, when the cluster is
	// out of reach at shutdown.
	ShutdownTimeout = 3 * time.Second

	// The pause after a failed call doubles from firstPause to maxPause.
	firstPause = 20 * time.Millisecond
	maxPause   = 2 * time.Second
	// The pause after a conflict is brief: the cluster is keeping a turn for
	// someone, perhaps for this instance.
	firstConflictPause = 2 * time.Millisecond
	maxConflictPause   = 50 * time.Millisecond
	// contentionMemory is how long after a conflict an instance's lanes take turns.
	contentionMemory = 2 * time.Second
	// Other lanes wait for the one whose turn it is for firstTurn, doubled for each
	// conflict that its page has had, up to maxTurn.
	firstTurn = 100 * time.Millisecond
	maxTurn   = time.Minute
)
