package queue

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/internal/wire"
	"github.com/logd/logd/log"
)

// Delivery is a job as it was handed out.
type Delivery struct {
	Position api.Position `json:"position"`
	Topic    log.TopicID  `json:"topic"`
	Redriven bool         `json:"redriven,omitzero"`
	Receipt  uint64       `json:"receipt"`
	Attempt  int          `json:"attempt"`
}

// Open returns a delivery for its worker, unless the record has gone since.
func (d Delivery) Open(env *consumers.Env, c *consumers.Consumer) (wire.Delivery, bool) {
	rec, ok := record(env, c, &consumers.Job{Position: d.Position, Topic: d.Topic, Redriven: d.Redriven})
	token := consumers.Token{Consumer: c.ID, Index: uint64(d.Position), Serial: d.Receipt}
	return wire.Delivery{Receipt: env.Seal(consumers.ReceiptToken, token), Attempt: d.Attempt, Record: rec}, ok
}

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

// load is what the jobs leave room for.
type load struct {
	// out counts the jobs that are with workers, and fresh those not redriven.
	out, fresh int
	// busy holds the keys that are with workers.
	busy map[key]bool
}

func measure(c *consumers.Consumer) load {
	l := load{busy: map[key]bool{}}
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
}

func (l *load) ready(j *consumers.Job) bool {
	return j.Receipt == 0 && j.Due == 0 && (j.Key == "" || !l.busy[key{j.Topic, j.Key}])
}

// HasWork reports whether [Receive] would hand out a record, or at least move on.
func HasWork(env *consumers.Env, c *consumers.Consumer) bool {
	l := measure(c)
	if !c.Delivering(env) || l.out >= c.Settings.MaxInFlight {
		return false
	}
	if slices.ContainsFunc(c.Jobs, func(j consumers.Job) bool { return l.ready(&j) }) {
		return true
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
	r.take(j)
	r.bytes += len(rec.Body)
	r.deliveries = append(r.deliveries, Delivery{j.Position, j.Topic, j.Redriven, j.Receipt, j.Attempts})
}

// Receive hands out up to limit records: waiting jobs first, then new ones.
func Receive(env *consumers.Env, c *consumers.Consumer, limit int) []Delivery {
	if !c.Delivering(env) {
		return nil
	}
	r := &receiver{env: env, c: c, load: measure(c), size: log.Size{Records: limit}}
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
	for i, j := range c.Jobs {
		if j.Key != "" && !j.Redriven {
			active[key{j.Topic, j.Key}] = i
		}
	}
	known := len(c.Jobs)
	defer func() { sortJobs(c) }()

	budget := log.NewBudget()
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
