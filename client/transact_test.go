package client_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

func (e *env) table(base string) *client.Table[int] {
	return client.NewTable[int](e.c, testkit.Must(e.c.DeclareTopic(e.ctx, e.name(base), api.TopicSettings{Kind: api.ReadModel})).Name)
}

// contend runs a transaction on each of 32 goroutines, and counts those that
// returned errBoom.
func (e *env) contend(fn func(i int, tx *client.Tx) error) int {
	var declined atomic.Int64
	var done sync.WaitGroup
	for i := range 32 {
		done.Go(func() {
			if _, err := e.c.Transact(e.ctx, func(tx *client.Tx) error { return fn(i, tx) }); errors.Is(err, errBoom) {
				declined.Add(1)
			} else if err != nil {
				e.Error(err)
			}
		})
	}
	done.Wait()
	return int(declined.Load())
}

func TestContendingTransfersNeitherMakeNorOverdrawMoney(t *testing.T) {
	both(t, func(e *env) {
		accounts := e.table("accounts")
		testkit.Must(e.c.Transact(e.ctx, func(tx *client.Tx) error { return accounts.In(tx).Put("a", 100) }))
		declined := e.contend(func(_ int, tx *client.Tx) error {
			from, _, err1 := accounts.In(tx).Get(e.ctx, "a")
			to, _, err2 := accounts.In(tx).Get(e.ctx, "b")
			switch err := errors.Join(err1, err2); {
			case err != nil:
				return err
			case from+to != 100:
				return fmt.Errorf("saw %d and %d", from, to)
			case from < 4:
				return errBoom
			}
			return errors.Join(accounts.In(tx).Put("a", from-4), accounts.In(tx).Put("b", to+4))
		})
		e.equal(declined, 7)
		e.equal(rows(e, accounts), map[string]int{"a": 0, "b": 100})
	})
}

func TestContendingEnrolmentsNeverOverfillACourse(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("enrolments", 8)
		declined := e.contend(func(i int, tx *client.Tx) error {
			course := fmt.Sprint("course:", i%2)
			seats, err := collect(tx.Read(e.ctx, client.Query{Topic: topic, Tags: []string{course}, Types: []string{"added"}}))
			if err == nil && len(seats) >= 10 {
				return errBoom
			}
			return errors.Join(err, tx.Append(topic, client.NewEvent(fmt.Sprint("student-", i), Added{}, course)))
		})
		e.equal(declined, 12)
		e.equal(len(testkit.Must(collect(e.c.Read(e.ctx, client.Query{Topic: topic, Tags: []string{"course:1"}})))), 10)
	})
}

func TestATransactionReadsAtOneHeadAndConflictsOnlyWithWhatItRead(t *testing.T) {
	both(t, func(e *env) {
		a, b := e.topic("a", 1), e.topic("b", 1)
		e.fill(b, 1, 1)
		var saw []int
		testkit.Must(e.c.Transact(e.ctx, func(tx *client.Tx) error {
			e.is(errOf(tx.Latest(e.ctx, a, "mine")), api.ErrKeyNotFound)
			e.append(a, api.Draft{Key: "another"})
			if len(saw) == 0 {
				e.fill(b, 1, 1)
			}
			for _, reverse := range []bool{false, true} {
				saw = append(saw, len(testkit.Must(collect(tx.Read(e.ctx, client.Query{Topic: b, AllKeys: true, Reverse: reverse})))))
			}
			return tx.Append(a, api.Draft{Key: "mine"})
		}))
		e.equal(saw, []int{1, 1, 2, 2})
	})
}

func TestATransactionSeesItsOwnWritesAndNobodyElseDoes(t *testing.T) {
	both(t, func(e *env) {
		topic, table := e.topic("t", 1), e.table("rows")
		stored := e.fill(topic, 1, 1)
		testkit.Must(e.c.Transact(e.ctx, func(tx *client.Tx) error {
			return errors.Join(table.In(tx).Put("b", 1), table.In(tx).Put("d", 1), table.In(tx).Put("e", 1))
		}))
		var leaked *client.Tx
		_, err := e.c.Transact(e.ctx, func(tx *client.Tx) error {
			leaked = tx
			value := []byte("mine")
			e.ok(tx.Append(topic, api.Draft{Key: "k0", Value: value}, api.Draft{Key: "other"}))
			clear(value)
			query := client.Query{Topic: topic, Key: "k0"}
			e.equal(positions(testkit.Must(collect(tx.Read(e.ctx, query)))), []api.Position{stored, 0})
			query.Reverse = true
			e.equal(positions(testkit.Must(collect(tx.Read(e.ctx, query)))), []api.Position{0, stored})
			e.equal(string(testkit.Must(tx.Latest(e.ctx, topic, "k0")).Value), "mine")

			in := table.In(tx)
			e.ok(errors.Join(in.Put("a", 2), in.Delete("b"), in.Put("c", 9), in.Put("c", 2), in.Put("d", 2), in.Put("f", 2)))
			e.equal(testkit.Must(collect(in.List(e.ctx, ""))), []client.Row[int]{{"a", 2}, {"c", 2}, {"d", 2}, {"e", 1}, {"f", 2}})
			return api.ErrConflict // Its own error ends it, whatever that is.
		})
		e.is(err, api.ErrConflict)
		e.equal(testkit.Must(e.c.Topic(e.ctx, topic)).Records, int64(1))
		e.equal(rows(e, table), map[string]int{"b": 1, "d": 1, "e": 1})
		e.is(leaked.Append(topic, api.Draft{}), api.ErrInvalid)
	})
}

