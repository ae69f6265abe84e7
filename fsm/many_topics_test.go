package fsm_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
)

// A replica that flushes its tails after every entry never uses the journal, so its hash is that
// of the topics' own rows.
func TestCountersSurviveCommitsOverManyTopics(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		l, plain := newLeader(t, []int{0, 3000}[seed%2]), newReplica(t, 1)
		const topics = 60
		put := func(n int) {
			settings := api.TopicSettings{Partitions: 1 + n%4*11, Kind: api.ReadModel}
			if n%10 > 0 {
				settings.Kind, settings.Retention.MaxBytes = api.Events, new(int64(50+random.IntN(100)))
			}
			mustRun(l, fsm.PutTopic, command.PutTopic{Topic: fmt.Sprint("t", n), TopicSettings: settings})
		}
		for n := range topics {
			put(n)
		}
		journalRows := 0
		for step := range 60 {
			switch n := random.IntN(topics); random.IntN(10) {
			case 0:
				mustRun(l, fsm.DeleteTopic, command.DeleteTopic{Topic: fmt.Sprint("t", n)})
				put(n)
			case 1:
				put(n)
			case 2:
				l.compact(fmt.Sprint("t", n), true, 1)
			case 3:
				l.restart()
			}
			var c api.Commit
			for range 1 + random.IntN(200) {
				n := random.IntN(topics)
				d := api.Draft{Topic: fmt.Sprint("t", n), Value: []byte("value"), EventTime: time.UnixMilli(random.Int64N(2000) - 1000)}
				if n%10 == 0 || random.IntN(2) == 0 {
					d.Key = fmt.Sprint(random.IntN(20))
				}
				if n%10 > 0 && random.IntN(100) == 0 {
					d.Partition = new(0)
				}
				c.Records = append(c.Records, d)
			}
			if _, err := l.commit(c); err != nil {
				t.Fatal(err)
			}
			journalRows = max(journalRows, l.rowsIn(store.CounterJournal))
			if step%10 == 9 {
				plain.apply(l.entries[plain.index():]...)
				if got, want := l.hash(), plain.hash(); got != want || plain.rowsIn(store.CounterJournal) > 0 {
					t.Fatalf("seed %d, step %d: the hash is %s, and %s with %d rows in the journal", seed, step, got, want, plain.rowsIn(store.CounterJournal))
				}
			}
		}
		if journalRows < 2 {
			t.Fatalf("seed %d: the journal had at most %d rows", seed, journalRows)
		}
		replay(t, l, seed, nil)
	}
}

func TestFormat1HasNoJournal(t *testing.T) {
	t.Parallel()
	l := newFormat1Leader(t, 0)
	var c api.Commit
	for n := range 100 {
		c.Records = append(c.Records, api.Draft{Topic: fmt.Sprint("t", n)})
		mustRun(l, fsm.PutTopic, command.PutTopic{Topic: c.Records[n].Topic})
	}
	if _, err := l.commit(c); err != nil || l.rowsIn(store.CounterJournal) > 0 {
		t.Fatalf("%d rows in the journal, %v", l.rowsIn(store.CounterJournal), err)
	}
}
