package engine

import (
	"time"

	"github.com/logd/logd/fsm"
)

const (
	// writeAttempts bounds how often a write of unknown outcome is sent, for a
	// caller that does not retry by itself. One election takes one more.
	writeAttempts = 3
	// onceLifetime is how long such a write's answer is remembered. It outlasts
	// every attempt's wait for a leader.
	onceLifetime = time.Minute
	// applyWait bounds the wait for this node to apply what it has proposed.
	applyWait = 5 * time.Second

	// maxWaiting bounds the requests that are held open. Each costs a goroutine
	// and a connection, some 50 KiB together.
	maxWaiting = 10_000
	// contactInterval is how often a tailing read checks on its node's cluster.
	contactInterval = time.Second
	// progressInterval is how long a poll holds a page that has no records, and
	// only moves checkpoints over filtered ones.
	progressInterval = time.Second

	// While something can expire, the elapsed clock moves at a quarter of the time
	// that is left, within these bounds. An election loses no more of it than that.
	minTickInterval = 100 * time.Millisecond
	maxTickInterval = fsm.MaxElapsed * 4 / 5
	// upkeepInterval is how often the leader looks for compaction and retention
	// to do, and every node for space to give back.
	upkeepInterval = time.Second
	// forcedScale is the size of the steps that a caller is waiting for.
	forcedScale = 16

	// A commit whose conditions need a long search waits at most searchWait for its turn,
	// behind at most maxAwaitingSearch others, so that it is refused before its caller
	// gives up. surveyRounds bounds how often a search catches up with the log.
	searchWait        = 5 * time.Second
	maxAwaitingSearch = 256
	surveyRounds      = 3

	// maxPaging bounds the pages that are put together at once, each of which may
	// be as large as api.MaxPageBytes.
	maxPaging = 8
	// maxBackups and maxPins bound the backups and verifications in progress. Each
	// keeps the disk space of what is deleted meanwhile.
	maxBackups = 2
	maxPins    = 4
	// pinLifetime is how long a pinned state is kept while nobody asks about it.
	pinLifetime = 30 * time.Second
	// A member answers a question within answerWait, if only to say that it is
	// still at work, and has gone silent after askTimeout.
	answerWait = time.Second
	askTimeout = 10 * time.Second
	// reachPinWait is how long a member may take to apply the entry to be verified.
	reachPinWait = 20 * time.Second
)
