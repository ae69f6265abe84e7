package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/logd/logd/internal/rpc"
)

// dialect is what differs between the databases.
type dialect interface {
	// begin starts a transaction on the tables. The caller ends it, and then calls done.
	begin(ctx context.Context, db *sql.DB, opts *sql.TxOptions, idle time.Duration) (tx *sql.Tx, done func(), err error)
	// locking returns the clause by which a SELECT locks its rows.
	locking(mode lockMode) string
	// create runs the schema, which others may be doing at the same time.
	create(ctx context.Context, db *sql.DB, idle time.Duration) error
	// judge says who is to blame for an error, given how rolling back went.
	judge(err, rollback error) fault
	// file returns what tells the database from a copy of it, or "".
	file(ctx context.Context, db *sql.DB) (string, error)
	// copies returns the stand-ins for a projection's tables, which need not exist.
	copies(ctx context.Context, tx *sql.Tx, projection string, tables []string) (copies, error)
}

type lockMode string

const (
	unlocked  lockMode = ""
	shared    lockMode = " FOR SHARE"
	exclusive lockMode = " FOR UPDATE"
)

type fault int

const (
	// The handler's statements, or its own code, are to blame.
	handlerFault fault = iota
	// Another transaction got in the way, and running again will do.
	contention
	// The database cannot do any work just now.
	outage
)

type postgres struct{}

func (postgres) begin(ctx context.Context, db *sql.DB, opts *sql.TxOptions, idle time.Duration) (*sql.Tx, func(), error) {
	tx, err := db.BeginTx(ctx, opts)
	if err != nil {
		return nil, nil, err
	}
	// A wait for a lock must end by lock_timeout, before the page's time or the
	// statement's runs out: those errors do not say that the record is innocent.
	patience := 2 * idle
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2)
	}
	// The server enforces these, because a frozen client enforces nothing. A session
	// that is sending rows which nobody reads is not idle, hence the second.
	if _, err = tx.ExecContext(ctx, `SELECT set_config('idle_in_transaction_session_timeout', $1, true),
		set_config('tcp_user_timeout', $1, true),
		set_config('lock_timeout', least($2::bigint,
			nullif(ceil(500 * extract(epoch FROM current_setting('statement_timeout')::interval))::bigint, 0))::text, true)`,
		strconv.FormatInt(idle.Milliseconds(), 10), max(patience.Milliseconds(), 1)); err != nil {
		_ = tx.Rollback()
		return nil, nil, err
	}
	return tx, func() {}, nil
}

func (postgres) locking(mode lockMode) string { return string(mode) }

// Two sessions that both find a table missing would both create it, IF NOT EXISTS
// notwithstanding, and one would fail.
func (d postgres) create(ctx context.Context, db *sql.DB, idle time.Duration) error {
	tx, _, err := d.begin(ctx, db, nil, idle)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	const lock = `SELECT pg_advisory_xact_lock(1819240292);` // "logd" in ASCII
	if _, err := tx.ExecContext(ctx, lock+Schema); err != nil {
		return err
	}
	return tx.Commit()
}

func (postgres) judge(err, rollback error) fault {
	var state string
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		state = coded.SQLState()
	}
	switch state {
	case "40001", "40P01": // serialization_failure, deadlock_detected
		return contention
	case "55P03", "25P03", "25006": // lock_not_available, idle_in_transaction_session_timeout, read_only_sql_transaction
		return outage
	}
	// The classes of connections, resources, shutdowns and the operating system.
	classes := []string{"080", "53", "57P", "58"}
	committing := errors.As(err, new(commitError))
	if committing {
		// A record's text can cause a protocol violation, a cancellation or an internal
		// error, but not in a COMMIT. There they are how poolers report a lost server.
		classes = append(classes, "08P", "57", "XX")
	}
	if slices.ContainsFunc(classes, func(class string) bool { return strings.HasPrefix(state, class) }) {
		return outage
	}
	// A network error may be the handler's own. The connection tells whose it is.
	if rollback != nil && !errors.Is(rollback, sql.ErrTxDone) || state == "" && committing {
		return outage
	}
	return handlerFault
}