func TestARememberedKeyReturnsTheFirstResultWithoutRunning(t *testing.T) {
	both(t, func(e *env) {
		topic := e.topic("t", 1)
		results := make([]api.Committed, 8)
		var done sync.WaitGroup
		for i := range results {
			done.Go(func() {
				results[i] = testkit.Must(e.c.TransactOnce(e.ctx, e.name("key"), func(tx *client.Tx) error {
					if _, err := tx.Latest(e.ctx, topic, "k"); err == nil && i%2 == 0 {
						return errBoom
					}
					return tx.Append(topic, client.NewEvent("k", Added{i}))
				}))
			})
		}
		done.Wait()
		stored := testkit.Must(collect(e.c.Read(e.ctx, client.Query{Topic: topic})))
		e.equal(len(stored), 1)
		for _, result := range results {
			e.equal(result.Last, stored[0].Position)
		}
		again := testkit.Must(e.c.TransactOnce(e.ctx, e.name("key"), func(*client.Tx) error { panic("ran") }))
		e.equal(again, api.Committed{First: stored[0].Position, Last: stored[0].Position, Replayed: true})
	})
}

func TestATransactionRunsAgainIfCompactionOvertakesIt(t *testing.T) {
	both(t, func(e *env) {
		table := e.table("rows")
		put := func(n int) {
			testkit.Must(e.c.Transact(e.ctx, func(tx *client.Tx) error { return table.In(tx).Put("b", n) }))
		}
		put(1)
		runs, saw := 0, 0
		testkit.Must(e.c.Transact(e.ctx, func(tx *client.Tx) error {
			if _, _, err := table.In(tx).Get(e.ctx, "a"); err != nil {
				return err
			}
			if runs++; runs == 1 {
				put(2)
				testkit.Must(e.c.CompactTopic(e.ctx, table.Name()))
			}
			saw, _, _ = table.In(tx).Get(e.ctx, "b") // Even if it overlooks the error.
			return nil
		}))
		e.equal([]int{runs, saw}, []int{2, 2})
	})
}

func TestATransactionInAHandlerJoinsThePagesCommit(t *testing.T) {
	both(t, func(e *env) {
		in, out := e.topic("in", 1), e.topic("out", 1)
		e.fill(in, 10, 1)
		var commits atomic.Int64
		c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
			commits.Add(int64(commitsIn(req)))
			return send()
		})
		route := client.Route(c, e.name("r"), reading(in), onAdded(func(ctx context.Context, ev added) error {
			_, err := c.Transact(ctx, func(tx *client.Tx) error {
				if err := tx.Append(out, client.NewEvent("k", ev.Data)); err != nil || ev.Data.N%2 == 0 {
					return err
				}
				return errBoom
			})
			if errors.Is(err, errBoom) {
				return nil
			}
			return err
		}))
		e.run(route)
		e.caughtUp(route)
		e.equal([]int64{testkit.Must(c.Topic(e.ctx, out)).Records, commits.Load()}, []int64{5, 1})
	})
}

func TestATransactionWaitsForANodeThatIsBehindItsHead(t *testing.T) {
	t.Parallel()
	e := newEnv(t, embedded())
	topic := e.topic("t", 1)
	e.fill(topic, 2, 2)
	c := e.through(func(_ context.Context, req wire.Request, send func() (any, error)) (any, error) {
		if lookup, ok := req.In.(*wire.LookupRequest); ok && lookup.Consistency == api.Connected {
			return nil, api.ErrWaitTimeout.Errorf("behind")
		}
		return send()
	})
	e.ok(errOf(c.Transact(e.ctx, func(tx *client.Tx) error {
		return errors.Join(errOf(tx.Latest(e.ctx, topic, "k0")), errOf(tx.Latest(e.ctx, topic, "k1")))
	})))
}
