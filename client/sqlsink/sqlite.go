package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"

	"github.com/logd/logd/client/internal/sqlitecode"
)

// sqlite has one writer at a time.
type sqlite struct {
	// writer queues this sink's transactions, which would otherwise poll for the lock. It
	// guards waitingSince, the time since which none of them has got the lock. They share
	// one timeout, so that each does not wait out the same holder in turn.
	writer       chan struct{}
	waitingSince time.Time
}

// begin starts with a write that changes nothing, because SQLite does not let a
// transaction wait for the write lock once it has read.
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
	err = sqlitecode.RetryWhileBusy(ctx, 2*idle-time.Since(d.waitingSince), func() (err error) {
		if tx, err = db.BeginTx(ctx, nil); err != nil {
			return err
		}
		if _, err = tx.ExecContext(ctx, `UPDATE logd_projections SET generation = generation WHERE 0`); err != nil {
			_ = tx.Rollback()
		}
		return err
	})
	if sqlitecode.Of(err) != sqlitecode.Busy {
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
	return sqlitecode.RetryWhileBusy(ctx, 2*idle, func() error {
		_, err := db.ExecContext(ctx, Schema)
		return err
	})
}

func (*sqlite) classify(err, _ error) errorKind {
	switch sqlitecode.Of(err) {
	case sqlitecode.Busy, sqlitecode.Locked, sqlitecode.NoMemory, sqlitecode.ReadOnly, sqlitecode.IO, sqlitecode.Corrupt, sqlitecode.Full, sqlitecode.CantOpen, sqlitecode.Protocol:
		return outage
	case 0:
		if errors.As(err, new(commitError)) {
			return outage
		}
	}
	return handlerFailure
}

// storageID uses the inode number, which is the same by every path and in every container.
func (*sqlite) storageID(ctx context.Context, db *sql.DB) (string, error) {
	var path string
	if err := db.QueryRowContext(ctx, `PRAGMA database_list`).Scan(new(int), new(string), &path); err != nil {
		return "", fmt.Errorf("database: %w", err)
	}
	if info, err := os.Stat(path); err == nil {
		// The type differs between systems, and not all have the field.
		if inode := reflect.Indirect(reflect.ValueOf(info.Sys())).FieldByName("Ino"); inode.IsValid() {
			return fmt.Sprint("-", inode), nil
		}
	}
	return "", nil
}
