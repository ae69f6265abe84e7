package fsm

import (
	"fmt"
	"slices"

	"github.com/logd/logd/api"
	"github.com/logd/logd/fsm/command"
	"github.com/logd/logd/internal/store"
)

// upgrade moves the cluster to a format. Earlier entries keep the rules that they were
// written under. A program that lacks the format stops here, and cannot load the state
// afterwards, so it never applies a later entry by its own rules.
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

// migrateToFormat2 converts a state that format 1 wrote.
func (s *state) migrateToFormat2() {
	s.markFormat1Skips()
	if s.log.Head == 0 {
		s.StartClock()
	}
	s.log.StartTypeIndex()
	for _, t := range s.log.All() {
		s.log.TrimFirstChunk(t.ID)
	}
	for _, c := range slices.Collect(s.consumers.All()) {
		if c.IsQueue() {
			s.put(c.Clone()) // This moves the jobs that wait for a retry from memory to rows.
		}
	}
}

// raiseFeatures is format 1's version of upgrade. That release had no later format to move
// to, so its entries change nothing.
func (s *state) raiseFeatures(*int) (*command.None, *api.Error) { return none, nil }

// maxFormat1Skips bounds the work of the upgrade.
const maxFormat1Skips = 10_000

// markFormat1Skips marks the records that were skipped under format 1, so that a rebuild
// emits for them.
func (s *state) markFormat1Skips() {
	left := maxFormat1Skips
	for c := range s.consumers.All() {
		left -= c.MarkFormat1Skips(s.env, left)
	}
	s.env.Writes.WriteTo(s.batch)
}
