// Package outbox appends records to logd if, and only if, a transaction in PostgreSQL or
// SQLite commits. It imports no driver.
//
// Open the outbox with [Postgres] or [SQLite], and call [Outbox.Add] in your transactions.
// Run [Outbox.Relay] in one or more processes. Each record is then appended exactly once,
// and a key's records in the order in which their transactions committed. Watch
// [Outbox.Metrics] or [Outbox.Status]. docs/guides/outbox.md describes the table for
// programs in other languages.
package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/sqlitecode"
	"github.com/logd/logd/client/internal/unencodable"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/tracing"
	"github.com/logd/logd/internal/protocol/validate"
)

// Config describes an outbox. The zero Config is usable.
type Config struct {
	// Table holds the waiting rows, and defaults to logd_outbox. It has up to 50 lower-case
	// letters, digits and underscores, and no schema. A second table has "_state" added to
	// the name. Back them up and restore them together.
	Table string
	// Topics, if set, lists the only topics that Add accepts. Add never calls logd, so
	// without it a misspelt topic is noticed only by the relay.
	Topics []string
	// ProgressTopic is the read model in which relays keep their progress, and defaults to
	// outbox-progress. Any number of outboxes can share it. All relays of one outbox must
	// use the same.
	ProgressTopic string
}

// Outbox is a table of records that wait to be appended. It is safe for concurrent use.
type Outbox struct {
	cfg     Config
	db      *sql.DB
	dialect *dialect
	// added tells a relay in this process that a transaction is about to commit.
	added chan struct{}
}

// Postgres opens an outbox in PostgreSQL 12 or later, and runs [PostgresSchema] if the
// tables are missing.
func Postgres(ctx context.Context, db *sql.DB, cfg Config) (*Outbox, error) {
	return open(ctx, db, cfg, postgres)
}

// SQLite opens an outbox in SQLite 3.24 or later, and runs [SQLiteSchema] if the tables
// are missing. Open the database in WAL mode and with a busy timeout, because the relay
// writes too.
func SQLite(ctx context.Context, db *sql.DB, cfg Config) (*Outbox, error) {
	return open(ctx, db, cfg, sqlite)
}

func open(ctx context.Context, db *sql.DB, cfg Config, d *dialect) (*Outbox, error) {
	cfg, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	o := &Outbox{cfg: cfg, db: db, dialect: d, added: make(chan struct{}, 1)}
	if _, unreadable := o.readState(ctx); unreadable != nil {
		if err := o.exec(ctx, d.schemaLock+d.schema); err != nil {
			return nil, o.named(fmt.Errorf("%w; create the tables: %w", unreadable, err))
		}
	}
	return o, nil
}

// tableName leaves room for the suffixes within PostgreSQL's 63 bytes.
var tableName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,49}$`)

// complete fills in the defaults, and checks the result.
func (cfg Config) complete() (Config, error) {
	cfg.Table, cfg.ProgressTopic = cmp.Or(cfg.Table, "logd_outbox"), cmp.Or(cfg.ProgressTopic, "outbox-progress")
	cfg.Topics = slices.Clone(cfg.Topics)
	if !tableName.MatchString(cfg.Table) {
		return cfg, validate.Invalid("table", "%q is not a name for an outbox: use up to 50 lower-case letters, digits and '_', not starting with a digit", cfg.Table)
	}
	if err := validate.Name("progress_topic", cfg.ProgressTopic); err != nil {
		return cfg, err
	}
	return cfg, nil
}

// Add stores records for a topic in tx, which must be a transaction of the outbox's
// database. They are appended after it commits, though not always in one commit. A JSON
// value keeps its tokens, but not its line breaks. The records carry the trace context of
// ctx, and not the relay's.
//
// Add checks every record before it stores any, and refuses what [client.Client.Append]
// would refuse whatever the topic. After an error from the database, roll tx back.
func (o *Outbox) Add(ctx context.Context, tx *sql.Tx, topic string, records ...api.Draft) error {
	if len(o.cfg.Topics) > 0 && !slices.Contains(o.cfg.Topics, topic) {
		return validate.Invalid("topic", "%q is not among the outbox's topics, %q", topic, o.cfg.Topics)
	}
	records = slices.Clone(records)
	if err := o.prepare(topic, records); err != nil {
		return err
	}
	const columns = 3
	var args []any
	for _, r := range tracing.Stamp(ctx, records) {
		key, record, err := encodeRow(r)
		if err != nil {
			return err
		}
		args = append(args, topic, key, record)
	}
	for args := range slices.Chunk(args, columns*maxInsertRows) {
		var values []string
		for i := 0; i < len(args); i += columns {
			values = append(values, fmt.Sprintf("($%d, $%d, $%d)", i+1, i+2, i+3))
		}
		if _, err := tx.ExecContext(ctx, o.sql(`INSERT INTO "{table}" (topic, key, record) VALUES `)+strings.Join(values, ", "), args...); err != nil {
			return o.named(err)
		}
	}
	select {
	case o.added <- struct{}{}:
	default:
	}
	return nil
}

// prepare fills in the records' topic, and makes every check that needs no call to logd.
func (o *Outbox) prepare(topic string, records []api.Draft) error {
	if topic == o.cfg.ProgressTopic {
		return validate.Invalid("topic", "%q holds the relays' progress, and takes no other records", topic)
	}
	for i := range records {
		if named := records[i].Topic; named != "" && named != topic {
			return validate.Invalid("topic", "a record for %q is being added to %q", named, topic)
		}
		records[i].Topic = topic
	}
	if len(records) == 0 {
		return nil
	}
	return cmp.Or(unencodable.Check(records), encoded.CheckCommit(&api.Commit{Records: records}))
}

// Status is an outbox's backlog.
type Status struct {
	// Rows counts the records that wait, and OldestAge is the longest that one has waited.
	Rows      int64
	OldestAge time.Duration
	// Refused counts the rows that cannot be appended as they are. Each holds up the later
	// rows of its key. Refusal is the reason for the first.
	Refused int64
	Refusal string
	// RelayError says why a relay's last step failed. The next success clears it.
	RelayError string
}

// Status reads the backlog from the database. It works while logd is down.
func (o *Outbox) Status(ctx context.Context) (s Status, err error) {
	var seconds float64
	err = sqlitecode.RetryWhileBusy(ctx, lockWait, func() error {
		return o.db.QueryRowContext(ctx, o.sql(`SELECT count(*), coalesce(`+o.dialect.oldestAge+`, 0), count(error),
			coalesce((SELECT 'row ' || id || ': ' || error FROM "{table}" WHERE error IS NOT NULL ORDER BY id LIMIT 1), ''),
			coalesce((SELECT error FROM "{table}_state"), '') FROM "{table}"`)).Scan(&s.Rows, &seconds, &s.Refused, &s.Refusal, &s.RelayError)
	})
	s.OldestAge = time.Duration(max(seconds, 0) * float64(time.Second))
	return s, o.named(err)
}

// named says which outbox an error is about. It returns nil for nil.
func (o *Outbox) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("outbox %s: %w", o.cfg.Table, err)
}
