package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/logd/logd/client/internal/sqlitecode"
)

// state is the one row of the state table.
type state struct {
	// identity is the key of the outbox's progress in logd.
	identity string
	// batch names the last batch whose rows have been deleted, and batches counts them.
	batch   string
	batches int64
	// failure is a relay's last error, or "".
	failure string
	// now is the database's time when the state was read, in the driver's own form.
	now any
}

// sql puts the table's name, which has been checked, into a statement.
func (o *Outbox) sql(statement string) string {
	return strings.ReplaceAll(statement, "{table}", o.cfg.Table)
}

func (o *Outbox) exec(ctx context.Context, statement string, args ...any) error {
	return sqlitecode.RetryWhileBusy(ctx, lockWait, func() error {
		_, err := o.db.ExecContext(ctx, o.sql(statement), args...)
		return err
	})
}

func (o *Outbox) readState(ctx context.Context) (s state, err error) {
	err = sqlitecode.RetryWhileBusy(ctx, lockWait, func() error {
		return o.db.QueryRowContext(ctx, o.sql(`SELECT identity, batch, batches, coalesce(error, ''), `+o.dialect.now+` FROM "{table}_state"`)).
			Scan(&s.identity, &s.batch, &s.batches, &s.failure, &s.now)
	})
	if errors.Is(err, sql.ErrNoRows) {
		return s, errors.New(o.sql("{table}_state has lost its row; opening the outbox again gives it a new one"))
	}
	if err != nil {
		return s, fmt.Errorf("read the state: %w", err)
	}
	return s, nil
}

// readRows returns the first rows that are neither refused, nor behind a refused row of
// their key. With retries, a refusal counts only until its retry is due. It returns no rows
// unless the state is still s. There is no cursor, so a row that commits late is found like
// any other.
func (o *Outbox) readRows(ctx context.Context, s state, limit int, retries bool) (batch []row, err error) {
	refused, args := `error IS NOT NULL`, []any{s.batch}
	if retries {
		// SQLite's clock moves during a query. If the query read it, a retry could fall due after
		// its row had been left out, and the later rows of its key would overtake it.
		refused, args = refused+` AND retry_at IS NOT NULL AND retry_at > $2`, append(args, s.now)
	}
	query := o.sql(fmt.Sprintf(`SELECT id, nonce, topic, key, record, error IS NOT NULL FROM "{table}" r
		WHERE (SELECT batch FROM "{table}_state") = $1 AND NOT (%[1]s)
		AND NOT EXISTS (SELECT 1 FROM "{table}" WHERE topic = r.topic AND key = r.key AND id < r.id AND key <> '' AND %[1]s)
		ORDER BY id LIMIT %[2]d`, refused, limit))
	err = sqlitecode.RetryWhileBusy(ctx, lockWait, func() error {
		batch = nil
		rows, err := o.db.QueryContext(ctx, query, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for size := 0; size < fullBatchBytes && rows.Next(); {
			var r row
			if err := rows.Scan(&r.id, &r.nonce, &r.topic, &r.key, &r.record, &r.retried); err != nil {
				return err
			}
			batch, size = append(batch, r), size+len(r.key)+len(r.record)
		}
		return rows.Err()
	})
	if err != nil {
		return nil, fmt.Errorf("read the rows: %w", err)
	}
	return batch, nil
}

// rowSet identifies rows. An id alone does not: SQLite reuses ids, and so does a database
// that has been restored. A nonce is random.
type rowSet struct {
	IDs    []int64 `json:"ids"`
	Nonces []int64 `json:"nonces"`
}

func setOf(rows []row) (set rowSet) {
	for _, r := range rows {
		set.IDs, set.Nonces = append(set.IDs, r.id), append(set.Nonces, r.nonce)
	}
	return set
}

// where returns the condition that selects the rows.
func (set rowSet) where() string {
	list := func(numbers []int64) string {
		text := []byte("NULL") // A list may not be empty.
		for _, n := range numbers {
			text = strconv.AppendInt(append(text, ','), n, 10)
		}
		return string(text)
	}
	return "id IN (" + list(set.IDs) + ") AND nonce IN (" + list(set.Nonces) + ")"
}

// settle deletes the rows of a batch that logd has, and moves the state past it. It does
// nothing unless the state is just before that batch.
func (o *Outbox) settle(ctx context.Context, p progress) error {
	if err := sqlitecode.RetryWhileBusy(ctx, lockWait, func() error {
		return o.dialect.both(ctx, o.db, o.sql(`UPDATE "{table}_state" SET batch = $1, batches = $2, error = NULL WHERE batch = $3`),
			o.sql(`DELETE FROM "{table}" WHERE `)+p.Rows.where(), p.Batch, p.Batches, p.Previous)
	}); err != nil {
		return fmt.Errorf("delete the relayed rows: %w", err)
	}
	return nil
}

// postpone stores why rows were refused, and when to try them again.
func (o *Outbox) postpone(ctx context.Context, rows []row, reason string) error {
	pause := fmt.Sprintf(`1 << CASE WHEN refusals < %[1]d THEN refusals ELSE %[1]d END`, maxRetryDoublings)
	if err := o.exec(ctx, `UPDATE "{table}" SET error = $1, refusals = refusals + 1, retry_at = `+
		strings.Replace(o.dialect.later, "{seconds}", pause, 1)+` WHERE `+setOf(rows).where(), storable(reason)); err != nil {
		return fmt.Errorf("mark the refused rows: %w", err)
	}
	return nil
}

// storeFailure stores a relay's error, or clears it for "".
func (o *Outbox) storeFailure(ctx context.Context, failure string) error {
	return o.exec(ctx, `UPDATE "{table}_state" SET error = nullif($1, '')`, storable(failure))
}

// storable makes an error's text fit for a text column.
func storable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), maxErrorBytes)], "\x00", "?"), "?")
}
