package engine

import (
	"sync"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/log"
)

// appendMebibytes appends that many records of the largest size, and returns how many the
// topic then holds.
func (n node) appendMebibytes(topic string, count int) int64 {
	n.t.Helper()
	var c api.Commit
	for range count {
		c.Records = append(c.Records, api.Draft{Topic: topic, Value: make([]byte, api.MaxValueBytes)})
	}
	n.commit(c)
	return do(n, wire.GetTopic, wire.TopicRequest{Topic: topic}).Records
}

func TestAWriterOfATopicThatIsBehindRemovesMoreThanItAdds(t *testing.T) {
	t.Parallel()
	n := start(t, replica.Config{Dir: t.TempDir()})
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "other"})
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	var held int64
	for range 4 {
		held = n.appendMebibytes("t", 7)
	}
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t", TopicSettings: api.TopicSettings{Retention: api.Retention{MaxBytes: new(int64(1))}}})
	if scales := n.scalesToOffset([]encoded.TopicAppend{{Topic: "other", Records: 1000}, {Topic: "missing", Records: 1000}}); scales != nil {
		t.Errorf("the writers of other topics must propose %v", scales)
	}
	// The scheduler can only remove more.
	if after := n.appendMebibytes("t", 4); after > held-4 {
		t.Errorf("the topic went from %d records to %d", held, after)
	}
}

func TestManyWritersPutFewRemovalStepsIntoOneEntry(t *testing.T) {
	t.Parallel()
	n := start(t, replica.Config{Dir: t.TempDir()})
	do(n, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	topic := peek(n.Engine, func(v *fsm.View) log.TopicID { return v.Named("t").ID })
	const writers = 100
	before := n.index()
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			if _, err := n.proposeWriterStep(t.Context(), topic, forcedScale); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if got, least := n.index()-before, uint64(writers*forcedScale/maxWriterScale); got < least {
		t.Errorf("%d steps took %d entries, want at least %d", writers, got, least)
	}
}
