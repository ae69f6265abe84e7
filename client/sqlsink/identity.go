package sqlsink

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
	"github.com/logd/logd/client/internal/sqlitecode"
)

// Identify returns the database's ID, which the first caller generates. It is stored in
// logd_projections, in the history column of a row with an empty name.
func (s *store) Identify(ctx context.Context) (id string, err error) {
	read := func() error {
		return s.db.QueryRowContext(ctx, `SELECT history FROM logd_projections WHERE projection = ''`).Scan(&id)
	}
	if err = s.withTables(ctx, read); errors.Is(err, sql.ErrNoRows) {
		err = s.withTables(ctx, func() error {
			if _, err := s.db.ExecContext(ctx, `INSERT INTO logd_projections (projection, history, generation) VALUES ('', $1, 0)
				ON CONFLICT DO NOTHING`, rand.Text()); err != nil {
				return err
			}
			return read()
		})
	}
	if err != nil {
		return "", fmt.Errorf("database: %w", err)
	}
	file, err := s.dialect.storageID(ctx, s.db)
	return id + file, err
}

// Rows returns a projection's checkpoint rows. During a staged rebuild it returns none,
// unless staged is true.
func (s *store) Rows(ctx context.Context, consumer api.ConsumerKey, staged bool) (found map[runner.Partition]runner.Row, err error) {
	query := `SELECT topic, partition, history, revision, position FROM logd_checkpoints WHERE projection = $1`
	if !staged {
		query += ` AND NOT EXISTS (SELECT 1 FROM logd_projections WHERE projection = $1 AND generation < 0)`
	}
	err = s.withTables(ctx, func() error {
		rows, err := s.db.QueryContext(ctx, query, consumer.Name)
		if err != nil {
			return err
		}
		defer rows.Close()
		found = map[runner.Partition]runner.Row{}
		for rows.Next() {
			var p runner.Partition
			var row runner.Row
			if err := rows.Scan(&p.Topic, &p.Number, &row.History, &row.Revision, &row.Position); err != nil {
				return err
			}
			found[p] = row
		}
		return rows.Err()
	})
	return found, err
}

// withTables runs statements on the sink's tables outside any transaction. It waits for
// SQLite's lock, and creates the tables if they are missing.
func (s *store) withTables(ctx context.Context, statements func() error) error {
	err := sqlitecode.RetryWhileBusy(ctx, 2*s.IdleTimeout, statements)
	if err == nil || errors.Is(err, sql.ErrNoRows) || sqlitecode.Of(err) == sqlitecode.Busy {
		return err
	}
	if err := s.ensureTables(ctx); err != nil {
		return err
	}
	return sqlitecode.RetryWhileBusy(ctx, 2*s.IdleTimeout, statements)
}
