package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

var staging = Config{Tables: []string{"folds"}}

// blockAt returns a handler that cannot pass a position until it is released.
func blockAt(position api.Position) (handle func(context.Context, *sql.Tx, client.Message) error, released *atomic.Bool) {
	released = new(atomic.Bool)
	return func(ctx context.Context, tx *sql.Tx, m client.Message) error {
		if m.Position == position && !released.Load() {
			return client.Transient(errors.New("held"))
		}
		return apply(ctx, tx, m)
	}, released
}

// wantWaitToSay checks that a wait for a position does not succeed, and why.
func wantWaitToSay(t *testing.T, p *client.Consumer, position api.Position, says string) {
	t.Helper()
	testkit.Eventually(t, "Wait to say "+says, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		err := p.Wait(ctx, position)
		if err == nil {
			t.Fatalf("position %d counts as applied", position)
		}
		return strings.Contains(err.Error(), says)
	})
}

func (d *database) count(query string) (n int) {
	d.t.Helper()
	testkit.Check(d.t, d.QueryRow(`SELECT count(*) FROM `+query).Scan(&n))
	return n
}

func TestReadersKeepTheOldRowsUntilARebuildHasCaughtUp(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		c, _ := db.caughtUp(staging)
		db.exec(`INSERT INTO folds VALUES ('stale', 1, 1)`)
		old := db.folds()
		handle, released := blockAt(90)
		p := db.project(c, staging, handle)
		start(t, p)
		start(t, db.project(c, staging, handle))
		for range 2 { // The second cuts the first short.
			testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
			awaitError(t, p, "held")
		}
		last := write(t, c, 100)
		wait(t, p, 100)
		wantWaitToSay(t, p, last, "REBUILDING")
		wantFolds(t, db.folds(), old)
		awaitReport(t, p, "whole read models", func(r api.Report) bool { return !r.Rebuild.Incomplete })
		restore := db.backUp()

		released.Store(true)
		wait(t, c.Consumer(api.Projection, name), last)
		db.wantFoldOf(c)
		wait(t, p, write(t, c, 100))
		db.wantFoldOf(c)
		leftovers := `sqlite_master WHERE name LIKE 'logd_rebuild%'`
		if db.driver == "pgx" {
			leftovers = `pg_namespace WHERE nspname = '` + copiesName(db.schema()+"/"+name) + `'`
		}
		if n := db.count(leftovers); n > 0 {
			t.Errorf("%d copies are left", n)
		}

		restore() // Without the copies, which are not in this backup.
		wantWaitToSay(t, p, last, "")
		testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
		wait(t, p, write(t, c, 1))
		db.wantFoldOf(c)
	})
}

func (d *database) schema() (schema string) {
	testkit.Check(d.t, d.QueryRow(`SELECT current_schema()`).Scan(&schema))
	return schema
}

func TestARebuildOutOfSightKeepsKeysIndexesAndViews(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		id := `INTEGER PRIMARY KEY AUTOINCREMENT`
		if db.driver == "pgx" {
			id = `BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY`
		} else {
			db.dsn += "&_pragma=foreign_keys(1)"
			db = db.via(new(faultyConnector))
		}
		db.exec(`CREATE TABLE "the ""keys""" (id `+id+`, key TEXT NOT NULL, twice TEXT GENERATED ALWAYS AS (key || key) STORED)`,
			`CREATE UNIQUE INDEX "by ON key" ON "the ""keys""" (key)`,
			`CREATE TABLE seen (owner BIGINT NOT NULL REFERENCES "the ""keys""" ON DELETE CASCADE, position BIGINT)`,
			`CREATE VIEW joined AS SELECT key, position FROM seen JOIN "the ""keys""" ON id = owner`)
		c := logdtest.New(t, topic)
		write(t, c, 100)
		p := db.project(c, Config{Tables: []string{"seen", `the "keys"`}}, func(ctx context.Context, tx *sql.Tx, m client.Message) (err error) {
			exec := func(statement string, args ...any) {
				if err == nil {
					_, err = tx.ExecContext(ctx, statement, args...)
				}
			}
			if m.Position > 40 && m.Position <= 60 { // Each key forgets its first two records.
				exec(`DELETE FROM "the ""keys""" WHERE key = $1`, m.Key)
			}
			exec(`INSERT INTO "the ""keys""" (key) VALUES ($1) ON CONFLICT (key) DO NOTHING`, m.Key)
			exec(`INSERT INTO seen SELECT id, $1 FROM "the ""keys""" WHERE key = $2`, int64(m.Position), m.Key)
			return err
		})
		for range 2 {
			logdtest.Drain(t, c, p)
			testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
		}
		start(t, p)
		last, err := c.Append(t.Context(), topic, api.Draft{Key: "new"})
		testkit.Check(t, err)
		wait(t, p, last)
		if joined, seen := db.count("joined"), db.count("seen"); joined != 61 || seen != 61 {
			t.Errorf("got %d rows in the view and %d in the table, want 61", joined, seen)
		}
	})
}

