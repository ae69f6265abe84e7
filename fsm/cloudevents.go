package fsm

import (
	"fmt"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/encoded"
)

// commitEvents is commit for CloudEvents. It leaves out each that its topic has stored
// lately, or that came earlier in the commit. An event is known by its whole record,
// which holds its source and its id.
//
// If it leaves out all, the result spans the positions that they were given before.
func (s *state) commitEvents(c *encoded.ParsedCommit) (api.Committed, *api.Error) {
	if _, err := s.spans(c.Records, nil); err != nil { // It names a record by its place in the request.
		return api.Committed{}, err
	}
	fresh := *c
	fresh.Records = nil
	var ids []recentID
	seen := make(map[recentID]bool, len(c.Records))
	var earlier receipt
	for _, d := range c.Records {
		id := recentIDOf('e', fmt.Sprint(s.log.Named(d.Topic).Origin), d.Body)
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
		s.remember(id, receipt{Time: s.Time, First: at, Last: at})
	}
	return done, nil
}
