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

func record(env *consumers.Env, c *consumers.Consumer, j *consumers.Job) (encoded.Record, bool) {
	if j.Redriven {
		return c.Copy(env, j.Position)
	}
	if t := env.Topic(j.Topic); t != nil {
		return env.Get(t, j.Position)
	}
	return encoded.Record{}, false
}

// key is a record's key within its topic.
type key struct {
	topic log.TopicID
	key   string
}

// load is what the jobs leave room for, in one request.
type load struct {
	env *consumers.Env
	c   *consumers.Consumer
	req *command.Receive
	// out counts the jobs that are with workers, and fresh those not redriven.
	out, fresh int
	// busy holds the keys that are with workers.
	busy map[key]bool
	// earliest has each key's first job in memory. It is nil unless a key's order
	// spans several topics.
	earliest map[string]api.Position
	// noSuspect says that the request may not be given one, or one more.
	noSuspect bool
}

func measure(env *consumers.Env, c *consumers.Consumer, req *command.Receive) load {
	l := load{env: env, c: c, req: req, busy: map[key]bool{}}
	for i := range c.Jobs {
		j := &c.Jobs[i]
		if !j.Redriven {
			l.fresh++
		}
		if j.Receipt != 0 {
			l.take(j)
		}
	}
	l.rankKeys()
	return l
}

// rankKeys sets earliest, and follows each change to which jobs are in memory.
func (l *load) rankKeys() {
	if l.env.Uses(2) && l.c.Ordered() && len(l.c.Sources) > 1 {
		l.earliest = map[string]api.Position{}
		for i := range l.c.Jobs {
			l.rank(&l.c.Jobs[i])
		}
	}
}

func (l *load) rank(j *consumers.Job) {
	if l.earliest != nil && j.Key != "" && !j.Redriven {
		l.earliest[j.Key] = min(cmp.Or(l.earliest[j.Key], j.Position), j.Position)
	}
}

// lock returns what no two jobs that are out may share. Format 1 ordered each topic by itself.
func (l *load) lock(j *consumers.Job) key {
	if l.env.Uses(2) {
		return key{key: j.Key}
	}
	return key{j.Topic, j.Key}
}

func (l *load) take(j *consumers.Job) {
	if l.out++; j.Key != "" {
		l.busy[l.lock(j)] = true
	}
	l.noSuspect = l.noSuspect || j.Holder != "" && j.Holder == l.req.Instance
}

func (l *load) suspects(j *consumers.Job) bool { return l.req.Isolate && j.IsSuspect() }

func (l *load) ready(j *consumers.Job) bool {
	return j.Receipt == 0 && j.Due == 0 && (!l.noSuspect || !l.suspects(j)) && (j.Key == "" || !l.busy[l.lock(j)] && l.hasTurn(j))
}

// hasTurn reports whether j's key has no earlier job in another topic.
func (l *load) hasTurn(j *consumers.Job) bool {
	return l.earliest == nil || j.Redriven || l.earliest[j.Key] == j.Position && l.c.EarlierRetry(l.env, j) == nil
}

// takesNew is format 1's bound on its jobs, which were all in memory.
func (l *load) takesNew() bool { return l.env.Uses(2) || l.fresh < l.c.Settings.MaxInFlight }

func (l *load) hasUnseen() bool {
	for p := range l.c.Parts(l.env) {
		if p.Frontier < p.Last() {
			return true
		}
	}
	return false
}

// HasWork reports whether [Receive] would hand out a record, or at least move on.
func HasWork(env *consumers.Env, c *consumers.Consumer, req *command.Receive) bool {
	l := measure(env, c, req)
	if !c.Delivering(env) || l.out >= c.Settings.MaxInFlight {
		return false
	}
	for i := range c.Jobs {
		if l.ready(&c.Jobs[i]) {
			return true
		}
	}
	return c.DueRetry(env, !l.noSuspect) != nil || l.takesNew() && l.hasUnseen()
}

// receiver gathers the deliveries of one request.
type receiver struct {
	load
	batch      *store.Batch
	size       log.Size
	bytes      int
	deliveries []Delivery
}

func (r *receiver) full(rec *encoded.Record) bool {
	return r.out >= r.c.Settings.MaxInFlight || r.size.Full(len(r.deliveries), r.bytes, rec)
}

// room returns how many more records the request may be given, whatever their size.
func (r *receiver) room() int {
	return min(r.c.Settings.MaxInFlight-r.out, r.size.Records-len(r.deliveries))
}

