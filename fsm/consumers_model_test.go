package fsm_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/consumers/queue"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/testkit"
)

// group is a consumer whose instances poll, commit, fail, stall and leave at random.
type group struct {
	*world
	key    api.ConsumerKey
	topics []string
	types  []string
	single bool
	// pages has each instance's uncommitted page. A silent instance keeps its page, and
	// may try to commit it much later.
	pages map[string]reads.PollReply
	// applied is what was committed, in order.
	applied []api.Record
	// epochs is the highest seen on each partition.
	epochs map[string]api.Epoch
}

func (w *world) declareGroup(name string, s api.ConsumerSettings) *group {
	g := &group{
		world: w, key: api.ConsumerKey{Type: api.Group, Name: name}, topics: s.Topics, types: s.Types,
		single: s.Distribution == api.SingleOwner, pages: map[string]reads.PollReply{}, epochs: map[string]api.Epoch{},
	}
	s.LeaseTTL, s.HandoverTimeout, s.MaxAttempts, s.Backoff = 2*time.Second, time.Second, 2, api.Backoff{Initial: 100 * time.Millisecond}
	mustRun(w.leader, fsm.Declare, command.Declare{ConsumerKey: g.key, ConsumerSettings: s})
	return g
}

func (g *group) allowed(err error, codes ...api.Code) {
	if err != nil && !slices.Contains(codes, api.CodeOf(err)) {
		g.t.Fatalf("%s: %v", g.key, err)
	}
}

func (g *group) pollAs(instance string, limit int) reads.PollReply {
	reply, err := g.poll(command.Poll{ConsumerKey: g.key, Instance: instance, Limit: limit})
	testkit.Check(g.t, err)
	for _, l := range reply.Leases {
		at := fmt.Sprint(l.Topic, l.Partition)
		if l.Epoch < g.epochs[at] {
			g.t.Fatalf("%s: partition %s went from epoch %d to %d", g.key, at, g.epochs[at], l.Epoch)
		}
		g.epochs[at] = l.Epoch
	}
	g.pages[instance] = reply
	return reply
}

// commitThrough commits an instance's page up to a position.
func (g *group) commitThrough(instance string, through api.Position) bool {
	page := g.pages[instance]
	if len(page.Leases) == 0 {
		return false
	}
	leases := slices.Clone(page.Leases)
	for i, l := range leases {
		leases[i].To = max(l.From, min(l.To, through))
	}
	if _, err := g.commit(api.Commit{Checkpoints: leases}); err != nil {
		g.allowed(err, api.ErrFenced, api.ErrCheckpointMoved)
		return false
	}
	for _, l := range leases {
		if l.Epoch != g.epochs[fmt.Sprint(l.Topic, l.Partition)] {
			g.t.Fatalf("%s: %s committed under epoch %d, after a later one was granted", g.key, instance, l.Epoch)
		}
	}
	g.applied = append(g.applied, where(page.Records.Decode(), func(r api.Record) bool { return r.Position <= through })...)
	if delete(g.pages, instance); through < g.head && g.oneIn(2) {
		g.pages[instance] = page // It will be sent again, as after a lost reply.
		for i := range page.Leases {
			if leases[i].To > leases[i].From {
				return true
			}
		}
		delete(g.pages, instance)
	}
	return true
}

func (g *group) step() {
	instance := pick(g.world, "A", "B", "C")
	page := g.pages[instance]
	records := page.Records.Decode()
	switch n := g.IntN(20); {
	case n < 8:
		g.pollAs(instance, pick(g.world, 1, 5, 50))
	case n < 14:
		g.commitThrough(instance, g.head)
	case n < 17 && len(records) > 0:
		bad := pick(g.world, records...)
		if g.commitThrough(instance, bad.Position-1) {
			delete(g.pages, instance)
			l := page.Leases[slices.IndexFunc(page.Leases, func(l api.Lease) bool { return l.Topic == bad.Topic && l.Partition == bad.Partition })]
			_, err := run(g.leader, fsm.Fail, command.Fail{ConsumerKey: g.key, Lease: l.Token, Position: bad.Position, Transient: g.oneIn(4)})
			testkit.Check(g.t, err)
		}
	case n == 17:
		mustRun(g.leader, fsm.Leave, command.Leave{ConsumerKey: g.key, Instance: instance})
	default:
		g.operate()
	}
}

