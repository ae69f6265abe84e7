package main

import (
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/logd/logd/api"
)

// maxStreamAnomalies keeps a broken run's verdict small.
const maxStreamAnomalies = 100

// streamChecker judges a topic's operations as they happen, against the records that a
// follower is given. It forgets a write once it has both its answer and its record. So
// its memory follows the keys, the follower's lag and the unknown outcomes, and not the
// length of the run.
type streamChecker struct {
	mu sync.Mutex
	// open has the writes that lack an answer or a record, by ID.
	open map[string]*openWrite
	keys map[string]*keyState
	// told is the highest position that a client has been told of.
	told api.Position
	// followed is the follower's last position, and log the fold of all its records.
	followed api.Position
	log      fold
	// tally has what take has not yet returned.
	tally     tally
	anomalies int
}

// tally is a part of a history that was checked as it happened.
type tally struct {
	Operations map[outcome]int `json:"operations"`
	Anomalies  []anomaly       `json:"anomalies,omitzero"`
}

type keyState struct {
	// told is a position that the key's last record is known to have reached.
	told api.Position
	// followed is the last record that the follower saw.
	followed api.Position
}

type openWrite struct {
	id, key string
	// after is the position in its condition, if it has one.
	after *api.Position
	// before is what clients had been told when it began.
	before api.Position
	// outcome is empty until it is answered.
	outcome               outcome
	acknowledged, foundAt api.Position
}

func newStreamChecker() *streamChecker {
	return &streamChecker{open: map[string]*openWrite{}, keys: map[string]*keyState{}, tally: tally{Operations: map[outcome]int{}}}
}

func (c *streamChecker) report(name, format string, args ...any) {
	if c.anomalies++; c.anomalies <= maxStreamAnomalies {
		c.tally.Anomalies = append(c.tally.Anomalies, anomaly{Name: name, Detail: fmt.Sprintf(format, args...)})
	}
}

func (c *streamChecker) key(name string) *keyState {
	if c.keys[name] == nil {
		c.keys[name] = &keyState{}
	}
	return c.keys[name]
}

func (c *streamChecker) tell(key string, position api.Position) {
	k := c.key(key)
	k.told, c.told = max(k.told, position), max(c.told, position)
}

// known returns the position that a strong read of key must reach, if it begins now.
func (c *streamChecker) known(key string) api.Position {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.key(key).told
}

// progress returns the follower's position, and how many writes are open.
func (c *streamChecker) progress() (followed api.Position, open int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.followed, len(c.open)
}

// begin is called before a write is sent.
func (c *streamChecker) begin(id, key string, after *api.Position) *openWrite {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[id] = &openWrite{id: id, key: key, after: after, before: c.told}
	return c.open[id]
}

// answer takes a write's result.
func (c *streamChecker) answer(w *openWrite, position api.Position, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w.outcome, w.acknowledged = outcomeOf(err), position
	c.tally.Operations[w.outcome]++
	switch {
	case err == nil:
		c.tell(w.key, position)
	case errors.Is(err, api.ErrConflict) && w.after != nil:
		c.tell(w.key, *w.after+1)
	case errors.Is(err, api.ErrConflict), errors.Is(err, api.ErrInvalid):
		c.report("invalid", "%s: %v", w.id, err)
	}
	c.judge(w)
}

// judge closes a write if nothing more is to be learnt of it.
func (c *streamChecker) judge(w *openWrite) {
	if w.outcome == "" || w.outcome != failed && w.foundAt == 0 {
		return
	}
	delete(c.open, w.id)
	if w.outcome == failed && w.foundAt != 0 {
		c.report("failed-write-appeared", "%s is at %d", w.id, w.foundAt)
	} else if w.outcome == ok && w.foundAt != w.acknowledged {
		c.report("moved", "%s was acknowledged at %d, and is at %d", w.id, w.acknowledged, w.foundAt)
	}
}

// follow takes the topic's next record.
func (c *streamChecker) follow(e entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.Position <= c.followed {
		c.report("disorder", "position %d follows %d", e.Position, c.followed)
	}
	k := c.key(e.Key)
	if w := c.open[e.ID]; w == nil || w.foundAt != 0 || w.key != e.Key {
		c.report("duplicate", "%q at %d was seen before, was refused or was never written", e.ID, e.Position)
	} else {
		if e.Position <= w.before {
			c.report("real-time-order", "%s is at %d, though %d had been seen before it began", e.ID, e.Position, w.before)
		}
		if w.after != nil && k.followed > *w.after {
			c.report("condition-ignored", "%s is at %d, though its key changed at %d, after %d", e.ID, e.Position, k.followed, *w.after)
		}
		w.foundAt = e.Position
		c.judge(w)
	}
	c.followed, c.log = e.Position, c.log.withEntry(e)
	k.followed = e.Position
	c.tell(e.Key, e.Position)
}

// read takes the result of a strong read of key, which began when known returned atLeast.
func (c *streamChecker) read(key string, atLeast api.Position, got entry, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tally.Operations[outcomeOf(err)]++; err != nil {
		return
	}
	if got.Position < atLeast {
		c.report("stale-read", "%s was read at %d, though it had reached %d", key, got.Position, atLeast)
	}
	c.tell(key, got.Position)
}

// finish is called once the follower has every record. It compares what that saw with a
// second reading of the topic.
func (c *streamChecker) finish(log fold) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.open {
		if w.outcome == ok {
			c.report("lost", "%s was acknowledged at %d, and is gone", w.id, w.acknowledged)
		}
	}
	if log != c.log {
		c.report("log-changed", "the follower's records fold to %v, and the final ones to %v", c.log, log)
	}
	for key, k := range c.keys {
		if k.followed < k.told {
			c.report("lost", "%s ends at %d, though an answer showed that it had reached %d", key, k.followed, k.told)
		}
	}
}

// compare reports an anomaly unless a consumer's result is the wanted one.
func (c *streamChecker) compare(name string, got, want any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !reflect.DeepEqual(got, want) {
		c.report(name, "the result is %v, and should be %v", got, want)
	}
}

// take returns what has been checked since the last call.
func (c *streamChecker) take() tally {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tally
	c.tally = tally{Operations: map[outcome]int{}}
	return t
}
