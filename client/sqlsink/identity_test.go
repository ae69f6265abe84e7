package sqlsink

import (
	"context"
	"database/sql"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

func TestASecondDatabaseIsRefusedWhileTheFirstIsInUse(t *testing.T) {
	t.Parallel()
	copyOf := func(t *testing.T, first *database) *database {
		path := filepath.Join(t.TempDir(), "copy.db")
		_, err := first.Exec(`VACUUM INTO $1`, path)
		testkit.Check(t, err)
		db, err := sql.Open("sqlite", "file:"+path+"?_pragma=journal_mode(wal)&_pragma=synchronous(off)")
		testkit.Check(t, err)
		t.Cleanup(func() { db.Close() })
		return &database{DB: db, t: t, driver: "sqlite"}
	}
	for kind, openSecond := range map[string]func(*testing.T, *database) *database{
		"another file": func(t *testing.T, _ *database) *database { return openSQLite(t) },
		"postgres":     func(t *testing.T, _ *database) *database { return openPostgres(t) },
		"a copy":       copyOf,
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			first, c := openSQLite(t), logdtest.New(t, topic)
			p := first.project(c, Config{}, apply)
			stop := start(t, p)
			wait(t, p, write(t, c, 100))

			second, cfg := openSecond(t, first), settings()
			cfg.LeaseTTL, cfg.MaxAttempts = time.Second, 5 // So short a lease may lapse.
			other := client.Project(c, name, second.sink(Config{}), cfg, client.OnRecord(apply))
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			err := client.Run(ctx, other)
			if api.CodeOf(err) != api.ErrInvalid || !strings.Contains(err.Error(), "use one database, or give each database a projection name") {
				t.Fatalf("got %v", err)
			}
			last := write(t, c, 100)
			wait(t, p, last)
			first.wantFoldOf(c)

			stop() // Alone, it is a database that has been restored.
			start(t, other)
			wait(t, other, last)
			second.wantFoldOf(c)
		})
	}
}

func TestACopyOfAPostgresDatabaseIsAnother(t *testing.T) {
	t.Parallel()
	identify := func(db *database) string {
		id, err := (&store{Config{IdleTimeout: patience}, db.DB, postgres{}}).Identify(t.Context())
		testkit.Check(t, err)
		return id
	}
	first, second := openPostgres(t), openPostgres(t)
	id := identify(first)
	second.exec(Schema, `INSERT INTO logd_projections SELECT * FROM `+first.schema()+`.logd_projections`)
	if again, other := identify(first), identify(second); again != id || other == id {
		t.Errorf("the database is %s and then %s, and its copy %s", id, again, other)
	}
}

func TestWaitReturnsOnlyForWhatARestoredDatabaseHolds(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		c, _ := db.caughtUp(Config{})
		restore := db.backUp()
		cfg := settings()
		cfg.LeaseTTL = 2 * patience // No lane looks of its own accord.
		p := client.Project(c, name, db.sink(Config{}), cfg, client.OnRecord(apply))
		stop := start(t, p)
		last := write(t, c, 100)
		wait(t, p, last)
		want := db.folds()

		restore()
		wait(t, p, last)
		wantFolds(t, db.folds(), want)

		stop()
		restore()
		wantWaitToSay(t, p, last, "restore")
		testkit.Check(t, p.Pause(t.Context(), 0))
		testkit.WantCode(t, p.Wait(t.Context(), last), api.ErrWrongState)
	})
}
