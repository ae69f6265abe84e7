package sqlsink

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/internal/sqlitecode"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

// faultyConnector reaches a real database, but can refuse connections and intercept
// commits.
type faultyConnector struct {
	db   *database
	down atomic.Bool
	// refused counts the connections that were tried while it was down.
	refused atomic.Int64
	// commit, if set, is called in place of a transaction's Commit.
	commit func(driver.Tx) error
}

// via returns the database with its connections made by l.
func (d *database) via(l *faultyConnector) *database {
	l.db = d
	far := &database{sql.OpenDB(l), d.t, d.driver, d.dsn}
	d.t.Cleanup(func() { far.Close() })
	far.SetMaxIdleConns(0)
	return far
}

func (l *faultyConnector) Driver() driver.Driver { return l.db.Driver() }

func (l *faultyConnector) Connect(context.Context) (driver.Conn, error) {
	if l.down.Load() {
		l.refused.Add(1)
		return nil, errors.New("connection refused")
	}
	conn, err := l.Driver().Open(l.db.dsn)
	if err != nil || l.commit == nil {
		return conn, err
	}
	return faultyConn{conn.(fullConn), l}, nil
}

type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.QueryerContext
}

type faultyConn struct {
	fullConn
	connector *faultyConnector
}

func (c faultyConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	tx, err := c.fullConn.BeginTx(ctx, opts)
	return faultyTx{tx, c.connector}, err
}

type faultyTx struct {
	driver.Tx
	connector *faultyConnector
}

func (tx faultyTx) Commit() error { return tx.connector.commit(tx.Tx) }

func TestACommitWhoseOutcomeIsUnknownIsNeitherLostNorDoubled(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		var commits atomic.Int64
		far := db.via(&faultyConnector{commit: func(tx driver.Tx) error {
			switch commits.Add(1) % 7 {
			case 2:
				return errors.Join(io.ErrUnexpectedEOF, tx.Commit())
			case 5:
				return errors.Join(io.ErrUnexpectedEOF, tx.Rollback())
			}
			return tx.Commit()
		}})
		c := logdtest.New(t, topic)
		write(t, c, 300)
		logdtest.Drain(t, c, far.project(c, Config{}, apply))
		db.wantFoldOf(c)
	})
}

func TestADatabaseThatIsDownCostsNoAttemptAndShowsAsTheLastError(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		c := logdtest.New(t, topic)
		l := new(faultyConnector)
		p := db.via(l).project(c, Config{}, apply)
		l.down.Store(true)
		start(t, p)
		for range 2 { // Before the first claim, and under a lease that has been claimed.
			l.down.Store(true)
			last := write(t, c, 100)
			awaitError(t, p, "connection refused")
			l.down.Store(false)
			wait(t, p, last)
		}
		db.wantFoldOf(c)
	})
}

// wantNoFailedAttempt calls disrupt the first time that one record is handled, and checks
// that this does not count as a failed attempt.
func wantNoFailedAttempt(t *testing.T, db *database, cfg Config, disrupt func(context.Context, *sql.Tx) error) {
	c := logdtest.New(t, topic)
	write(t, c, 100)
	var once sync.Once
	var met error
	logdtest.Drain(t, c, db.project(c, cfg, func(ctx context.Context, tx *sql.Tx, m client.Message) (err error) {
		if m.Position == 47 {
			once.Do(func() { met = disrupt(ctx, tx); err = met })
		}
		if err != nil {
			return err
		}
		return apply(ctx, tx, m)
	}))
	if met == nil {
		t.Fatal("nothing went wrong")
	}
	db.wantFoldOf(c)
}

func TestAnOutageThatAHandlerMeetsCostsNoAttempt(t *testing.T) {
	t.Parallel()
	hangUp := func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `SELECT pg_terminate_backend(pg_backend_pid())`)
		return err
	}
	t.Run("its connection ends", func(t *testing.T) { wantNoFailedAttempt(t, openPostgres(t), Config{}, hangUp) })
	t.Run("and it keeps only the text", func(t *testing.T) {
		wantNoFailedAttempt(t, openPostgres(t), Config{}, func(ctx context.Context, tx *sql.Tx) error { return errors.New(fmt.Sprint(hangUp(ctx, tx))) })
	})
	t.Run("the database is full", func(t *testing.T) {
		wantNoFailedAttempt(t, openSQLite(t), Config{}, func(ctx context.Context, tx *sql.Tx) error {
			defer func() { _, _ = tx.ExecContext(ctx, `PRAGMA max_page_count = 1000000`) }()
			_, err := tx.ExecContext(ctx, `PRAGMA max_page_count = 1; INSERT INTO folds VALUES (hex(zeroblob(100000)), 0, 0)`)
			return err
		})
	})
}

func TestALockThatIsHeldTooLongCostsNoAttemptAndShowsAsTheLastError(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, db *database) {
		c, p := db.caughtUp(Config{IdleTimeout: 200 * time.Millisecond})
		other, err := db.Begin()
		testkit.Check(t, err)
		defer func() { _ = other.Rollback() }()
		testkit.Check(t, wipe(t.Context(), other))
		last := write(t, c, 100)
		start(t, p)
		awaitError(t, p, "lock")
		testkit.Check(t, other.Rollback())
		wait(t, p, last)
		db.wantFoldOf(c)
	})
}

