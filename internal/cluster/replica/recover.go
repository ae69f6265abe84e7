package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/logstore"
	"github.com/logd/logd/internal/cluster/membership"
	"github.com/logd/logd/internal/cluster/transport"
	"github.com/logd/logd/internal/store"
)

// Recovery describes what Recover does to a node.
type Recovery struct {
	Name string
	// FormerCluster is the cluster that the node leaves, and Cluster the one that it
	// creates. Cluster is empty in a plan.
	FormerCluster, Cluster string
	// Dropped are the other members.
	Dropped []Member
	// LastTerm and LastIndex identify the node's last entry. Among several survivors, the
	// one with the highest, compared in that order, loses the least.
	LastTerm, LastIndex uint64
	// CommittedIndex is the last entry that the node knows to be committed.
	CommittedIndex uint64
	// Damage says why the node cannot start, if it cannot. Its log is then kept only up to
	// the first damaged entry.
	Damage string
}

// String says what may be lost, for an operator.
func (r Recovery) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Node %s keeps its log through entry %d of term %d, and becomes the only member of a new cluster.\n", r.Name, r.LastIndex, r.LastTerm)
	if r.Damage != "" {
		fmt.Fprintf(&b, "Its files are damaged (%s). Any writes after that entry are lost, even acknowledged ones.\n", r.Damage)
	}
	if len(r.Dropped) > 0 {
		var names []string
		for _, m := range r.Dropped {
			names = append(names, m.Name)
		}
		fmt.Fprintf(&b, "Writes that were acknowledged, but reached only %s, are lost. If one of those nodes survives with a later term, "+
			"or a later entry of the same term, recover that one instead. The others can join only with empty data directories.\n", strings.Join(names, ", "))
	}
	if r.LastIndex > r.CommittedIndex {
		fmt.Fprintf(&b, "Entries %d to %d take effect, though their writers may never have had an answer.\n", r.CommittedIndex+1, r.LastIndex)
	}
	return b.String()
}

// PlanRecovery returns what Recover would do to the stopped node in cfg.Dir.
func PlanRecovery(ctx context.Context, cfg Config) (Recovery, error) {
	return withRecoveryPlan(ctx, cfg, func(context.Context, *datadir.Dir, *store.DB, *Recovery) error { return nil })
}

// Recover makes the stopped node in cfg.Dir the only member of a new cluster, after its own
// has lost its majority for good. The new cluster ID keeps the former members out, should
// they return.
//
// It uses machine to apply the node's whole log to a copy of its store, closes machine, and
// calls edit as Restore does. The directory switches to the result in one step, or stays as
// it was.
func Recover(ctx context.Context, cfg Config, machine Machine, edit func(*store.DB) error) (Recovery, error) {
	a := applier{machine: machine}
	closeMachine := sync.OnceFunc(a.close)
	defer closeMachine()
	return withRecoveryPlan(ctx, cfg, func(ctx context.Context, dir *datadir.Dir, original *store.DB, plan *Recovery) (err error) {
		replay := func(db *store.DB) error {
			defer closeMachine()
			db.Retain()
			if err := a.load(db); err != nil {
				return err
			}
			return a.replay(dir.Log, plan)
		}
		plan.Cluster, err = dir.Recover(ctx, original, cmp.Or(cfg.Name, plan.Name), plan.Damage != "", replay, edit)
		return err
	})
}

// replay applies the entries that the plan keeps and the store lacks.
func (a *applier) replay(log *logstore.Store, plan *Recovery) error {
	var batch []*raft.Log
	for index := plan.CommittedIndex + 1; index <= plan.LastIndex; index++ {
		entry, err := log.Read(index)
		if err != nil {
			return err
		}
		if batch = append(batch, &entry); len(batch) < transport.MaxAppendEntries && index < plan.LastIndex {
			continue
		}
		if _, err := a.apply(plan.FormerCluster, batch); err != nil {
			return err
		}
		batch = nil
	}
	return nil
}

// withRecoveryPlan opens what is left of a stopped node, and calls do with its store and plan.
func withRecoveryPlan(ctx context.Context, cfg Config, do func(context.Context, *datadir.Dir, *store.DB, *Recovery) error) (plan Recovery, err error) {
	if cfg, err = cfg.forOffline(); err != nil {
		return plan, err
	}
	err = datadir.Offline(ctx, cfg.dirOptions(nil), func(ctx context.Context, dir *datadir.Dir) error {
		db, damage, err := dir.OpenOrSalvage()
		if err != nil {
			return err
		}
		defer db.Release()
		if plan, err = planRecovery(dir, db, damage); err != nil {
			return err
		}
		return do(ctx, dir, db, &plan)
	})
	return plan, err
}

func planRecovery(dir *datadir.Dir, db *store.DB, damage string) (Recovery, error) {
	applied, err := store.ReadApplied(db)
	if err != nil {
		return Recovery{}, err
	}
	id, configuration := dir.Identity(), applied.Configuration
	plan := Recovery{Name: id.Name, FormerCluster: id.Cluster, CommittedIndex: applied.Index, LastIndex: applied.Index, LastTerm: applied.Term, Damage: damage}
	for dir.Log != nil {
		entry, err := dir.Log.Read(plan.LastIndex + 1)
		if errors.Is(err, raft.ErrLogNotFound) {
			break
		}
		if err != nil {
			return Recovery{}, err
		}
		if plan.LastIndex, plan.LastTerm = entry.Index, entry.Term; entry.Type == raft.LogConfiguration {
			configuration = entry.Data
		}
	}
	if configuration == nil {
		return Recovery{}, fmt.Errorf("node %s holds no data of any cluster; recover another node", id.Name)
	}
	plan.Dropped = membership.Decode(configuration).Without(id.Node)
	return plan, nil
}
