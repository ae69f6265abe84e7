package fsm_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/log"
)

func withTopic(t testing.TB, s api.TopicSettings) *leader {
	l := newLeader(t, 0)
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t", TopicSettings: s})
	return l
}

func one(key string, conditions ...api.Condition) api.Commit {
	return api.Commit{Records: []api.Draft{{Topic: "t", Key: key}}, Conditions: conditions}
}

func (l *leader) send(command []byte) ([]encoded.Outcome, error) {
	out, err := fsm.Commit.Decode(l.entry(0, command)[0])
	if err != nil {
		return nil, err
	}
	return out.Outcomes, nil
}

func (l *leader) headPosition() (head api.Position) {
	l.read(func(v *fsm.View) { head = v.Head })
	return head
}

func TestARepeatedRequestGetsItsFirstAnswerRefusalsIncluded(t *testing.T) {
	l := withTopic(t, api.TopicSettings{})
	missing := api.Commit{Records: []api.Draft{{Topic: "later"}}}
	request := encode(t, fsm.Commit, batchOf(t, one("k"), missing), command.RequestID{ID: [16]byte{1}, Deadline: epoch.Add(time.Minute)})
	for attempt := range 3 {
		got, err := l.send(request)
		testkit.Check(t, err)
		if got[0].First != 1 || got[1].Error == nil || got[1].Error.Code != api.ErrTopicNotFound || l.headPosition() != 1 {
			t.Fatalf("attempt %d: %+v, with the head at %d", attempt, got, l.headPosition())
		}
		mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "later"})
		l.restart()
	}

	// Once its result has expired, the request is past its deadline, and does nothing.
	l.jump(3 * time.Minute)
	_, err := l.send(request)
	if late, _ := errors.AsType[*api.Error](err); late == nil || late.Code != api.ErrUnavailable || !late.Now.Equal(l.now) || l.headPosition() != 1 {
		t.Fatalf("a late attempt: %v, with the head at %d", err, l.headPosition())
	}
}

func TestTimeNeverGoesBack(t *testing.T) {
	l := withTopic(t, api.TopicSettings{})
	l.jump(-time.Hour)
	_, _ = l.commit(one("k"))
	res, _ := l.page([]string{"t"}, reads.Selection{})
	if got := res.Records.Decode()[0].Time; !got.Equal(epoch) {
		t.Fatalf("the record has time %v, after an entry at %v", got, epoch)
	}
}

func TestAFullDiskRefusesRecordsAndNothingElse(t *testing.T) {
	l := withTopic(t, api.TopicSettings{})
	req := batchOf(t, one("k"), api.Commit{Conditions: []api.Condition{{Topic: "t", Key: "k"}}})
	req.FullDisk = "n2"
	got := mustRun(l, fsm.Commit, *req).Outcomes
	if got[0].Error == nil || got[0].Error.Code != api.ErrDiskFull || got[1].Error != nil || l.headPosition() != 0 {
		t.Fatalf("%+v, with the head at %d", got, l.headPosition())
	}
}

func TestAnUnknownCommandStopsTheNode(t *testing.T) {
	for _, unknown := range []string{"", "\xf0\x00{}", "\x02\x02{}", "\x02\x01short", "\x02\x00" + `{"topic":"u","from_the_future":1}`, "\x01\x00\x00\x09"} {
		l := withTopic(t, api.TopicSettings{})
		before := l.hash()
		good := encode(t, fsm.Commit, batchOf(t, one("k")), command.RequestID{})
		_, err := l.m.Apply([]store.Entry{{Commands: [][]byte{good, []byte(unknown)}}}, store.Applied{Index: 2})
		if l.restart(); err == nil || l.hash() != before || l.index() != 2 {
			t.Errorf("command %q: error %v, index %d, same state: %v", unknown, err, l.index(), l.hash() == before)
		}
	}
}