func (r *receiver) deliver(j *consumers.Job, rec *encoded.Record) {
	j.Attempts, j.Receipt, j.Due = j.Attempts+1, r.env.Serial(), r.env.Now.Add(r.c.Settings.AckTimeout)
	if r.suspects(j) {
		j.Holder = r.req.Instance
	} else {
		j.Excusable = r.req.Isolate
	}
	r.take(j)
	r.bytes += len(rec.Body)
	r.deliveries = append(r.deliveries, Delivery{j.Position, j.Topic, j.Redriven, j.Receipt, j.Attempts})
	r.noSuspect = r.noSuspect || len(r.deliveries) >= r.req.Limit // The rest will not be started at once.
}

// Receive hands out records: the jobs in memory, then the retries that are due, then new
// ones. When retries have crowded new records out, those go first the next time.
//
// It writes to b at once, so the command must not be refused afterwards.
func Receive(env *consumers.Env, b *store.Batch, c *consumers.Consumer, req *command.Receive) []Delivery {
	if !c.Delivering(env) {
		return nil
	}
	r := &receiver{load: measure(env, c, req), batch: b}
	limit := cmp.Or(req.Limit, 1)
	r.size.Records = limit + max(min(req.Ahead, (c.Settings.MaxInFlight-r.out-limit)/2), 0)
	switch {
	case !r.again():
	case c.NewFirst && r.room() > 0:
		c.NewFirst = false
		r.advance()
		r.retry()
	case r.retry():
		r.advance()
	default:
		c.NewFirst = r.hasUnseen()
	}
	return r.deliveries
}

// retry delivers the retries that are due, and reports whether they have left room.
func (r *receiver) retry() (room bool) {
	known, suspectsToo := len(r.c.Jobs), !r.noSuspect
	for range r.room() {
		j := r.c.DueRetry(r.env, suspectsToo)
		if j == nil {
			break
		}
		r.c.TakeRetry(r.batch, j)
		j.Due, suspectsToo = 0, suspectsToo && !r.suspects(j)
		r.c.Jobs = append(r.c.Jobs, *j)
	}
	if len(r.c.Jobs) == known {
		return true
	}
	sortJobs(r.c)
	r.rankKeys()
	return r.again() && r.room() > 0
}

// again delivers the jobs that are ready, and reports whether there is room left.
func (r *receiver) again() (room bool) {
	var gone []api.Position
	defer func() {
		if r.fresh -= settle(r.env, r.c, gone); gone != nil {
			r.rankKeys()
		}
	}()
	for i := range r.c.Jobs {
		j := &r.c.Jobs[i]
		if !r.ready(j) {
			continue
		}
		rec, held := record(r.env, r.c, j)
		switch {
		case j.Bookmark, !held: // A record may be compacted, or in a gap that was passed.
			gone = append(gone, j.Position)
		case r.full(&rec):
			return false
		default:
			r.deliver(j, &rec)
		}
	}
	return true
}

// advance moves the frontiers, and makes jobs of the records that they pass.
func (r *receiver) advance() {
	env, c := r.env, r.c
	active := map[key]int{} // each key's job, by index
	for i := range c.Jobs {
		if j := &c.Jobs[i]; j.Key != "" && !j.Redriven {
			active[key{j.Topic, j.Key}] = i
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
			active[key{j.Topic, j.Key}] = len(c.Jobs)
		}
		c.Jobs = append(c.Jobs, *j)
	}

	budget := env.Budget()
	var t *log.Topic
	var slots []consumers.Slot
	var f encoded.Fields
	ranges := c.Ranges(env, func(p consumers.Part) log.Window { return log.Window{After: p.Frontier, Through: log.End} })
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
		if _, inMemory := active[key{t.ID, j.Key}]; matched && !inMemory {
			if waiting := c.RetryOfKey(env, t.ID, j.Key); waiting != nil { // It goes back with the new count.
				c.TakeRetry(r.batch, waiting)
				r.rank(waiting)
				add(waiting)
			}
		}
		first, blocked := active[key{t.ID, j.Key}]
		switch {
		case !matched:
		case blocked:
			c.Jobs[first].Behind++
			c.Jobs[first].Newest = rec.Position
		case consumers.FindJob(c.Jobs[:known], j.Position) != nil, c.RetryAt(env, t.ID, j.Partition, true, j.Position) != nil:
			// It is redriven, and has come again after a reset.
		case !r.takesNew() || r.full(rec):
			return
		default:
			if r.rank(&j); r.ready(&j) {
				r.deliver(&j, rec)
			}
			r.fresh++
			add(&j)
		}
		if slots[rec.Partition].Frontier = rec.Position; !budget.Spend(rec) {
			return
		}
	}
	for p := range c.Parts(env) {
		p.Frontier = max(p.Frontier, p.Last()) // The last records may be gone.
	}
}

func byPosition(a, b consumers.Job) int { return cmp.Compare(a.Position, b.Position) }

func sortJobs(c *consumers.Consumer) { slices.SortFunc(c.Jobs, byPosition) }
