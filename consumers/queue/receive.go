package queue

import (
	"cmp"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/jobs"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

// record returns a job's record, unless it has been removed.
func record(env *consumers.Env, c *consumers.Consumer, j *jobs.Job) (encoded.Record, bool) {
	if j.Redriven {
		return c.Copy(env.Rows, j.Position)
	}
	if t := env.Topic(j.Topic); t != nil {
		return env.Get(t, j.Position)
	}
	return encoded.Record{}, false
}

// receiver gathers the deliveries of one request.
type receiver struct {
	capacity
	batch      *store.Batch
	budget     *log.Budget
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

// offer delivers a ready job, unless its key has an earlier retry in another chain. The job then
// waits with that retry.
func (r *receiver) offer(j *jobs.Job, rec *encoded.Record) {
	if r.earliest != nil {
		if earlier := earlierRetry(r.env, r.c, j, r.budget); earlier != nil {
			j.Due = dueBehind(r.env, earlier)
			return
		}
	}
	j.Attempts, j.Receipt, j.Due = j.Attempts+1, r.env.Serial(), r.env.Now.Add(r.c.Settings.AckTimeout)
	if r.mustIsolate(j) {
		j.IsolatedBy = r.req.Instance
	} else {
		j.TimeoutExempt = r.req.Isolate
	}
	r.addInFlight(j)
	r.bytes += rec.Size()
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
	r := &receiver{capacity: newCapacity(env, c, req), batch: b, budget: env.Budget()}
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
	if len(r.deliveries) == 0 {
		return nil
	}
	return r.deliveries
}

// deliverRetries delivers the retries that are due, and reports whether there is room left.
func (r *receiver) deliverRetries() (room bool) {
	var due []jobs.Job
	suspectsToo := !r.noSuspect
	for range r.room() {
		j := r.c.DueRetry(r.env.Rows, r.env.Now, suspectsToo)
		if j == nil {
			break
		}
		r.c.TakeRetry(r.batch, j)
		j.Due, suspectsToo = 0, suspectsToo && !r.mustIsolate(j)
		due = append(due, *j)
	}
	if due == nil {
		return true
	}
	r.c.Jobs = r.c.Jobs.With(due...)
	return r.deliverReady() && r.room() > 0
}

// deliverReady delivers the in-memory jobs that are ready, and reports whether there is room
// left.
func (r *receiver) deliverReady() (room bool) {
	var gone []api.Position
	var delivered []jobs.Job
	defer func() {
		r.c.Jobs = r.c.Jobs.With(delivered...)
		r.fresh -= removeJobs(r.env, r.c, gone)
	}()
	for j := range r.c.Jobs.Where(anyReady) {
		if !r.ready(j) {
			continue
		}
		rec, held := record(r.env, r.c, j)
		switch {
		case j.Placeholder, !held: // The record may have been compacted, or be in a gap that was passed.
			gone = append(gone, j.Position)
		case r.full(&rec), len(delivered) > 0 && r.earliest != nil && *r.budget <= 0:
			return false
		default:
			delivered = append(delivered, *j)
			r.offer(&delivered[len(delivered)-1], &rec)
		}
	}
	return true
}

// deliverNew moves the frontiers forward, and makes a job of each record that they pass.
func (r *receiver) deliverNew() {
	env, c := r.env, r.c
	var changed []jobs.Job         // the new jobs, and copies of those that block a record
	active := map[jobs.Chain]int{} // each chain's job, by index in changed
	defer func() {
		c.Jobs = c.Jobs.With(changed...)
		clear(r.earliest)
	}()
	add := func(j *jobs.Job) {
		if j.Key != "" {
			active[j.Chain()] = len(changed)
		}
		if changed == nil { // Growing these as they fill would cost more than filling them.
			expected := int(min(api.Position(max(r.room(), 0)), env.Head-j.Position)) + 1
			changed, r.deliveries = make([]jobs.Job, 0, expected), slices.Grow(r.deliveries, expected)
		}
		changed = append(changed, *j)
	}

	var t *log.Topic
	var slots []consumers.Slot
	var f encoded.Fields
	var scanned api.Position
	if len(c.Settings.Types) > 0 && env.TypesIndexed { // The scan skips records of other types unseen.
		defer func() { raiseFrontiers(env, c, scanned) }()
	}
	ranges := c.Ranges(env, func(p consumers.SlotRef) log.Window { return log.Window{After: p.Frontier, Through: log.End} })
	for rec, matched := range env.Scan(false, ranges...) {
		if t == nil || t.Name != rec.Topic {
			t = env.Named(rec.Topic)
			slots = c.SlotsOf(t.ID)
		}
		j := jobs.Job{Position: rec.Position, Topic: t.ID, Partition: rec.Partition}
		if c.Ordered() {
			rec.Body.Parse(&f)
			j.Key = string(f.Key)
		}
		if _, seen := active[j.Chain()]; matched && !seen && j.Key != "" {
			if r.earliest != nil { // HeadOf looks at the key's job in every chain.
				*r.budget -= log.Budget(len(c.Jobs.PositionsOfKey(j.Key)))
			}
			if held := c.HeadOf(j.Chain()); held != nil {
				add(held)
			} else if waiting := c.RetryOfKey(env.Reader, t.ID, j.Partition, j.Key); waiting != nil { // StoreRetries stores it again, with the new Blocked count.
				c.TakeRetry(r.batch, waiting)
				r.indexKey(waiting)
				add(waiting)
			}
		}
		first, blocked := active[j.Chain()]
		switch {
		case !matched:
		case blocked:
			changed[first].Blocked++
			changed[first].LastBlocked = rec.Position
		case c.Job(j.Position) != nil, c.RetryAt(env.Rows, t.ID, j.Partition, true, j.Position) != nil:
			// It is already a redriven job, and a reset has brought it up again.
		case !r.takesNew() || r.full(rec):
			return
		default:
			if r.indexKey(&j); r.ready(&j) {
				r.offer(&j, rec)
			}
			r.fresh++
			add(&j)
		}
		if slots[rec.Partition].Frontier, scanned = rec.Position, rec.Position; !r.budget.Spend(rec) {
			return
		}
	}
	raiseFrontiers(env, c, log.End) // A partition's last records may have been removed, and so not scanned.
}

func raiseFrontiers(env *consumers.Env, c *consumers.Consumer, through api.Position) {
	for p := range c.SlotRefs(env) {
		p.Frontier = max(p.Frontier, min(p.Last(), through))
	}
}
