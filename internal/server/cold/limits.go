package cold

import "time"

const (
	// cacheBytes bounds the decoded segments that a node keeps. It holds what a few replays read ahead.
	cacheBytes = 96 << 20
	// maxFetches bounds a node's downloads. Reading ahead leaves some of them to waiting readers.
	maxFetches      = 32
	maxFetchesAhead = 24
	// maxReaders bounds the requests that wait for the archive, each with up to a page in memory.
	maxReaders = 64
	// fetchesPerReader keeps one request from taking all downloads.
	fetchesPerReader = 16
	// fetchTimeout bounds a download, and readTimeout a request's wait for all that it needs. That
	// ends before a client gives up its attempt, so that the client learns the cause.
	fetchTimeout = 10 * time.Second
	readTimeout  = 12 * time.Second
	// maxAttempts bounds the views that one request tries. It needs a third only if the state changes.
	maxAttempts = 5

	// maxUploads is how many segments the leader uploads at once.
	maxUploads = 16
	// callTimeout bounds any other call to the bucket.
	callTimeout = time.Minute
	// maxAdoptionScan bounds the catalogue rows that one round searches for an ancestor's segments.
	maxAdoptionScan = 4096

	// maxNoteKeys bounds the objects in one note, and maxNoteBytes its size.
	maxNoteKeys  = 10_000
	maxNoteBytes = 4 << 20
)
