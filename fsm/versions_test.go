package fsm_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/reads"
)

// deployment runs several versions of one projection. Each writes a row for every
// record, and emits for those that are no replays.
type deployment struct {
	*world
	key     api.ConsumerKey
	highest int
	// pages has each version's page, which may be committed much later.
	pages    map[int]reads.PollReply
	appended []api.Position
	emitted  map[api.Position]int
	// seen is how many records of appended a wait has reported as applied.
	seen int
}

func (d *deployment) raise() {
	d.highest++
	mustRun(d.leader, fsm.Declare, command.Declare{ConsumerKey: d.key, ConsumerSettings: api.ConsumerSettings{
		Topics: []string{"a", "b"}, Tables: []string{"rows"}, Version: d.highest, MaxAttempts: 1, LeaseTTL: time.Hour, MaxPollInterval: time.Hour,
	}})
}

func (d *deployment) fetch(version int) {
	if reply, err := d.poll(command.Poll{ConsumerKey: d.key, Instance: strconv.Itoa(version), Version: version, Limit: 1 + d.IntN(30)}); err == nil {
		d.pages[version] = reply
	}
}

func (d *deployment) leaseOf(page reads.PollReply, r api.Record) api.Lease {
	return page.Leases[slices.IndexFunc(page.Leases, func(l api.Lease) bool { return l.Topic == r.Topic && l.Partition == r.Partition })]
}

func (d *deployment) apply(version int) {
	page := d.pages[version]
	if delete(d.pages, version); len(page.Leases) == 0 {
		return
	}
	commit := api.Commit{Checkpoints: page.Leases}
	var first []api.Position
	for _, r := range page.Records.Decode() {
		commit.Records = append(commit.Records, api.Draft{Topic: "rows", Key: fmt.Sprint(r.Position), Value: []byte("1")})
		if r.Position > d.leaseOf(page, r).DeliveredThrough {
			first = append(first, r.Position)
		}
	}
	if _, err := d.commit(commit); err == nil {
		for _, p := range first {
			d.emitted[p]++
		}
	}
}

func (d *deployment) step() {
	current := d.report(d.key)
	version := pick(d.world, current.Settings.Version, current.Settings.Version, 1+d.IntN(d.highest))
	d.consumer(d.key, func(v *fsm.View, c *consumers.Consumer) {
		version = pick(d.world, version, v.Consumers.VisibleVersion(c).Settings.Version)
	})
	switch n := d.IntN(100); {
	case n < 25:
		done, _ := d.commit(api.Commit{Records: []api.Draft{{Topic: pick(d.world, "a", "b"), Key: pick(d.world, modelKeys[:4]...)}}})
		d.appended = append(d.appended, done.First)
	case n < 55:
		d.fetch(version)
	case n < 88:
		d.apply(version)
	case n < 90:
		if page := d.pages[version]; page.Records.Len() > 0 {
			r := page.Records.Decode()[0]
			_, _ = run(d.leader, fsm.Fail, command.Fail{ConsumerKey: d.key, Lease: d.leaseOf(page, r).Token, Position: r.Position, Transient: d.oneIn(2)})
			delete(d.pages, version)
		}
	case n < 94:
		d.pass(2 * time.Second)
		mustRun(d.leader, fsm.Resume, d.key)
	case n < 97:
		mustRun(d.leader, fsm.Leave, command.Leave{ConsumerKey: d.key, Instance: strconv.Itoa(version)})
	case n < 99 && (current.State == api.Running || d.oneIn(4)):
		d.raise()
	case d.oneIn(3):
		mustRun(d.leader, fsm.Rebuild, command.Rebuild{ConsumerKey: d.key, Version: version})
	}
}

// check verifies that readers can see the row of every record that a wait has reported as
// applied.
func (d *deployment) check() {
	d.consumer(d.key, func(v *fsm.View, c *consumers.Consumer) {
		for d.seen < len(d.appended) && v.Consumers.VisibleVersion(c).Applied(v.Env, d.appended[d.seen]) {
			d.seen++
		}
		rows := map[string]bool{}
		for r := range v.State(v.Named("rows"), "", "", v.Head) {
			rows[r.Decode().Key] = true
		}
		for _, p := range d.appended[:d.seen] {
			if !rows[fmt.Sprint(p)] {
				d.t.Fatalf("record %d was applied, and its row is out of sight", p)
			}
		}
	})
}

