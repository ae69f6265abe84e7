package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

func TestEachRecordIsAppliedOnceWhileInstancesComeAndGoAndCommitsAreLost(t *testing.T) {
	for _, distribution := range []api.Distribution{api.Partitioned, api.SingleOwner} {
		t.Run(string(distribution), func(t *testing.T) {
			forEachDatabase(t, func(t *testing.T, db *database) {
				c := logdtest.New(t, topic)
				cfg := settings()
				cfg.Distribution = distribution
				instance := func() *client.Consumer {
					return client.Project(logdtest.Flaky(t, c), name, db.sink(Config{CountQuery: `SELECT count(*) FROM folds`}), cfg, client.OnRecord(apply))
				}
				p := instance()
				stop := start(t, p)
				for range 3 {
					half := write(t, c, 100) - 50
					next := start(t, instance())
					wait(t, p, half)
					stop()
					stop = next
				}
				wait(t, p, write(t, c, 100))
				db.wantFoldOf(c)
				if report, err := p.Report(t.Context()); err != nil || report.ReadModels == nil || *report.ReadModels != 20 {
					t.Errorf("got %+v, %v; want 20 read models", report, err)
				}
			})
		})
	}
}

func TestAHandlersErrorIsAnAttemptAndOnlyItsRecordIsRolledBack(t *testing.T) {
	const poison = 47
	for kind, fail := range map[string]func(context.Context, *sql.Tx) error{
		"its own": func(context.Context, *sql.Tx) error { return api.ErrConflict.Errorf("of its own") },
		"a panic": func(context.Context, *sql.Tx) error { panic("bad") },
		"a constraint": func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO folds VALUES ('none', NULL, 0)`)
			return err
		},
		"a rollback": func(_ context.Context, tx *sql.Tx) error { return tx.Rollback() },
	} {
		t.Run(kind, func(t *testing.T) {
			forEachDatabase(t, func(t *testing.T, db *database) { wantPoison(t, db, poison, fail) })
		})
	}
}

func TestAHandlerThatRunsOutOfTimeIsBlamedAtOnce(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		const poison = 10
		c := logdtest.New(t, topic)
		write(t, c, poison)
		cfg := settings()
		cfg.Distribution, cfg.MaxPollInterval = api.SingleOwner, 5*time.Second
		var timeouts atomic.Int64
		p := client.Project(c, name, db.sink(Config{}), cfg, client.OnRecord(func(ctx context.Context, tx *sql.Tx, m client.Message) error {
			if m.Position < poison {
				return apply(ctx, tx, m)
			}
			<-ctx.Done()
			timeouts.Add(1)
			return ctx.Err()
		}))
		start(t, p)
		if halt := awaitHalt(t, p, api.HaltPoison); halt.Position != poison || timeouts.Load() != 1 {
			t.Fatalf("got %+v after %d timeouts, want a halt at %d after one", halt, timeouts.Load(), poison)
		}
		wantFolds(t, db.folds(), foldOfLog(t, c, func(p api.Position) bool { return p == poison }))
	})
}

func TestAFailureThatShowsOnlyAfterTheHandlerIsTracedToItsRecord(t *testing.T) {
	t.Parallel()
	for kind, statement := range map[string]string{"swallowed": `SELECT 1/0`, "deferred": `INSERT INTO once VALUES (1), (1)`} {
		t.Run(kind, func(t *testing.T) {
			db := openPostgres(t)
			db.exec(`CREATE TABLE once (n INT UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
			wantPoison(t, db, 47, func(ctx context.Context, tx *sql.Tx) error {
				_, _ = tx.ExecContext(ctx, statement)
				return nil
			})
		})
	}
}

