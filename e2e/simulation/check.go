package main

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/logd/logd/api"
)

const endOfLog = api.Position(math.MaxInt64)

// checker compares an era's operations with its final state.
type checker struct {
	finalState
	// ops have consecutive IDs, and have all returned.
	ops    []*op
	report func(name, format string, args ...any)

	// streams has the log's records by topic, with key "", and by topic and key.
	streams map[[2]string][]entry
	// written has the records that each operation wrote, also one of an earlier era.
	written map[int][]entry
}

func newChecker(state finalState, ops []*op, report func(name, format string, args ...any)) *checker {
	c := &checker{finalState: state, ops: ops, report: report, streams: map[[2]string][]entry{}, written: make(map[int][]entry, len(ops))}
	for i, e := range state.log {
		if i > 0 && e.position <= state.log[i-1].position {
			report("disordered", "%v follows %v", e, state.log[i-1])
		}
		for _, name := range [][2]string{{e.topic}, {e.topic, e.key}} {
			c.streams[name] = append(c.streams[name], e)
		}
		if !slices.ContainsFunc(consumerKeys, func(k api.ConsumerKey) bool { return k.Name == e.topic }) {
			c.written[e.op] = append(c.written[e.op], e)
		}
	}
	return c
}

// checkAll returns the number of the consumers' effects.
func (c *checker) checkAll() (effects int) {
	c.checkWrites()
	c.checkLinearizable()
	return c.checkConsumers()
}

// after returns the entries after a position.
func after(entries []entry, position api.Position) []entry {
	i, _ := slices.BinarySearchFunc(entries, position+1, func(e entry, p api.Position) int { return cmp.Compare(e.position, p) })
	return entries[i:]
}

// firstPosition returns that of the first entry, or endOfLog.
func firstPosition(entries []entry) api.Position {
	if len(entries) == 0 {
		return endOfLog
	}
	return entries[0].position
}

// checkWrites checks that each write took effect whole or not at all, as its outcome says, and at most once.
func (c *checker) checkWrites() {
	for id, records := range c.written {
		switch {
		case id < 0 || len(c.ops) > 0 && id > c.ops[len(c.ops)-1].id:
			c.report("corrupt", "no client wrote %v", records[0])
		case slices.ContainsFunc(records[1:], func(e entry) bool { return e.part == 0 }):
			c.report("duplicate", "one write is in the log as %v", records)
		}
	}
	for _, o := range c.ops {
		switch records := c.written[o.id]; {
		case len(records) == 0:
			if o.writes() && o.outcome == succeeded && (o.kind != scheduleOp || c.idle) {
				c.report("lost", "%v, but the log lacks it", o)
			}
		case o.outcome == failed || o.outcome == conflicted:
			c.report("refused-but-written", "%v, but the log has %v", o, records)
		case !o.wroteExactly(records):
			c.report("misplaced", "%v, with %d records, but the log has %v", o, o.parts, records)
		}
	}
}

func (o *op) wroteExactly(records []entry) bool {
	for part, e := range records {
		if topic, key := o.destination(part); e != (entry{records[0].position + api.Position(part), topic, key, source{o.id, part}}) {
			return false
		}
	}
	return len(records) == o.parts && (o.position == 0 || o.position == records[o.parts-1].position)
}

