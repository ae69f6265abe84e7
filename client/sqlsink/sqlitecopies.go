package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// sqliteCopies take the tables' names for the length of a transaction, since SQLite has
// no search path. They give them back before it commits, so no reader finds out.
type sqliteCopies struct {
	tx     *sql.Tx
	prefix string
	tables []string
}

func (*sqlite) copies(_ context.Context, tx *sql.Tx, projection string, tables []string) (copies, error) {
	return &sqliteCopies{tx, copiesName(projection) + "_", tables}, nil
}

// A table has one of three names: its own, or that behind one of these.
func (c *sqliteCopies) copyPrefix() string  { return c.prefix + "new_" }
func (c *sqliteCopies) asidePrefix() string { return c.prefix + "old_" }

// rename exchanges the prefix of each table's name. In legacy mode, views and triggers
// keep to a name, and foreign keys, where they are enforced, to a table.
func (c *sqliteCopies) rename(ctx context.Context, from, to string) error {
	statements := []string{"PRAGMA legacy_alter_table = ON"}
	for _, table := range c.tables {
		statements = append(statements, "ALTER TABLE "+quote(from+table)+" RENAME TO "+quote(to+table))
	}
	err := execAll(ctx, c.tx, statements...)
	if restored := execAll(ctx, c.tx, "PRAGMA legacy_alter_table = OFF"); err == nil {
		return restored
	}
	return err
}

// indexName matches the start of an index's statement, as SQLite stores it, through its name.
var indexName = regexp.MustCompile(`^(CREATE (?:UNIQUE )?INDEX )(?:(?:"[^"]*")+|(?:'[^']*')+|(?:` + "`[^`]*`" + `)+|\[[^\]]*\]|[\w$\x{80}-\x{10FFFF}]+)`)

func (c *sqliteCopies) create(ctx context.Context) error {
	var create []string
	for _, table := range c.tables {
		if err := c.check(ctx, table); err != nil {
			return err
		}
		statements, err := column(ctx, c.tx, `SELECT sql FROM sqlite_master WHERE tbl_name = $1 COLLATE NOCASE AND sql IS NOT NULL ORDER BY type DESC`, table)
		if err != nil {
			return err
		} else if len(statements) == 0 || !strings.HasPrefix(statements[0], "CREATE TABLE") {
			return errUncopyable(table, "there is no ordinary table of that name")
		}
		for _, statement := range statements {
			create = append(create, indexName.ReplaceAllString(statement, fmt.Sprint("${1}", c.prefix, len(create), " ")))
		}
	}
	if err := c.rename(ctx, "", c.asidePrefix()); err != nil {
		return err
	}
	if err := execAll(ctx, c.tx, create...); err != nil {
		return err
	}
	return c.leave(ctx)
}

func (c *sqliteCopies) check(ctx context.Context, table string) error {
	triggers, err := column(ctx, c.tx, `SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = $1 COLLATE NOCASE`, table)
	if err != nil {
		return err
	} else if len(triggers) > 0 {
		return errUncopyable(table, "it has the trigger "+triggers[0])
	}
	children, err := c.children(ctx, table)
	for _, child := range children {
		if !slices.ContainsFunc(c.tables, func(listed string) bool { return strings.EqualFold(listed, child) }) {
			return errUncopyable(table, child+", which is not listed, refers to it")
		}
	}
	return err
}

// children returns the tables that have a foreign key to one.
func (c *sqliteCopies) children(ctx context.Context, table string) ([]string, error) {
	return column(ctx, c.tx, `SELECT m.name FROM sqlite_master m, pragma_foreign_key_list(m.name) k
		WHERE m.type = 'table' AND k."table" = $1 COLLATE NOCASE`, table)
}

// checkKeys refuses to enforce the foreign keys of copies that were made on a connection
// which does not. They still refer to the tables in sight.
func (c *sqliteCopies) checkKeys(ctx context.Context) error {
	var enforced bool
	if err := c.tx.QueryRowContext(ctx, `PRAGMA foreign_keys`).Scan(&enforced); err != nil || !enforced {
		return err
	}
	for _, table := range c.tables {
		if children, err := c.children(ctx, table); err != nil {
			return err
		} else if slices.ContainsFunc(children, func(child string) bool { return strings.HasPrefix(child, c.prefix) }) {
			return errors.New("PRAGMA foreign_keys was off when the rebuild began, and is on now; set it alike on every connection, and rebuild again")
		}
	}
	return nil
}

func (c *sqliteCopies) names(ctx context.Context) (copied, listed []string, err error) {
	copied, err = column(ctx, c.tx, `SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB $1`, c.copyPrefix()+"*")
	for i, name := range copied {
		copied[i] = strings.ToLower(strings.TrimPrefix(name, c.copyPrefix()))
	}
	for _, table := range c.tables {
		listed = append(listed, strings.ToLower(table))
	}
	return copied, listed, err
}

func (c *sqliteCopies) enter(ctx context.Context) (leave func() error, err error) {
	if err := c.checkKeys(ctx); err != nil {
		return nil, err
	}
	if err := c.rename(ctx, "", c.asidePrefix()); err != nil {
		return nil, err
	}
	return func() error { return c.leave(ctx) }, c.rename(ctx, c.copyPrefix(), "")
}

func (c *sqliteCopies) leave(ctx context.Context) error {
	if err := c.rename(ctx, "", c.copyPrefix()); err != nil {
		return err
	}
	return c.rename(ctx, c.asidePrefix(), "")
}

// deferKeys lasts until the transaction ends.
const deferKeys = "PRAGMA defer_foreign_keys = ON"

func (c *sqliteCopies) publish(ctx context.Context) error {
	if err := c.checkKeys(ctx); err != nil {
		return err
	}
	deletes, inserts := []string{deferKeys}, []string{}
	for _, table := range c.tables {
		columns, err := column(ctx, c.tx, `SELECT name FROM pragma_table_info($1)`, c.copyPrefix()+table)
		if err != nil {
			return err
		}
		for i := range columns {
			columns[i] = quote(columns[i])
		}
		deletes = append(deletes, "DELETE FROM "+quote(table))
		inserts = append(inserts, fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s", quote(table), strings.Join(columns, ", "), quote(c.copyPrefix()+table)))
	}
	return execAll(ctx, c.tx, append(deletes, inserts...)...)
}

func (c *sqliteCopies) drop(ctx context.Context) error {
	tables, err := column(ctx, c.tx, `SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB $1`, c.prefix+"*")
	if err != nil || len(tables) == 0 {
		return err
	}
	// All are emptied first, so that no row is left referring to a table that is gone.
	deletes, drops := []string{deferKeys}, []string{}
	for _, table := range tables {
		deletes, drops = append(deletes, "DELETE FROM "+quote(table)), append(drops, "DROP TABLE "+quote(table))
	}
	return execAll(ctx, c.tx, append(deletes, drops...)...)
}
