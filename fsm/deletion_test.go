package fsm_test

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/consumers"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

func (l *leader) previewDeletion(topic string) (preview *api.TopicDeletion) {
	l.read(func(v *fsm.View) {
		var err *api.Error
		if preview, err = v.PreviewDeletion(v.Named(topic)); err != nil {
			l.t.Fatal(err)
		}
	})
	return preview
}

// holds reports whether any row has the text in it.
func (r *replica) holds(text string) (found bool) {
	r.read(func(v *fsm.View) {
		for key, value := range v.Rows.Rows(store.Replication.Key(), []byte{0xff}) {
			found = found || bytes.Contains(key, []byte(text)) || bytes.Contains(value, []byte(text))
		}
	})
	return found
}

func TestDeletingATopicErasesEveryCopyOfItsRecords(t *testing.T) {
	for _, stillRead := range []bool{true, false} {
		q := newWorkQueue(newLeader(t, 0), api.ConsumerSettings{Topics: []string{"t", "u"}, MaxAttempts: 1, OrderedByKey: new(true)})
		fail := func(receipts []string, text string, transient bool) {
			mustRun(q.leader, fsm.Nack, command.Nack{ConsumerKey: q.key, Receipts: receipts, Error: text, Transient: transient, Delay: new(time.Hour)})
		}
		q.add("u", "other")
		q.add("t", "secret-dead", "secret-redriven", "secret-redriven-and-waiting", "secret-waiting")
		fail(q.take(1, 1), "no", false)
		fail(q.take(3, 2, 3, 4), "bad secret", false)
		fail(q.take(1, 5), "bad secret", true)
		mustRun(q.leader, fsm.Redrive, command.DeadLetters{ConsumerKey: q.key, Positions: []api.Position{3, 4}})
		fail(q.take(2, 3, 4)[1:], "bad secret", true)
		if !stillRead {
			mustRun(q.leader, fsm.Declare, command.Declare{ConsumerKey: q.key, ConsumerSettings: api.ConsumerSettings{Topics: []string{"u"}, Version: 2}})
		}

		preview := q.previewDeletion("t")
		if want := []api.ConsumerLoss{{ConsumerKey: q.key, Reads: stillRead, DeadLetters: 3}}; preview.DeadLetters != 3 || !reflect.DeepEqual(preview.Consumers, want) {
			t.Errorf("the preview is %+v", preview)
		}
		mustRun(q.leader, fsm.DeleteTopic, command.DeleteTopic{Topic: "t", Confirm: preview.Confirm})
		if q.holds("secret") {
			t.Error("something of the records is left")
		}
		q.want(api.QueueCounts{DeadLetters: 1}, 0)
		q.consumer(q.key, func(v *fsm.View, c *consumers.Consumer) {
			if dead := listDead(v, c); !slices.Equal(dead, []api.Position{1}) {
				t.Errorf("the dead letters are %v", dead)
			}
		})
		replay(t, q.leader, 1, nil)
	}
}

func TestDeletingATopicErasesItsSkippedRecordsHoweverMany(t *testing.T) {
	const many = 1100
	q := newWorkQueue(newLeader(t, 0), api.ConsumerSettings{Topics: []string{"t", "u"}})
	route := api.ConsumerKey{Type: api.Route, Name: "r"}
	mustRun(q.leader, fsm.Declare, command.Declare{ConsumerKey: route, ConsumerSettings: api.ConsumerSettings{
		Topics: []string{"t", "u"}, MaxAttempts: 1, OnPoison: api.PolicySkip,
	}})
	q.add("u", "k")
	q.add("t", slices.Repeat([]string{"k"}, many)...)
	page, err := q.poll(command.Poll{ConsumerKey: route, Instance: "A", Limit: 2 * many})
	testkit.Check(t, err)
	for rec := range page.Records.All() {
		lease := page.Leases[slices.IndexFunc(page.Leases, func(l api.Lease) bool { return l.Topic == rec.Topic && l.Partition == rec.Partition })]
		mustRun(q.leader, fsm.Fail, command.Fail{ConsumerKey: route, Lease: lease.Token, Position: rec.Position, Error: fmt.Sprint("secret of ", rec.Topic)})
	}
	if preview := q.previewDeletion("t"); preview.Skipped != many {
		t.Errorf("the preview is %+v", preview)
	}
	mustRun(q.leader, fsm.DeleteTopic, command.DeleteTopic{Topic: "t"})
	q.restart()
	q.pass(time.Millisecond)
	q.consumer(route, func(_ *fsm.View, c *consumers.Consumer) {
		if c.IsErasing("t") || q.holds("secret of t") || !q.holds("secret of u") {
			t.Errorf("only the other topic's record should be left, and %d are", q.rowsIn(store.Skipped))
		}
	})
}

