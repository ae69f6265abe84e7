package sqlsink

import (
	"fmt"
	"strings"
)

// postgresCopies have the same names as the tables, but are in a schema of their own. A
// page puts that schema first on its search path.
type postgresCopies struct {
	*script
	schema string
	tables []string
	// oids has the OID of each table, and oidArray has them all as an array literal.
	oids     []string
	oidArray string
}

func (postgres) copies(s *script, projection string, tables []string) copies {
	home := s.text(`SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = 'logd_projections'::regclass`)
	c := &postgresCopies{script: s, schema: copiesName(home + "/" + projection), tables: tables}
	for _, table := range tables {
		c.oids = append(c.oids, s.text(`SELECT $1::text::regclass::oid::text`, quote(table)))
	}
	c.oidArray = "{" + strings.Join(c.oids, ",") + "}"
	return c
}

func (c *postgresCopies) name(table string) string { return c.schema + "." + quote(table) }

func (c *postgresCopies) create() {
	creates := []string{"CREATE SCHEMA " + c.schema}
	var alters []string
	for i, table := range c.tables {
		obstacles := c.texts(`SELECT 'it is not a table' FROM pg_class WHERE oid = $1::text::oid AND relkind NOT IN ('r', 'p')
			UNION ALL SELECT format('it has the trigger %I', tgname) FROM pg_trigger WHERE tgrelid = $1::text::oid AND NOT tgisinternal
			UNION ALL SELECT format('%s, which is not listed, refers to it', conrelid::regclass) FROM pg_constraint
				WHERE confrelid = $1::text::oid AND conparentid = 0 AND conrelid <> ALL ($2::text::oid[])`, c.oids[i], c.oidArray)
		if len(obstacles) > 0 {
			c.fail(errUncopyable(table, obstacles[0]))
		}
		creates = append(creates, fmt.Sprintf("CREATE TABLE %s (LIKE %s INCLUDING ALL EXCLUDING IDENTITY)", c.name(table), quote(table)))
		// LIKE leaves out foreign keys, so add them once every copy exists. An identity column
		// uses the original table's sequence, so that no number is given out twice.
		changes := c.texts(`SELECT format('ADD CONSTRAINT %I %s', conname, pg_get_constraintdef(oid))
				FROM pg_constraint WHERE conrelid = $1::text::oid AND contype = 'f' AND conparentid = 0
			UNION ALL SELECT format('ALTER %I SET DEFAULT nextval(%L)', attname, pg_get_serial_sequence(attrelid::regclass::text, attname))
				FROM pg_attribute WHERE attrelid = $1::text::oid AND attidentity <> '' AND NOT attisdropped`, c.oids[i])
		for _, change := range changes {
			alters = append(alters, "ALTER TABLE "+c.name(table)+" "+change)
		}
	}
	c.exec(creates...)
	c.restoreConstraintNames()
	c.enter() // This makes the foreign keys refer to the copies.
	c.exec(alters...)
}

// restoreConstraintNames gives the copies' keys their original names, which handlers may
// use in ON CONFLICT. LIKE generates new ones.
func (c *postgresCopies) restoreConstraintNames() {
	const keys = ` FROM pg_constraint WHERE contype IN ('p', 'u', 'x') AND conrelid = $2::text::regclass`
	var drops, adds []string
	for _, table := range c.tables {
		drops = append(drops, c.texts(`SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', $1::text, conname)`+keys, c.name(table), c.name(table))...)
		adds = append(adds, c.texts(`SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s', $1::text, conname, pg_get_constraintdef(oid))`+keys, c.name(table), quote(table))...)
	}
	c.exec(append(drops, adds...)...)
}

// names asks the server for the listed names too, because it truncates long ones.
func (c *postgresCopies) names() (copied, listed []string) {
	return c.texts(`SELECT relname::text FROM pg_class WHERE relnamespace = to_regnamespace($1) AND relkind = 'r'`, c.schema),
		c.texts(`SELECT relname::text FROM pg_class WHERE oid = ANY ($1::text::oid[])`, c.oidArray)
}

func (c *postgresCopies) enter() {
	c.text(`SELECT set_config('search_path', $1 || ', ' || current_setting('search_path'), true)`, c.schema)
}

// leave fails if a handler has used one of the original tables, which leaves a lock on it.
func (c *postgresCopies) leave() {
	if used := c.texts(`SELECT relation::regclass::text FROM pg_locks WHERE pid = pg_backend_pid() AND relation = ANY ($1::text::oid[])`, c.oidArray); len(used) > 0 {
		c.fail(errUncopyable(used[0], "a handler reaches it by its schema or through a view, and so misses its copy"))
	}
}

func (c *postgresCopies) publish() {
	var deletes, inserts []string
	for i, table := range c.tables {
		columns := c.text(`SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
			WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''`, c.name(table))
		deletes = append(deletes, fmt.Sprintf("logd_%d AS (DELETE FROM %s)", i, quote(table)))
		inserts = append(inserts, fmt.Sprintf("logd_%d AS (INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %[3]s FROM %s)", i, quote(table), columns, c.name(table)))
	}
	// Foreign keys are checked at the end of a statement, so one statement can change the
	// tables in any order.
	c.exec("SET LOCAL statement_timeout = 0", "WITH "+strings.Join(deletes, ", ")+" SELECT 1", "WITH "+strings.Join(inserts, ", ")+" SELECT 1")
}

func (c *postgresCopies) drop() { c.exec("DROP SCHEMA IF EXISTS " + c.schema + " CASCADE") }
