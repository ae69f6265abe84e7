// Package sqltest gives a test an empty SQL database. The test imports the drivers.
package sqltest

import (
	"crypto/rand"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logd/logd/internal/testkit"
)

// Database is closed and removed when its test ends.
type Database struct {
	*sql.DB
	DriverName, DSN string
}

// SQLite returns a file in WAL mode, with a short busy timeout.
func SQLite(t *testing.T) Database {
	return open(t, "sqlite", "file:"+filepath.Join(t.TempDir(), "test.db")+"?_pragma=journal_mode(wal)&_pragma=synchronous(off)&_pragma=busy_timeout(100)")
}

// Postgres returns a schema of its own in the server that LOGD_TEST_POSTGRES names.
func Postgres(t *testing.T) Database {
	url := os.Getenv("LOGD_TEST_POSTGRES")
	if url == "" {
		testkit.Missing(t, "PostgreSQL's URL in LOGD_TEST_POSTGRES; see .ci/postgres.sh")
	}
	schema, separator := "test_"+strings.ToLower(rand.Text()), "?"
	if strings.Contains(url, "?") {
		separator = "&"
	}
	d := open(t, "pgx", url+separator+"search_path="+schema)
	_, err := d.Exec("CREATE SCHEMA " + schema)
	testkit.Check(t, err)
	t.Cleanup(func() {
		_, err := d.Exec("DROP SCHEMA " + schema + " CASCADE")
		testkit.Check(t, err)
	})
	return d
}

func open(t *testing.T, driver, dsn string) Database {
	db, err := sql.Open(driver, dsn)
	testkit.Check(t, err)
	t.Cleanup(func() { db.Close() })
	db.SetMaxIdleConns(8)
	return Database{db, driver, dsn}
}
