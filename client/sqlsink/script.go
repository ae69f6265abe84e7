package sqlsink

import (
	"context"
	"database/sql"
)

// script runs a series of statements in one transaction, and keeps the first error. After
// that, its methods do nothing and return zero values, so the caller checks err only once.
type script struct {
	ctx context.Context
	tx  *sql.Tx
	err error
}

func (s *script) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// exec runs statements that have no parameters.
func (s *script) exec(statements ...string) {
	for _, statement := range statements {
		if s.err == nil {
			_, s.err = s.tx.ExecContext(s.ctx, statement)
		}
	}
}

// text returns the single value that a query selects.
func (s *script) text(query string, args ...any) (text string) {
	if s.err == nil {
		s.err = s.tx.QueryRowContext(s.ctx, query, args...).Scan(&text)
	}
	return text
}

// texts returns the single column that a query selects.
func (s *script) texts(query string, args ...any) (texts []string) {
	if s.err != nil {
		return nil
	}
	rows, err := s.tx.QueryContext(s.ctx, query, args...)
	if s.err = err; err != nil {
		return nil
	}
	defer rows.Close()
	for s.err == nil && rows.Next() {
		var text string
		s.err = rows.Scan(&text)
		texts = append(texts, text)
	}
	s.fail(rows.Err())
	return texts
}