func TestADeletionIsRefusedIfTheTopicChangedSinceItsPreview(t *testing.T) {
	q := newWorkQueue(newLeader(t, 0), api.ConsumerSettings{})
	for name, change := range map[string]func(){
		"an append": func() { q.add("t", "k") },
		"another topic of the name": func() {
			mustRun(q.leader, fsm.DeleteTopic, command.DeleteTopic{Topic: "t"})
			mustRun(q.leader, fsm.PutTopic, command.PutTopic{Topic: "t"})
		},
	} {
		preview := q.previewDeletion("t")
		change()
		if _, err := run(q.leader, fsm.DeleteTopic, command.DeleteTopic{Topic: "t", Confirm: preview.Confirm}); !errors.Is(err, api.ErrConflict) {
			t.Errorf("after %s: got %v", name, err)
		}
	}
}

func TestDeletingATopicErasesItsDeadLettersInSteps(t *testing.T) {
	const each = 600
	q := newWorkQueue(newLeader(t, 5), api.ConsumerSettings{MaxAttempts: 1})
	other := &workQueue{q.leader, api.ConsumerKey{Type: api.Queue, Name: "r"}}
	mustRun(q.leader, fsm.Declare, command.Declare{ConsumerKey: other.key, ConsumerSettings: api.ConsumerSettings{Topics: []string{"t"}, MaxAttempts: 1}})
	q.add("t", slices.Repeat([]string{"secret"}, each)...)
	q.nack(q.take(each), 0)
	other.nack(other.take(each), 0)

	mustRun(q.leader, fsm.DeleteTopic, command.DeleteTopic{Topic: "t"})
	if q.report(other.key).Queue.DeadLetters == 0 {
		t.Fatal("one entry took the letters of every queue")
	}
	if n := mustRun(q.leader, fsm.Redrive, command.DeadLetters{ConsumerKey: other.key, Positions: []api.Position{each}}).Count; n != 0 {
		t.Errorf("%d letters of the deleted topic were redriven", n)
	}
	q.restart()
	q.pass(time.Millisecond)
	if other.want(api.QueueCounts{}, 0); q.holds("secret") {
		t.Error("something of the records is left")
	}
	replay(t, q.leader, 1, nil)
}

func TestADeletionBoundsTheWorkOfCountingLostRecords(t *testing.T) {
	const partitions, records, readers = 512, 4000, 20
	l := withTopic(t, api.TopicSettings{Partitions: partitions})
	q := &workQueue{leader: l}
	q.add("t", numberedKeys(records)...)
	reader := func(i int) api.ConsumerKey { return api.ConsumerKey{Type: api.Group, Name: fmt.Sprintf("g%02d", i)} }
	for i := range readers {
		mustRun(l, fsm.Declare, command.Declare{ConsumerKey: reader(i), ConsumerSettings: api.ConsumerSettings{
			Topics: []string{"t"}, Start: api.After(api.Position(50 * i)), OnGap: api.PolicySkip,
		}})
	}
	mustRun(l, fsm.DeleteTopic, command.DeleteTopic{Topic: "t"})
	for i := range readers {
		got, lost := l.report(reader(i)).Undelivered.Gap, int64(records-50*i)
		if got < lost || got > records || i < 4 && got != lost || i == readers-1 && got == lost {
			t.Errorf("reader %d lost %d records, and counts %d", i, lost, got)
		}
	}
}
