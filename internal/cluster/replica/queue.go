package replica

import (
	"slices"
	"sync"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/entrycodec"
)

// proposal is a command that is waiting for its result.
type proposal struct {
	command []byte
	// hasCommand is false for a proposal that only needs some entry to be committed.
	hasCommand bool

	done   chan struct{} // Closed once the fields below are set.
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
	pauses   int // While positive, proposals get errRetry.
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

// withdraw removes p, and reports whether it was still queued.
func (q *queue) withdraw(p *proposal) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.Index(q.waiting, p)
	if i >= 0 {
		q.waiting, q.bytes = slices.Delete(q.waiting, i, i+1), q.bytes-p.size()
	}
	return i >= 0
}

// take moves the next entry's commands into e, unless too many entries are in flight. It
// copies them under the lock, so that a caller who can no longer withdraw a proposal may
// reuse its command at once.
func (q *queue) take(e *entrycodec.Encoder, cluster string) []*proposal {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 || q.inFlight >= maxEntriesInFlight {
		return nil
	}
	e.Start(cluster)
	n := 0
	for _, p := range q.waiting {
		if n > 0 && !e.HasRoom(p.command) {
			break
		}
		if p.hasCommand {
			e.Add(p.command)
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

// complete delivers the outcome of one entry to its proposals.
func (q *queue) complete(taken []*proposal, results [][]byte, index uint64, err error) {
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

// pause fails the queued proposals with errRetry, and new ones too until resume.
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