// operate does what an operator would.
func (g *group) operate() {
	switch r := g.report(g.key); {
	case r.State == api.Paused:
		mustRun(g.leader, fsm.Resume, g.key)
	case r.Halt == nil:
		if g.oneIn(4) {
			mustRun(g.leader, fsm.Pause, g.key)
		}
	case r.Halt.Reason == api.HaltGap:
		mustRun(g.leader, fsm.ResumePastGap, g.key)
	case g.oneIn(2):
		mustRun(g.leader, fsm.Resume, g.key)
	default:
		mustRun(g.leader, fsm.ResumePastPoison, command.ResumePastPoison{ConsumerKey: g.key, Position: r.Halt.Position})
	}
}

func (g *group) caughtUp() (done bool) {
	g.consumer(g.key, func(v *fsm.View, c *consumers.Consumer) { done = c.Applied(v.Env, v.Head) })
	return done
}

func (g *group) drain() {
	for i := 0; !g.caughtUp(); i++ {
		if i == 5000 {
			g.t.Fatalf("%s is stuck: %s", g.key, showReport(g.report(g.key)))
		}
		if reply := g.pollAs("last", 500); reply.State != api.Running {
			g.operate()
		} else if !g.commitThrough("last", g.head) || reply.Records.Len() == 0 {
			g.pass(300 * time.Millisecond)
		}
	}
}

// check verifies that every record was applied once and in order, or is counted as
// undelivered.
func (g *group) check() {
	r := g.report(g.key)
	var skipped []api.Position
	g.consumer(g.key, func(v *fsm.View, c *consumers.Consumer) {
		for _, s := range c.Skipped(v.Env, 0, 1<<20).Skipped {
			skipped = append(skipped, s.Position)
		}
	})
	last := map[string]api.Position{}
	for _, rec := range g.applied {
		order := fmt.Sprint(rec.Topic, rec.Partition)
		if g.single {
			order = "all"
		}
		if rec.Position <= last[order] || !matches(rec, "", nil, g.types) {
			g.t.Fatalf("%s applied %d after %d", g.key, rec.Position, last[order])
		}
		if key := "key " + rec.Key; rec.Key != "" && rec.Position <= last[key] {
			g.t.Fatalf("%s applied %d after %d, of the same key", g.key, rec.Position, last[key])
		}
		last[order], last["key "+rec.Key] = rec.Position, rec.Position
	}

	applied, lost := positions(g.applied), int64(0)
	for _, name := range g.topics {
		t := g.world.topics[name]
		missed := where(t.all, func(rec api.Record) bool {
			return matches(rec, "", nil, g.types) && !slices.Contains(applied, rec.Position) && !slices.Contains(skipped, rec.Position)
		})
		if t.isReadModel() {
			seen := where(t.all, func(rec api.Record) bool { return !slices.Contains(positions(missed), rec.Position) })
			if !maps.Equal(fold(seen), fold(t.all)) {
				g.t.Fatalf("%s folds %s to %v, want %v", g.key, name, fold(seen), fold(t.all))
			}
			continue
		}
		for _, rec := range missed {
			told := slices.ContainsFunc(r.MissingHistory, func(m api.MissingRange) bool {
				return m.Topic == name && m.Partition == rec.Partition && m.From <= rec.Position && rec.Position <= m.To
			})
			if !told && len(r.MissingHistory) < 128 || t.Retention.UntilConsumed != nil || slices.Contains(positions(t.held), rec.Position) {
				g.t.Fatalf("%s never applied %d of %s: %s", g.key, rec.Position, name, showReport(r))
			}
		}
		lost += int64(len(missed))
	}
	if r.Undelivered.Gap != lost || r.Undelivered.Poison != int64(len(skipped)) {
		g.t.Fatalf("%s lost %d records and skipped %d, and reports %+v", g.key, lost, len(skipped), r.Undelivered)
	}
}