func TestDeadlocksAndSerialisationFailuresAreNotAttempts(t *testing.T) {
	t.Parallel()
	for _, isolation := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelSerializable} {
		t.Run(isolation.String(), func(t *testing.T) {
			db := openPostgres(t)
			db.exec(`INSERT INTO folds VALUES ('0', 0, 0), ('1', 0, 0)`)
			c := logdtest.New(t, topic)
			_, err := c.Append(t.Context(), topic, api.Draft{Partition: new(0)}, api.Draft{Partition: new(1)})
			testkit.Check(t, err)
			// Each partition locks one row, waits until the other has too, and then locks both.
			taken := [2]chan struct{}{make(chan struct{}), make(chan struct{})}
			var once [2]sync.Once
			var failures, attempts atomic.Int64
			logdtest.Drain(t, c, db.project(c, Config{Isolation: isolation}, func(ctx context.Context, tx *sql.Tx, m client.Message) error {
				attempts.Add(int64(m.Attempt - 1))
				const add = `UPDATE folds SET count = count + 1 WHERE key = $1`
				_, err := tx.ExecContext(ctx, add, fmt.Sprint(m.Partition))
				once[m.Partition].Do(func() { close(taken[m.Partition]) })
				select {
				case <-taken[1-m.Partition]:
				case <-ctx.Done():
				}
				if err == nil {
					_, err = tx.ExecContext(ctx, add, fmt.Sprint(1-m.Partition))
				}
				if err != nil {
					failures.Add(1)
				}
				return err
			}))
			wantFolds(t, db.folds(), map[string]fold{"0": {Count: 2}, "1": {Count: 2}})
			if failures.Load() == 0 || attempts.Load() > 0 {
				t.Errorf("%d failures counted as %d attempts", failures.Load(), attempts.Load())
			}
		})
	}
}

func TestAMigrationsLockCostsNoAttemptUnderAShorterTimeout(t *testing.T) {
	t.Parallel()
	for timeout, shorten := range map[string]func(*database, *client.ConsumerConfig){
		"statement_timeout": func(db *database, _ *client.ConsumerConfig) { db.dsn += "&statement_timeout=2000" },
		"MaxPollInterval":   func(_ *database, cfg *client.ConsumerConfig) { cfg.MaxPollInterval = 4 * time.Second },
	} {
		t.Run(timeout, func(t *testing.T) {
			db, cfg := openPostgres(t), settings()
			c, _ := db.caughtUp(Config{})
			shorten(db, &cfg)
			migration, err := db.Begin()
			testkit.Check(t, err)
			defer func() { _ = migration.Rollback() }()
			_, err = migration.Exec(`LOCK TABLE folds`)
			testkit.Check(t, err)
			last := write(t, c, 20)
			p := client.Project(c, name, db.via(new(faultyConnector)).sink(Config{}), cfg, client.OnRecord(apply))
			start(t, p)
			awaitError(t, p, "lock")
			testkit.Check(t, migration.Rollback())
			wait(t, p, last)
			db.wantFoldOf(c)
		})
	}
}

func TestAStatementThatIsSlowByItselfCostsAnAttempt(t *testing.T) {
	t.Parallel()
	db, c := openPostgres(t), logdtest.New(t, topic)
	db.dsn += "&statement_timeout=1000"
	write(t, c, 1)
	p := db.via(new(faultyConnector)).project(c, Config{}, func(ctx context.Context, tx *sql.Tx, _ client.Message) error {
		_, err := tx.ExecContext(ctx, `SELECT pg_sleep(60)`)
		return err
	})
	start(t, p)
	awaitHalt(t, p, api.HaltPoison)
}

func TestAPoolerThatLosesItsServerDuringACommitCostsNoAttempt(t *testing.T) {
	t.Parallel()
	db, c := openPostgres(t), logdtest.New(t, topic)
	var handled, failed atomic.Bool
	far := db.via(&faultyConnector{commit: func(tx driver.Tx) error {
		if handled.Load() && !failed.Swap(true) {
			return errors.Join(&pgconn.PgError{Severity: "FATAL", Code: "08P01", Message: "server conn crashed?"}, tx.Rollback())
		}
		return tx.Commit()
	}})
	cfg := settings()
	cfg.Distribution = api.SingleOwner // The commit after the handler is then its own.
	write(t, c, 1)
	logdtest.Drain(t, c, client.Project(c, name, far.sink(Config{}), cfg, client.OnRecord(func(ctx context.Context, tx *sql.Tx, m client.Message) error {
		handled.Store(true)
		return apply(ctx, tx, m)
	})))
	db.wantFoldOf(c)
}

// These have the shapes of other drivers' errors, and of an error that is not from a driver.
type (
	sqliteFieldError  struct{ Code int }
	sqliteMethodError uint16
	statusError       int
)

func (sqliteFieldError) Error() string    { return "full" }
func (*sqliteMethodError) Error() string  { return "busy" }
func (e *sqliteMethodError) Code() uint16 { return uint16(*e) }
func (statusError) Error() string         { return "refused" }
func (e statusError) Code() int           { return int(e) }

func TestAnOutageIsToldByAnySQLiteDriversErrorAndByNoOther(t *testing.T) {
	for err, want := range map[error]errorKind{
		sqliteFieldError{sqlitecode.Full}: outage, new(sqliteMethodError(517)): outage,
		sqliteFieldError{19}: handlerFailure, statusError(517): handlerFailure,
	} {
		if got := new(sqlite).classify(errors.Join(io.EOF, fmt.Errorf("insert: %w", err)), nil); got != want {
			t.Errorf("%#v: got %d, want %d", err, got, want)
		}
	}
}
