package outbox

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

var seed = flag.Uint64("seed", 1, "the seed of the test with crashes")

func TestAFrozenRelayNeitherBlocksOthersNorDoublesOrLosesARow(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		f.flush()
		var want []string
		var frozen []func() error
		for i := range 4 {
			f.add(topic, event("a", i))
			frozen = append(frozen, f.freeze([]*wire.Op{wire.Latest.Op, wire.Commit.Op}[i/2], i%2 == 1))
			f.relayed(event("b", i))
			want = append(want, fmt.Sprint("a", i), fmt.Sprint("b", i))
		}
		f.add(topic, event("c", 1)) // In SQLite it has the id of the rows that they read.
		for _, wake := range frozen {
			f.ok(wake())
		}
		f.flush()
		f.want(topic, append(want, "c1")...)
	})
}

// Each transaction counts a key up, which gives the order of the key's records. It adds its
// row before it waits for the counter's lock, so the rows are inserted in another order.
func TestEachRecordIsAppendedOnceAndInOrderThroughCrashes(t *testing.T) {
	const writers, transactions, relays, keys = 4, 40, 3, 3
	forEachDatabase(t, func(t *testing.T, f *fixture) {
		t.Log("-seed", *seed)
		f.run(`CREATE TABLE counters (key TEXT PRIMARY KEY, n INTEGER NOT NULL)`, `CREATE TABLE commits (id INTEGER PRIMARY KEY, n INTEGER NOT NULL)`)
		ctx, stop := context.WithCancel(f.ctx)
		var relaying, writing sync.WaitGroup
		defer relaying.Wait()
		defer stop()
		for i := range uint64(relays) {
			relaying.Go(func() {
				for random := rand.New(rand.NewPCG(*seed, i)); ctx.Err() == nil; {
					f.relayUntilCrash(ctx, 1+random.IntN(10))
				}
			})
		}
		errRolledBack := errors.New("rolled back")
		for w := range writers {
			writing.Go(func() {
				random := rand.New(rand.NewPCG(*seed, uint64(relays+w)))
				for i := range transactions {
					id, key, commits := w*transactions+i, strconv.Itoa(random.IntN(keys)), random.IntN(5) > 0
					err := f.transact(func(tx *sql.Tx) error {
						if err := f.Add(ctx, tx, topic, event(key, id)); err != nil || !commits {
							return errors.Join(err, errRolledBack)
						}
						if _, err := tx.Exec(`INSERT INTO counters VALUES ($1, 1) ON CONFLICT (key) DO UPDATE SET n = counters.n + 1`, key); err != nil {
							return err
						}
						_, err := tx.Exec(`INSERT INTO commits SELECT $1, n FROM counters WHERE key = $2`, id, key)
						return err
					})
					if err != nil && commits {
						t.Error(err)
					}
				}
			})
		}
		writing.Wait()
		testkit.Eventually(t, "the outbox is empty", func() bool { return f.status().Rows == 0 })
		stop()
		relaying.Wait()

		records, counts := f.records(topic), map[string]int{}
		for _, r := range records {
			var n int
			f.ok(f.db.QueryRow(`SELECT n FROM commits WHERE id = $1`, testkit.Must(strconv.Atoi(string(r.Value)))).Scan(&n))
			if counts[r.Key]++; n != counts[r.Key] {
				t.Fatalf("record %d of key %s is from its transaction %d", counts[r.Key], r.Key, n)
			}
		}
		var committed int
		if f.ok(f.db.QueryRow(`SELECT count(*) FROM commits`).Scan(&committed)); committed != len(records) || committed == 0 {
			t.Fatalf("%d transactions committed, and there are %d records", committed, len(records))
		}
	})
}

// relayUntilCrash runs a relay for a number of moments. One passes just before each call
// to logd, and one just after.
func (f *fixture) relayUntilCrash(ctx context.Context, moments int) {
	ctx, crash := context.WithCancel(ctx)
	defer crash()
	var mu sync.Mutex
	pass := func() {
		mu.Lock()
		defer mu.Unlock()
		if moments--; moments == 0 {
			crash()
		}
	}
	f.Relay(ctx, f.intercepted(func(_ wire.Request, call func() (any, error)) (any, error) {
		if pass(); ctx.Err() != nil {
			return nil, ctx.Err()
		}
		defer pass()
		return call()
	}))
}
