package fsm_test

import (
	"bytes"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
)

func TestTheHashCoversOffsets(t *testing.T) {
	l := newLeader(t, 1)
	mustRun(l, fsm.PutTopic, command.PutTopic{Topic: "t"})
	_, _ = l.commit(api.Commit{Records: []api.Draft{{Topic: "t", Key: "k"}}})
	before := l.hash()

	// The index has one row, which ends with the record's ordinal and its event time.
	batch := store.NewBatch(l.db)
	key, row, _ := batch.First(store.Runs.Key(), store.PrefixEnd(store.Runs.Key()))
	key, row = bytes.Clone(key), bytes.Clone(row)
	row[len(row)-2]++
	batch.Set(key, row)
	batch.Commit(store.Applied{Index: uint64(l.index())})
	batch.Close()
	if l.restart(); l.hash() == before {
		t.Error("a record's offset changed, and the hash did not")
	}
}