// wantPoison checks that a record at which fail is called halts the projection, and
// that skipping it leaves every other applied once.
func wantPoison(t *testing.T, db *database, poison api.Position, fail func(context.Context, *sql.Tx) error) {
	c := logdtest.New(t, topic)
	last := write(t, c, 100)
	p := db.project(c, Config{}, func(ctx context.Context, tx *sql.Tx, m client.Message) error {
		if err := apply(ctx, tx, m); err != nil || m.Position != poison {
			return err
		}
		return fail(ctx, tx)
	})
	start(t, p)
	if halt := awaitHalt(t, p, api.HaltPoison); halt.Position != poison {
		t.Fatalf("got %+v, want a halt at %d", halt, poison)
	}
	testkit.Check(t, p.ResumePastPoison(t.Context(), poison))
	wait(t, p, last)
	wantFolds(t, db.folds(), foldOfLog(t, c, func(p api.Position) bool { return p == poison }))
}

// backUp returns a function that puts the tables back as they are now.
func (d *database) backUp() (restore func()) {
	var statements []string
	for _, table := range []string{"logd_projections", "logd_checkpoints", "folds"} { // The order in which pages lock them.
		d.exec("CREATE TABLE backup_" + table + " AS SELECT * FROM " + table)
		statements = append(statements, "DELETE FROM "+table, "INSERT INTO "+table+" SELECT * FROM backup_"+table)
	}
	return func() { d.exec(statements...) }
}

func TestDeliveryGoesBackToARestoredDatabaseThoughNoRecordComes(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		c, _ := db.caughtUp(Config{})
		restore := db.backUp()
		cfg := settings()
		cfg.LeaseTTL, cfg.MaxAttempts = time.Second, 5 // So short a lease may lapse.
		l := new(faultyConnector)
		p := client.Project(c, name, db.via(l).sink(Config{}), cfg, client.OnRecord(apply))
		start(t, p)
		wait(t, p, write(t, c, 100))
		want := foldOfLog(t, c, nil)

		l.down.Store(true)
		restore()
		testkit.Eventually(t, "the instance to find the database down", func() bool { return l.refused.Load() > 0 })
		l.down.Store(false)
		testkit.Eventually(t, "the records since the backup", func() bool { return maps.Equal(db.folds(), want) })
		db.exec(`DROP TABLE logd_projections`, `DROP TABLE logd_checkpoints`, `DELETE FROM folds`)
		testkit.Eventually(t, "all the records", func() bool { return maps.Equal(db.folds(), want) })
		wait(t, p, write(t, c, 100))
		db.wantFoldOf(c)
	})
}

func TestASingleOwnerKeepsPositionOrderWhenItsDatabaseIsRestored(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		c := logdtest.New(t, topic)
		cfg := settings()
		cfg.Distribution, cfg.LeaseTTL = api.SingleOwner, time.Minute
		p := client.Project(c, name, db.sink(Config{}), cfg, client.OnRecord(apply))
		start(t, p)
		appendTo := func(partition int) {
			last, err := c.Append(t.Context(), topic, api.Draft{Partition: &partition})
			testkit.Check(t, err)
			wait(t, p, last)
		}
		appendTo(0)
		db.exec(`CREATE TABLE old_folds AS SELECT * FROM folds`, `CREATE TABLE old_rows AS SELECT * FROM logd_checkpoints`)
		appendTo(1)
		db.exec(`DELETE FROM folds`, `INSERT INTO folds SELECT * FROM old_folds`,
			`DELETE FROM logd_checkpoints`, `INSERT INTO logd_checkpoints SELECT * FROM old_rows`)
		appendTo(0)
		db.wantFoldOf(c)
	})
}

func TestAnOperatorsResetOverrulesTheRow(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		c, p := db.caughtUp(Config{})
		skipped := write(t, c, 50)
		_, err := p.Reset(t.Context(), api.Reset{To: api.Latest()})
		testkit.Check(t, err)
		start(t, p)
		last := write(t, c, 50)
		wait(t, p, last)
		wantFolds(t, db.folds(), foldOfLog(t, c, func(p api.Position) bool { return p > 100 && p <= skipped }))

		db.exec(`DELETE FROM folds`)
		_, err = p.Reset(t.Context(), api.Reset{To: api.Earliest(), Force: true})
		testkit.Check(t, err)
		wait(t, p, last)
		db.wantFoldOf(c)
	})
}

