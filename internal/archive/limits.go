package archive

import (
	"time"

	"github.com/logd/logd/internal/cluster/entrycodec"
)

const (
	// DefaultKeep is how far back a restore can go, unless it is configured.
	DefaultKeep = 30 * 24 * time.Hour
	// shipInterval is the longest that an entry waits for its upload to start. It leaves as much
	// again for the upload, within the promised 10 seconds.
	shipInterval = 5 * time.Second
	// pollInterval paces the looks at the node's state.
	pollInterval = 250 * time.Millisecond

	// fullObjectBytes is the size at which a log object takes no more entries.
	fullObjectBytes = 8 << 20
	// MaxObjectBytes bounds every object but a base.
	MaxObjectBytes = fullObjectBytes + 2*entrycodec.MaxCommandBytes
	// erasuresPerObject is the number at which an object takes no more entries' erasures.
	erasuresPerObject = 4096

	// minBaseLogBytes is the least log that is worth a new base. A larger base waits for as much
	// log as its own size, so bases at most double what is uploaded.
	minBaseLogBytes = 1 << 30
	// basesPerKeep bases are taken in each keep period whatever the volume, since only a new
	// base lets the older objects go.
	basesPerKeep = 4

	// tidyInterval paces pruning and merging, unless bases are more frequent.
	tidyInterval = time.Hour
	// minMergedObjects is the fewest that are worth merging.
	minMergedObjects = 8
	// mergeGrace is how long the parts of a merged object stay, for a restore that has listed them.
	mergeGrace = 50 * time.Minute
	// tidyRequests bounds the requests that pruning and merging have open.
	tidyRequests = 8

	// stallTimeout ends a request that has made no progress.
	stallTimeout = 2 * time.Minute
	// A failure is retried after minRetryDelay, and then ever later. A base costs more to try.
	minRetryDelay     = 250 * time.Millisecond
	maxRetryDelay     = 5 * time.Second
	maxBaseRetryDelay = 5 * time.Minute

	// maxMarkedRanges bounds the ranges in a mark.
	maxMarkedRanges = 8
)
