//go:build unix

package sqlsink

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"net/http/httptest"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 5 && os.Args[1] == "owner" {
		if err := runOwner(os.Args[2], os.Args[3], os.Args[4]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// foldProjection defines the projection on db, or on a table if db is nil. After it has
// written, its handler calls then, with its SQL transaction if it has one.
func foldProjection(c *client.Client, db *database, leaseTTL time.Duration, then func(context.Context, *sql.Tx, client.Message) error) *client.Consumer {
	cfg := settings()
	cfg.LeaseTTL, cfg.MaxAttempts = leaseTTL, 5
	if db != nil {
		return client.Project(c, name, db.sink(Config{IdleTimeout: 3 * time.Second}), cfg,
			client.OnRecord(func(ctx context.Context, tx *sql.Tx, m client.Message) error {
				if err := apply(ctx, tx, m); err != nil {
					return err
				}
				return then(ctx, tx, m)
			}))
	}
	table := client.NewTable[fold](c, "folds")
	return client.Project(c, name, client.Tables(table), cfg, client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
		if err := table.In(tx).Update(ctx, m.Key, func(f fold) fold { return f.plus(m.Position) }); err != nil {
			return err
		}
		return then(ctx, nil, m)
	}))
}

// runOwner is a process that prints a line, and then freezes in the middle of a page.
func runOwner(addr, kind, dsn string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	c, err := client.Connect(client.Config{Addrs: []string{addr}})
	if err != nil {
		return err
	}
	var db *database
	if kind != "table" {
		db = &database{driver: "pgx"}
		if kind == "sqlite" {
			db.driver = kind
		}
		if db.DB, err = sql.Open(db.driver, dsn); err != nil {
			return err
		}
	}
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	var once sync.Once
	return client.Run(ctx, foldProjection(c, db, time.Second, func(ctx context.Context, tx *sql.Tx, m client.Message) (err error) {
		if m.Position != 247 {
			return nil
		}
		once.Do(func() {
			if kind == "postgres-sending" {
				var rows *sql.Rows
				if rows, err = tx.QueryContext(ctx, `SELECT repeat('x', 100000) FROM generate_series(1, 1000)`); err != nil {
					return
				}
				defer func() { rows.Close(); err = rows.Err() }()
			}
			fmt.Println("freezing")
			if err = syscall.Kill(os.Getpid(), syscall.SIGSTOP); err == nil {
				<-continued
			}
		})
		return err
	}))
}

func TestAnOwnerThatIsFrozenInMidTransactionPastItsLeaseChangesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs other processes")
	}
	t.Parallel()
	for kind, open := range map[string]func(*testing.T) *database{
		"table": func(*testing.T) *database { return nil }, "sqlite": openSQLite, "postgres": openPostgres, "postgres-sending": openPostgres,
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			db := open(t)
			node, err := logd.Open(t.Context(), logd.Config{Dir: t.TempDir()})
			testkit.Check(t, err)
			server := httptest.NewServer(node.Handler())
			t.Cleanup(func() { node.Close(); server.Close() })
			c := node.Client()
			_, err = c.DeclareTopic(t.Context(), topic, api.TopicSettings{})
			testkit.Check(t, err)
			write(t, c, 400)

			owner := startOwner(t, server.URL, kind, db)
			p := foldProjection(c, db, 0, func(context.Context, *sql.Tx, client.Message) error { return nil })
			stop := start(t, p)
			last := write(t, c, 100)
			if kind == "sqlite" { // The owner keeps the database's lock.
				awaitError(t, p, "locked")
			} else {
				wait(t, p, last)
			}

			// In the end it works alone, so it has finished with the page that it was in.
			owner.Signal(syscall.SIGCONT)
			wait(t, p, write(t, c, 100))
			stop()
			wait(t, p, write(t, c, 100))
			owner.Signal(syscall.SIGTERM)
			testkit.Check(t, owner.Wait())

			if db != nil {
				db.wantFoldOf(c)
				return
			}
			folds := map[string]fold{}
			for row, err := range client.NewTable[fold](c, "folds").List(t.Context(), "") {
				testkit.Check(t, err)
				folds[row.Key] = row.Value
			}
			wantFolds(t, folds, foldOfLog(t, c, nil))
		})
	}
}

// startOwner returns once the owner is freezing.
func startOwner(t *testing.T, url, kind string, db *database) *child.Process {
	executable, err := os.Executable()
	testkit.Check(t, err)
	dsn := ""
	if db != nil {
		dsn = db.dsn
	}
	said, stdout, err := os.Pipe()
	testkit.Check(t, err)
	defer said.Close()
	cmd := child.Command(executable, "owner", url, kind, dsn)
	cmd.Stdout, cmd.Stderr = stdout, t.Output()
	owner := testkit.Must(child.Start(cmd))
	t.Cleanup(owner.Kill)
	stdout.Close()
	testkit.Check(t, said.SetReadDeadline(time.Now().Add(patience)))
	_, err = bufio.NewReader(said).ReadString('\n')
	testkit.Check(t, err)
	return owner
}