func TestACopyHasItsTablesConstraintsByName(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	db.exec(`CREATE TABLE seen (key TEXT CONSTRAINT "one each" UNIQUE, fold TEXT CONSTRAINT folded REFERENCES folds DEFERRABLE)`)
	c := logdtest.New(t, topic)
	write(t, c, 40)
	p := db.project(c, Config{Tables: []string{"folds", "seen"}}, func(ctx context.Context, tx *sql.Tx, m client.Message) error {
		if _, err := tx.ExecContext(ctx, `SET CONSTRAINTS folded DEFERRED`); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO seen VALUES ($1, $1) ON CONFLICT ON CONSTRAINT "one each" DO NOTHING`, m.Key); err != nil {
			return err
		}
		return apply(ctx, tx, m)
	})
	logdtest.Drain(t, c, p)
	testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
	start(t, p)
	wait(t, p, write(t, c, 40))
	db.wantFoldOf(c)
}

// Format 1's programs read the generation into a uint64 before they write anything.
func TestAProgramThatKnowsNoCopiesCannotEnterAStagedRebuild(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		enter := func() error {
			return db.QueryRow(`SELECT history, generation FROM logd_projections WHERE projection = $1`, name).Scan(new(string), new(uint64))
		}
		c, _ := db.caughtUp(staging)
		testkit.Check(t, enter())
		handle, released := blockAt(90)
		p := db.project(c, staging, handle)
		testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
		start(t, p)
		awaitError(t, p, "held")
		if err := enter(); err == nil || !strings.Contains(err.Error(), "uint64") {
			t.Errorf("got %v, want a generation that cannot be read", err)
		}
		released.Store(true)
		wait(t, p, write(t, c, 1))
		testkit.Check(t, enter())
	})
}

func TestATableThatACopyCannotStandForIsRefusedWithItsRowsIntact(t *testing.T) {
	for says, prepare := range map[string]func(*database){
		"which is not listed": func(db *database) { db.exec(`CREATE TABLE notes (key TEXT REFERENCES folds ON DELETE CASCADE)`) },
		"has the trigger": func(db *database) {
			if db.driver == "pgx" {
				db.exec(`CREATE TRIGGER t BEFORE UPDATE ON folds FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()`)
			} else {
				db.exec(`CREATE TRIGGER t AFTER DELETE ON folds BEGIN SELECT 1; END`)
			}
		},
	} {
		t.Run(says, func(t *testing.T) {
			forEachDatabase(t, func(t *testing.T, db *database) {
				c, p := db.caughtUp(staging)
				prepare(db)
				start(t, p)
				testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
				awaitError(t, p, says)
				db.wantFoldOf(c)
			})
		})
	}
}

func TestAHandlerThatMissesTheCopyChangesNothingInSight(t *testing.T) {
	t.Parallel()
	db := openPostgres(t)
	c, _ := db.caughtUp(staging)
	statement := `UPDATE ` + db.schema() + `.folds SET count = count + 1 WHERE key = $1`
	p := db.project(c, staging, func(ctx context.Context, tx *sql.Tx, m client.Message) error {
		_, err := tx.ExecContext(ctx, statement, m.Key)
		return err
	})
	testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
	start(t, p)
	awaitError(t, p, "misses its copy")
	db.wantFoldOf(c)
}

func TestASwitchThatFailsShowsAndIsTriedAgain(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		c, _ := db.caughtUp(staging)
		old := db.folds()
		handle, released := blockAt(90)
		p := db.project(c, staging, handle)
		testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
		start(t, p)
		awaitError(t, p, "held")
		last := write(t, c, 100)
		db.exec(`ALTER TABLE folds RENAME COLUMN hash TO other`)
		released.Store(true)
		awaitError(t, p, "switch to the rebuilt tables")
		wantWaitToSay(t, p, last, "REBUILDING")
		if db.count("folds") != len(old) {
			t.Error("rows are gone")
		}
		db.exec(`ALTER TABLE folds RENAME COLUMN other TO hash`)
		wait(t, p, last)
		db.wantFoldOf(c)
	})
}

func TestReadModelsThatAResetEmptiedAreIncompleteUntilTheRebuildEnds(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		c, _ := db.caughtUp(Config{})
		handle, released := blockAt(90)
		// Copies do not restore the rows that an unfinished rebuild has deleted.
		for _, cfg := range []Config{{Reset: wipe}, staging} {
			p := db.project(c, cfg, handle)
			testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
			stop := start(t, p)
			awaitError(t, p, "held")
			wantWaitToSay(t, p, 1, "incomplete")
			awaitReport(t, p, "incomplete read models", func(r api.Report) bool { return r.Rebuild.Incomplete })
			stop()
		}
		released.Store(true)
		p := db.project(c, staging, handle)
		start(t, p)
		wait(t, p, 1)
		db.wantFoldOf(c)
	})
}

func TestTablesAndResetTogetherAreRefused(t *testing.T) {
	p := openSQLite(t).project(logdtest.New(t, topic), Config{Tables: staging.Tables, Reset: wipe}, apply)
	testkit.WantCode(t, p.Declare(t.Context()), api.ErrInvalid)
}

func TestAnInstanceWithOtherTablesTakesNoPartInARebuild(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		db.exec(`CREATE TABLE extra (n BIGINT)`, `INSERT INTO extra VALUES (1)`)
		c := logdtest.New(t, topic)
		last := write(t, c, 100)
		both := Config{Tables: []string{"folds", "extra"}}
		handle, _ := blockAt(90)
		p := db.project(c, both, handle)
		stop := start(t, p)
		awaitError(t, p, "held")
		testkit.Check(t, p.Rebuild(t.Context(), api.Rebuild{}))
		testkit.Eventually(t, "the copies", func() bool { return db.count(`logd_projections WHERE generation < 0`) == 1 })
		stop()

		stop = start(t, db.project(c, staging, apply))
		awaitError(t, p, `["extra" "folds"]`)
		stop()
		p = db.project(c, both, apply)
		start(t, p)
		awaitReport(t, p, "the switch", func(r api.Report) bool { return r.State == api.Running })
		wait(t, p, last)
		if db.wantFoldOf(c); db.count("extra") != 0 {
			t.Error("a table was left as it was")
		}
	})
}
