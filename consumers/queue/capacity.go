package queue

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/log"
)

// topicKey is a record's key within its topic.
type topicKey struct {
	topic log.TopicID
	key   string
}

// capacity tracks the jobs in flight, to decide which others one request may be given.
type capacity struct {
	env *consumers.Env
	c   *consumers.Consumer
	req *command.Receive
	// inFlight counts the jobs that workers hold. fresh counts the jobs that are not redriven.
	inFlight, fresh int
	// delivered holds the keys that the request has been given.
	delivered map[topicKey]bool
	// earliest holds each key's first position among the jobs that the request has yet to add to
	// the consumer. It is nil unless a key can have several chains.
	earliest map[string]api.Position
	// noSuspect says that the request may not be given any more suspects.
	noSuspect bool
}

func newCapacity(env *consumers.Env, c *consumers.Consumer, req *command.Receive) capacity {
	totals := c.Jobs.Totals()
	l := capacity{env: env, c: c, req: req, inFlight: totals.InFlight, fresh: totals.Jobs - totals.Redriven, delivered: map[topicKey]bool{}}
	for j := range c.Jobs.Where(func(t jobs.Totals) bool { return t.Isolated > 0 }) {
		l.noSuspect = l.noSuspect || j.Receipt != 0 && j.IsolatedBy == req.Instance
	}
	if hasSeveralChains(env, c) {
		l.earliest = map[string]api.Position{}
	}
	return l
}

// anyReady selects the jobs that wait only for a worker.
func anyReady(t jobs.Totals) bool { return t.Ready > 0 }

// hasSeveralChains reports whether the queue orders a key across topics or partitions.
func hasSeveralChains(env *consumers.Env, c *consumers.Consumer) bool {
	isScattered := func(s consumers.Source) bool {
		t := env.Topic(s.Topic)
		return t != nil && t.Scattered()
	}
	return env.Uses(2) && c.Ordered() && (len(c.Sources) > 1 || slices.ContainsFunc(c.Sources, isScattered))
}

func (l *capacity) indexKey(j *jobs.Job) {
	if l.earliest != nil && j.Key != "" && !j.Redriven {
		l.earliest[j.Key] = min(cmp.Or(l.earliest[j.Key], j.Position), j.Position)
	}
}

// exclusionKey returns the value that no two jobs in flight may share. Format 1 orders each
// topic separately.
func (l *capacity) exclusionKey(j *jobs.Job) topicKey {
	if l.env.Uses(2) {
		return topicKey{key: j.Key}
	}
	return topicKey{j.Topic, j.Key}
}

func (l *capacity) addInFlight(j *jobs.Job) {
	if l.inFlight++; j.Key != "" {
		l.delivered[l.exclusionKey(j)] = true
	}
	l.noSuspect = l.noSuspect || j.IsolatedBy != "" && j.IsolatedBy == l.req.Instance
}

func (l *capacity) mustIsolate(j *jobs.Job) bool { return l.req.Isolate && j.IsSuspect() }

// ready reports whether nothing in memory keeps j waiting. The order of the tests matters: a key
// may have a job in every partition, and only the first of them looks at the others.
func (l *capacity) ready(j *jobs.Job) bool {
	return j.Receipt == 0 && j.Due == 0 && (!l.noSuspect || !l.mustIsolate(j)) && (j.Key == "" || l.isFirstOfKey(j) && !l.isKeyBusy(j))
}

// isKeyBusy reports whether a job in flight excludes j.
func (l *capacity) isKeyBusy(j *jobs.Job) bool {
	key := l.exclusionKey(j)
	for other := range l.c.Jobs.OfKey(j.Key) {
		if other.Receipt != 0 && l.exclusionKey(other) == key {
			return true
		}
	}
	return l.delivered[key]
}

// isFirstOfKey reports whether j's key has no earlier job in memory.
func (l *capacity) isFirstOfKey(j *jobs.Job) bool {
	if l.earliest == nil || j.Redriven {
		return true
	}
	for other := range l.c.Jobs.OfKey(j.Key) {
		if other.Position >= j.Position {
			break
		} else if !other.Redriven {
			return false
		}
	}
	return cmp.Or(l.earliest[j.Key], j.Position) >= j.Position
}

// takesNew applies format 1's limit on jobs, which it keeps all in memory.
func (l *capacity) takesNew() bool { return l.env.Uses(2) || l.fresh < l.c.Settings.MaxInFlight }

func (l *capacity) hasNewRecords() bool {
	for p := range l.c.SlotRefs(l.env) {
		if p.Frontier < p.Last() {
			return true
		}
	}
	return false
}

// HasWork reports whether [Receive] would deliver a record, or at least move a frontier or
// put a job behind a retry.
func HasWork(env *consumers.Env, c *consumers.Consumer, req *command.Receive) bool {
	l := newCapacity(env, c, req)
	if !c.Delivering(env) || l.inFlight >= c.Settings.MaxInFlight {
		return false
	}
	for j := range c.Jobs.Where(anyReady) {
		if l.ready(j) {
			return true
		}
	}
	return c.DueRetry(env.Rows, env.Now, !l.noSuspect) != nil || l.takesNew() && l.hasNewRecords()
}
