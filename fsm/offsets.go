package fsm

import (
	"slices"

	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/log"
)

// commitOffsets works out the offsets of one commit's records, from how the partitions' counts
// change. It does nothing unless they are wanted.
type commitOffsets struct {
	wanted bool
	list   []encoded.BaseOffset
	// topics is the commit's topics, and counts their partitions before it.
	topics []log.TopicID
	counts map[log.TopicID][]log.Partition
}

// before must be called before the runs are appended.
func (o *commitOffsets) before(w *log.Writer, runs []topicRun) {
	if !o.wanted {
		return
	}
	o.counts = map[log.TopicID][]log.Partition{}
	for _, run := range runs {
		if o.counts[run.topic] == nil {
			o.topics, o.counts[run.topic] = append(o.topics, run.topic), slices.Clone(w.Topic(run.topic).Partitions)
		}
	}
}

// after fills in the list, once the runs have been appended.
func (o *commitOffsets) after(w *log.Writer) {
	for _, id := range o.topics {
		t := w.Topic(id)
		for p, was := range o.counts[id] {
			if n := t.Partitions[p].Count - was.Count; n > 0 {
				o.list = append(o.list, encoded.BaseOffset{Topic: t.Name, Partition: p, Offset: was.Count, Records: n})
			}
		}
	}
}
