package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/transport"
	"github.com/logd/logd/internal/store"
)

// Recovery describes what Recover does to a node.
type Recovery struct {
	Name string
	// FormerCluster is the cluster that the node leaves, and Cluster the one that
	// it founds. Cluster is empty in a plan.
	FormerCluster, Cluster string
	// Dropped are the other members.
	Dropped []Member
	// LastTerm and LastIndex name the node's last entry. Of several survivors, the
	// one with the highest, in that order, loses least.
	LastTerm, LastIndex uint64
	// CommittedIndex is the last entry that the node knows to be committed.
	CommittedIndex uint64
	// Damage says why the node cannot start, if it cannot. Its log is then kept only
	// as far as it is whole.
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
func PlanRecovery(ctx context.Context, cfg Config) (plan Recovery, err error) {
	err = withSurvivor(ctx, cfg, func(_ context.Context, _ *storage, _ *store.DB, p Recovery) error {
		plan = p
		return nil
	})
	return plan, err
}

// Recover makes the stopped node in cfg.Dir the only member of a new cluster,
// after its own has lost its majority for good. The new ID shuts the former
// members out, should they return.
//
// It applies the node's whole log to a copy of its store with machine, which it
// closes, and then calls edit as Restore does. The directory
// switches to the result in one step, or stays as it was.
func Recover(ctx context.Context, cfg Config, machine Machine, edit func(*store.DB) error) (done Recovery, err error) {
	a := applier{machine: machine}
	closeMachine := sync.OnceFunc(a.close)
	defer closeMachine()
	err = withSurvivor(ctx, cfg, func(ctx context.Context, s *storage, original *store.DB, plan Recovery) error {
		number := uint64(2)
		for exists(s.storePath(number)) {
			number++
		}
		if err := original.Checkpoint(s.storePath(number)); err != nil {
			return fmt.Errorf("copy store %s: %w", original.Dir(), err)
		}
		db, err := s.openStore(number, true)
		if err != nil {
			return err
		}
		defer closeMachine() // The directory stays locked until it has released the store.
		if err := a.load(db); err != nil {
			return err
		}
		var batch []*raft.Log
		for index := plan.CommittedIndex + 1; index <= plan.LastIndex; index++ {
			log, err := s.logs.Read(index)
			if err != nil {
				return err
			}
			if batch = append(batch, &log); len(batch) < transport.MaxAppendEntries && index < plan.LastIndex {
				continue
			}
			if _, err := a.apply(plan.FormerCluster, batch); err != nil {
				return err
			}
			batch = nil
		}
		id := s.newIdentity(cmp.Or(cfg.Name, plan.Name), s.identity().Log+1)
		done = plan
		formerLog := s.logPath(s.identity().Log)
		if err := os.RemoveAll(s.logPath(id.Log)); err != nil {
			return err
		}
		if done.Cluster, err = s.refound(ctx, db, number, id, edit); err == nil && plan.Damage != "" {
			_ = os.Rename(formerLog, formerLog+".damaged") // It may be missing.
		}
		return err // Open sweeps away the old files, or the new ones.
	})
	return done, err
}

func withSurvivor(ctx context.Context, cfg Config, do func(context.Context, *storage, *store.DB, Recovery) error) error {
	if _, err := os.Stat(filepath.Join(cfg.Dir, identityFile)); err != nil {
		return fmt.Errorf("%s is not the data directory of a node: %w", cfg.Dir, err)
	}
	return offline(ctx, cfg, func(ctx context.Context, s *storage) error {
		if err := s.checkNotRestoring(); err != nil {
			return err
		}
		damage := ""
		db, err := s.open()
		if cause, ok := errors.AsType[damageError](err); ok && !cause.harmless() {
			if db = s.salvageStore(); db != nil {
				damage, err = cause.fact(), nil
			}
		}
		if err != nil {
			return err
		}
		defer db.Release()
		applied, err := store.ReadApplied(db)
		if err != nil {
			return err
		}
		if damage != "" {
			s.salvageLog(applied)
		}
		id := s.identity()
		plan := Recovery{Name: id.Name, FormerCluster: id.Cluster, CommittedIndex: applied.Index, LastIndex: applied.Index, LastTerm: applied.Term, Damage: damage}
		configuration := applied.Configuration
		for s.logs != nil {
			log, err := s.logs.Read(plan.LastIndex + 1)
			if errors.Is(err, raft.ErrLogNotFound) {
				break
			}
			if err != nil {
				return err
			}
			if plan.LastIndex, plan.LastTerm = log.Index, log.Term; log.Type == raft.LogConfiguration {
				configuration = log.Data
			}
		}
		if configuration == nil {
			return fmt.Errorf("node %s holds no data of any cluster; recover another node", id.Name)
		}
		for _, m := range membersOf(raft.DecodeConfiguration(configuration)) {
			if m.ID != id.Node {
				plan.Dropped = append(plan.Dropped, m)
			}
		}
		return do(ctx, s, db, plan)
	}, nil)
}
