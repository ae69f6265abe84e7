package outbox

import "time"

const (
	// A batch is one commit. A row has at most 2 MiB, so a batch that ends once it has
	// reached fullBatchBytes is within api.MaxCommitBytes.
	maxBatchRows   = 512
	fullBatchBytes = 4 << 20
	// maxInsertRows keeps a statement within the 999 parameters of older SQLite.
	maxInsertRows = 100
	// maxErrorBytes bounds the reason that is stored in a row.
	maxErrorBytes = 1000

	// An idle relay's pause doubles from firstIdlePause to maxIdlePause.
	firstIdlePause, maxIdlePause = 2 * time.Millisecond, 100 * time.Millisecond
	// Finding nothing among many held rows takes long. The pause after it is idleFactor
	// times as long, up to maxFailurePause.
	idleFactor = 4
	// checkInterval is how often an idle relay compares the database with logd.
	checkInterval = 5 * time.Second
	// The pause after a failed step doubles from firstFailurePause to maxFailurePause.
	firstFailurePause, maxFailurePause = 100 * time.Millisecond, 5 * time.Second
	// A refused row's pause doubles from a second, this many times.
	maxRetryDoublings = 6

	// lockWait bounds a statement's wait for SQLite's lock.
	lockWait = 30 * time.Second
	// stepTimeout ends a step that hangs, as on a connection that was cut silently.
	stepTimeout = 2 * time.Minute
)
