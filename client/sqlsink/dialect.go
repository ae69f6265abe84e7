package sqlsink

import (
	"context"
	"database/sql"
	"time"
)

// dialect is what differs between the databases.
type dialect interface {
	// begin starts a transaction. The caller commits it or rolls it back, and then calls
	// done.
	begin(ctx context.Context, db *sql.DB, opts *sql.TxOptions, idle time.Duration) (tx *sql.Tx, done func(), err error)
	// locking returns the clause by which a SELECT locks its rows.
	locking(mode lockMode) string
	// create runs [Schema]. Other processes may be doing so at the same time.
	create(ctx context.Context, db *sql.DB, idle time.Duration) error
	// classify finds the kind of a transaction's error. rollback is the result of rolling
	// back.
	classify(err, rollback error) errorKind
	// storageID returns text that differs between the database and a copy of it, or "".
	storageID(ctx context.Context, db *sql.DB) (string, error)
	// copies returns the manager of the copies of a projection's tables, which need not
	// exist.
	copies(s *script, projection string, tables []string) copies
}

type lockMode string

const (
	unlocked  lockMode = ""
	shared    lockMode = " FOR SHARE"
	exclusive lockMode = " FOR UPDATE"
)

type errorKind int

const (
	// The handler's statements, or its own code, failed.
	handlerFailure errorKind = iota
	// Another transaction conflicted with this one, which can simply run again.
	contention
	// The database cannot do any work at the moment.
	outage
)
