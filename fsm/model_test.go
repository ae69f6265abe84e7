package fsm_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/jsonform"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/log"
	"github.com/logd/logd/partitions"
)

var seeds = flag.Int("seeds", 8, "how many random histories each property test runs")

// eachSeed runs a property. The seed is in the subtest's name.
func eachSeed(t *testing.T, property func(*world)) { someSeeds(t, *seeds, property) }

func someSeeds(t *testing.T, n int, property func(*world)) {
	if testing.Short() {
		n = 1
	}
	for seed := range uint64(n) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			w := &world{Rand: rand.New(rand.NewPCG(seed, 1)), topics: map[string]*modelTopic{}}
			w.leader = newLeader(t, []int{40, 3, 400, 0}[seed%4])
			if seed%3 == 0 {
				w.cooling = &cooling{Rand: rand.New(rand.NewPCG(seed, 2))}
			}
			if property(w); w.cooling != nil {
				w.checkCold()
			}
			other := replay(t, w.leader, seed, nil)
			for range 20 * len(w.topics) {
				w.checkRead(other)
			}
		})
	}
}

// world is a leader, and a plain model of its log.
type world struct {
	*leader
	*rand.Rand
	head   api.Position
	topics map[string]*modelTopic
	// scatter lets writers choose the partitions of some records that have keys.
	scatter bool
	// erasures lists the unfinished ones.
	erasures []modelErasure
	// cooling is nil if all records stay local.
	cooling *cooling
}

type modelTopic struct {
	api.TopicSettings
	// all is every record ever appended, and held those not yet removed.
	all, held []api.Record
	spread    int
	// erased has the positions of the records that an erasure has removed.
	erased map[api.Position]bool
}

func (t *modelTopic) isReadModel() bool { return t.Kind == api.ReadModel }

// removed returns the records that retention or compaction has removed.
func (t *modelTopic) removed() []api.Record {
	held := positions(t.held)
	return where(t.all, func(r api.Record) bool {
		_, ok := slices.BinarySearch(held, r.Position)
		return !ok && !t.erased[r.Position]
	})
}

func where(records []api.Record, keep func(api.Record) bool) (out []api.Record) {
	for _, r := range records {
		if keep(r) {
			out = append(out, r)
		}
	}
	return out
}

func positions(records []api.Record) (out []api.Position) {
	for _, r := range records {
		out = append(out, r.Position)
	}
	return out
}

// fold returns each live key's latest position.
func fold(records []api.Record) map[string]api.Position {
	state := map[string]api.Position{}
	for _, r := range records {
		if state[r.Key] = r.Position; r.Tombstone || r.Key == "" {
			delete(state, r.Key)
		}
	}
	return state
}

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func (w *world) some(choices ...string) (out []string) {
	for _, c := range choices {
		if w.oneIn(3) {
			out = append(out, c)
		}
	}
	return out
}

func (w *world) names() []string { return slices.Sorted(maps.Keys(w.topics)) }

func (w *world) create(name string, s api.TopicSettings) {
	mustRun(w.leader, fsm.PutTopic, command.PutTopic{Topic: name, TopicSettings: s})
	w.topics[name] = &modelTopic{TopicSettings: s, erased: map[api.Position]bool{}}
}

var modelKeys = []string{"a", "a\x00", api.EmptyKey, "a\xff", "a\x00b", "ab", "a\xfe", "a\xfd", "a\xff\x00", "\xff", "b", "Zürich", "\U0010ffff", "k/1", "k/2", "k/3"}

