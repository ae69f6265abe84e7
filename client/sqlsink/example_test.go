package sqlsink_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	_ "modernc.org/sqlite"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/sqlsink"
)

type Deposited struct{ Cents int64 }

func (Deposited) EventType() string { return "deposited" }

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	dir := checked(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	node := checked(logd.Open(ctx, logd.Config{Dir: filepath.Join(dir, "logd")}))
	defer node.Close()
	c := node.Client()
	checked(c.DeclareTopic(ctx, "accounts", api.TopicSettings{}))

	db := checked(sql.Open("sqlite", "file:"+filepath.Join(dir, "bank.db")+"?_pragma=journal_mode(wal)&_pragma=busy_timeout(5000)"))
	defer db.Close()
	checked(db.Exec(`CREATE TABLE balances (account TEXT PRIMARY KEY, cents BIGINT NOT NULL)`))

	sink := sqlsink.SQLite(db, sqlsink.Config{Tables: []string{"balances"}})
	balances := client.Project(c, "balances", sink, client.ConsumerConfig{Topics: []string{"accounts"}},
		client.On(func(ctx context.Context, tx *sql.Tx, e client.Event[Deposited]) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO balances VALUES ($1, $2)
				ON CONFLICT (account) DO UPDATE SET cents = balances.cents + $2`, e.Key, e.Data.Cents)
			return err
		}))
	var running sync.WaitGroup
	running.Go(func() { check(client.Run(ctx, balances)) })
	defer running.Wait()
	defer stop()

	position := checked(c.Append(ctx, "accounts",
		client.NewEvent("account-7", Deposited{500}), client.NewEvent("account-7", Deposited{250})))
	check(balances.Wait(ctx, position))

	var cents int64
	check(db.QueryRow(`SELECT cents FROM balances WHERE account = 'account-7'`).Scan(&cents))
	fmt.Println(cents)
	// Output: 750
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func checked[T any](v T, err error) T {
	check(err)
	return v
}
