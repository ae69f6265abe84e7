package rpc

import "time"

const (
	// defaultRetryTimeout outlasts an election or a restart many times over.
	defaultRetryTimeout = 30 * time.Second
	// onceLifetime is how long the cluster remembers the answer to a write.
	onceLifetime = 2 * time.Minute
	// MaxRetryTimeout leaves the last attempt time to arrive within onceLifetime.
	MaxRetryTimeout = 90 * time.Second

	// attemptTimeout, on top of a request's own wait, ends an attempt whose
	// connection died unnoticed. A frozen node is found much sooner, by probes.
	attemptTimeout = 15 * time.Second
	// The pause between attempts doubles from firstRetryPause to maxRetryPause,
	// which is short beside an election.
	firstRetryPause = 4 * time.Millisecond
	maxRetryPause   = 250 * time.Millisecond

	// A node in use is probed every probeInterval and has probeTimeout to answer.
	// Their sum must fit in the two thirds of a 5s lease that follow a heartbeat.
	probeInterval = 500 * time.Millisecond
	probeTimeout  = time.Second

	// maxRequests is how many full requests travel at once, and how many commits may be
	// on their way before small ones queue. More would make each request carry fewer.
	maxRequests = 4
	// slowCommit is how long a commit with conditions keeps its place among those.
	slowCommit = 25 * time.Millisecond
	// At fullRequestBytes, a request fills an entry of the Raft log by itself.
	fullRequestBytes = 512 << 10
	// A combined request stops growing at maxCombinedCommits or maxCombinedBytes,
	// so that small commits do not wait behind a long upload.
	maxCombinedCommits = 2000
	maxCombinedBytes   = 1 << 20
)
