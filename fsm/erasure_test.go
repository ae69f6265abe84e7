package fsm_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/testkit"
)

// erase is the verb "erase TOPIC KEY". With "slowly" it only takes a first step, of one record.
func (s *step) erase() (out string, err error) {
	req := command.Erase{Topic: s.subject, Key: []byte(s.words[0]), Work: 1000}
	if slices.Contains(s.words, "slowly") {
		req.Work = 0
	}
	res, err := run(s.leader, fsm.Erase, req)
	for err == nil && !res.Done && req.Work > 0 {
		res, err = run(s.leader, fsm.EraseStep, command.EraseStep{Tombstone: res.Tombstone, Work: req.Work})
	}
	if err != nil || !res.Done {
		return "unfinished", err
	}
	s.read(func(v *fsm.View) {
		e, _ := v.Erasure(v.Named(s.subject), s.words[0], res.Tombstone)
		out = fmt.Sprintf("erased records=%d dead_letters=%d tombstone=%d", e.Records, e.DeadLetters, res.Tombstone)
	})
	return out, nil
}

func (l *leader) unfinishedErasures() (tombstones []api.Position) {
	l.read(func(v *fsm.View) { tombstones = v.UnfinishedErasures() })
	return tombstones
}

// eraseStep takes the smallest step of the oldest erasure.
func (s *step) eraseStep() (string, error) {
	if mustRun(s.leader, fsm.EraseStep, command.EraseStep{Tombstone: s.unfinishedErasures()[0]}).Done {
		return "finished", nil
	}
	return "unfinished", nil
}

// erase begins an erasure, or takes a step of one.
func (c *chaos) erase() {
	if list := c.unfinishedErasures(); list != nil && !c.oneIn(4) {
		try(c, fsm.EraseStep, command.EraseStep{Tombstone: pick(c.world, list...), Work: pick(c.world, 0, 1000)})
	} else {
		try(c, fsm.Erase, command.Erase{Topic: c.topic(), Key: []byte(pick(c.world, modelKeys[:4]...)), Work: pick(c.world, 0, 1000)})
	}
}

type modelErasure struct {
	topic, key string
	// through is the last position that it reaches.
	through, tombstone api.Position
}

func (e modelErasure) reaches(r api.Record) bool { return r.Key == e.key && r.Position <= e.through }

func (t *modelTopic) notErased(records []api.Record) []api.Record {
	return where(records, func(r api.Record) bool { return !t.erased[r.Position] })
}

// erasureTouches reports whether an erasure may fail a condition that no held record breaks.
func (t *modelTopic) erasureTouches(c api.Condition) bool {
	if c.Key != "" {
		return slices.ContainsFunc(t.all, func(r api.Record) bool { return r.Position > c.After && r.Key == c.Key && r.IsErasure() })
	}
	erasedWith := func(tags, types []string) bool {
		return slices.ContainsFunc(t.all, func(r api.Record) bool {
			return r.Position > c.After && t.erased[r.Position] && matches(r, "", tags, types)
		})
	}
	return erasedWith(nil, c.Types) && !slices.ContainsFunc(c.Tags, func(tag string) bool { return !erasedWith([]string{tag}, nil) })
}

// beginErasure erases a random key, and adds its tombstones to the model.
func (w *world) beginErasure(work int) (e modelErasure, done bool) {
	e = modelErasure{topic: pick(w, w.names()...), key: pick(w, modelKeys...), through: w.head}
	m := w.topics[e.topic]
	var tombstones []api.Draft
	tombstone := api.Draft{Topic: e.topic, Key: e.key, Type: api.ErasedType, Tombstone: true}
	for p := range m.Partitions {
		if slices.ContainsFunc(m.held, func(r api.Record) bool { return r.Key == e.key && r.Partition == p }) {
			tombstones = append(tombstones, tombstone)
			tombstones[len(tombstones)-1].Partition = &p
		}
	}
	if tombstones == nil {
		tombstones = append(tombstones, tombstone)
	}
	res := mustRun(w.leader, fsm.Erase, command.Erase{Topic: e.topic, Key: []byte(e.key), Work: work})
	if w.add(tombstones); res.Tombstone != w.head {
		w.t.Fatalf("the tombstone of %+v is at %d, want %d", e, res.Tombstone, w.head)
	}
	e.tombstone = res.Tombstone
	return e, res.Done
}

// eraseSome begins an erasure or takes a step of one, and checks that it removed only what it may.
func (w *world) eraseSome() {
	var e modelErasure
	var done bool
	if work := pick(w, 0, 20, 5000); len(w.erasures) == 0 || w.oneIn(4) {
		e, done = w.beginErasure(work)
	} else {
		e, w.erasures = w.erasures[0], w.erasures[1:]
		done = mustRun(w.leader, fsm.EraseStep, command.EraseStep{Tombstone: e.tombstone, Work: work}).Done
	}
	if !done {
		w.erasures = append(w.erasures, e)
	}

	m := w.topics[e.topic]
	held, err := w.readAll(w.replica, []string{e.topic}, reads.Selection{})
	if err != nil {
		w.t.Fatal(err)
	}
	kept, left := positions(held), positions(where(held, e.reaches))
	m.held = where(m.held, func(r api.Record) bool {
		if _, ok := slices.BinarySearch(kept, r.Position); ok {
			return true
		}
		if !e.reaches(r) || left != nil && (m.isReadModel() && r.Position > left[0] || !m.isReadModel() && r.Position < left[len(left)-1]) {
			w.t.Fatalf("%+v removed %d, and left %v", e, r.Position, left)
		}
		m.erased[r.Position] = true
		return false
	})
	if done && left != nil || !slices.Equal(kept, positions(m.held)) {
		w.t.Fatalf("%+v left %v", e, left)
	}
}