func TestAViewIsUntouchedByLaterEntriesAndByAnInstall(t *testing.T) {
	l := withTopic(t, api.TopicSettings{})
	_, _ = l.commit(one("k"))
	l.read(func(v *fsm.View) {
		_, _ = l.commit(one("k"))
		l.install()
		mustRun(l, fsm.DeleteTopic, command.DeleteTopic{Topic: "t"})
		if rec, ok := v.Latest(v.Named("t"), "k", log.End); !ok || rec.Position != 1 {
			t.Fatalf("the view has the latest record at %d, want 1", rec.Position)
		}
	})
}

func TestOnlyAReplayIsReadAhead(t *testing.T) {
	l := withTopic(t, api.TopicSettings{})
	for range 4 {
		_, _ = l.commit(api.Commit{Records: []api.Draft{{Topic: "t", Key: "k", Value: make([]byte, 600<<10)}}})
	}
	ahead := func(s reads.Selection) (stretch *log.ReadAhead) {
		l.read(func(v *fsm.View) {
			res, err := v.Read(log.Query{Selection: &s, Timeline: v.Timeline, Topics: []*log.Topic{v.Named("t")}})
			if err != nil {
				t.Fatal(err)
			}
			stretch = res.ReadAhead
		})
		return stretch
	}
	for _, s := range []reads.Selection{{Limit: 1}, {Limit: 4}, {Limit: 2, Key: "k"}, {Limit: 2, Reverse: true}} {
		if ahead(s) != nil {
			t.Errorf("%+v is read ahead", s)
		}
	}
	stretch := ahead(reads.Selection{Limit: 2})
	if stretch == nil {
		t.Fatal("a large page with more behind it is not read ahead")
	}
	mustRun(l, fsm.DeleteTopic, command.DeleteTopic{Topic: "t"})
	l.read(func(v *fsm.View) { v.Preload(*stretch) })
}

func TestADamagedChunkIsAnErrorAndNotAnAnswer(t *testing.T) {
	l := withTopic(t, api.TopicSettings{})
	_, _ = l.commit(one("k"))
	testkit.Check(t, l.db.Set(store.Chunks.Key(1, 1), []byte("\x01\x00\x01\xff"), pebble.NoSync))
	l.jump(time.Second)
	err := l.m.Read(func(v *fsm.View) error {
		v.Oldest(v.Named("t"))
		return nil
	})
	if _, ok := errors.AsType[*fsm.ReadError](err); !ok || !strings.Contains(err.Error(), `"t"`) {
		t.Fatalf("got %v", err)
	}
}

func TestAReportLeavesOutOnlyTheValuesThatCannotBeRead(t *testing.T) {
	l := withTopic(t, api.TopicSettings{Partitions: 2})
	key := api.ConsumerKey{Type: api.Group, Name: "g"}
	_, _ = l.commit(api.Commit{Records: []api.Draft{{Topic: "t"}}})
	testkit.Check(t, l.db.Set(store.Chunks.Key(1, 1), []byte("damaged"), pebble.NoSync))
	mustRun(l, fsm.Declare, command.Declare{ConsumerKey: key, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}}})
	l.consumer(key, func(v *fsm.View, c *consumers.Consumer) {
		logged := 0
		topic := c.Report(v.Env, func(error) { logged++ }).Topics[0]
		bad, good := topic.Partitions[0], topic.Partitions[1]
		if logged != 1 || topic.Pending != nil || bad.Pending != nil || bad.Behind != nil || *bad.Lag != 1 || *good.Pending != 0 {
			t.Fatalf("%d errors were logged for %+v", logged, topic)
		}
	})
}

// rows counts what the store holds of topics' records, indexes and consumers.
func (l *leader) rows() (n int) {
	l.read(func(v *fsm.View) {
		for key := range v.Rows.Rows(store.IndexMarks.Key(), store.Tokens.Key()) {
			if span := store.Span(key[0]); span != store.Globals && span != store.FormerTopics {
				n++
			}
		}
	})
	return n
}