func (w *world) draft(topic string) api.Draft {
	t := w.topics[topic]
	d := api.Draft{Topic: topic, Key: pick(w, modelKeys...), Type: pick(w, "", "x", "y"), Tags: w.some("red", "big", "red")}
	if !t.isReadModel() && w.oneIn(4) {
		if d.Key = ""; w.oneIn(2) {
			d.Partition = new(w.IntN(t.Partitions))
		}
	}
	odds := 4
	if _, held := t.home(d.Key); held {
		odds = 40 // Most other partitions are refused.
	}
	if w.scatter && w.oneIn(odds) {
		d.Partition = new(w.IntN(t.Partitions))
	}
	if w.oneIn(8) {
		d.HeaderList = []api.Header{{Name: "n", Value: []byte{0xff}}, {Name: "n"}}
	}
	if w.oneIn(2) {
		d.EventTime = epoch.Add(time.Duration(w.IntN(5000)) * 300 * time.Microsecond)
	}
	if d.Tombstone = w.oneIn(6); !d.Tombstone {
		d.Value = []byte(strings.Repeat("v", pick(w, 0, 1, 20, 20, 20, 20, 20, 12_000)))
	}
	return d
}

// home returns the partition of the oldest record that a read model holds of a key.
func (t *modelTopic) home(key string) (partition int, held bool) {
	for i := 0; t.isReadModel() && i < len(t.held); i++ {
		if t.held[i].Key == key {
			return t.held[i].Partition, true
		}
	}
	return 0, false
}

// misplaces reports whether drafts would put a read model's key in a second partition.
func (w *world) misplaces(drafts []api.Draft) bool {
	head := w.head
	before := map[string]modelTopic{}
	for name, t := range w.topics {
		before[name] = *t
	}
	w.add(drafts)
	found := false
	for name, t := range w.topics {
		for _, r := range t.held[len(before[name].held):] {
			home, held := t.home(r.Key)
			found = found || held && r.Partition != home
		}
		*t = before[name]
	}
	w.head = head
	return found
}

// add appends to the model.
func (w *world) add(drafts []api.Draft) {
	for _, d := range drafts {
		t := w.topics[d.Topic]
		w.head++
		r := api.Record{
			Position: w.head, Topic: d.Topic, Time: w.now, Key: d.Key, Type: d.Type, Tags: d.Tags,
			HeaderList: d.HeaderList, EventTime: d.EventTime, Value: d.Value, Tombstone: d.Tombstone,
		}
		switch home, held := t.home(d.Key); {
		case d.Partition != nil:
			r.Partition = *d.Partition
		case held:
			r.Partition = home
		case d.Key != "":
			r.Partition = partitions.Of([]byte(jsonform.KeyBytes(d.Key)), t.Partitions)
		default:
			r.Partition, t.spread = t.spread, (t.spread+1)%t.Partitions
		}
		t.all, t.held = append(t.all, r), append(t.held, r)
	}
}

func matches(r api.Record, key string, tags, types []string) bool {
	return (key == "" || r.Key == key) && (types == nil || slices.Contains(types, r.Type)) &&
		!slices.ContainsFunc(tags, func(tag string) bool { return !slices.Contains(r.Tags, tag) })
}

func (w *world) position() api.Position {
	return pick(w, 0, w.head, api.Position(w.IntN(int(w.head)+1)), w.head-min(w.head, api.Position(w.IntN(8))))
}

// appendSome sends one entry of several commits, some with conditions.
func (w *world) appendSome(topics ...string) {
	w.coolSome()
	w.now = w.now.Add(time.Duration(w.IntN(3)) * time.Millisecond)
	commits := make([]api.Commit, 1+w.IntN(4))
	var commands [][]byte
	for i := range commits {
		c := &commits[i]
		for range pick(w, 1, 1, 3, 12) {
			c.Records = append(c.Records, w.draft(pick(w, topics...)))
		}
		if w.oneIn(2) {
			cond := api.Condition{Topic: pick(w, topics...), After: w.position(), Types: w.some("x", "y")}
			if cond.Tags = w.some("red", "big"); cond.Tags == nil && !w.oneIn(4) {
				cond.Key = pick(w, modelKeys...)
			}
			c.Conditions = append(c.Conditions, cond)
		}
		commands = append(commands, encode(w.t, fsm.Commit, batchOf(w.t, *c), command.RequestID{}))
	}
	for i, result := range w.entry(0, commands...) {
		out, err := fsm.Commit.Decode(result)
		testkit.Check(w.t, err)
		w.checkOutcome(commits[i], out.Outcomes[0])
	}
}

