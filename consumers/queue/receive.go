package queue

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// record returns a job's record, unless it has been removed.
func record(env *consumers.Env, c *consumers.Consumer, j *consumers.Job) (encoded.Record, bool) {
	if j.Redriven {
		return c.Copy(env, j.Position)
	}
	if t := env.Topic(j.Topic); t != nil {
		return env.Get(t, j.Position)
	}
	return encoded.Record{}, false
}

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
	// earliest holds the position of each key's first in-memory job. It is nil unless keys are
	// ordered across several topics.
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
	if l.env.Uses(2) && l.c.Ordered() && len(l.c.Sources) > 1 {
		l.earliest = map[string]api.Position{}
		for i := range l.c.Jobs {
			l.indexKey(&l.c.Jobs[i])
		}
	}
}

func (l *capacity) indexKey(j *consumers.Job) {
	if l.earliest != nil && j.Key != "" && !j.Redriven {
		l.earliest[j.Key] = min(cmp.Or(l.earliest[j.Key], j.Position), j.Position)
	}
}

// exclusionKey returns the value that no two jobs in flight may share. Format 1 orders each
// topic separately.
func (l *capacity) exclusionKey(j *consumers.Job) topicKey {
	if l.env.Uses(2) {
		return topicKey{key: j.Key}
	}
	return topicKey{j.Topic, j.Key}
}

func (l *capacity) addInFlight(j *consumers.Job) {
	if l.inFlight++; j.Key != "" {
		l.busy[l.exclusionKey(j)] = true
	}
	l.noSuspect = l.noSuspect || j.IsolatedBy != "" && j.IsolatedBy == l.req.Instance
}

func (l *capacity) mustIsolate(j *consumers.Job) bool { return l.req.Isolate && j.IsSuspect() }

func (l *capacity) ready(j *consumers.Job) bool {
	return j.Receipt == 0 && j.Due == 0 && (!l.noSuspect || !l.mustIsolate(j)) && (j.Key == "" || !l.busy[l.exclusionKey(j)] && l.isFirstOfKey(j))
}

// isFirstOfKey reports whether j's key has no earlier job in another topic.
func (l *capacity) isFirstOfKey(j *consumers.Job) bool {
	return l.earliest == nil || j.Redriven || l.earliest[j.Key] == j.Position && l.c.EarlierRetry(l.env, j) == nil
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
	return c.DueRetry(env, !l.noSuspect) != nil || l.takesNew() && l.hasNewRecords()
}

// receiver gathers the deliveries of one request.
type receiver struct {
	capacity
	batch      *store.Batch
	size       log.PageLimit
	bytes      int
	deliveries []Delivery
}

func (r *receiver) full(rec *encoded.Record) bool {
	return r.inFlight >= r.c.Settings.MaxInFlight || r.size.Full(len(r.deliveries), r.bytes, rec)
}

// room returns how many more records the request may be given, whatever their size.
func (r *receiver) room() int {
	return min(r.c.Settings.MaxInFlight-r.inFlight, r.size.Records-len(r.deliveries))
}

func (r *receiver) deliver(j *consumers.Job, rec *encoded.Record) {
	j.Attempts, j.Receipt, j.Due = j.Attempts+1, r.env.Serial(), r.env.Now.Add(r.c.Settings.AckTimeout)
	if r.mustIsolate(j) {
		j.IsolatedBy = r.req.Instance
	} else {
		j.TimeoutExempt = r.req.Isolate
	}
	r.addInFlight(j)
	r.bytes += len(rec.Body)
	r.deliveries = append(r.deliveries, Delivery{j.Position, j.Topic, j.Redriven, j.Receipt, j.Attempts})
	r.noSuspect = r.noSuspect || len(r.deliveries) >= r.req.Limit // The worker will not start further records at once.
}

// Receive delivers records: first the in-memory jobs, then the retries that are due, then new
// records. If retries left no room for new records, the next call takes new records before
// retries.
//
// It writes to b at once, so the command must not be refused afterwards.
func Receive(env *consumers.Env, b *store.Batch, c *consumers.Consumer, req *command.Receive) []Delivery {
	if !c.Delivering(env) {
		return nil
	}
	r := &receiver{capacity: newCapacity(env, c, req), batch: b}
	limit := cmp.Or(req.Limit, 1)
	r.size.Records = limit + max(min(req.Ahead, (c.Settings.MaxInFlight-r.inFlight-limit)/2), 0)
	switch {
	case !r.deliverReady():
	case c.NewFirst && r.room() > 0:
		c.NewFirst = false
		r.deliverNew()
		r.deliverRetries()
	case r.deliverRetries():
		r.deliverNew()
	default:
		c.NewFirst = r.hasNewRecords()
	}
	return r.deliveries
}

