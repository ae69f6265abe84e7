package queue

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/internal/wire"
	"github.com/logd/logd/log"
)

func record(env *consumers.Env, c *consumers.Consumer, j *consumers.Job) (wire.Record, bool) {
	if j.Redriven {
		return deadRecord(env, c, j.Position)
	}
	if t := env.Topic(j.Topic); t != nil {
		return env.Get(t, j.Position)
	}
	return wire.Record{}, false
}

// key is a record's key within its topic.
type key struct {
	topic log.TopicID
	key   string
}

// maxExcused is how many timeouts a job is excused. After one it has most likely
// met an ordinary crash, which should not slow the queue down.
const maxExcused = 2

// load is what the jobs leave room for, in one request.
type load struct {
	req *wire.ReceiveRequest
	// out counts the jobs that are with workers, and fresh those not redriven.
	out, fresh int
	// busy holds the keys that are with workers.
	busy map[key]bool
	// noSuspect says that the request may not be given one, or one more.
	noSuspect bool
}

func measure(c *consumers.Consumer, req *wire.ReceiveRequest) load {
	l := load{req: req, busy: map[key]bool{}}
	for i := range c.Jobs {
		j := &c.Jobs[i]
		if !j.Redriven {
			l.fresh++
		}
		if j.Receipt != 0 {
			l.take(j)
		}
	}
	return l
}

func (l *load) take(j *consumers.Job) {
	if l.out++; j.Key != "" {
		l.busy[key{j.Topic, j.Key}] = true
	}
	l.noSuspect = l.noSuspect || j.Holder != "" && j.Holder == l.req.Instance
}

func (l *load) suspects(j *consumers.Job) bool { return l.req.Isolate && j.Excused >= maxExcused }

func (l *load) ready(j *consumers.Job) bool {
	return j.Receipt == 0 && j.Due == 0 && (j.Key == "" || !l.busy[key{j.Topic, j.Key}]) && (!l.noSuspect || !l.suspects(j))
}

// HasWork reports whether [Receive] would hand out a record, or at least move on.
func HasWork(env *consumers.Env, c *consumers.Consumer, req *wire.ReceiveRequest) bool {
	l := measure(c, req)
	if !c.Delivering(env) || l.out >= c.Settings.MaxInFlight {
		return false
	}
	for i := range c.Jobs {
		if l.ready(&c.Jobs[i]) {
			return true
		}
	}
	for p := range c.Parts(env) {
		if p.Frontier < p.Last() {
			return l.fresh < c.Settings.MaxInFlight
		}
	}
	return false
}

// receiver gathers the deliveries of one request.
type receiver struct {
	env *consumers.Env
	c   *consumers.Consumer
	load
	size       log.Size
	bytes      int
	deliveries []Delivery
}

func (r *receiver) full(rec *wire.Record) bool {
	return r.out >= r.c.Settings.MaxInFlight || r.size.Full(len(r.deliveries), r.bytes, rec)
}

func (r *receiver) deliver(j *consumers.Job, rec *wire.Record) {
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

// Receive hands out records: waiting jobs first, then new ones.
func Receive(env *consumers.Env, c *consumers.Consumer, req *wire.ReceiveRequest) []Delivery {
	if !c.Delivering(env) {
		return nil
	}
	r := &receiver{env: env, c: c, load: measure(c, req)}
	limit := cmp.Or(req.Limit, 1)
	r.size.Records = limit + max(min(req.Ahead, (c.Settings.MaxInFlight-r.out-limit)/2), 0)
	if r.again() {
		r.advance()
	}
	return r.deliveries
}

// again delivers the jobs that are ready, and reports whether there is room left.
func (r *receiver) again() (room bool) {
	var gone []api.Position
	defer func() { r.fresh -= settle(r.env, r.c, gone) }()
	for i := range r.c.Jobs {
		j := &r.c.Jobs[i]
		if !r.ready(j) {
			continue
		}
		rec, held := record(r.env, r.c, j)
		switch {
		case !held: // Compacted, or in a gap that was passed.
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
		if 0 < known && known < len(c.Jobs) && c.Jobs[known].Position < c.Jobs[known-1].Position {
			sortJobs(c) // The new ones come in order, but not always after the others.
		}
	}()

	budget := env.Budget()
	var t *log.Topic
	var slots []consumers.Slot
	var f wire.Fields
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
		first, blocked := active[key{t.ID, j.Key}]
		redriven := consumers.FindJob(c.Jobs[:known], rec.Position) != nil // It can come again after a reset.
		switch {
		case !matched:
		case blocked:
			c.Jobs[first].Behind++
			c.Jobs[first].Newest = rec.Position
		case redriven:
		case r.fresh >= c.Settings.MaxInFlight || r.full(rec):
			return
		default:
			if r.ready(&j) {
				r.deliver(&j, rec)
			}
			if r.fresh++; j.Key != "" {
				active[key{t.ID, j.Key}] = len(c.Jobs)
			}
			c.Jobs = append(c.Jobs, j)
		}
		if slots[rec.Partition].Frontier = rec.Position; !budget.Spend(rec) {
			return
		}
	}
	for p := range c.Parts(env) {
		p.Frontier = max(p.Frontier, p.Last()) // The last records may be gone.
	}
}

func sortJobs(c *consumers.Consumer) {
	slices.SortFunc(c.Jobs, func(a, b consumers.Job) int { return cmp.Compare(a.Position, b.Position) })
}
