// Package sqlsink keeps a projection's read models in PostgreSQL or SQLite,
// exactly once. It imports no driver.
//
// Open the database, make a sink with [Postgres] or [SQLite], and give it to
// client.Project. Handlers get a *sql.Tx, which also moves the partition's
// checkpoint row, so a page's writes and its checkpoint commit together. A handler
// must do all of its SQL through that transaction, return the errors that it meets,
// and never commit or roll back. It may run more than once for a record, but only
// one run takes effect.
//
// A handler's error, or a constraint that fails at commit, is a failed attempt at the
// record. But while the database is down, full, read-only or locked, the record is
// retried for as long as it takes, and after a deadlock or a serialisation failure the
// page runs again. The sink reads the code in the driver's error, so wrap it with %w.
//
// All instances of a projection must use the same database. For a copy in each process,
// give each database a projection name of its own.
package sqlsink

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/logd/logd/client"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/internal/protocol/validate"
)

// Schema creates the sink's two tables, in either database. The sink runs it if
// they are missing, so it is needed only where the sink may not create tables. Back
// them up and restore them together with the read models.
const Schema = `
CREATE TABLE IF NOT EXISTS logd_projections (
	projection TEXT NOT NULL PRIMARY KEY,
	history    TEXT NOT NULL,
	generation BIGINT NOT NULL
);
CREATE TABLE IF NOT EXISTS logd_checkpoints (
	projection TEXT NOT NULL,
	topic      TEXT NOT NULL,
	partition  INTEGER NOT NULL,
	history    TEXT NOT NULL,
	generation BIGINT NOT NULL,
	epoch      BIGINT NOT NULL,
	revision   BIGINT NOT NULL,
	position   BIGINT NOT NULL,
	PRIMARY KEY (projection, topic, partition)
);`

// Config describes a sink. The zero Config is usable.
type Config struct {
	// Tables names every table that the handlers write, in its exact spelling and without
	// a schema. A rebuild then fills copies of them, and readers see the old rows until it
	// has caught up. The tables must have no triggers, and no unlisted table may refer to
	// them. In PostgreSQL, the role needs CREATE on the database, and handlers must not
	// reach a table by its schema or through a view.
	Tables []string
	// Reset is the alternative to Tables. It empties the read models at the start of a
	// rebuild, so they are incomplete until it ends. The same transaction removes the
	// checkpoint rows. With neither Tables nor Reset, a rebuild that would apply records
	// twice does not begin, and the consumer's last error says why.
	Reset func(ctx context.Context, tx *sql.Tx) error
	// CountQuery, if set, selects the number of read models, for reports.
	CountQuery string
	// Isolation is the level of the handlers' transactions in PostgreSQL. It defaults to
	// the database's.
	Isolation sql.IsolationLevel
	// IdleTimeout is how long PostgreSQL waits for this process within a transaction
	// before ending it. That frees the locks of an instance that is frozen or cut off, but
	// also means that a handler must not pause this long between statements. In both
	// databases, waiting twice this long for a lock is a transient failure. It defaults to
	// 15s.
	IdleTimeout time.Duration
}

const (
	defaultIdleTimeout = 15 * time.Second
	// The upper bound keeps twice the timeout within what PostgreSQL accepts.
	minIdleTimeout, maxIdleTimeout = time.Millisecond, 7 * 24 * time.Hour
	// alignTimeout bounds how long locks are held while the cluster is out of reach.
	alignTimeout = 5 * time.Second
)

// Postgres returns a sink in PostgreSQL 12 or later. Partitions are applied in parallel,
// each on its own connection. If two of them can touch the same row, change it in one
// statement, lock it with FOR UPDATE, or set Isolation to serializable.
func Postgres(db *sql.DB, cfg Config) client.Sink[*sql.Tx] {
	return newSink(db, cfg, postgres{})
}

// SQLite returns a sink in SQLite 3.24 or later, which applies one page at a time. Open
// the database in WAL mode and with a busy timeout, so that queries and the projection do
// not block each other. SQLite cannot take its lock from a frozen process, so a successor
// waits until that process continues or is killed.
func SQLite(db *sql.DB, cfg Config) client.Sink[*sql.Tx] {
	return newSink(db, cfg, &sqlite{writer: make(chan struct{}, 1)})
}

func newSink(db *sql.DB, cfg Config, d dialect) client.Sink[*sql.Tx] {
	if len(cfg.Tables) > 0 && cfg.Reset != nil {
		return client.Sink[*sql.Tx](runner.Box[*sql.Tx](validate.Invalid("sink", "give Tables or Reset, not both: a rebuild empties no table that Tables names")))
	}
	cfg.Tables = slices.Compact(slices.Sorted(slices.Values(cfg.Tables)))
	cfg.IdleTimeout = min(max(cmp.Or(max(cfg.IdleTimeout, 0), defaultIdleTimeout), minIdleTimeout), maxIdleTimeout)
	return client.Sink[*sql.Tx](runner.Box[*sql.Tx](&store{Config: cfg, db: db, dialect: d}))
}