func TestChangesOfVersionEmitOnceAndNeverTakeReadersBack(t *testing.T) {
	eachSeed(t, func(w *world) {
		d := &deployment{world: w, key: api.ConsumerKey{Type: api.Projection, Name: "p"}, pages: map[int]reads.PollReply{}, emitted: map[api.Position]int{}}
		for name, partitions := range []int{2, 4} {
			mustRun(w.leader, fsm.PutTopic, command.PutTopic{Topic: string(rune('a' + name)), TopicSettings: api.TopicSettings{Partitions: partitions}})
		}
		d.raise()
		for range 600 {
			d.step()
			d.check()
		}
		for rounds := 0; d.seen < len(d.appended) || d.report(d.key).State != api.Running; rounds++ {
			if rounds == 500 {
				w.t.Fatalf("it never catches up: %+v", d.report(d.key))
			}
			d.pass(time.Minute)
			mustRun(d.leader, fsm.Resume, d.key)
			for version := 1; version <= d.highest; version++ {
				d.fetch(version)
				d.apply(version)
			}
			d.check()
		}
		for _, p := range d.appended {
			if d.emitted[p] != 1 {
				w.t.Fatalf("record %d was emitted for %d times", p, d.emitted[p])
			}
		}
	})
}

func withVersions(t *testing.T) (l *leader, key api.ConsumerKey, declare func(version int, topic string, onGap api.Policy)) {
	l, key = withTopic(t, api.TopicSettings{Partitions: 1}), api.ConsumerKey{Type: api.Projection, Name: "p"}
	return l, key, func(version int, topic string, onGap api.Policy) {
		mustRun(l, fsm.Declare, command.Declare{ConsumerKey: key, ConsumerSettings: api.ConsumerSettings{
			Topics: []string{topic}, Tables: []string{"rows"}, Version: version, OnGap: onGap,
		}})
	}
}

func TestAnOldVersionThatPassesADeletionEmitsNothingTwice(t *testing.T) {
	for _, pages := range []bool{false, true} {
		l, key, declare := withVersions(t)
		emitted := map[api.Position]int{}
		fetch := func(version int) (commit func()) {
			page, _ := l.poll(command.Poll{ConsumerKey: key, Instance: strconv.Itoa(version), Version: version, Limit: 1})
			return func() {
				if page.Records.Len() == 0 {
					return
				}
				if _, err := l.commit(api.Commit{Checkpoints: page.Leases}); err == nil && page.Leases[0].To > page.Leases[0].DeliveredThrough {
					emitted[page.Records.Decode()[0].Position]++
				}
			}
		}
		declare(1, "t", api.PolicyHalt)
		mustRun(l, fsm.DeleteTopic, command.DeleteTopic{Topic: "t"})
		mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t", TopicSettings: api.TopicSettings{Partitions: 1}})
		(&workQueue{leader: l}).add("t", "a", "b", "c")
		declare(2, "t", api.PolicyHalt)
		late := fetch(2)
		if !pages {
			late()
			late = func() {}
		}
		declare(1, "t", api.PolicySkip)
		first := fetch(1)
		late()
		first()
		for range 8 {
			fetch(2)()
			fetch(1)()
		}
		if want := map[api.Position]int{1: 1, 2: 1, 3: 1}; !maps.Equal(emitted, want) || l.report(key).State != api.Running {
			t.Errorf("with a page in hand: %v; emitted %v, and it is %s", pages, emitted, l.report(key).State)
		}
		replay(t, l, 1, nil)
	}
}

func TestADeletionsPreviewNamesAnOldVersionThatReadsTheTopic(t *testing.T) {
	l, key, declare := withVersions(t)
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "u"})
	(&workQueue{leader: l}).add("u", "k")
	declare(1, "t", api.PolicyHalt)
	declare(2, "u", api.PolicyHalt)
	if got := l.previewDeletion("t").Consumers; !slices.Equal(got, []api.ConsumerLoss{{ConsumerKey: key, Reads: true}}) {
		t.Errorf("got %+v", got)
	}
}
