package fsm

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
)

// A restore to a position may end inside an entry, which packs many commands, and inside a
// command, which packs many commits. Call each commit, and each other command, a step. How many
// positions a step takes is known only once it is applied. So a batch whose last step went too far
// is discarded, and applied again with one step fewer.

// cut ends a replay. A nil cut never does.
type cut struct {
	position        api.Position
	steps, maxSteps int
	// entries counts the entries that were begun.
	entries int
}

var errPastCut = errors.New("the last step went past the position")

func (c *cut) reached(head api.Position) bool {
	return c != nil && (head >= c.position || c.steps == c.maxSteps)
}

// admitsEntry and admitsStep report whether the next one may be applied, and if so count it.
func (c *cut) admitsEntry(head api.Position) bool {
	if c != nil && !c.reached(head) {
		c.entries++
	}
	return !c.reached(head)
}

func (c *cut) admitsStep(head api.Position) bool {
	if c == nil || c.reached(head) {
		return c == nil
	}
	c.steps++
	return true
}

// checkNotPassed discards the batch if it has gone too far.
func (c *cut) checkNotPassed(head api.Position) {
	if c != nil && c.steps > 0 && head > c.position {
		store.Must(errPastCut)
	}
}

// ApplyUntil is Apply for a store that no node uses. It stops right after the commit that takes a
// position, or before it if that commit takes later ones too. It returns how many entries it began,
// each of which must have a command, and whether it has stopped. After that, only [Fork] may change the store.
func (m *Machine) ApplyUntil(entries []store.Entry, applied store.Applied, position api.Position) (begun int, stopped bool, err error) {
	m.cut = &cut{position: position, maxSteps: math.MaxInt}
	defer func() { m.cut = nil }()
	if _, err = m.Apply(entries, applied); errors.Is(err, errPastCut) {
		m.cut = &cut{position: position, maxSteps: m.cut.steps - 1}
		if err = m.Load(m.current.db); err == nil { // The discarded batch may have changed caches.
			_, err = m.Apply(entries, applied)
		}
	}
	return m.cut.entries, m.cut.reached(m.current.topics.Head), err
}

// RepeatErasures erases keys from a store that was just forked, and finishes the erasures that were
// under way in it. It passes over topics that the store lacks, and returns how many keys it erased.
func RepeatErasures(ctx context.Context, db *store.DB, erasures []command.Erase) (erased int, _ error) {
	var m Machine
	if err := m.Load(db); err != nil {
		return 0, err
	}
	defer m.Close()
	applied, err := store.ReadApplied(db)
	if err != nil {
		return 0, err
	}
	run := func(data []byte, err error) (*command.EraseResult, error) {
		if err := errors.Join(err, context.Cause(ctx)); err != nil {
			return nil, err
		}
		entry := store.Entry{Cluster: applied.Cluster, Index: applied.Index, Term: applied.Term, Time: m.current.Time, Commands: [][]byte{data}}
		results, err := m.Apply([]store.Entry{entry}, applied)
		if err != nil {
			return nil, err
		}
		return Erase.Decode(results[0][0])
	}
	finish := func(at *command.EraseResult) (err error) {
		for err == nil && !at.Done {
			at, err = run(EraseStep.Encode(&command.EraseStep{Tombstone: at.Tombstone, Work: maxEraseWork}, command.RequestID{}))
		}
		return err
	}

	var unfinished []api.Position
	if err := m.Read(func(v *View) error { unfinished = v.UnfinishedErasures(); return nil }); err != nil {
		return 0, err
	}
	for _, tombstone := range unfinished {
		if err := finish(&command.EraseResult{Tombstone: tombstone}); err != nil {
			return 0, fmt.Errorf("finish the erasure at position %d: %w", tombstone, err)
		}
	}
	for _, e := range erasures {
		if m.current.topics.Named(e.Topic) == nil {
			continue
		}
		at := new(command.EraseResult)
		for err == nil && at.Tombstone == 0 {
			e.Work, e.Schedules, e.Cursor = maxEraseWork, at.Schedules, at.Cursor
			at, err = run(Erase.Encode(&e, command.RequestID{}))
		}
		if err == nil {
			err = finish(at)
		}
		if err != nil {
			return 0, fmt.Errorf("erase a key of topic %q again: %w", e.Topic, err)
		}
		erased++
	}
	return erased, nil
}

// Peek returns the argument of an encoded command, if it is of this kind, and its request's ID,
// which is empty if it has none.
func (c Command[In, Out]) Peek(data []byte) (in *In, requestID string, ok bool) {
	parsed, ok := parseCommand(data)
	if !ok || parsed.number != c.number {
		return nil, "", false
	}
	in, err := c.in.decode(parsed.argument)
	return in, string(parsed.id), err == nil
}