// sqlite has one writer at a time.
type sqlite struct {
	// writer lines up a sink's own, which would otherwise poll for the lock. It guards
	// waitingSince, which is set until one of them has the lock, so that those in line
	// do not each wait out the same holder.
	writer       chan struct{}
	waitingSince time.Time
}

// A transaction that read before it took the write lock could not wait for it, so
// it begins with a write that changes nothing.
func (d *sqlite) begin(ctx context.Context, db *sql.DB, _ *sql.TxOptions, idle time.Duration) (tx *sql.Tx, done func(), err error) {
	select {
	case d.writer <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	done = func() { <-d.writer }
	if d.waitingSince.IsZero() {
		d.waitingSince = time.Now()
	}
	err = whileBusy(ctx, 2*idle-time.Since(d.waitingSince), func() (err error) {
		if tx, err = db.BeginTx(ctx, nil); err != nil {
			return err
		}
		if _, err = tx.ExecContext(ctx, `UPDATE logd_projections SET generation = generation WHERE 0`); err != nil {
			_ = tx.Rollback()
		}
		return err
	})
	if sqliteCode(err) != sqliteBusy {
		d.waitingSince = time.Time{}
	}
	if err != nil {
		done()
		return nil, nil, err
	}
	return tx, done, nil
}

func (*sqlite) locking(lockMode) string { return "" }

func (*sqlite) create(ctx context.Context, db *sql.DB, idle time.Duration) error {
	return whileBusy(ctx, 2*idle, func() error {
		_, err := db.ExecContext(ctx, Schema)
		return err
	})
}

// whileBusy waits for a lock, whether or not the connection has a busy timeout.
func whileBusy(ctx context.Context, patience time.Duration, try func() error) error {
	for tries, began := 0, time.Now(); ; tries++ {
		err := try()
		if sqliteCode(err) != sqliteBusy || time.Since(began) > patience || !rpc.Sleep(ctx, rpc.Jitter(firstBusyPause, maxBusyPause, tries)) {
			return err
		}
	}
}

// SQLite's primary result codes.
const (
	sqliteBusy     = 5
	sqliteLocked   = 6
	sqliteNoMemory = 7
	sqliteReadOnly = 8
	sqliteIO       = 10
	sqliteCorrupt  = 11
	sqliteFull     = 13
	sqliteCantOpen = 14
	sqliteProtocol = 15
)

// sqliteCode returns 0 for an error that is not a driver's. Each driver has a type of
// its own, with the code as a method or a field.
func sqliteCode(err error) int {
	switch wrapper := err.(type) { //nolint:errorlint // This walks the chain.
	case nil:
		return 0
	case interface{ Unwrap() []error }:
		for _, inner := range wrapper.Unwrap() {
			if code := sqliteCode(inner); code != 0 {
				return code
			}
		}
	}
	v := reflect.ValueOf(err)
	var code reflect.Value
	switch method, inner := v.MethodByName("Code"), reflect.Indirect(v); {
	case !strings.Contains(strings.ToLower(v.Type().String()), "sqlite"):
	case method.IsValid() && method.Type().NumIn() == 0 && method.Type().NumOut() == 1:
		code = method.Call(nil)[0]
	case inner.Kind() == reflect.Struct:
		code = inner.FieldByName("Code")
	}
	if code.CanInt() || code.CanUint() {
		return int(code.Convert(reflect.TypeFor[uint8]()).Uint()) // The rest is an extended code.
	}
	return sqliteCode(errors.Unwrap(err))
}

func (*sqlite) judge(err, _ error) fault {
	switch sqliteCode(err) {
	case sqliteBusy, sqliteLocked, sqliteNoMemory, sqliteReadOnly, sqliteIO, sqliteCorrupt, sqliteFull, sqliteCantOpen, sqliteProtocol:
		return outage
	case 0:
		if errors.As(err, new(commitError)) {
			return outage
		}
	}
	return handlerFault
}