// deliverRetries delivers the retries that are due, and reports whether there is room left.
func (r *receiver) deliverRetries() (room bool) {
	known, suspectsToo := len(r.c.Jobs), !r.noSuspect
	for range r.room() {
		j := r.c.DueRetry(r.env, suspectsToo)
		if j == nil {
			break
		}
		r.c.TakeRetry(r.batch, j)
		j.Due, suspectsToo = 0, suspectsToo && !r.mustIsolate(j)
		r.c.Jobs = append(r.c.Jobs, *j)
	}
	if len(r.c.Jobs) == known {
		return true
	}
	sortJobs(r.c)
	r.indexKeys()
	return r.deliverReady() && r.room() > 0
}

// deliverReady delivers the in-memory jobs that are ready, and reports whether there is room
// left.
func (r *receiver) deliverReady() (room bool) {
	var gone []api.Position
	defer func() {
		if r.fresh -= removeJobs(r.env, r.c, gone); gone != nil {
			r.indexKeys()
		}
	}()
	for i := range r.c.Jobs {
		j := &r.c.Jobs[i]
		if !r.ready(j) {
			continue
		}
		rec, held := record(r.env, r.c, j)
		switch {
		case j.Placeholder, !held: // The record may have been compacted, or be in a gap that was passed.
			gone = append(gone, j.Position)
		case r.full(&rec):
			return false
		default:
			r.deliver(j, &rec)
		}
	}
	return true
}

// deliverNew moves the frontiers forward, and makes a job of each record that they pass.
func (r *receiver) deliverNew() {
	env, c := r.env, r.c
	active := map[topicKey]int{} // each key's job, by index
	for i := range c.Jobs {
		if j := &c.Jobs[i]; j.Key != "" && !j.Redriven {
			active[topicKey{j.Topic, j.Key}] = i
		}
	}
	known := len(c.Jobs)
	defer func() {
		if !slices.IsSortedFunc(c.Jobs[max(known-1, 0):], byPosition) {
			sortJobs(c)
		}
	}()
	add := func(j *consumers.Job) {
		if j.Key != "" {
			active[topicKey{j.Topic, j.Key}] = len(c.Jobs)
		}
		c.Jobs = append(c.Jobs, *j)
	}

	budget := env.Budget()
	var t *log.Topic
	var slots []consumers.Slot
	var f encoded.Fields
	ranges := c.Ranges(env, func(p consumers.SlotRef) log.Window { return log.Window{After: p.Frontier, Through: log.End} })
	for rec, matched := range env.Scan(false, ranges...) {
		if t == nil || t.Name != rec.Topic {
			t = env.Named(rec.Topic)
			slots = c.SlotsOf(t.ID)
		}
		j := consumers.Job{Position: rec.Position, Topic: t.ID, Partition: rec.Partition}
		if c.Ordered() {
			rec.Body.Parse(&f)
			j.Key = string(f.Key)
		}
		if _, inMemory := active[topicKey{t.ID, j.Key}]; matched && !inMemory {
			if waiting := c.RetryOfKey(env, t.ID, j.Key); waiting != nil { // StoreRetries stores it again, with the new Blocked count.
				c.TakeRetry(r.batch, waiting)
				r.indexKey(waiting)
				add(waiting)
			}
		}
		first, blocked := active[topicKey{t.ID, j.Key}]
		switch {
		case !matched:
		case blocked:
			c.Jobs[first].Blocked++
			c.Jobs[first].LastBlocked = rec.Position
		case consumers.FindJob(c.Jobs[:known], j.Position) != nil, c.RetryAt(env, t.ID, j.Partition, true, j.Position) != nil:
			// It is already a redriven job, and a reset has brought it up again.
		case !r.takesNew() || r.full(rec):
			return
		default:
			if r.indexKey(&j); r.ready(&j) {
				r.deliver(&j, rec)
			}
			r.fresh++
			add(&j)
		}
		if slots[rec.Partition].Frontier = rec.Position; !budget.Spend(rec) {
			return
		}
	}
	for p := range c.SlotRefs(env) {
		p.Frontier = max(p.Frontier, p.Last()) // The last records may be gone.
	}
}

func byPosition(a, b consumers.Job) int { return cmp.Compare(a.Position, b.Position) }

func sortJobs(c *consumers.Consumer) { slices.SortFunc(c.Jobs, byPosition) }
