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

// A rebuild with [Config.Tables] is staged: it fills empty copies of the tables, and then
// replaces the tables' rows with the copies' in one transaction. Swapping the tables
// themselves would be quicker, but would lock readers out, and would leave views and grants
// attached to the old tables.
//
// While a rebuild is staged, the generation in the projection's row is negative. An older
// version of this package fails to read that, and so cannot write to the wrong tables.

// copies manages the copies of one projection's tables, within one [script], which
// receives any error.
type copies interface {
	// create makes empty copies.
	create()
	// names returns the tables that have a copy, and the tables that this instance lists.
	// Both are spelled as the database compares them.
	names() (copied, listed []string)
	// enter makes the tables' names refer to the copies. The transaction must call leave
	// before it commits.
	enter()
	leave()
	// publish replaces the tables' rows with the copies'.
	publish()
	// drop removes the copies that exist.
	drop()
}

// copiesName returns a name for a projection's copies that is short enough for an
// identifier.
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
	if err := s.ensureTables(ctx); err != nil {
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

// clear prepares the read models for a rebuild: it makes empty copies, or runs the reset
// hook.
func (s *store) clear(ctx context.Context, tx *sql.Tx, consumer api.ConsumerKey) error {
	run := &script{ctx: ctx, tx: tx}
	c := s.dialect.copies(run, consumer.Name, s.Tables)
	c.drop() // An unfinished rebuild may have left some.
	if s.Stages() {
		c.create()
	}
	if run.err != nil || s.Stages() {
		return run.err
	}
	if hook := s.Config.Reset; hook != nil {
		return hook(ctx, tx)
	}
	var moved int
	err := tx.QueryRowContext(ctx, `SELECT count(*) FROM logd_checkpoints WHERE projection = $1 AND position > 0`, consumer.Name).Scan(&moved)
	if err == nil && moved > 0 {
		return fmt.Errorf("%s has no reset hook, so a rebuild would apply its records twice; set sqlsink.Config.Tables or Reset, and deploy it again", consumer)
	}
	return err
}

// stagedCopies returns the copies that a rebuild is filling. It fails if this instance
// lists other tables, because it would then bypass some copies, or publish only some.
func (s *store) stagedCopies(run *script, consumer api.ConsumerKey) copies {
	if !s.Stages() {
		run.fail(errNoTables)
	}
	c := s.dialect.copies(run, consumer.Name, s.Tables)
	copied, listed := c.names()
	slices.Sort(copied)
	if !slices.Equal(copied, slices.Sorted(slices.Values(listed))) {
		run.fail(fmt.Errorf("the rebuild is filling copies of %q, and this instance has %q as sqlsink.Config.Tables; give every instance one list, and rebuild again if it is not the first", copied, s.Tables))
	}
	return c
}

// Switch publishes the copies of a generation's rebuild, if it is staged.
func (s *store) Switch(ctx context.Context, consumer api.ConsumerKey, generation uint64) error {
	// The history is not compared, so that a restored cluster can finish the rebuild.
	const isStaged = `SELECT 1 FROM logd_projections WHERE projection = $1 AND generation = $2`
	err := s.withTables(ctx, func() error {
		return s.db.QueryRowContext(ctx, isStaged, consumer.Name, -int64(generation)).Scan(new(int))
	})
	if err == nil {
		_, err = s.transact(ctx, sql.LevelReadCommitted, func(tx *sql.Tx) error {
			if err := tx.QueryRowContext(ctx, isStaged+s.dialect.locking(exclusive), consumer.Name, -int64(generation)).Scan(new(int)); err != nil {
				return err
			}
			run := &script{ctx: ctx, tx: tx}
			c := s.stagedCopies(run, consumer)
			c.publish()
			if c.drop(); run.err != nil {
				return run.err
			}
			return updateOne(ctx, tx, `UPDATE logd_projections SET generation = -generation WHERE projection = $1`, consumer.Name)
		})
	}
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}
