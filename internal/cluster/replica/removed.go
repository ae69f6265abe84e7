package replica

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/logd/logd/internal/cluster/membership"
	"github.com/logd/logd/internal/store"
)

// The store records the names of removed members, so that a repeated removal can be told
// from a mistyped name. Like store.Applied, these rows are not part of the logical state.

func removedMemberKey(cluster, name string) []byte {
	return append(store.Replication.Key(), "former/"+cluster+"/"+name...)
}

// recordRemoved records the members that a configuration change removes. It is idempotent,
// so a replay may repeat it.
func (a *applier) recordRemoved(cluster string, before, after []byte) error {
	staying := membership.Decode(after)
	return a.withStore(func(db *store.DB) (err error) {
		for _, m := range membership.Decode(before) {
			if !staying.Has(m.ID) {
				err = errors.Join(err, db.Set(removedMemberKey(cluster, m.Name), nil, pebble.NoSync))
			}
		}
		return err
	})
}

// wasRemoved reports whether a member of this name is known to have left the cluster.
func (r *Replica) wasRemoved(name string) bool {
	return r.applier.withStore(func(db *store.DB) error {
		_, closer, err := db.Get(removedMemberKey(r.self().Cluster, name))
		if err != nil {
			return err
		}
		return closer.Close()
	}) == nil
}