func (w *world) checkOutcome(c api.Commit, got encoded.Outcome) {
	if w.scatter && w.misplaces(c.Records) {
		if got.Error == nil || got.Error.Code != api.ErrInvalid {
			w.t.Fatalf("a commit puts a key in a second partition, and the outcome is %+v", got)
		}
		return
	}
	for _, cond := range c.Conditions {
		t := w.topics[cond.Topic]
		breaks := func(r api.Record) bool { return r.Position > cond.After && matches(r, cond.Key, cond.Tags, cond.Types) }
		conflict := got.Error != nil && got.Error.Code == api.ErrConflict
		lost := slices.ContainsFunc(t.removed(), func(r api.Record) bool { return r.Position > cond.After }) || t.erasureTouches(cond)
		switch held := where(t.held, breaks); {
		case held != nil && (!conflict || got.Error.Position != held[0].Position):
			w.t.Fatalf("%+v is broken by %d, but the outcome is %+v", cond, held[0].Position, got)
		case cond.After != 0 && where(t.all, breaks) != nil && !conflict:
			w.t.Fatalf("%+v was broken by a record that is gone, but passed", cond)
		case held == nil && conflict && (cond.After == 0 || !lost):
			w.t.Fatalf("%+v holds, but: %v", cond, got.Error)
		}
		if conflict {
			return
		}
	}
	first := w.head + 1
	if w.add(c.Records); got.Error != nil || got.First != first || got.Last != w.head {
		w.t.Fatalf("outcome %+v (%v), want positions %d to %d", got, got.Error, first, w.head)
	}
}

// readAll pages through a selection.
func (w *world) readAll(r *replica, names []string, sel reads.Selection) (out []api.Record, err *api.Error) {
	for {
		res, err := r.page(names, sel)
		if err != nil {
			return nil, err
		}
		if out = append(out, res.Records.Decode()...); res.CaughtUp {
			return out, nil
		}
		sel = sel.Continue(res.Cursor)
	}
}

// checkRead compares one random read with the model.
func (w *world) checkRead(r *replica) {
	names := pick(w, nil, []string{pick(w, w.names()...)}, []string{pick(w, w.names()...)})
	sel := reads.Selection{Limit: pick(w, 1, 7, 1000, 1000), MaxBytes: pick(w, 0, 0, 500), Reverse: w.oneIn(3)}
	sel.Types, sel.Tags = w.some("x", "y"), w.some("red", "big")
	if w.oneIn(3) {
		sel.Key = pick(w, modelKeys...)
	}
	if w.oneIn(2) {
		sel.Partitions = []int{0, w.IntN(2)}[w.IntN(2):]
	}
	bound, at := w.position(), epoch.Add(time.Duration(w.Int64N(int64(w.now.Sub(epoch))+1)))
	inRange := func(api.Record) bool { return true }
	direction := 1
	if sel.Reverse {
		direction = -1
	}
	switch w.IntN(6) {
	case 0:
		sel.After, inRange = &bound, func(r api.Record) bool { return cmp.Compare(r.Position, bound) == direction }
	case 1:
		sel.From, inRange = &bound, func(r api.Record) bool { return cmp.Compare(r.Position, bound) != -direction }
	case 2:
		sel.Until, inRange = &bound, func(r api.Record) bool { return cmp.Compare(r.Position, bound) != direction }
	case 3:
		sel.Since, inRange = at, func(r api.Record) bool { return r.Time.Compare(at) != -direction }
	case 4:
		sel.UntilTime, inRange = at, func(r api.Record) bool { return r.Time.Compare(at) != direction }
	}
	selected := func(r api.Record) bool {
		return inRange(r) && matches(r, sel.Key, sel.Tags, sel.Types) && (sel.Partitions == nil || slices.Contains(sel.Partitions, r.Partition))
	}

	var want, gone, lost []api.Record
	for name, t := range w.topics {
		if names == nil || name == names[0] {
			want, gone = append(want, where(t.held, selected)...), append(gone, t.removed()...)
			if !t.isReadModel() {
				lost = append(lost, where(t.removed(), selected)...)
			}
		}
	}
	slices.SortFunc(want, func(a, b api.Record) int { return direction * cmp.Compare(a.Position, b.Position) })
	got, err := w.readAll(r, names, sel)
	explicitStart := !sel.Reverse && (sel.After != nil || sel.From != nil || !sel.Since.IsZero())
	switch {
	case err != nil && (err.Code != api.ErrHistoryMissing || gone == nil || explicitStart && where(gone, inRange) == nil):
		w.t.Fatalf("read %v %+v: %v", names, sel, err)
	case err == nil && explicitStart && lost != nil:
		w.t.Fatalf("read %v %+v: record %d is gone, and nothing said so", names, sel, lost[0].Position)
	case err == nil && !reflect.DeepEqual(got, want):
		w.t.Fatalf("read %v %+v at %d:\n got %v\nwant %v", names, sel, bound, positions(got), positions(want))
	}
}

