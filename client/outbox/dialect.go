package outbox

import (
	"context"
	"database/sql"
	"strings"
)

// dialect is what differs between the databases. In all SQL, {table} is [Config.Table].
type dialect struct {
	// schemaLock keeps two processes from running schema at once.
	schema, schemaLock string
	// These are expressions: the time, the time in {seconds}, and the age of the oldest
	// row in seconds. Only the database's clock is used.
	now, later, oldestAge string
	// both runs the UPDATE first and, only if it changed a row, the DELETE, atomically.
	both func(ctx context.Context, db *sql.DB, update, deletion string, args ...any) error
}

// PostgresSchema returns the statements that create an outbox, for a migration. They also
// insert the one row of its state table, which gives the outbox a random identity.
func PostgresSchema(cfg Config) (string, error) { return postgres.schemaFor(cfg) }

// SQLiteSchema is [PostgresSchema] for SQLite.
func SQLiteSchema(cfg Config) (string, error) { return sqlite.schemaFor(cfg) }

func (d *dialect) schemaFor(cfg Config) (string, error) {
	cfg, err := cfg.complete()
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(d.schema, "{table}", cfg.Table), nil
}

// sharedSchema follows the table of rows.
const sharedSchema = `
CREATE INDEX IF NOT EXISTS "{table}_refused" ON "{table}" (topic, key, id) WHERE error IS NOT NULL;
CREATE TABLE IF NOT EXISTS "{table}_state" (
	one      INTEGER NOT NULL PRIMARY KEY CHECK (one = 1),
	identity TEXT NOT NULL,
	batch    TEXT NOT NULL,
	batches  BIGINT NOT NULL,
	error    TEXT
);`

var postgres = &dialect{
	// The trigger gives each row a new id as its transaction commits, so ids are in the
	// order of the commits, and not of the inserts. A lock on the key would do that too, but
	// could deadlock with the program's own locks. The trigger finds the row by its address,
	// because reading the index would make serializable transactions conflict.
	schema: `
CREATE TABLE IF NOT EXISTS "{table}" (
	id       BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	topic    TEXT NOT NULL CHECK (octet_length(topic) <= 200),
	key      TEXT NOT NULL DEFAULT '' CHECK (octet_length(key) <= 1368),
	record   TEXT NOT NULL CHECK (octet_length(record) <= 2097152),
	added_at TIMESTAMPTZ NOT NULL DEFAULT clock_timestamp(),
	nonce    BIGINT NOT NULL DEFAULT (random() * 9e18),
	error    TEXT,
	refusals INTEGER NOT NULL DEFAULT 0,
	retry_at TIMESTAMPTZ
);
CREATE OR REPLACE FUNCTION "{table}_order"() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
	EXECUTE format('UPDATE %s SET id = DEFAULT WHERE ctid = $1', TG_RELID::regclass) USING NEW.ctid;
	RETURN NULL;
END $$;
DO $$
BEGIN
	CREATE CONSTRAINT TRIGGER "{table}_order" AFTER INSERT ON "{table}" DEFERRABLE INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION "{table}_order"();
EXCEPTION WHEN duplicate_object THEN
END $$;` + sharedSchema + `
INSERT INTO "{table}_state" VALUES (1, md5(random()::text || clock_timestamp()), md5(random()::text), 0, NULL) ON CONFLICT DO NOTHING;
`,
	schemaLock: `SELECT pg_advisory_xact_lock(1819240292);`, // "logd" in ASCII
	now:        `now()`,
	later:      `now() + ({seconds}) * interval '1 second'`,
	oldestAge:  `extract(epoch FROM now() - min(added_at))::float8`,
	// It is one statement, so that a relay which freezes holds no lock.
	both: func(ctx context.Context, db *sql.DB, update, deletion string, args ...any) error {
		_, err := db.ExecContext(ctx, `WITH updated AS (`+update+` RETURNING 1) `+deletion+` AND EXISTS (SELECT FROM updated)`, args...)
		return err
	},
}

// sqlite has one writer at a time, so its ids are in the order of the commits.
var sqlite = &dialect{
	schema: `
CREATE TABLE IF NOT EXISTS "{table}" (
	id       INTEGER PRIMARY KEY,
	topic    TEXT NOT NULL CHECK (length(CAST(topic AS BLOB)) <= 200),
	key      TEXT NOT NULL DEFAULT '' CHECK (length(CAST(key AS BLOB)) <= 1368),
	record   TEXT NOT NULL CHECK (length(CAST(record AS BLOB)) <= 2097152),
	added_at TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f', 'now')),
	nonce    INTEGER NOT NULL DEFAULT (random()),
	error    TEXT,
	refusals INTEGER NOT NULL DEFAULT 0,
	retry_at TEXT
);` + sharedSchema + `
INSERT INTO "{table}_state" VALUES (1, lower(hex(randomblob(16))), lower(hex(randomblob(16))), 0, NULL) ON CONFLICT DO NOTHING;
`,
	now:       `strftime('%Y-%m-%d %H:%M:%f', 'now')`,
	later:     `strftime('%Y-%m-%d %H:%M:%f', 'now', ({seconds}) || ' seconds')`,
	oldestAge: `(julianday('now') - julianday(min(added_at))) * 86400`,
	both: func(ctx context.Context, db *sql.DB, update, deletion string, args ...any) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		result, err := tx.ExecContext(ctx, update, args...)
		if err != nil {
			return err
		}
		if changed, err := result.RowsAffected(); err != nil || changed == 0 {
			return err
		}
		if _, err := tx.ExecContext(ctx, deletion); err != nil {
			return err
		}
		return tx.Commit()
	},
}
