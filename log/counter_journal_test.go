package log

import (
	"fmt"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

func TestAFullJournalIsWrittenToTheTopicsRows(t *testing.T) {
	t.Parallel()
	x := newFixture(t, api.Events, 1)
	x.write(func(w *Writer) {
		for id := TopicID(2); id <= minJournalTopics+1; id++ {
			w.Create(id, fmt.Sprint(id), 2, NewSettings(api.Events))
		}
	})
	appendFrom := func(first TopicID) {
		x.write(func(w *Writer) {
			for id := first; id < first+minJournalTopics; id++ {
				w.Append(id, 1, []encoded.ParsedDraft{{Partition: -1, Body: encoded.Body{0}}})
			}
		})
	}
	appendFrom(1)
	x.reload()
	x.want([]int{len(x.catalog.journal.keys), x.catalog.journal.entries}, "[1 32]")
	x.catalog.journal.entries = maxJournalEntries - 1
	appendFrom(2)
	x.reload()
	x.want([]int64{int64(len(x.catalog.journal.keys)), x.catalog.Topic(1).Appended(), x.catalog.Topic(2).Appended()}, "[0 1 2]")
}