// checkStats compares a topic's counters, seeks and latest states with the model.
func (w *world) checkStats(name string) {
	m := w.topics[name]
	w.read(func(v *fsm.View) {
		t, live := v.Named(name), fold(m.held)
		if d := v.Describe(t); d.Records != int64(len(m.held)) || m.isReadModel() && *d.Keys != int64(len(live)) || (d.Bytes == 0) != (len(m.held) == 0) {
			w.t.Fatalf("%s is described as %+v, and holds %d records of %d keys", name, d, len(m.held), len(live))
		}
		for _, key := range modelKeys {
			if rec, ok := v.Latest(t, key, v.Head); ok != (live[key] != 0) || ok && rec.Position != live[key] {
				w.t.Fatalf("latest %q of %s is %d, want %d", key, name, rec.Position, live[key])
			}
		}
		if until := w.position(); m.isReadModel() && v.CheckAsOf(t, 0, until) == nil {
			prefix, after := pick(w, "", "a", "a\x00", "a\xff", "\xff", "k/"), pick(w, "", api.EmptyKey, "a", "a\xfe", "k/1")
			then := fold(where(m.all, func(r api.Record) bool {
				key := jsonform.KeyBytes(r.Key)
				return r.Position <= until && strings.HasPrefix(key, prefix) && (after == "" || key > jsonform.KeyBytes(after))
			}))
			maps.DeleteFunc(then, func(_ string, p api.Position) bool { return m.erased[p] })
			var got, want []api.Position
			for _, key := range slices.SortedFunc(maps.Keys(then), func(a, b string) int { return cmp.Compare(jsonform.KeyBytes(a), jsonform.KeyBytes(b)) }) {
				want = append(want, then[key])
			}
			for rec := range v.State(t, prefix, after, until) {
				got = append(got, rec.Position)
			}
			if !slices.Equal(got, want) {
				w.t.Fatalf("state of %s at %d with prefix %q after %q is %v, want %v", name, until, prefix, after, got, want)
			}
		}
		if len(m.all) > 0 {
			w.checkSeek(v, t, m)
		}
	})
	w.checkOffsets(name)
}

