package auth

import (
	"context"
	"sync"
	"time"
)

// recheckInterval is how often a long-running request's token is checked again. The request gets
// no data after its token has become invalid.
const recheckInterval = 500 * time.Millisecond

// callerWatches cancels the requests of callers that have become invalid. It checks each token
// once for all of its requests, so that idle requests cost nothing.
type callerWatches struct {
	mu sync.Mutex
	// byHash has an entry for each token whose timer is running.
	byHash map[string]map[*call]context.CancelFunc
}

// add watches a request until remove is called.
func (w *callerWatches) add(c *call, cancel context.CancelFunc) (remove func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byHash == nil {
		w.byHash = map[string]map[*call]context.CancelFunc{}
	}
	requests := w.byHash[c.hash]
	if requests == nil {
		requests = map[*call]context.CancelFunc{}
		w.byHash[c.hash] = requests
		w.recheckLater(&call{Guard: c.Guard, hash: c.hash})
	}
	requests[c] = cancel
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(requests, c)
	}
}

func (w *callerWatches) recheckLater(caller *call) {
	time.AfterFunc(recheckInterval, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		requests := w.byHash[caller.hash]
		if len(requests) == 0 {
			delete(w.byHash, caller.hash)
			return
		}
		if caller.checkCaller() != nil {
			for _, cancel := range requests {
				cancel()
			}
		}
		w.recheckLater(caller)
	})
}
