package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/logd/logd/internal/rpc"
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
	err = retryWhileBusy(ctx, 2*idle-time.Since(d.waitingSince), func() (err error) {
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
	return retryWhileBusy(ctx, 2*idle, func() error {
		_, err := db.ExecContext(ctx, Schema)
		return err
	})
}

// retryWhileBusy repeats try while SQLite is locked, for up to lockWait. It works whether
// or not the connection has a busy timeout.
func retryWhileBusy(ctx context.Context, lockWait time.Duration, try func() error) error {
	for tries, began := 0, time.Now(); ; tries++ {
		err := try()
		if sqliteCode(err) != sqliteBusy || time.Since(began) > lockWait || !rpc.Sleep(ctx, rpc.Jitter(firstBusyPause, maxBusyPause, tries)) {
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

// sqliteCode returns the primary result code in a driver's error, or 0. It uses reflection
// because each driver has its own error type, with Code as a method or a field.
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

func (*sqlite) classify(err, _ error) errorKind {
	switch sqliteCode(err) {
	case sqliteBusy, sqliteLocked, sqliteNoMemory, sqliteReadOnly, sqliteIO, sqliteCorrupt, sqliteFull, sqliteCantOpen, sqliteProtocol:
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
