package fsm

import (
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/validate"
	"github.com/logd/logd/log"
)

// checkPlacement refuses a commit's record if it would put a read model's key in a second partition.
func (s *state) checkPlacement(runs []topicRun) *api.Error {
	namesPartition := func(d encoded.ParsedDraft) bool { return d.Partition >= 0 }
	if !slices.ContainsFunc(runs, func(r topicRun) bool {
		return s.log.Topic(r.topic).IsReadModel() && slices.ContainsFunc(r.drafts, namesPartition)
	}) {
		return nil
	}
	type topicKey struct {
		topic log.TopicID
		key   string
	}
	homes, i := map[topicKey]int{}, -1
	for _, run := range runs {
		t := s.log.Topic(run.topic)
		for _, d := range run.drafts {
			if i++; !t.IsReadModel() {
				continue
			}
			at := topicKey{t.ID, keyOf(&d)}
			home, seen := homes[at]
			if !seen {
				home = s.log.PlaceKey(t, at.key, d.Partition)
				homes[at] = home
			}
			if d.Partition >= 0 && d.Partition != home {
				return errMisplaced(t, "record", i, d.Partition, home)
			}
		}
	}
	return nil
}

// checkScheduledPlacement lets a scheduled record name only the partition that its key would go to
// anyway. Firing cannot be refused, so the record follows its key if that has moved by then.
func (s *state) checkScheduledPlacement(t *log.Topic, i int, d *encoded.ParsedDraft) *api.Error {
	if d.Partition >= 0 && t.IsReadModel() {
		if home := s.log.PlaceKey(t, keyOf(d), -1); d.Partition != home {
			return errMisplaced(t, "scheduled record", i, d.Partition, home)
		}
	}
	return nil
}

func keyOf(d *encoded.ParsedDraft) string {
	var f encoded.Fields
	d.Body.Parse(&f)
	return string(f.Key)
}

func errMisplaced(t *log.Topic, noun string, i, named, home int) *api.Error {
	return validate.Invalid("key", "%s %d is for partition %d, but topic %q is a read model, which keeps that key in partition %d; name no partition, or give all writers the same partitioner", noun, i, named, t.Name, home)
}
