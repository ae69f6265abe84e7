package replica

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/logd/logd/internal/store"
	"github.com/logd/logd/internal/testkit"
)

// ledger is a Machine that stores each command under the next number, which it
// returns. The command "clear" deletes those before it.
type ledger struct {
	// before runs ahead of each Apply, if it is set.
	before atomic.Pointer[func([]store.Entry) error]

	mu      sync.Mutex
	db      *store.DB
	count   uint64
	loads   int
	applied int // Commands applied began the node started.
	entries []store.Entry
}

var countKey = store.Globals.Key(1)

func (l *ledger) Load(db *store.DB) error {
	count := uint64(0)
	value, closer, err := db.Get(countKey)
	if err == nil {
		count = binary.BigEndian.Uint64(value)
		err = closer.Close()
	}
	if err != nil && !errors.Is(err, pebble.ErrNotFound) {
		return err
	}
	db.Retain()
	l.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.db, l.count = db, count
	l.loads++
	return nil
}

func (l *ledger) EndsBatch([]store.Entry) bool { return false }

func (l *ledger) Expansion([]byte) int { return 0 }

func (l *ledger) Steps() uint64 { return 0 }

func (l *ledger) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.db != nil {
		l.db.Release()
		l.db = nil
	}
}

func (l *ledger) Apply(entries []store.Entry, applied store.Applied) ([][][]byte, error) {
	if before := l.before.Load(); before != nil {
		if err := (*before)(entries); err != nil {
			return nil, err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.db.NewBatch()
	defer b.Close()
	results := make([][][]byte, len(entries))
	for i, e := range entries {
		for _, command := range e.Commands {
			if string(command) == "clear" {
				_ = b.DeleteRange(store.Chunks.Key(0), store.Chunks.Key(l.count+1), nil)
			}
			l.count++
			l.applied++
			_ = b.Set(store.Chunks.Key(l.count), command, nil)
			results[i] = append(results[i], binary.BigEndian.AppendUint64(nil, l.count))
		}
		e.Commands = nil
		l.entries = append(l.entries, e)
	}
	_ = b.Set(countKey, binary.BigEndian.AppendUint64(nil, l.count), nil)
	return results, errors.Join(applied.Put(b), b.Commit(pebble.NoSync))
}

// inspect reads the ledger's fields under its lock.
func inspect[T any](l *ledger, read func(*ledger) T) T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return read(l)
}

func (l *ledger) size() uint64 { return inspect(l, func(l *ledger) uint64 { return l.count }) }

// contents returns the hash of each stored command, by number.
func (l *ledger) contents(t testing.TB) map[uint64][32]byte {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	iter, err := l.db.NewIter(&pebble.IterOptions{LowerBound: store.Chunks.Key(), UpperBound: (store.Chunks + 1).Key()})
	testkit.Check(t, err)
	sums := map[uint64][32]byte{}
	for iter.First(); iter.Valid(); iter.Next() {
		sums[store.LastNumber(iter.Key())] = sha256.Sum256(iter.Value())
	}
	testkit.Check(t, iter.Close())
	return sums
}