func TestARebuildCallsTheResetHookUntilItSucceedsAndThenReplays(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		var mended atomic.Bool
		var successes atomic.Int64
		cfg := Config{Reset: func(ctx context.Context, tx *sql.Tx) error {
			if err := wipe(ctx, tx); err != nil || !mended.Load() {
				return errors.Join(err, errors.New("the hook is broken"))
			}
			successes.Add(1)
			return nil
		}}
		c, p := db.caughtUp(cfg)
		start(t, p)
		start(t, db.project(c, cfg, apply))
		testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
		awaitError(t, p, "the hook is broken")
		db.wantFoldOf(c)

		db.exec(`INSERT INTO folds VALUES ('stale', 1, 1)`)
		mended.Store(true)
		wait(t, p, write(t, c, 100))
		db.wantFoldOf(c)
		if n := successes.Load(); n != 1 {
			t.Errorf("the hook succeeded %d times", n)
		}
	})
}

func TestARebuildWithoutAResetHookWaitsForOne(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		c, p := db.caughtUp(Config{})
		stop := start(t, p)
		testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
		awaitError(t, p, "no reset hook")
		stop()
		db.wantFoldOf(c)

		write(t, c, 100)
		logdtest.Drain(t, c, db.project(c, Config{Reset: wipe}, apply))
		db.wantFoldOf(c)
	})
}

func TestRowsOfAnEarlierGenerationAreNeverAppliedTwice(t *testing.T) {
	for cause, outdate := range map[string]func(*database, *client.Client, *client.Consumer){
		"declared again": func(db *database, _ *client.Client, p *client.Consumer) {
			testkit.Check(db.t, p.Delete(db.t.Context()))
		},
		"restored to before a rebuild": func(db *database, c *client.Client, p *client.Consumer) {
			defer db.backUp()()
			testkit.Check(db.t, p.Rebuild(db.t.Context(), api.Rebuild{}))
			logdtest.Drain(db.t, c, p)
		},
	} {
		t.Run(cause, func(t *testing.T) {
			forEachDatabase(t, func(t *testing.T, db *database) {
				c, p := db.caughtUp(Config{Reset: wipe})
				outdate(db, c, p)
				start(t, p)
				awaitError(t, p, "would apply them twice")
				db.wantFoldOf(c)

				testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
				wait(t, p, write(t, c, 100))
				db.wantFoldOf(c)
			})
		})
	}
}

func TestAConsumerDeclaredAgainAtTheHeadKeepsItsReadModels(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		c, p := db.caughtUp(Config{Reset: wipe})
		testkit.Check(t, p.Delete(t.Context()))
		cfg := settings()
		cfg.Start = api.Latest()
		p = client.Project(c, name, db.sink(Config{Reset: wipe}), cfg, client.OnRecord(apply))
		start(t, p)
		wait(t, p, write(t, c, 100))
		db.wantFoldOf(c)
	})
}

func TestRowsOfAnotherClusterHaltItAsDivergedUntilAnOperatorDecides(t *testing.T) {
	for _, way := range []string{"rebuild", "reset"} {
		t.Run(way, func(t *testing.T) {
			forEachDatabase(t, func(t *testing.T, db *database) {
				first, p := db.caughtUp(Config{Reset: wipe})
				for range 3 { // Its epochs and generations end up above the other's.
					testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
					logdtest.Drain(t, first, p)
				}

				second := logdtest.New(t, topic)
				last := write(t, second, 150)
				p = db.project(second, Config{Reset: wipe}, apply)
				start(t, p)
				if halt := awaitHalt(t, p, api.HaltDiverged); !strings.Contains(halt.Error, "another cluster") {
					t.Errorf("got %+v", halt)
				}
				db.wantFoldOf(first)

				if way == "rebuild" {
					testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
				} else {
					db.exec(`DELETE FROM folds`)
					_, err := p.Reset(t.Context(), api.Reset{To: api.Earliest()})
					testkit.Check(t, err)
				}
				wait(t, p, last)
				db.wantFoldOf(second)
			})
		})
	}
}
