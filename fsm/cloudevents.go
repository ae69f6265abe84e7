package fsm

import (
	"fmt"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// commitEvents is commit for CloudEvents. It drops an event if its topic has stored it
// within api.IdempotencyWindow, or if it came earlier in the commit. An event is
// identified by its whole record, which includes its source and its id, but not by the
// trace context of the request that brought it.
//
// If every event is dropped, the result spans the positions that they were given before.
func (s *state) commitEvents(c *encoded.ParsedCommit) (api.Committed, *api.Error) {
	if _, err := s.groupByTopic(c.Records, nil); err != nil { // Checked first, so that errors number the records as the request did.
		return api.Committed{}, err
	}
	fresh := *c
	fresh.Records = nil
	var ids []dedupID
	seen := make(map[dedupID]bool, len(c.Records))
	var earlier dedupRow
	for _, d := range c.Records {
		id := newDedupID('e', fmt.Sprint(s.log.Named(d.Topic).Origin), d.Body.Untraced())
		if seen[id] {
			continue
		}
		seen[id] = true
		if prior, ok := s.recall(id); !ok {
			fresh.Records, ids = append(fresh.Records, d), append(ids, id)
		} else if earlier.First == 0 {
			earlier = prior
		} else {
			earlier.First, earlier.Last = min(earlier.First, prior.First), max(earlier.Last, prior.Last)
		}
	}
	if len(ids) == 0 {
		return earlier.replayed(), nil
	}
	done, err := s.commit(&fresh)
	if err != nil {
		return done, err
	}
	for i, id := range ids {
		at := done.First + api.Position(i) // A commit's positions are consecutive.
		s.remember(id, dedupRow{Time: s.Time, First: at, Last: at})
	}
	return done, nil
}