// eraseUnder erases a key while the queues have jobs of it in every state.
func eraseUnder(w *world, queues []*jobs) {
	e, done := w.beginErasure(pick(w, 0, 5000))
	for !done {
		done = mustRun(w.leader, fsm.EraseStep, command.EraseStep{Tombstone: e.tombstone, Work: pick(w, 0, 20)}).Done
	}
	m := w.topics[e.topic]
	for _, r := range where(m.held, e.reaches) {
		m.erased[r.Position] = true
	}
	m.held = m.notErased(m.held)
	for _, q := range queues {
		dead := q.dead()
		for _, r := range where(m.all, e.reaches) {
			if q.erased[r.Position] = true; slices.Contains(dead, r.Position) {
				w.t.Fatalf("%s still has dead letter %d after %+v", q.key, r.Position, e)
			}
			if q.everDead[r.Position] { // A redriven job is taken from its worker.
				q.timeoutAt[r.Position] = time.Time{}
			}
		}
		q.check(int(w.head))
	}
}

func TestErasuresLeaveAConsumerNoGapAndTheRightCount(t *testing.T) {
	someSeeds(t, *seeds/2, func(w *world) {
		w.create("kept", api.TopicSettings{Partitions: 3})
		g, m := w.declareGroup("plain", api.ConsumerSettings{Topics: []string{"kept"}}), w.topics["kept"]
		for range 400 {
			switch n := w.IntN(10); {
			case n < 2:
				w.appendSome("kept")
			case n < 4:
				w.eraseSome()
			case n == 4:
				w.pass(300 * time.Millisecond)
			default:
				g.step()
			}
			r := w.report(g.key)
			for _, p := range r.Topics[0].Partitions {
				want := where(m.held, func(rec api.Record) bool { return rec.Partition == p.Partition && rec.Position > p.Checkpoint })
				if *p.Pending != int64(len(want)) || r.Undelivered.Gap > 0 || r.Halt != nil && r.Halt.Reason == api.HaltGap {
					w.t.Fatalf("partition %d has %v left: %s", p.Partition, positions(want), showReport(r))
				}
			}
		}
		g.drain()
		done := positions(g.applied)
		w.consumer(g.key, func(v *fsm.View, c *consumers.Consumer) {
			for _, s := range c.Skipped(v.Env, 0, 1<<20).Skipped {
				done = append(done, s.Position)
			}
		})
		if missed := where(m.held, func(r api.Record) bool { return !slices.Contains(done, r.Position) }); missed != nil {
			w.t.Fatalf("%s never applied %v", g.key, positions(missed))
		}
	})
}

// The key fills several levels of the tree that counts erased records.
func TestALargeKeyIsErasedInBoundedStepsWhileAppendsGoOn(t *testing.T) {
	t.Parallel()
	const batches, work = 7, 4096
	l := newLeader(t, 0)
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t", TopicSettings: api.TopicSettings{Partitions: 1}})
	add := func(n int) {
		var c api.Commit
		for i := range n {
			c.Records = append(c.Records, api.Draft{Topic: "t", Key: "large", Type: "x"})
			if i%100 == 99 {
				c.Records[i].Key = "other"
			}
		}
		if _, err := l.commit(c); err != nil {
			t.Fatal(err)
		}
	}
	for range batches {
		add(api.MaxCommitRecords)
	}
	erased := func() (n int64) {
		l.read(func(v *fsm.View) { n = v.Named("t").Erased() })
		return n
	}
	res, later := mustRun(l, fsm.Erase, command.Erase{Topic: "t", Key: []byte("large"), Work: work}), int64(0)
	for ; !res.Done; later++ {
		if add(1); later == 3 {
			l.restart()
		}
		before := erased()
		if res = mustRun(l, fsm.EraseStep, command.EraseStep{Tombstone: res.Tombstone, Work: work}); erased()-before > work {
			t.Fatalf("one step removed %d records", erased()-before)
		}
	}
	l.read(func(v *fsm.View) {
		topic := v.Named("t")
		preview, err := v.PreviewErasure(t.Context(), topic, "large")
		if testkit.Check(t, err); preview.Records != later {
			t.Errorf("the key has %d records, and %d were appended after the erasure began", preview.Records, later)
		}
		for after := int64(0); after < batches*api.MaxCommitRecords; after += 997 {
			want := batches*api.MaxCommitRecords/100 - after/100 + 1 + later
			if got := v.Backlog(topic, 0, api.Position(after)).Records; got != want {
				t.Fatalf("the backlog after %d is %d, want %d", after, got, want)
			}
		}
	})
}