func TestIndexesGoWithTheirRecords(t *testing.T) {
	for _, s := range []api.TopicSettings{{Kind: api.ReadModel}, {Retention: api.Retention{MaxBytes: new(int64(100))}}} {
		l := withTopic(t, s)
		var c api.Commit
		for i := range 10_000 {
			c.Records = append(c.Records, api.Draft{Topic: "t", Key: modelKeys[i%3], Tags: []string{time.Duration(i).String()}})
		}
		_, _ = l.commit(c)
		_, _ = l.commit(one("last"))
		// This step is not forced: enough has been removed for a sweep to be due.
		for l.jump(time.Hour); l.compact("t", false, 8); {
		}
		if n := l.rows(); n > 40 {
			t.Errorf("%+v: %d rows are left for a handful of records", s, n)
		}
	}
}

func TestCompactionResumesInsideARowOfItsQueue(t *testing.T) {
	l := withTopic(t, api.TopicSettings{Kind: api.ReadModel})
	const keys, commits, step = 90, 5, 128
	var c api.Commit
	for i := range keys {
		c.Records = append(c.Records, api.Draft{Topic: "t", Key: time.Duration(i).String()})
	}
	for range commits {
		_, _ = l.commit(c)
	}
	for removed := 0; removed < keys*(commits-1); {
		l.compact("t", true, 1)
		removed = min(removed+step, keys*(commits-1))
		l.install()
		l.read(func(v *fsm.View) {
			if topic := v.Named("t"); topic.Records != int64(keys*commits-removed) || v.Oldest(topic) != api.Position(removed+1) {
				t.Fatalf("%d records are held from %d on, and %d should have gone", topic.Records, v.Oldest(topic), removed)
			}
		})
	}
	l.read(func(v *fsm.View) {
		for key := range v.Rows.Prefixed(store.Superseded.Key()) {
			t.Errorf("row %x of the queue is left", key)
		}
	})
}

func TestDeletionLeavesNothingBehind(t *testing.T) {
	l := newLeader(t, 1)
	queue, projection := api.ConsumerKey{Type: api.Queue, Name: "q"}, api.ConsumerKey{Type: api.Projection, Name: "p"}
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t", TopicSettings: api.TopicSettings{Kind: api.ReadModel, Partitions: 1}})
	settings := api.ConsumerSettings{Topics: []string{"t"}, MaxAttempts: 1}
	mustRun(l, fsm.Declare, command.Declare{ConsumerKey: queue, ConsumerSettings: settings})
	settings.Tables, settings.OnPoison = []string{"m"}, api.PolicySkip
	mustRun(l, fsm.Declare, command.Declare{ConsumerKey: projection, ConsumerSettings: settings})
	_, _ = l.commit(api.Commit{Records: []api.Draft{{Topic: "t", Key: "k", Tags: []string{"x"}}, {Topic: "t", Key: "k", Tombstone: true}}})

	deliveries, err := l.receive(command.Receive{ConsumerKey: queue, Limit: 2})
	testkit.Check(t, err)
	mustRun(l, fsm.Nack, command.Nack{ConsumerKey: queue, Receipts: []string{deliveries[0].Receipt}})
	mustRun(l, fsm.Rebuild, command.Rebuild{ConsumerKey: projection})
	page, err := l.poll(command.Poll{ConsumerKey: projection, Instance: "A"})
	testkit.Check(t, err)
	page.Leases[0].To = 0
	_, _ = l.commit(api.Commit{Checkpoints: page.Leases, Records: []api.Draft{{Topic: "m", Key: "k"}}})
	mustRun(l, fsm.Fail, command.Fail{ConsumerKey: projection, Lease: page.Leases[0].Token, Position: 1})

	mustRun(l, fsm.DeleteConsumer, queue)
	mustRun(l, fsm.DeleteConsumer, projection)
	mustRun(l, fsm.DeleteTopic, command.DeleteTopic{Topic: "t"})
	mustRun(l, fsm.DeleteTopic, command.DeleteTopic{Topic: "m"})
	if n := l.rows(); n != 0 {
		t.Fatalf("%d rows are left", n)
	}
}
