package sqlsink

import (
	"context"
	"database/sql"
	"time"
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
