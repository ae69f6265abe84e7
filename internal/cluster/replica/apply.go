package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/cluster/datadir"
	"github.com/logd/logd/internal/cluster/entrycodec"
	"github.com/logd/logd/internal/store"
)

// applier applies committed entries to a Machine, each exactly once, and tracks the
// applied index.
type applier struct {
	// writing is held while the machine or its store is changed, and guards broken.
	writing sync.Mutex
	broken  bool

	machine Machine
	decoder entrycodec.Decoder
	// lastProgress is set during an apply, and nil otherwise.
	lastProgress atomic.Pointer[progress]

	mu       sync.Mutex
	db       *store.DB
	applied  store.Applied
	advanced chan struct{} // Closed when applied changes; nil while nobody waits.
}

// load gives db to the machine, and takes over the caller's reference to it.
func (a *applier) load(db *store.DB) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	applied, err := store.ReadApplied(db)
	if err == nil {
		err = a.machine.Load(db)
	}
	if err != nil {
		db.Release()
		return datadir.Damaged(db.Dir(), err)
	}
	a.swap(db)
	a.advance(applied)
	return nil
}

// close closes the machine, and releases the store.
func (a *applier) close() {
	a.writing.Lock()
	defer a.writing.Unlock()
	a.machine.Close()
	a.swap(nil)
}

// runBetweenBatches runs write while no batch is being applied, unless db has been
// replaced. It then applies an empty batch, so that the machine drops its view of the
// state before write.
func (a *applier) runBetweenBatches(db *store.DB, write func() error) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	if a.db != db || a.broken {
		return errors.New("the store was closed or replaced")
	}
	if err := write(); err != nil {
		return err
	}
	_, err := a.machine.Apply(nil, a.position())
	return err
}

// swap makes db, which may be nil, the current store, and releases the previous one.
func (a *applier) swap(db *store.DB) {
	a.mu.Lock()
	previous := a.db
	a.db = db
	a.mu.Unlock()
	if previous != nil {
		previous.Release()
	}
}

// withStore runs use on the current store.
func (a *applier) withStore(use func(*store.DB) error) error {
	a.mu.Lock()
	db := a.db
	if db == nil {
		a.mu.Unlock()
		return errClosed
	}
	db.Retain()
	a.mu.Unlock()
	defer db.Release()
	return use(db)
}

func (a *applier) position() store.Applied {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.applied
}

func (a *applier) advance(applied store.Applied) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.applied = applied
	if a.advanced != nil {
		close(a.advanced)
		a.advanced = nil
	}
}

// whenAdvanced returns nil if index is applied. Otherwise it returns a channel that is
// closed when the applied index next changes.
func (a *applier) whenAdvanced(index uint64) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.applied.Index >= index {
		return nil
	}
	if a.advanced == nil {
		a.advanced = make(chan struct{})
	}
	return a.advanced
}

// progress is a value of Machine.Steps, and when it was first seen.
type progress struct {
	count uint64
	seen  time.Time
}

// stalledFor returns how long the current apply has made no visible progress.
func (a *applier) stalledFor() time.Duration {
	last := a.lastProgress.Load()
	if last == nil {
		return 0
	}
	if count := a.machine.Steps(); count != last.count {
		a.lastProgress.CompareAndSwap(last, &progress{count, time.Now()})
		return 0
	}
	return time.Since(last.seen)
}

// apply applies logs, and returns the results of each one's commands. It skips the entries
// that the store already holds, because after a restart Raft delivers everything since the
// snapshot.
func (a *applier) apply(cluster string, logs []*raft.Log) ([][][]byte, error) {
	a.lastProgress.Store(&progress{a.machine.Steps(), time.Now()})
	defer a.lastProgress.Store(nil)
	a.writing.Lock()
	defer a.writing.Unlock()

	results := make([][][]byte, len(logs))
	applied := a.position()
	var entries []store.Entry
	expansion := 0   // What the commands of entries gain when they are decompressed.
	var places []int // The index in logs of each of entries.
	for i, log := range logs {
		if log.Index <= applied.Index {
			continue
		}
		applied.Index, applied.Term, applied.Cluster = log.Index, log.Term, cluster
		switch log.Type {
		case raft.LogConfiguration:
			if err := a.recordRemoved(cluster, applied.Configuration, log.Data); err != nil {
				return nil, fmt.Errorf("apply entry %d: %w", log.Index, err)
			}
			applied.Configuration, applied.ConfigurationIndex = log.Data, log.Index
		case raft.LogCommand:
			entry, err := a.decoder.Decode(log.Data)
			if err != nil {
				return nil, fmt.Errorf("decode entry %d: %w", log.Index, err)
			}
			if entry.Index, entry.Term = log.Index, log.Term; len(entry.Commands) > 0 {
				entries, places = append(entries, entry), append(places, i)
			}
			for _, command := range entry.Commands {
				expansion += a.machine.Expansion(command)
			}
		}
		if i < len(logs)-1 && a.decoder.Size()+expansion < applyBatchBytes && !a.machine.EndsBatch(entries) {
			continue
		}
		batch, err := a.machine.Apply(entries, applied)
		if err != nil {
			a.broken = true
			return nil, fmt.Errorf("apply the entries up to %d: %w", log.Index, err)
		}
		for j, entry := range entries {
			if len(batch) != len(entries) || len(batch[j]) != len(entry.Commands) {
				return nil, fmt.Errorf("apply the entries up to %d: the results do not match the commands", log.Index)
			}
			results[places[j]] = batch[j]
		}
		entries, places, expansion = nil, places[:0], 0
		a.decoder.Reset()
		a.advance(applied)
	}
	return results, nil
}

// raftFSM adapts the Replica to raft.FSM. Its other methods are in snapshots.go and
// install.go.
type raftFSM struct{ *Replica }

func (f raftFSM) Apply(log *raft.Log) any { return f.ApplyBatch([]*raft.Log{log})[0] }

// ApplyBatch returns the results of each log, or nils once the node has stopped. It cannot
// return an error, which Raft would treat as an ordinary result.
func (f raftFSM) ApplyBatch(logs []*raft.Log) []any {
	responses := make([]any, len(logs))
	if f.ctx.Err() != nil {
		return responses
	}
	if last := logs[len(logs)-1]; f.Leading() {
		f.transport.Committed(last.Index, last.Term)
	}
	results, err := f.applier.apply(f.dir.Identity().Cluster, logs)
	if err != nil {
		f.Fail(err)
		return responses
	}
	for i := range results {
		responses[i] = results[i]
		f.countWritten(len(logs[i].Data))
	}
	return responses
}

// WaitApplied returns once this node has applied the entry with this index. It
// returns the context's error, or api.ErrUnavailable if the node has stopped.
func (r *Replica) WaitApplied(ctx context.Context, index uint64) error {
	for r.ctx.Err() == nil {
		advanced := r.applier.whenAdvanced(index)
		if advanced == nil {
			return nil
		}
		select {
		case <-advanced:
		case <-r.ctx.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return r.errStopped()
}
