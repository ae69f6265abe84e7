package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/logd/logd/api"
)

// The kinds of operation.
const (
	appendOp   = "append"   // Commits Parts records.
	swapOp     = "swap"     // Appends to Key, unless that has a record after After.
	scheduleOp = "schedule" // Has the cluster append a record later.
	latestOp   = "latest"   // Reads Key's latest record.
	scanOp     = "scan"     // Reads Topic after After.
	headOp     = "head"     // Reads the last position.
)

// The outcomes of an operation.
const (
	succeeded  = "ok"
	conflicted = "conflict"
	failed     = "failed"  // It had no effect.
	unknown    = "unknown" // It may have one, even later.
)

// op is one call of a client.
type op struct {
	id           int
	client, kind string
	topic, key   string
	after        api.Position
	parts        int

	// called and returned number the events of the whole run. Fake time is too coarse to order them.
	called, returned int
	began, ended     time.Duration
	outcome          string
	err              error
	// position is the last that a write took, or the head.
	position api.Position
	// seen is what a read returned. With caughtUp, it claims that there was no more.
	seen     []entry
	caughtUp bool
}

func (o *op) writes() bool { return o.kind == appendOp || o.kind == swapOp || o.kind == scheduleOp }

func (o *op) String() string {
	text := fmt.Sprintf("op %d [%s, %s] %s %s", o.id, seconds(o.began), seconds(o.ended), o.client, o.kind)
	if o.topic != "" {
		text += fmt.Sprintf(" %s/%s", o.topic, o.key)
	}
	if o.after > 0 {
		text += fmt.Sprint(" after ", o.after)
	}
	switch {
	case o.err != nil:
		return fmt.Sprintf("%s: %s (%v)", text, o.outcome, o.err)
	case o.kind == latestOp || o.kind == scanOp:
		return fmt.Sprintf("%s: %v", text, o.seen)
	}
	return fmt.Sprintf("%s: %s at %d", text, o.outcome, o.position)
}

// history is a run's operations, in the order of their calls. An operation's ID is its index.
type history struct {
	mu     sync.Mutex
	ops    []*op
	events int
}

// record runs call, which fills in the operation's results.
func (h *history) record(o *op, call func() error) error {
	h.mu.Lock()
	h.events++
	o.id, o.called, o.began = len(h.ops), h.events, now()
	h.ops = append(h.ops, o)
	h.mu.Unlock()

	err := call()

	h.mu.Lock()
	defer h.mu.Unlock()
	h.events++
	o.returned, o.ended, o.err, o.outcome = h.events, now(), err, outcomeOf(err)
	return err
}

func outcomeOf(err error) string {
	switch {
	case err == nil:
		return succeeded
	case errors.Is(err, api.ErrOutcomeUnknown):
		return unknown
	case errors.Is(err, api.ErrConflict):
		return conflicted
	}
	return failed
}

// since returns the operations from an ID on.
func (h *history) since(id int) []*op {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.ops[id:]
}

func (h *history) save(path string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f)
	for _, o := range h.ops { // The run is over.
		fmt.Fprintln(w, o)
	}
	return errors.Join(w.Flush(), f.Close())
}
