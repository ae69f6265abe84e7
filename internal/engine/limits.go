package engine

import "time"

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

	// tickInterval is the longest that the elapsed clock stands still while
	// something can expire, and so the most that an election loses of it.
	tickInterval = 200 * time.Millisecond
	// upkeepInterval is how often the leader looks for compaction and retention
	// to do, and every node for space to give back.
	upkeepInterval = time.Second
	// forcedScale is the size of the steps that a caller is waiting for.
	forcedScale = 16
)
