package fsm

import (
	"fmt"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
)

// upgrade takes the cluster to a format. Entries before it keep the rules that they
// were written under. A program that lacks the format stops here, and cannot load
// the state afterwards, so it never applies a later entry by its own rules.
func (s *state) upgrade(format *int) (*command.None, *api.Error) {
	if *format > Features {
		store.Must(fmt.Errorf("the cluster has taken up format %d, and this program supports only %d; run a newer logd on this node", *format, Features))
	}
	if *format >= 2 && !s.Uses(2) {
		s.Format = 2
		s.migrateToFormat2()
	}
	return none, nil
}

// migrateToFormat2 brings a state that format 1 wrote under the rules of format 2.
func (s *state) migrateToFormat2() {
	s.oweEarlierSkips()
	if s.log.Head == 0 {
		s.StartClock()
	}
	for _, t := range s.log.All() {
		s.log.TrimFirstChunk(t.ID)
	}
	for _, c := range slices.Collect(s.consumers.All()) {
		if c.IsQueue() {
			s.put(c.Clone()) // That moves the jobs that wait for a retry out of memory.
		}
	}
}

// raiseFeatures is format 1's forerunner of upgrade. That release supported no later
// version to raise the cluster to, so its entries change nothing.
func (s *state) raiseFeatures(*int) (*command.None, *api.Error) { return none, nil }

// maxEarlierSkips bounds the work of the upgrade.
const maxEarlierSkips = 10_000

// oweEarlierSkips has a rebuild emit for the records that format 1 skipped.
func (s *state) oweEarlierSkips() {
	left := maxEarlierSkips
	for c := range s.consumers.All() {
		left -= c.MarkFormat1Skips(s.env, left)
	}
	s.env.Writes.WriteTo(s.batch)
}
