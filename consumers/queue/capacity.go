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
	// busy holds the keys of the jobs in flight.
	busy map[topicKey]bool
	// earliest holds the position of each key's first in-memory job. It is nil unless a key can
	// have several chains, in different topics or partitions.
	earliest map[string]api.Position
	// noSuspect says that the request may not be given any more suspects.
	noSuspect bool
}

func newCapacity(env *consumers.Env, c *consumers.Consumer, req *command.Receive) capacity {
	l := capacity{env: env, c: c, req: req, busy: map[topicKey]bool{}}
	for i := range c.Jobs {
		j := &c.Jobs[i]
		if !j.Redriven {
			l.fresh++
		}
		if j.Receipt != 0 {
			l.addInFlight(j)
		}
	}
	l.indexKeys()
	return l
}

// indexKeys rebuilds earliest. Call it whenever the set of in-memory jobs changes.
func (l *capacity) indexKeys() {
	if l.env.Uses(2) && l.c.Ordered() && (len(l.c.Sources) > 1 || slices.ContainsFunc(l.c.Sources, l.isScattered)) {
		l.earliest = map[string]api.Position{}
		for i := range l.c.Jobs {
			l.indexKey(&l.c.Jobs[i])
		}
	}
}

func (l *capacity) isScattered(s consumers.Source) bool {
	t := l.env.Topic(s.Topic)
	return t != nil && t.Scattered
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
		l.busy[l.exclusionKey(j)] = true
	}
	l.noSuspect = l.noSuspect || j.IsolatedBy != "" && j.IsolatedBy == l.req.Instance
}

func (l *capacity) mustIsolate(j *jobs.Job) bool { return l.req.Isolate && j.IsSuspect() }

func (l *capacity) ready(j *jobs.Job) bool {
	return j.Receipt == 0 && j.Due == 0 && (!l.noSuspect || !l.mustIsolate(j)) && (j.Key == "" || !l.busy[l.exclusionKey(j)] && l.isFirstOfKey(j))
}

// isFirstOfKey reports whether j's key has no earlier job in another chain.
func (l *capacity) isFirstOfKey(j *jobs.Job) bool {
	return l.earliest == nil || j.Redriven || l.earliest[j.Key] == j.Position && earlierRetry(l.env, l.c, j) == nil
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

// HasWork reports whether [Receive] would deliver a record, or at least move a frontier.
func HasWork(env *consumers.Env, c *consumers.Consumer, req *command.Receive) bool {
	l := newCapacity(env, c, req)
	if !c.Delivering(env) || l.inFlight >= c.Settings.MaxInFlight {
		return false
	}
	for i := range c.Jobs {
		if l.ready(&c.Jobs[i]) {
			return true
		}
	}
	return c.DueRetry(env.Rows, env.Now, !l.noSuspect) != nil || l.takesNew() && l.hasNewRecords()
}