// checkOffsets reads a partition from a random offset.
func (w *world) checkOffsets(name string) {
	m := w.topics[name]
	p := w.IntN(m.Partitions)
	all, held := where(m.all, func(r api.Record) bool { return r.Partition == p }), positions(m.held)
	from := w.IntN(len(all) + 1)
	var want []api.Record
	for i, r := range all[from:] {
		if _, ok := slices.BinarySearch(held, r.Position); ok {
			r.Offset = new(int64(from + i))
			want = append(want, r)
		}
	}
	got, err := w.readAll(w.replica, []string{name}, reads.Selection{Partitions: []int{p}, FromOffset: new(int64(from)), Offsets: true, Limit: pick(w, 7, 1000)})
	missing := api.CodeOf(cmp.Or(err, &api.Error{})) == api.ErrHistoryMissing
	switch lost := len(want) < len(m.notErased(all[from:])); {
	case missing && m.isReadModel() && from > 0 && slices.ContainsFunc(m.removed(), func(r api.Record) bool { return r.Tombstone }):
	case missing != (lost && !m.isReadModel()), !missing && (err != nil || !reflect.DeepEqual(got, want)):
		w.t.Fatalf("partition %d of %s from offset %d: %v\n got %v\nwant %v", p, name, from, err, positions(got), positions(want))
	}
}

func (w *world) checkSeek(v *fsm.View, t *log.Topic, m *modelTopic) {
	by := pick(w, api.ByTime, api.ByEventTime)
	timeOf := func(r api.Record) time.Time {
		if by == api.ByEventTime && !r.EventTime.IsZero() {
			return r.EventTime
		}
		return r.Time
	}
	at, after := timeOf(pick(w, m.all...)).Add(pick(w, -time.Millisecond, -1, 0, 1, time.Millisecond)), w.position()
	for p, got := range v.Seek(t, at, by) {
		mine := where(m.held, func(r api.Record) bool { return r.Partition == p })
		if want := append(positions(where(mine, func(r api.Record) bool { return !timeOf(r).Before(at) })), 0)[0]; got != want {
			w.t.Fatalf("seek %s to %v by %s in partition %d gives %d, want %d", t.Name, at, by, p, got, want)
		}
		left := int64(len(where(mine, func(r api.Record) bool { return r.Position > after })))
		if got := v.Backlog(t, p, after).Records; got < left || got > left && (!m.isReadModel() || left == 0) {
			w.t.Fatalf("%s has %d records after %d in partition %d, and counts %d", t.Name, left, after, p, got)
		}
	}
}

// compactSome takes a step, and checks that it removed only what it may.
func (w *world) compactSome(name string) (gone []api.Record) {
	m := w.topics[name]
	w.compact(name, w.oneIn(3), pick(w, 0, 1, 1))
	held, err := w.readAll(w.replica, []string{name}, reads.Selection{})
	if err != nil {
		w.t.Fatal(err)
	}
	kept := positions(held)
	gone = where(m.held, func(r api.Record) bool { return !slices.Contains(kept, r.Position) })
	if m.isReadModel() && !maps.Equal(fold(held), fold(m.all)) {
		w.t.Fatalf("compaction of %s changed its state by removing %v", name, positions(gone))
	}
	if !m.isReadModel() && !slices.Equal(kept, positions(m.held[len(gone):])) {
		w.t.Fatalf("retention on %s removed %v, which are not its oldest", name, positions(gone))
	}
	if r := m.Retention; gone != nil && !m.isReadModel() && r.MaxBytes == nil && r.UntilConsumed == nil &&
		(r.MaxAge == nil || w.now.Sub(gone[len(gone)-1].Time) < *r.MaxAge) {
		w.t.Fatalf("retention on %s removed %v too early", name, positions(gone))
	}
	m.held = held
	return gone
}

// tailer follows one topic by cursor, now and then.
type tailer struct {
	topic, cursor string
	at            api.Position
	got           []api.Record
}

