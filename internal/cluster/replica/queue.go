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
	class   sizeClass
	// hasCommand is false for a proposal that only needs some entry to be committed.
	hasCommand bool

	done   chan struct{} // Closed once the fields below are set.
	result []byte
	index  uint64
	err    error
}

func (p *proposal) size() int { return len(p.command) + proposalOverheadBytes }

// line holds the waiting proposals of one size class, oldest first.
type line struct {
	waiting []*proposal
	bytes   int
	// passedOver counts the entries in a row that could have taken from the line, and did not.
	passedOver int
}

// queue holds the proposals that wait for an entry.
type queue struct {
	wake chan struct{}

	mu       sync.Mutex
	lines    [sizeClasses]line
	inFlight int // Entries that Raft has not answered.
	// largeInFlight keeps a second large command out of Raft, where nothing can overtake it.
	largeInFlight bool
	pauses        int // While positive, proposals get errRetry.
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
	l := &q.lines[p.class]
	switch {
	case q.pauses > 0:
		return errRetry
	case l.bytes+p.size() > maxQueuedBytes:
		return api.ErrOverloaded.Errorf("%d MiB of writes are waiting for the disks; try again shortly", l.bytes>>20)
	}
	l.waiting, l.bytes = append(l.waiting, p), l.bytes+p.size()
	q.signal()
	return nil
}

// withdraw removes p, and reports whether it was still queued.
func (q *queue) withdraw(p *proposal) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := &q.lines[p.class]
	i := slices.Index(l.waiting, p)
	if i >= 0 {
		l.waiting, l.bytes = slices.Delete(l.waiting, i, i+1), l.bytes-p.size()
	}
	return i >= 0
}

// take moves the next entry's commands into e, unless too many entries are in flight. It
// copies them under the lock, so that a caller who can no longer withdraw a proposal may
// reuse its command at once.
func (q *queue) take(e *entrycodec.Encoder, cluster string) []*proposal {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines := q.readyLines()
	if len(lines) == 0 || q.inFlight >= maxEntriesInFlight {
		return nil
	}
	// The smallest commands go first, unless a line has been passed over more often.
	slices.SortStableFunc(lines, func(a, b *line) int { return b.passedOver - a.passedOver })
	if lines[0] == &q.lines[largeCommands] && q.inFlight > 0 {
		return nil // Raft would sync and send it together with the entries in flight, and delay them.
	}
	e.Start(cluster)
	var taken []*proposal
	for _, l := range lines {
		taken = l.fill(e, taken)
	}
	q.inFlight++
	if taken[0].class == largeCommands {
		q.largeInFlight = true
	}
	return taken
}

// readyLines returns the lines that the next entry may take from, smallest class first.
func (q *queue) readyLines() (lines []*line) {
	for class := range sizeClasses {
		if l := &q.lines[class]; len(l.waiting) > 0 && (class != largeCommands || !q.largeInFlight) {
			lines = append(lines, l)
		}
	}
	return lines
}

// fill moves as many of the line's proposals as fit into an entry, which holds taken so far.
func (l *line) fill(e *entrycodec.Encoder, taken []*proposal) []*proposal {
	n := 0
	for _, p := range l.waiting {
		if len(taken)+n > 0 && !e.HasRoom(p.command) {
			break
		}
		if p.hasCommand {
			e.Add(p.command)
		}
		l.bytes -= p.size()
		p.command = nil
		n++
	}
	if l.passedOver++; n > 0 {
		l.passedOver = 0
	}
	taken = append(taken, l.waiting[:n]...)
	l.waiting = slices.Delete(l.waiting, 0, n)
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
	if taken[0].class == largeCommands {
		q.largeInFlight = false
	}
	q.signal()
}

// pause fails the queued proposals with errRetry, and new ones too until resume.
func (q *queue) pause() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pauses++
	for _, l := range q.lines {
		for _, p := range l.waiting {
			p.err = errRetry
			close(p.done)
		}
	}
	clear(q.lines[:])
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
