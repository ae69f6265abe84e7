package fsm_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/log"
)

var compressedTopics = []string{"events", "trimmed", "model"}

// randomLargeBatch returns commits that fill some blocks. Some are refused or replayed, and
// some depend on the records just before them.
func randomLargeBatch(t *testing.T, random *rand.Rand) *command.Commit {
	commits := make([]api.Commit, 1+random.IntN(6))
	topic := compressedTopics[0]
	for i := range commits {
		c := &commits[i]
		for range 1 + random.IntN(60) {
			if random.IntN(60) == 0 {
				topic = compressedTopics[random.IntN(len(compressedTopics))]
			}
			value := strings.Repeat(fmt.Sprint(random.Int64()), random.IntN(50))
			c.Records = append(c.Records, api.Draft{Topic: topic, Key: fmt.Sprint(random.IntN(500)), Value: []byte(value)})
		}
		switch random.IntN(8) {
		case 0:
			c.IdempotencyKey = fmt.Sprint(random.IntN(5))
		case 1:
			c.Conditions = []api.Condition{{Topic: topic, Key: commits[max(i-1, 0)].Records[0].Key}}
		}
	}
	return batchOf(t, commits...)
}

func (l *leader) everyRecord() (all []encoded.Record) {
	l.read(func(v *fsm.View) {
		for _, name := range compressedTopics {
			for _, reverse := range []bool{false, true} {
				for r := range v.Scan(reverse, log.Range{Topic: v.Named(name), Through: log.End}) {
					all = append(all, *r)
					all[len(all)-1].Body = slices.Clone(r.Body)
				}
			}
		}
	})
	return all
}

func (l *leader) chunkBytes() (size int) {
	l.read(func(v *fsm.View) {
		for _, value := range v.Rows.Rows(store.Chunks.Key(), (store.Chunks + 1).Key()) {
			size += len(value)
		}
	})
	return size
}

func TestCompressingABatchChangesNoAnswer(t *testing.T) {
	t.Parallel()
	plain, compressed := newLeader(t, 500), newLeader(t, 500)
	for _, l := range []*leader{plain, compressed} {
		mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "events"})
		mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "trimmed", TopicSettings: api.TopicSettings{Retention: api.Retention{MaxBytes: new(int64(1 << 20))}}})
		mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "model", TopicSettings: api.TopicSettings{Kind: api.ReadModel}})
	}
	var trimmed uint64
	plain.read(func(v *fsm.View) { trimmed = uint64(v.Named("trimmed").ID) })
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 100 {
		var plainEntry, compressedEntry [][]byte
		for range 1 + random.IntN(3) {
			req := randomLargeBatch(t, random)
			plainEntry = append(plainEntry, encode(t, fsm.Commit, req, command.RequestID{}))
			req.Compress = random.IntN(5) > 0
			data := encode(t, fsm.Commit, req, command.RequestID{})
			compressedEntry = append(compressedEntry, data)
			if got, want := len(data)+compressed.m.Expansion(data), len(plainEntry[len(plainEntry)-1]); got != want {
				t.Fatalf("a command of %d plain bytes counts as %d", want, got)
			}
		}
		trim := encode(t, fsm.Compact, &command.Compact{Topic: trimmed, Scale: 1}, command.RequestID{})
		if !reflect.DeepEqual(plain.entry(0, append(plainEntry, trim)...), compressed.entry(0, append(compressedEntry, trim)...)) {
			t.Fatalf("the results of entry %d differ", round)
		}
		if round%30 == 0 {
			compressed.restart()
		}
	}
	compressed.read(func(v *fsm.View) {
		if v.Named("trimmed").RemovedThrough == 0 {
			t.Fatal("retention removed nothing")
		}
	})
	if !reflect.DeepEqual(plain.everyRecord(), compressed.everyRecord()) {
		t.Fatal("the records differ")
	}
	if got, most := compressed.chunkBytes(), plain.chunkBytes()*3/4; got > most {
		t.Fatalf("the chunks have %d bytes, want at most %d: few blocks were stored as they came", got, most)
	}
	follower := newReplica(t, 0)
	if follower.apply(compressed.entries...); follower.hash() != compressed.hash() {
		t.Fatal("applying the entries as one batch gave another state")
	}
}