// advance reads a page. A tailer that is told of lost history starts again.
func (w *world) advance(tl *tailer) (caughtUp bool) {
	m := w.topics[tl.topic]
	res, err := w.page([]string{tl.topic}, reads.Selection{Cursor: tl.cursor, Limit: pick(w, 2, 30)})
	if err != nil {
		if err.Code != api.ErrHistoryMissing || !slices.ContainsFunc(m.removed(), func(r api.Record) bool {
			return r.Position > tl.at && (r.Tombstone || !m.isReadModel())
		}) {
			w.t.Fatalf("a reader of %s at %d missed nothing, but: %v", tl.topic, tl.at, err)
		}
		*tl = tailer{topic: tl.topic}
		return false
	}
	tl.cursor, tl.at, tl.got = res.Cursor, res.Next, append(tl.got, res.Records.Decode()...)
	switch {
	case m.isReadModel() && res.CaughtUp && !maps.Equal(fold(tl.got), fold(m.all)):
		w.t.Fatalf("a reader of %s ends with %v, want %v", tl.topic, fold(tl.got), fold(m.all))
	case !m.isReadModel() && len(tl.got) > 0:
		if want := where(m.all, func(r api.Record) bool { return tl.got[0].Position <= r.Position && r.Position <= tl.at }); len(m.notErased(want)) != len(m.notErased(tl.got)) {
			w.t.Fatalf("a reader of %s got %v, want %v", tl.topic, positions(tl.got), positions(want))
		}
	}
	return res.CaughtUp
}

func TestTheLogAgreesWithAPlainModel(t *testing.T) {
	eachSeed(t, func(w *world) {
		w.scatter = !w.oneIn(4)
		w.create("kept", api.TopicSettings{Partitions: 3})
		w.create("aged", api.TopicSettings{Partitions: 2, Retention: api.Retention{MaxAge: new(2 * time.Minute)}})
		w.create("sized", api.TopicSettings{Partitions: 40, Retention: api.Retention{MaxBytes: new(int64(60_000))}})
		w.create("model", api.TopicSettings{Partitions: 2, Kind: api.ReadModel, TombstoneRetention: new(time.Minute)})
		tailers := []*tailer{{topic: "aged"}, {topic: "sized"}, {topic: "model"}, {topic: "model"}}
		for range 500 {
			switch w.IntN(13) {
			case 0, 1, 2:
				w.appendSome(w.names()...)
			case 3:
				w.jump(pick(w, time.Millisecond, time.Second, 40*time.Second))
			case 4, 5:
				w.compactSome(pick(w, w.names()...))
			case 6, 7:
				w.checkStats(pick(w, w.names()...))
			case 8:
				w.advance(pick(w, tailers...))
			case 9:
				w.eraseSome()
			default:
				w.checkRead(w.replica)
			}
			if w.oneIn(100) {
				w.restart()
			}
		}
	})
}

// One commit here spans many chunks and index rows.
func TestLongListsAgreeWithTheModel(t *testing.T) {
	someSeeds(t, *seeds/4, func(w *world) {
		w.create("events", api.TopicSettings{Partitions: 2, Retention: api.Retention{MaxBytes: new(int64(90_000))}})
		w.create("model", api.TopicSettings{Partitions: 2, Kind: api.ReadModel, TombstoneRetention: new(time.Duration)})
		for range 4 {
			var c api.Commit
			for range 2500 {
				d := w.draft(pick(w, "events", "events", "model"))
				d.Value = d.Value[:min(len(d.Value), 20)]
				c.Records = append(c.Records, d)
			}
			done, err := w.commit(c)
			w.checkOutcome(c, encoded.Outcome{Committed: done, Error: err})
			for _, name := range w.names() {
				for more := w.oneIn(2); more; {
					more = w.compact(name, true, 2)
				}
				w.topics[name].held, _ = w.readAll(w.replica, []string{name}, reads.Selection{})
				w.compactSome(name)
				w.eraseSome()
				w.checkStats(name)
				w.checkRead(w.replica)
			}
			w.jump(time.Second)
		}
	})
}
