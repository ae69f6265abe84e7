package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

type postgres struct{}

func (postgres) begin(ctx context.Context, db *sql.DB, opts *sql.TxOptions, idle time.Duration) (*sql.Tx, func(), error) {
	tx, err := db.BeginTx(ctx, opts)
	if err != nil {
		return nil, nil, err
	}
	// lock_timeout must fire before the page's deadline or statement_timeout does, because
	// those would count as a failed attempt at the record.
	lockWait := 2 * idle
	if deadline, ok := ctx.Deadline(); ok {
		lockWait = min(lockWait, time.Until(deadline)/2)
	}
	// The server enforces these timeouts, because a frozen client cannot. tcp_user_timeout
	// covers a session that is sending rows which nobody reads, and so is not idle.
	if _, err = tx.ExecContext(ctx, `SELECT set_config('idle_in_transaction_session_timeout', $1, true),
		set_config('tcp_user_timeout', $1, true),
		set_config('lock_timeout', least($2::bigint,
			nullif(ceil(500 * extract(epoch FROM current_setting('statement_timeout')::interval))::bigint, 0))::text, true)`,
		strconv.FormatInt(idle.Milliseconds(), 10), max(lockWait.Milliseconds(), 1)); err != nil {
		_ = tx.Rollback()
		return nil, nil, err
	}
	return tx, func() {}, nil
}

func (postgres) locking(mode lockMode) string { return string(mode) }

// create takes an advisory lock. Without it, two sessions could both find a table missing
// despite IF NOT EXISTS, and one would fail.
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

func (postgres) classify(err, rollback error) errorKind {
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
	// These SQLSTATE classes are about connections, resources, shutdowns and the operating
	// system.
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
	// A network error may come from the handler's own calls. It is the database's if the
	// rollback failed too, or if it came during the commit.
	if rollback != nil && !errors.Is(rollback, sql.ErrTxDone) || state == "" && committing {
		return outage
	}
	return handlerFailure
}

// storageID uses OIDs. A standby has the same ones, and a copy from a dump or a template
// does not.
func (postgres) storageID(ctx context.Context, db *sql.DB) (oids string, _ error) {
	if err := db.QueryRowContext(ctx, `SELECT format('-%s-%s', oid, 'logd_projections'::regclass::oid)
		FROM pg_database WHERE datname = current_database()`).Scan(&oids); err != nil {
		return "", fmt.Errorf("database: %w", err)
	}
	return oids, nil
}
