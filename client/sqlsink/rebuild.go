package sqlsink

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/logd/logd/api"
)

// A rebuild with [Config.Tables] is staged: it fills empty copies of the tables, and
// then replaces the tables' rows with theirs in one transaction. Exchanging the tables
// themselves would be quicker, but would lock readers out, and leave views and grants
// on the old ones.
//
// While it is staged, the generation in the projection's row is negative. A program
// that knows nothing of copies cannot read that, and so writes nothing.

// copies are the stand-ins for one projection's tables, as one transaction has them.
type copies interface {
	// create makes them, empty.
	create(ctx context.Context) error
	// names returns those of the tables that have a copy, and those that this instance
	// lists, spelt alike.
	names(ctx context.Context) (copied, listed []string, err error)
	// enter makes the tables' names stand for them. The transaction must call leave
	// before it commits.
	enter(ctx context.Context) (leave func() error, err error)
	// publish replaces the tables' rows with theirs.
	publish(ctx context.Context) error
	// drop removes whichever exist.
	drop(ctx context.Context) error
}

// copiesName is short enough for an identifier, whatever the projection's name.
func copiesName(of string) string {
	sum := sha256.Sum256([]byte(of))
	return fmt.Sprintf("logd_rebuild_%x", sum[:8])
}

func quote(identifier string) string { return `"` + strings.ReplaceAll(identifier, `"`, `""`) + `"` }

// errUncopyable refuses a table whose copy would not behave as it does.
func errUncopyable(table, because string) error {
	return fmt.Errorf("table %q cannot be rebuilt out of sight, because %s; change that, or give sqlsink.Config a Reset in place of Tables", table, because)
}

var errNoTables = errors.New("the rebuild is filling copies of the tables, and this instance has no sqlsink.Config.Tables")

// Stages reports whether rebuilds are staged.
func (s *store) Stages() bool { return len(s.Tables) > 0 }

// Reset begins a generation, unless it or a later one has begun.
func (s *store) Reset(ctx context.Context, consumer api.ConsumerKey, history string, generation uint64) error {
	if err := s.prepare(ctx); err != nil {
		return err
	}
	_, err := s.transact(ctx, sql.LevelReadCommitted, func(tx *sql.Tx) error {
		if cleared, _, err := s.lockProjection(ctx, tx, consumer.Name, history, exclusive); err != nil || cleared >= generation {
			return err
		}
		if err := s.clear(ctx, tx, consumer); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM logd_checkpoints WHERE projection = $1`, consumer.Name); err != nil {
			return err
		}
		stored := int64(generation)
		if s.Stages() {
			stored = -stored
		}
		return updateOne(ctx, tx, `UPDATE logd_projections SET history = $1, generation = $2 WHERE projection = $3`, history, stored, consumer.Name)
	})
	return err
}

func (s *store) clear(ctx context.Context, tx *sql.Tx, consumer api.ConsumerKey) error {
	c, err := s.dialect.copies(ctx, tx, consumer.Name, s.Tables)
	if err != nil {
		return err
	}
	if err := c.drop(ctx); err != nil { // An unfinished rebuild may have left some.
		return err
	}
	if s.Stages() {
		return c.create(ctx)
	}
	if hook := s.Config.Reset; hook != nil {
		return hook(ctx, tx)
	}
	var moved int
	err = tx.QueryRowContext(ctx, `SELECT count(*) FROM logd_checkpoints WHERE projection = $1 AND position > 0`, consumer.Name).Scan(&moved)
	if err == nil && moved > 0 {
		return fmt.Errorf("%s has no reset hook, so a rebuild would apply its records twice; set sqlsink.Config.Tables or Reset, and deploy it again", consumer)
	}
	return err
}

// staged returns the copies that a rebuild is filling. An instance that lists other
// tables would write past some of them, or publish only some.
func (s *store) staged(ctx context.Context, tx *sql.Tx, consumer api.ConsumerKey) (copies, error) {
	if !s.Stages() {
		return nil, errNoTables
	}
	c, err := s.dialect.copies(ctx, tx, consumer.Name, s.Tables)
	if err != nil {
		return nil, err
	}
	copied, listed, err := c.names(ctx)
	if err != nil {
		return nil, err
	}
	slices.Sort(copied)
	if !slices.Equal(copied, slices.Sorted(slices.Values(listed))) {
		return nil, fmt.Errorf("the rebuild is filling copies of %q, and this instance has %q as sqlsink.Config.Tables; give every instance one list, and rebuild again if it is not the first", copied, s.Tables)
	}
	return c, nil
}

// Switch shows what a generation's rebuild has staged, if anything.
func (s *store) Switch(ctx context.Context, consumer api.ConsumerKey, generation uint64) error {
	// The history is not compared: a cluster that was restored finishes the rebuild.
	const isStaged = `SELECT 1 FROM logd_projections WHERE projection = $1 AND generation = $2`
	err := s.look(ctx, func() error {
		return s.db.QueryRowContext(ctx, isStaged, consumer.Name, -int64(generation)).Scan(new(int))
	})
	if err == nil {
		_, err = s.transact(ctx, sql.LevelReadCommitted, func(tx *sql.Tx) error {
			if err := tx.QueryRowContext(ctx, isStaged+s.dialect.locking(exclusive), consumer.Name, -int64(generation)).Scan(new(int)); err != nil {
				return err
			}
			c, err := s.staged(ctx, tx, consumer)
			if err != nil {
				return err
			}
			if err := c.publish(ctx); err != nil {
				return err
			}
			if err := c.drop(ctx); err != nil {
				return err
			}
			return updateOne(ctx, tx, `UPDATE logd_projections SET generation = -generation WHERE projection = $1`, consumer.Name)
		})
	}
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}

// column returns the texts that a query selects.
func column(ctx context.Context, tx *sql.Tx, query string, args ...any) (texts []string, _ error) {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var text string
		if err := rows.Scan(&text); err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, rows.Err()
}

func execAll(ctx context.Context, tx *sql.Tx, statements ...string) error {
	for _, statement := range statements {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