// checkLinearizable needs no search, because the log gives the order of the writes. A state is named
// by its last position, and each operation's result fits a range of states. Taking the calls in
// order, it gives each the earliest state in its range that is not before that of an operation
// which has returned. No other choice would leave the later ones more room, so the history is
// linearizable, over all keys and topics together, exactly if this never fails.
func (c *checker) checkLinearizable() {
	byReturn := slices.SortedFunc(slices.Values(c.ops), func(a, b *op) int { return a.returned - b.returned })
	states := make([]api.Position, len(c.ops))
	var floor api.Position
	var witness *op // It took effect at floor.
	for i, o := range c.ops {
		for ; byReturn[0].returned < o.called; byReturn = byReturn[1:] {
			if done := byReturn[0]; done.outcome != unknown && states[done.id-c.ops[0].id] > floor {
				floor, witness = states[done.id-c.ops[0].id], done
			}
		}
		from, before := c.statesOf(o)
		records := c.written[o.id]
		if o.kind == scheduleOp || len(records) == 0 {
			states[i] = max(from, floor)
		} else {
			states[i], before = records[len(records)-1].position, records[0].position
		}
		switch {
		case from >= before:
			c.report("not-linearizable", "%v, which fits no state of the log", o)
		case floor >= before:
			c.report("not-linearizable", "%v, which fits only states before %d; but it began after %v, which needs %d", o, before, witness, floor)
		}
	}
}

// statesOf returns the range of the states in which an operation could have found its result.
func (c *checker) statesOf(o *op) (from, before api.Position) {
	stream := c.streams[[2]string{o.topic, o.key}]
	switch {
	case o.kind == swapOp && o.outcome == conflicted:
		return firstPosition(after(stream, o.after)), endOfLog
	case o.kind == swapOp && len(c.written[o.id]) > 0:
		if next := after(stream, o.after); len(next) == 0 || next[0].op != o.id {
			return endOfLog, 0
		}
	case o.outcome != succeeded:
	case o.kind == headOp:
		if next := after(c.log, o.position); len(next) > 0 && next[0].part > 0 {
			return endOfLog, 0 // It is inside a commit.
		}
		return o.position, firstPosition(after(c.log, o.position))
	case o.kind == latestOp && len(o.seen) > 0:
		return c.statesOfRead(o, after(stream, o.seen[0].position-1))
	case o.kind == latestOp || o.kind == scanOp:
		return c.statesOfRead(o, after(stream, o.after))
	}
	return 0, endOfLog
}

// statesOfRead is statesOf for a read that must have returned the beginning of a stream.
func (c *checker) statesOfRead(o *op, stream []entry) (from, before api.Position) {
	n := len(o.seen)
	if n > len(stream) || !slices.Equal(o.seen, stream[:n]) {
		return endOfLog, 0
	}
	if n > 0 {
		commit := c.written[o.seen[n-1].op]
		from = commit[len(commit)-1].position
	}
	if !o.caughtUp {
		return from, endOfLog
	}
	return from, firstPosition(stream[n:])
}

// checkConsumers checks that each consumer copied each input exactly once, all but the queue in each
// key's order, and that the table holds each key's fold. It returns the number of copies.
func (c *checker) checkConsumers() (copies int) {
	inputs, folds := map[source]entry{}, map[string]fold{}
	for _, e := range c.streams[[2]string{inputTopic}] {
		inputs[e.source], folds[e.key] = e, folds[e.key].with(e.source)
	}
	for _, consumer := range consumerKeys {
		copied, latest := map[source]bool{}, map[string]api.Position{}
		for _, e := range c.streams[[2]string{consumer.Name}] {
			switch input, found := inputs[e.source]; {
			case !found || input.key != e.key || input.position > e.position:
				c.report("wrong-effect", "%v is the copy of no input", e)
			case copied[e.source]:
				c.report("repeated-effect", "%v is a second copy of %v", e, input)
			case consumer.Type != api.Queue && input.position < latest[e.key]:
				c.report("wrong-effect", "%v, of %v, follows the copy of position %d", e, input, latest[e.key])
			}
			copied[e.source], latest[e.key] = true, inputs[e.source].position
			copies++
		}
		for _, input := range c.streams[[2]string{inputTopic}] {
			if c.idle && !copied[input.source] {
				c.report("lost-effect", "the %s has passed %v, and made no copy", consumer.Name, input)
			}
		}
	}
	if c.idle && !maps.Equal(c.folds, folds) {
		c.report("wrong-table", "it holds %v, and the inputs fold to %v", c.folds, folds)
	}
	return copies
}
