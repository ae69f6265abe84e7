package sqlsink

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/internal/sqlitecode"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/sqltest"
	"github.com/logd/logd/logdtest"
)

const (
	topic = "events"
	// name would break a statement that it was pasted into.
	name     = "select.order--1"
	patience = 2 * time.Minute
)

// database is a fresh one with an empty table of folds.
type database struct {
	*sql.DB
	t           *testing.T
	driver, dsn string
}

func openSQLite(t *testing.T) *database { return withFolds(t, sqltest.SQLite(t)) }

func openPostgres(t *testing.T) *database { return withFolds(t, sqltest.Postgres(t)) }

func withFolds(t *testing.T, empty sqltest.Database) *database {
	d := &database{empty.DB, t, empty.DriverName, empty.DSN}
	d.exec(`CREATE TABLE folds (key TEXT PRIMARY KEY, count BIGINT NOT NULL, hash BIGINT NOT NULL)`)
	return d
}

// forEachDatabase runs a test on each database.
func forEachDatabase(t *testing.T, test func(t *testing.T, db *database)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, openSQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, openPostgres(t)) })
}

// exec runs statements in one transaction.
func (d *database) exec(statements ...string) {
	d.t.Helper()
	testkit.Check(d.t, sqlitecode.RetryWhileBusy(context.Background(), patience, func() error {
		tx, err := d.Begin()
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if _, err := tx.Exec(strings.Join(statements, ";")); err != nil {
			return err
		}
		return tx.Commit()
	}))
}

func (d *database) sink(cfg Config) client.Sink[*sql.Tx] {
	if d.driver == "pgx" {
		return Postgres(d.DB, cfg)
	}
	return SQLite(d.DB, cfg)
}

// fold summarizes a key's records. It changes if one is lost, repeated or out of order.
type fold struct{ Count, Hash int64 }

func (f fold) plus(p api.Position) fold {
	return fold{f.Count + 1, (f.Hash*31 + int64(p)) % 1_000_000_007}
}

func apply(ctx context.Context, tx *sql.Tx, m client.Message) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO folds VALUES ($1, 1, $2)
		ON CONFLICT (key) DO UPDATE SET count = folds.count + 1, hash = (folds.hash * 31 + $2) % 1000000007`, m.Key, int64(m.Position))
	return err
}

func wipe(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM folds`)
	return err
}

func (d *database) folds() map[string]fold {
	d.t.Helper()
	rows, err := d.Query(`SELECT key, count, hash FROM folds`)
	testkit.Check(d.t, err)
	defer rows.Close()
	folds := map[string]fold{}
	for rows.Next() {
		var key string
		var f fold
		testkit.Check(d.t, rows.Scan(&key, &f.Count, &f.Hash))
		folds[key] = f
	}
	testkit.Check(d.t, rows.Err())
	return folds
}

// foldOfLog returns the expected folds, leaving out the positions for which without is
// true.
func foldOfLog(t *testing.T, c *client.Client, without func(api.Position) bool) map[string]fold {
	t.Helper()
	folds := map[string]fold{}
	for r, err := range c.Read(t.Context(), client.Query{Topic: topic}) {
		if testkit.Check(t, err); without == nil || !without(r.Position) {
			folds[r.Key] = folds[r.Key].plus(r.Position)
		}
	}
	return folds
}

func (d *database) wantFoldOf(c *client.Client) {
	d.t.Helper()
	wantFolds(d.t, d.folds(), foldOfLog(d.t, c, nil))
}

func wantFolds(t *testing.T, got, want map[string]fold) {
	t.Helper()
	if !maps.Equal(got, want) || len(want) == 0 {
		t.Fatalf("the read models are\n%v, want\n%v", got, want)
	}
}

// write appends n records over 20 keys, and returns the last one's position.
func write(t *testing.T, c *client.Client, n int) api.Position {
	t.Helper()
	records := make([]api.Draft, n)
	for i := range records {
		records[i].Key = fmt.Sprintf("key'%d", i%20)
	}
	last, err := c.Append(t.Context(), topic, records...)
	testkit.Check(t, err)
	return last
}

// settings returns a configuration under which one failed attempt halts the projection.
func settings() client.ConsumerConfig {
	return client.ConsumerConfig{
		Topics: []string{topic}, MaxAttempts: 1, PageSize: 16, Backoff: api.Backoff{Initial: 5 * time.Millisecond, Max: 20 * time.Millisecond},
	}
}

func (d *database) project(c *client.Client, cfg Config, handle func(context.Context, *sql.Tx, client.Message) error) *client.Consumer {
	return client.Project(c, name, d.sink(cfg), settings(), client.OnRecord(handle))
}

// caughtUp returns a node with 100 records, and a projection that has applied them.
func (d *database) caughtUp(cfg Config) (*client.Client, *client.Consumer) {
	d.t.Helper()
	c := logdtest.New(d.t, topic)
	write(d.t, c, 100)
	p := d.project(c, cfg, apply)
	logdtest.Drain(d.t, c, p)
	d.wantFoldOf(c)
	return c, p
}

// start runs an instance until stop is called or the test ends.
func start(t *testing.T, p *client.Consumer) (stop func()) {
	t.Helper()
	testkit.Check(t, p.Declare(t.Context()))
	ctx, cancel := context.WithCancel(context.Background())
	ran := make(chan error, 1)
	go func() { ran <- client.Run(ctx, p) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ran; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func wait(t *testing.T, p *client.Consumer, position api.Position) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	testkit.Check(t, p.Wait(ctx, position))
}

func awaitReport(t *testing.T, p *client.Consumer, what string, holds func(api.Report) bool) (report api.Report) {
	t.Helper()
	testkit.Eventually(t, what, func() bool {
		var err error
		report, err = p.Report(t.Context())
		testkit.Check(t, err)
		return holds(report)
	})
	return report
}

func awaitHalt(t *testing.T, p *client.Consumer, reason api.HaltReason) api.Halt {
	t.Helper()
	halt := awaitReport(t, p, "a halt", func(r api.Report) bool { return r.Halt != nil }).Halt
	if halt.Reason != reason {
		t.Fatalf("got %+v, want a halt for %s", halt, reason)
	}
	return *halt
}

// awaitError waits for a last error that says this, and fails on a halt.
func awaitError(t *testing.T, p *client.Consumer, says string) {
	t.Helper()
	report := awaitReport(t, p, says, func(r api.Report) bool { return r.Halt != nil || strings.Contains(r.LastError, says) })
	if report.Halt != nil {
		t.Fatalf("it halted: %+v", report.Halt)
	}
}
