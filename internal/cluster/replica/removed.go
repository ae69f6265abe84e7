package replica

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/store"
)

// The store remembers the names of members that have left, so that a repeated removal
// can be told from a mistyped one. Like store.Applied, that is no part of the logical state.

func formerKey(cluster, name string) []byte {
	return append(store.Replication.Key(), "former/"+cluster+"/"+name...)
}

// noteFormer records who leaves with a change of membership. A replay does it again.
func (a *applier) noteFormer(cluster string, before, after []byte) error {
	if len(before) == 0 {
		return nil
	}
	staying := membersOf(raft.DecodeConfiguration(after))
	return a.withStore(func(db *store.DB) (err error) {
		for _, m := range membersOf(raft.DecodeConfiguration(before)) {
			if _, stays := findMember(staying, byID(m.ID)); !stays {
				err = errors.Join(err, db.Set(formerKey(cluster, m.Name), nil, pebble.NoSync))
			}
		}
		return err
	})
}

// hasLeft reports whether a member of this name is known to have left the cluster.
func (r *Replica) hasLeft(name string) bool {
	return r.applier.withStore(func(db *store.DB) error {
		_, closer, err := db.Get(formerKey(r.self().Cluster, name))
		if err != nil {
			return err
		}
		return closer.Close()
	}) == nil
}
