package replica

import (
	"slices"
	"sync"

	"github.com/logd/logd/api"
)

// proposal is a command on its way into an entry.
type proposal struct {
	command []byte
	// hasCommand is false for one that only wants some entry to be applied.
	hasCommand bool

	done   chan struct{} // Closed once the rest is set.
	result []byte
	index  uint64
	err    error
}

func (p *proposal) size() int { return len(p.command) + proposalOverheadBytes }

// queue holds the proposals that wait for an entry.
type queue struct {
	wake chan struct{}

	mu       sync.Mutex
	waiting  []*proposal
	bytes    int
	inFlight int // Entries that Raft has not answered.
	pauses   int // While there are any, proposals are turned away.
}

func (q *queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *queue) add(p *proposal) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.pauses > 0:
		return errRetry
	case q.bytes+p.size() > maxQueuedBytes:
		return api.ErrOverloaded.Errorf("%d MiB of writes are waiting for the disks; try again shortly", q.bytes>>20)
	}
	q.waiting, q.bytes = append(q.waiting, p), q.bytes+p.size()
	q.signal()
	return nil
}

// withdraw reports whether p was still waiting.
func (q *queue) withdraw(p *proposal) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.waiting, p)
	if i >= 0 {
		q.waiting, q.bytes = slices.Delete(q.waiting, i, i+1), q.bytes-p.size()
	}
	return i >= 0
}

// take moves the next entry's commands into e, if there is room for an entry.
// It copies them under the lock, so that a caller who finds its proposal taken
// may reuse its command at once.
func (q *queue) take(e *entryEncoder, cluster string) []*proposal {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 || q.inFlight >= maxEntriesInFlight {
		return nil
	}
	e.start(cluster)
	n := 0
	for _, p := range q.waiting {
		if n > 0 && len(e.body)+len(p.command) > entryTargetBytes {
			break
		}
		if p.hasCommand {
			e.add(p.command)
		}
		q.bytes -= p.size()
		p.command = nil
		n++
	}
	taken := slices.Clone(q.waiting[:n])
	q.waiting = slices.Delete(q.waiting, 0, n)
	q.inFlight++
	return taken
}

// settle answers the proposals of one entry.
func (q *queue) settle(taken []*proposal, results [][]byte, index uint64, err error) {
	for _, p := range taken {
		if p.index, p.err = index, err; err == nil && p.hasCommand {
			p.result, results = results[0], results[1:]
		}
		close(p.done)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.inFlight--
	q.signal()
}

// pause turns away the waiting proposals, and new ones until resume.
func (q *queue) pause() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pauses++
	for _, p := range q.waiting {
		p.err = errRetry
		close(p.done)
	}
	q.waiting, q.bytes = nil, 0
}

func (q *queue) resume() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pauses--
}

func (q *queue) idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.inFlight == 0
}
