package fsm

import (
	"cmp"
	"slices"
	"time"

	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/store"
)

// forkSerials is added to the serial number at a restore. It is more than a cluster hands
// out after a backup, so the new epochs, revisions and generations are above all that were
// lost.
const forkSerials = 1 << 40

// Fork starts a new history on a store that was restored from a backup. No node may be
// using the store. It pauses every consumer but Kafka groups, and invalidates leases and receipts.
// New positions are derived from now, so that they repeat none that was lost.
func Fork(db *store.DB, history string, now time.Time) error {
	var m Machine
	if err := m.Load(db); err != nil {
		return err
	}
	defer m.Close()
	applied, err := store.ReadApplied(db)
	if err != nil {
		return err
	}
	var refusal error
	err = m.change(applied, func(s *state) bool {
		through := s.log.Head
		if refusal = s.log.SkipLostPositions(now); refusal != nil {
			return false
		}
		_, _ = s.upgrade(new(Features)) // A new cluster has no older member.
		if s.History != "" {
			s.Lineage = append(slices.Clip(s.Lineage), reads.Ancestor{History: s.History, Through: through})
		}
		s.History, s.Serial = history, s.Serial+forkSerials
		s.suspendTokens()
		s.forgetArchive()
		s.batch.DeletePrefix(store.RequestReceipts.Key())
		for _, c := range slices.Collect(s.consumers.AllVersions()) {
			if c = c.Clone(); c.IsKafka() {
				c.RestoreKafkaGroup(now)
			} else {
				c.DropLeases()
				c.PauseForRestore(s.env)
			}
			s.put(c)
		}
		return true
	})
	return cmp.Or(err, refusal)
}