func TestAConsumerAppliesEachRecordOnceOrIsToldOfAGap(t *testing.T) {
	eachSeed(t, func(w *world) {
		w.create("kept", api.TopicSettings{Partitions: 4})
		w.create("consumed", api.TopicSettings{Partitions: pick(w, 3, 4, 6), Retention: api.Retention{UntilConsumed: new(true)}})
		w.create("aged", api.TopicSettings{Partitions: 2, Retention: api.Retention{MaxAge: new(20 * time.Second)}})
		w.create("model", api.TopicSettings{Partitions: 2, Kind: api.ReadModel, TombstoneRetention: new(time.Second)})
		groups := []*group{
			w.declareGroup("plain", api.ConsumerSettings{Topics: []string{"kept", "consumed", "model"}}),
			w.declareGroup("single", api.ConsumerSettings{Topics: []string{"kept", "aged", "model"}, Distribution: api.SingleOwner}),
			w.declareGroup("skips", api.ConsumerSettings{Topics: []string{"aged", "consumed"}, Types: []string{"x"}, OnGap: api.PolicySkip, OnPoison: api.PolicySkip}),
			w.declareGroup("slow", api.ConsumerSettings{Topics: []string{"aged", "model"}}),
		}
		for range 1200 {
			switch n := w.IntN(40); {
			case n < 3:
				w.appendSome(w.names()...)
			case n < 6:
				w.pass(pick(w, 100*time.Millisecond, 100*time.Millisecond, 900*time.Millisecond))
			case n == 6:
				w.jump(3 * time.Second)
			case n < 10:
				w.compactSome(pick(w, w.names()...))
			case n == 10:
				groups[3].step()
			default:
				groups[n%3].step()
			}
			if w.oneIn(300) {
				w.restart()
			}
		}
		for _, g := range groups {
			g.drain()
			g.check()
		}
	})
}

// jobs is a queue whose workers acknowledge, return and forget records at random.
type jobs struct {
	*world
	key     api.ConsumerKey
	ordered bool
	// receipts holds every delivery, old ones too. latest has each record's last one.
	receipts []reads.Delivery
	latest   map[api.Position]string
	// timeoutAt is when each delivery in flight times out.
	timeoutAt map[api.Position]time.Time
	acked     map[api.Position]bool
	// everDead holds the records that have ever been dead letters.
	everDead map[api.Position]bool
	// erased holds the records that an erasure has reached, in the topic or as dead letters.
	erased map[api.Position]bool
}

const ackTimeout = 2 * time.Second

func listDead(v *fsm.View, c *consumers.Consumer) (list []api.Position) {
	for _, d := range queue.DeadLetters(v.Env, c, 0, 10_000).DeadLetters {
		list = append(list, d.Record.Position)
	}
	return list
}

func (q *jobs) dead() (list []api.Position) {
	q.consumer(q.key, func(v *fsm.View, c *consumers.Consumer) { list = listDead(v, c) })
	for _, p := range list {
		q.everDead[p] = true
	}
	return list
}

func (q *jobs) take(limit int) []reads.Delivery {
	dead := q.dead()
	deliveries, err := q.receive(command.Receive{ConsumerKey: q.key, Limit: limit})
	testkit.Check(q.t, err)
	for _, d := range deliveries {
		rec := d.Record.Decode()
		if q.acked[rec.Position] || q.erased[rec.Position] || slices.Contains(dead, rec.Position) || q.timeoutAt[rec.Position].After(q.now) {
			q.t.Fatalf("%s delivered %d, which is acknowledged, erased, dead or out", q.key, rec.Position)
		}
		for _, other := range slices.Concat(q.topics["a"].all, q.topics["b"].all) {
			if !q.ordered || rec.Key == "" || other.Key != rec.Key {
				continue
			}
			if q.timeoutAt[other.Position].After(q.now) || other.Position < rec.Position && !q.acked[other.Position] && !q.everDead[other.Position] && !q.erased[other.Position] {
				q.t.Fatalf("%s delivered %d before %d, of the same key, was settled", q.key, rec.Position, other.Position)
			}
		}
		q.latest[rec.Position], q.timeoutAt[rec.Position] = d.Receipt, q.now.Add(ackTimeout)
	}
	q.receipts = append(q.receipts, deliveries...)
	return deliveries
}

