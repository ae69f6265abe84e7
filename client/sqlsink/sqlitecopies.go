package sqlsink

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// sqliteCopies are renamed to the tables' names during a transaction, because SQLite has no
// search path. They are renamed back before it commits, so readers never notice.
type sqliteCopies struct {
	*script
	prefix string
	tables []string
}

func (*sqlite) copies(s *script, projection string, tables []string) copies {
	return &sqliteCopies{s, copiesName(projection) + "_", tables}
}

// A copy's name has copyPrefix. While the copy has the table's name, the table has asidePrefix.
func (c *sqliteCopies) copyPrefix() string  { return c.prefix + "new_" }
func (c *sqliteCopies) asidePrefix() string { return c.prefix + "old_" }

// rename changes the prefix of each table's name. In legacy mode, views and triggers keep
// referring to the old name, while foreign keys, if they are enforced, follow the table.
func (c *sqliteCopies) rename(from, to string) {
	c.exec("PRAGMA legacy_alter_table = ON")
	for _, table := range c.tables {
		c.exec("ALTER TABLE " + quote(from+table) + " RENAME TO " + quote(to+table))
	}
	// The setting outlives the transaction, so restore it even after an error.
	_, err := c.tx.ExecContext(c.ctx, "PRAGMA legacy_alter_table = OFF")
	c.fail(err)
}

// indexName matches a CREATE INDEX statement, as SQLite stores it, up to the end of the name.
var indexName = regexp.MustCompile(`^(CREATE (?:UNIQUE )?INDEX )(?:(?:"[^"]*")+|(?:'[^']*')+|(?:` + "`[^`]*`" + `)+|\[[^\]]*\]|[\w$\x{80}-\x{10FFFF}]+)`)

func (c *sqliteCopies) create() {
	var creates []string
	for _, table := range c.tables {
		c.checkCopyable(table)
		statements := c.texts(`SELECT sql FROM sqlite_master WHERE tbl_name = $1 COLLATE NOCASE AND sql IS NOT NULL ORDER BY type DESC`, table)
		if len(statements) == 0 || !strings.HasPrefix(statements[0], "CREATE TABLE") {
			c.fail(errUncopyable(table, "there is no ordinary table of that name"))
		}
		for _, statement := range statements {
			creates = append(creates, indexName.ReplaceAllString(statement, fmt.Sprint("${1}", c.prefix, len(creates), " ")))
		}
	}
	c.rename("", c.asidePrefix())
	c.exec(creates...)
	c.leave()
}

func (c *sqliteCopies) checkCopyable(table string) {
	if triggers := c.texts(`SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = $1 COLLATE NOCASE`, table); len(triggers) > 0 {
		c.fail(errUncopyable(table, "it has the trigger "+triggers[0]))
	}
	for _, child := range c.children(table) {
		if !slices.ContainsFunc(c.tables, func(listed string) bool { return strings.EqualFold(listed, child) }) {
			c.fail(errUncopyable(table, child+", which is not listed, refers to it"))
		}
	}
}

// children returns the tables that have a foreign key to table.
func (c *sqliteCopies) children(table string) []string {
	return c.texts(`SELECT m.name FROM sqlite_master m, pragma_foreign_key_list(m.name) k
		WHERE m.type = 'table' AND k."table" = $1 COLLATE NOCASE`, table)
}

// checkForeignKeys fails if this connection enforces foreign keys, but the one that made the
// copies did not. The copies' keys then still refer to the original tables.
func (c *sqliteCopies) checkForeignKeys() {
	if c.text(`PRAGMA foreign_keys`) != "1" {
		return
	}
	for _, table := range c.tables {
		if slices.ContainsFunc(c.children(table), func(child string) bool { return strings.HasPrefix(child, c.prefix) }) {
			c.fail(errors.New("PRAGMA foreign_keys was off when the rebuild began, and is on now; set it alike on every connection, and rebuild again"))
		}
	}
}

func (c *sqliteCopies) tablesWithPrefix(prefix string) []string {
	return c.texts(`SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB $1`, prefix+"*")
}

func (c *sqliteCopies) names() (copied, listed []string) {
	for _, name := range c.tablesWithPrefix(c.copyPrefix()) {
		copied = append(copied, strings.ToLower(strings.TrimPrefix(name, c.copyPrefix())))
	}
	for _, table := range c.tables {
		listed = append(listed, strings.ToLower(table))
	}
	return copied, listed
}

func (c *sqliteCopies) enter() {
	c.checkForeignKeys()
	c.rename("", c.asidePrefix())
	c.rename(c.copyPrefix(), "")
}

func (c *sqliteCopies) leave() {
	c.rename("", c.copyPrefix())
	c.rename(c.asidePrefix(), "")
}

// deleteRows empties tables. It defers the checks of foreign keys until the transaction
// ends, so that the order of the tables does not matter.
func (c *sqliteCopies) deleteRows(tables []string) {
	c.exec("PRAGMA defer_foreign_keys = ON")
	for _, table := range tables {
		c.exec("DELETE FROM " + quote(table))
	}
}

func (c *sqliteCopies) publish() {
	c.checkForeignKeys()
	c.deleteRows(c.tables)
	for _, table := range c.tables {
		columns := c.texts(`SELECT name FROM pragma_table_info($1)`, c.copyPrefix()+table)
		for i := range columns {
			columns[i] = quote(columns[i])
		}
		c.exec(fmt.Sprintf("INSERT INTO %s (%s) SELECT %[2]s FROM %s", quote(table), strings.Join(columns, ", "), quote(c.copyPrefix()+table)))
	}
}

func (c *sqliteCopies) drop() {
	tables := c.tablesWithPrefix(c.prefix)
	if len(tables) > 0 {
		c.deleteRows(tables) // Otherwise a row could refer to a table that is gone.
	}
	for _, table := range tables {
		c.exec("DROP TABLE " + quote(table))
	}
}
