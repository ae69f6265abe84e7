package sqlsink

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
)

// postgresCopies have the tables' own names, in a schema that a page puts first on its
// search path.
type postgresCopies struct {
	tx     *sql.Tx
	schema string
	tables []string
	// oids are the tables', and all is those as an array.
	oids []string
	all  string
}

func (postgres) copies(ctx context.Context, tx *sql.Tx, projection string, tables []string) (copies, error) {
	var home string
	if err := tx.QueryRowContext(ctx, `SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = 'logd_projections'::regclass`).Scan(&home); err != nil {
		return nil, err
	}
	c := &postgresCopies{tx: tx, schema: copiesName(home + "/" + projection), tables: tables, oids: make([]string, len(tables))}
	for i, table := range tables {
		if err := tx.QueryRowContext(ctx, `SELECT $1::text::regclass::oid::text`, quote(table)).Scan(&c.oids[i]); err != nil {
			return nil, err
		}
	}
	c.all = "{" + strings.Join(c.oids, ",") + "}"
	return c, nil
}

func (c *postgresCopies) name(table string) string { return c.schema + "." + quote(table) }

func (c *postgresCopies) create(ctx context.Context) error {
	create := []string{"CREATE SCHEMA " + c.schema}
	var complete []string
	for i, table := range c.tables {
		obstacles, err := column(ctx, c.tx, `SELECT 'it is not a table' FROM pg_class WHERE oid = $1::text::oid AND relkind NOT IN ('r', 'p')
			UNION ALL SELECT format('it has the trigger %I', tgname) FROM pg_trigger WHERE tgrelid = $1::text::oid AND NOT tgisinternal
			UNION ALL SELECT format('%s, which is not listed, refers to it', conrelid::regclass) FROM pg_constraint
				WHERE confrelid = $1::text::oid AND conparentid = 0 AND conrelid <> ALL ($2::text::oid[])`, c.oids[i], c.all)
		if err != nil {
			return err
		} else if len(obstacles) > 0 {
			return errUncopyable(table, obstacles[0])
		}
		create = append(create, fmt.Sprintf("CREATE TABLE %s (LIKE %s INCLUDING ALL EXCLUDING IDENTITY)", c.name(table), quote(table)))
		// LIKE leaves out foreign keys, which must come after the keys that they refer to.
		// Identities draw on the table's own sequence, which must not give their numbers out again.
		changes, err := column(ctx, c.tx, `SELECT format('ADD CONSTRAINT %I %s', conname, pg_get_constraintdef(oid))
				FROM pg_constraint WHERE conrelid = $1::text::oid AND contype = 'f' AND conparentid = 0
			UNION ALL SELECT format('ALTER %I SET DEFAULT nextval(%L)', attname, pg_get_serial_sequence(attrelid::regclass::text, attname))
				FROM pg_attribute WHERE attrelid = $1::text::oid AND attidentity <> '' AND NOT attisdropped`, c.oids[i])
		if err != nil {
			return err
		}
		for _, change := range changes {
			complete = append(complete, "ALTER TABLE "+c.name(table)+" "+change)
		}
	}
	if err := execAll(ctx, c.tx, create...); err != nil {
		return err
	}
	if err := c.nameKeys(ctx); err != nil {
		return err
	}
	if _, err := c.enter(ctx); err != nil { // So that the keys refer to copies.
		return err
	}
	return execAll(ctx, c.tx, complete...)
}

// nameKeys gives the copies' keys the names that handlers know, where LIKE made up others.
func (c *postgresCopies) nameKeys(ctx context.Context) error {
	const keys = ` FROM pg_constraint WHERE contype IN ('p', 'u', 'x') AND conrelid = $2::text::regclass`
	var drops, adds []string
	for _, table := range c.tables {
		drop, err := column(ctx, c.tx, `SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', $1::text, conname)`+keys, c.name(table), c.name(table))
		if err != nil {
			return err
		}
		add, err := column(ctx, c.tx, `SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s', $1::text, conname, pg_get_constraintdef(oid))`+keys, c.name(table), quote(table))
		if err != nil {
			return err
		}
		drops, adds = append(drops, drop...), append(adds, add...)
	}
	return execAll(ctx, c.tx, append(drops, adds...)...)
}

func (c *postgresCopies) names(ctx context.Context) (copied, listed []string, err error) {
	copied, err = column(ctx, c.tx, `SELECT relname::text FROM pg_class WHERE relnamespace = to_regnamespace($1) AND relkind = 'r'`, c.schema)
	if err == nil { // The server cuts long names short.
		listed, err = column(ctx, c.tx, `SELECT relname::text FROM pg_class WHERE oid = ANY ($1::text::oid[])`, c.all)
	}
	return copied, listed, err
}

func (c *postgresCopies) enter(ctx context.Context) (leave func() error, err error) {
	_, err = c.tx.ExecContext(ctx, `SELECT set_config('search_path', $1 || ', ' || current_setting('search_path'), true)`, c.schema)
	return func() error {
		// Whatever has touched a table holds a lock on it.
		touched, err := column(ctx, c.tx, `SELECT relation::regclass::text FROM pg_locks WHERE pid = pg_backend_pid() AND relation = ANY ($1::text::oid[])`, c.all)
		if err == nil && len(touched) > 0 {
			return errUncopyable(touched[0], "a handler reaches it by its schema or through a view, and so misses its copy")
		}
		return err
	}, err
}

func (c *postgresCopies) publish(ctx context.Context) error {
	var deletes, inserts []string
	for i, table := range c.tables {
		var columns string
		if err := c.tx.QueryRowContext(ctx, `SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
			WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''`, c.name(table)).Scan(&columns); err != nil {
			return err
		}
		deletes = append(deletes, fmt.Sprintf("logd_%d AS (DELETE FROM %s)", i, quote(table)))
		inserts = append(inserts, fmt.Sprintf("logd_%d AS (INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %[3]s FROM %s)", i, quote(table), columns, c.name(table)))
	}
	// Foreign keys are checked at the end of a statement, so within one the order is free.
	return execAll(ctx, c.tx, "SET LOCAL statement_timeout = 0",
		"WITH "+strings.Join(deletes, ", ")+" SELECT 1", "WITH "+strings.Join(inserts, ", ")+" SELECT 1")
}

func (c *postgresCopies) drop(ctx context.Context) error {
	return execAll(ctx, c.tx, "DROP SCHEMA IF EXISTS "+c.schema+" CASCADE")
}