func (q *jobs) settle(d reads.Delivery, ack bool) {
	var err error
	if ack {
		_, err = run(q.leader, fsm.Ack, command.Ack{ConsumerKey: q.key, Receipts: []string{d.Receipt}})
	} else {
		_, err = run(q.leader, fsm.Nack, command.Nack{ConsumerKey: q.key, Receipts: []string{d.Receipt}, Transient: q.oneIn(4)})
	}
	p := d.Record.Position
	if good := q.latest[p] == d.Receipt && q.timeoutAt[p].After(q.now); good != (err == nil) || !good && !errors.Is(err, api.ErrFenced) {
		q.t.Fatalf("%s: settling %d with a receipt that is good=%v: %v", q.key, p, good, err)
	}
	if err == nil {
		q.acked[p], q.timeoutAt[p] = ack, time.Time{}
	}
}

// check verifies that each record is exactly one of acknowledged, dead and pending.
func (q *jobs) check(total int) (pending int64) {
	r, dead := q.report(q.key), q.dead()
	acked := 0
	for p, ok := range q.acked {
		if ok && slices.Contains(dead, p) {
			q.t.Fatalf("%s: %d is acknowledged and dead", q.key, p)
		} else if ok {
			acked++
		}
	}
	for _, t := range r.Topics {
		pending += *t.Pending
	}
	for p := range q.erased {
		if !q.acked[p] && !q.timeoutAt[p].After(q.now) {
			total--
		}
	}
	if r.Queue.DeadLetters != len(dead) || acked+len(dead)+int(pending) != total || r.Queue.InFlight > r.Settings.MaxInFlight {
		q.t.Fatalf("%s: of %d records %d are acknowledged and %d dead: %s", q.key, total, acked, len(dead), showReport(r))
	}
	return pending
}

func TestEachRecordOfAQueueIsAcknowledgedDeadOrPending(t *testing.T) {
	eachSeed(t, func(w *world) {
		w.create("a", api.TopicSettings{Partitions: 3, Retention: api.Retention{UntilConsumed: new(true)}})
		w.create("b", api.TopicSettings{Partitions: 2})
		w.scatter = w.oneIn(2)
		var queues []*jobs
		for _, ordered := range []bool{false, true} {
			q := &jobs{
				world: w, key: api.ConsumerKey{Type: api.Queue, Name: fmt.Sprint("ordered-", ordered)}, ordered: ordered,
				latest: map[api.Position]string{}, timeoutAt: map[api.Position]time.Time{}, acked: map[api.Position]bool{}, everDead: map[api.Position]bool{},
				erased: map[api.Position]bool{},
			}
			mustRun(w.leader, fsm.Declare, command.Declare{ConsumerKey: q.key, ConsumerSettings: api.ConsumerSettings{
				Topics: w.names(), OrderedByKey: &ordered, AckTimeout: ackTimeout, MaxAttempts: 2, MaxInFlight: pick(w, 3, 30, 1000),
			}})
			queues = append(queues, q)
		}
		for range 800 {
			switch q, n := pick(w, queues...), w.IntN(30); {
			case n < 2:
				now := w.now // The model keeps one clock.
				w.appendSome(w.names()...)
				w.entry(w.now.Sub(now), encode(w.t, fsm.Tick, &command.None{}, command.RequestID{}))
			case n < 4:
				w.pass(pick(w, 200*time.Millisecond, time.Second))
			case n < 10:
				q.take(pick(w, 1, 3, 20))
			case n < 25 && len(q.receipts) > 0:
				q.settle(q.receipts[len(q.receipts)-1-w.IntN(min(len(q.receipts), 8))], !w.oneIn(3))
			case n == 25:
				q.dead()
				mustRun(w.leader, fsm.Redrive, command.DeadLetters{ConsumerKey: q.key})
			case n == 26:
				w.compactSome("a")
			case n == 27 && w.oneIn(8):
				w.restart()
			case n == 28 && w.oneIn(2):
				eraseUnder(w, queues)
			default:
				q.check(int(w.head))
			}
		}
		for _, q := range queues {
			for i := 0; q.check(int(w.head)) > 0; i++ {
				if i == 5000 {
					w.t.Fatalf("%s is stuck: %s", q.key, showReport(q.report(q.key)))
				}
				deliveries := q.take(50)
				for _, d := range deliveries {
					q.settle(d, true)
				}
				if len(deliveries) == 0 {
					w.pass(time.Second)
				}
			}
		}
	})
}
