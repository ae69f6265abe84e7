package engine

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/sys/wait"
)

const (
	// unreachableWait is how long a member may fail to answer before a wait for purges gives it up.
	unreachableWait = 3 * time.Second
	// purgeAskInterval paces the questions to members that answer at once, and so the attempts of
	// one whose purge fails.
	purgeAskInterval = 250 * time.Millisecond
)

// purges runs the purges that members ask this node for, one at a time. Each covers every
// request that came before it began.
type purges struct {
	mu sync.Mutex
	// wanted and done are indexes of the Raft log.
	wanted, done uint64
	// running is closed when the current purge ends, and is nil if there is none.
	running chan struct{}
	// failure is that of the last purge.
	failure error
}

// purgeThrough starts a purge through an entry that this node has applied, unless one is running,
// and waits until ctx ends at most. The problem is nil if there is only more to wait for.
func (e *Engine) purgeThrough(ctx context.Context, index uint64) (done bool, problem error) {
	p := &e.purges
	p.mu.Lock()
	if p.wanted = max(p.wanted, index); p.done < index && p.running == nil {
		ended, through := make(chan struct{}), p.wanted
		if e.spawn(func() {
			defer close(ended)
			err := e.replica.PurgeNow(e.running, through)
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.running, p.failure = nil, err; err == nil {
				p.done = through
			}
		}) {
			p.running = ended
		}
	}
	running, done := p.running, p.done >= index
	p.mu.Unlock()
	if done || running == nil {
		return done, nil
	}
	select {
	case <-running:
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.done >= index, p.failure
}

// awaitPurges has every member purge what was deleted through an entry. It gives up at the limit,
// or once only members that cannot be reached are left.
func (c *call) awaitPurges(index uint64, limit time.Duration) error {
	began := time.Now()
	purged, answered := map[string]bool{}, map[string]time.Time{} // by node ID
	for {
		var problems []string
		hopeful := false
		for _, a := range c.ask(c.ctx, question{Index: index, Purge: true}, askTimeout) {
			var r reply
			if a.Err == nil {
				answered[a.ID], a.Err = time.Now(), json.Unmarshal(a.Body, &r)
			}
			if purged[a.ID] = purged[a.ID] || r.Purged; purged[a.ID] {
				continue
			}
			problem := cmp.Or(r.Problem, "it is still purging, or a read, backup or snapshot that began earlier is still open")
			if a.Err != nil {
				problem = fmt.Sprint("it cannot be reached: ", a.Err)
			} else if !r.Applied {
				problem = "it has yet to catch up"
			}
			problems = append(problems, fmt.Sprintf("member %q (%s)", a.Name, problem))
			hopeful = hopeful || time.Since(cmp.Or(answered[a.ID], began)) < unreachableWait
		}
		if problems == nil && len(purged) > 0 {
			return nil
		}
		if !hopeful || time.Since(began) >= limit || wait.For(c.ctx, purgeAskInterval) != nil {
			return api.ErrWaitTimeout.Errorf("the key is erased, but its records may still be in the files of %s; each member purges them by itself, within an hour of being able to",
				cmp.Or(strings.Join(problems, " and of "), "the members"))
		}
	}
}
