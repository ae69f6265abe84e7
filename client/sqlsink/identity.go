package sqlsink

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client/internal/runner"
)

// Identify returns the database's ID, which the first caller makes. It is the history
// of the row of logd_projections that has no name.
func (s *store) Identify(ctx context.Context) (id string, err error) {
	read := func() error {
		return s.db.QueryRowContext(ctx, `SELECT history FROM logd_projections WHERE projection = ''`).Scan(&id)
	}
	if err = s.look(ctx, read); errors.Is(err, sql.ErrNoRows) {
		err = s.look(ctx, func() error {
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
	file, err := s.dialect.file(ctx, s.db)
	return id + file, err
}

// Rows returns a projection's checkpoint rows, or none if they are staged and should not be.
func (s *store) Rows(ctx context.Context, consumer api.ConsumerKey, staged bool) (found map[runner.Partition]runner.Row, err error) {
	query := `SELECT topic, partition, history, revision, position FROM logd_checkpoints WHERE projection = $1`
	if !staged {
		query += ` AND NOT EXISTS (SELECT 1 FROM logd_projections WHERE projection = $1 AND generation < 0)`
	}
	err = s.look(ctx, func() error {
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

// look runs statements on the sink's tables outside any transaction. It waits for
// SQLite's lock, and creates the tables if they are missing.
func (s *store) look(ctx context.Context, statements func() error) error {
	err := whileBusy(ctx, 2*s.IdleTimeout, statements)
	if err == nil || errors.Is(err, sql.ErrNoRows) || sqliteCode(err) == sqliteBusy {
		return err
	}
	if err := s.prepare(ctx); err != nil {
		return err
	}
	return whileBusy(ctx, 2*s.IdleTimeout, statements)
}
