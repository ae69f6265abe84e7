package sqlsink

import (
	"context"
	"database/sql"
	"sync"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/testkit"
)

// These tests call the store directly, as a delayed instance would. A real cluster
// cannot be made to produce these orders of events.

var consumer = api.ConsumerKey{Type: api.Projection, Name: name}

func (d *database) store(cfg Config) *store {
	return runner.SinkBox[*sql.Tx](d.sink(cfg)).Unbox().(*store)
}

// claimOf returns a claim to which the cluster answers that the row stands.
func claimOf(generation uint64, epoch api.Epoch) runner.Claim {
	return runner.Claim{
		Consumer: consumer, History: "h", Generation: generation, Lease: api.Lease{Topic: topic, Epoch: epoch},
		Align: func(_ context.Context, row runner.Row) (runner.Row, error) {
			return runner.Row{History: "h", Position: row.Position}, nil
		},
	}
}

// applyPage commits the positions after from, through to, under a claim's lease.
func applyPage(ctx context.Context, s *store, c runner.Claim, from, to api.Position, during func()) error {
	c.Lease.From, c.Lease.To = from, to
	p := &runner.Page{Consumer: c.Consumer, History: c.History, Generation: c.Generation, Leases: []api.Lease{c.Lease}}
	return s.Apply(ctx, p, func(*sql.Tx) ([]api.Lease, error) {
		if during != nil {
			during()
		}
		return p.Leases, nil
	})
}

func TestInstancesThatStartTogetherAllGetTheirTables(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		for range 10 { // Once the connections are open, they really do start together.
			var claims sync.WaitGroup
			for partition := range 8 {
				claims.Go(func() {
					c := claimOf(1, 1)
					c.Lease.Partition = partition / 2
					if err := db.store(Config{}).Claim(t.Context(), c); err != nil {
						t.Error(err)
					}
				})
			}
			claims.Wait()
			db.exec(`DROP TABLE logd_projections`, `DROP TABLE logd_checkpoints`)
		}
	})
}

func TestANewOwnerSeesThePageInProgressAndFencesTheNext(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		ctx, former, old, next := t.Context(), db.store(Config{}), claimOf(1, 1), claimOf(1, 2)
		testkit.Check(t, former.Claim(ctx, old))
		var seen api.Position
		stands := next.Align
		next.Align = func(ctx context.Context, row runner.Row) (runner.Row, error) {
			seen = row.Position
			return stands(ctx, row)
		}
		claimed := make(chan error, 1)
		testkit.Check(t, applyPage(ctx, former, old, 0, 10, func() {
			go func() { claimed <- db.store(Config{}).Claim(ctx, next) }()
			testkit.Eventually(t, "the claim to begin", func() bool { return db.Stats().InUse > 1 || len(claimed) > 0 })
		}))
		if testkit.Check(t, <-claimed); seen != 10 {
			t.Errorf("the new owner found position %d, want 10", seen)
		}
		testkit.WantCode(t, applyPage(ctx, former, old, 10, 20, nil), api.ErrFenced)

		old.Align = func(context.Context, runner.Row) (runner.Row, error) { return runner.Row{}, api.ErrFenced }
		testkit.WantCode(t, former.Claim(ctx, old), api.ErrFenced)
		testkit.WantCode(t, applyPage(ctx, former, next, 0, 10, nil), api.ErrCheckpointMoved)
		testkit.Check(t, applyPage(ctx, former, next, 10, 20, nil))
	})
}

func TestALateResetHookWipesNothingAndALatePageWritesNothing(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		hooks := 0
		ctx, s := t.Context(), db.store(Config{Reset: func(context.Context, *sql.Tx) error { hooks++; return nil }})
		testkit.Check(t, s.Claim(ctx, claimOf(1, 1)))
		testkit.Check(t, s.Reset(ctx, consumer, "h", 5))
		testkit.WantCode(t, applyPage(ctx, s, claimOf(1, 1), 0, 10, nil), api.ErrFenced)
		testkit.WantCode(t, s.Claim(ctx, claimOf(1, 1)), api.ErrFenced)

		testkit.Check(t, s.Claim(ctx, claimOf(5, 6)))
		testkit.Check(t, s.Reset(ctx, consumer, "h", 5))
		testkit.Check(t, s.Reset(ctx, consumer, "h", 3))
		testkit.Check(t, applyPage(ctx, s, claimOf(5, 6), 0, 10, nil))
		testkit.Check(t, s.Reset(ctx, consumer, "another history", 5))
		if hooks != 2 {
			t.Errorf("the hook ran %d times, want once for each history", hooks)
		}
	})
}
