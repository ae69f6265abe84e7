package rpc

import "time"

const (
	// defaultRetryTimeout outlasts an election or a restart many times over.
	defaultRetryTimeout = 30 * time.Second
	// requestIDLifetime is how long the cluster remembers the result of a write.
	requestIDLifetime = 2 * time.Minute
	// MaxRetryTimeout bounds the retries of a write, so that the last attempt arrives
	// within requestIDLifetime.
	MaxRetryTimeout = 90 * time.Second

	// attemptTimeout ends an attempt whose connection died unnoticed. It is added to a
	// request's own wait. Probes find a frozen node much sooner.
	attemptTimeout = 15 * time.Second
	// The pause between attempts doubles from firstRetryPause to maxRetryPause,
	// which is short compared with an election.
	firstRetryPause = 4 * time.Millisecond
	maxRetryPause   = 250 * time.Millisecond

	// keepAliveLinger is how long a renewal waits for those of other instances.
	keepAliveLinger = 5 * time.Millisecond
	// maxKeepAlivePause allows several attempts in the half second that follows a cut connection.
	maxKeepAlivePause = 100 * time.Millisecond

	// A node in use is probed every probeInterval and has probeTimeout to answer.
	// Their sum must fit in the two thirds of a 5s lease that follow a heartbeat.
	probeInterval = 500 * time.Millisecond
	probeTimeout  = time.Second

	// maxRequests is how many full requests may be in flight. It is also how many commits
	// may be in flight before small ones queue. More would make each request carry fewer
	// commits.
	maxRequests = 4
	// slowCommit is how long a lone commit with conditions counts against maxRequests.
	slowCommit = 25 * time.Millisecond
	// At fullRequestBytes, a request fills an entry of the Raft log by itself.
	fullRequestBytes = 512 << 10
	// A combined request stops growing at maxCombinedCommits or maxCombinedBytes,
	// so that small commits do not wait behind a long upload.
	maxCombinedCommits = 2000
	maxCombinedBytes   = 1 << 20
)
