package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/client/outbox"
)

type Placed struct{ Cents int64 }

func (Placed) EventType() string { return "placed" }

func Example() {
	dir := checked(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	node := checked(logd.Open(context.Background(), logd.Config{Dir: filepath.Join(dir, "logd")}))
	defer node.Close()
	db := checked(sql.Open("sqlite", "file:"+filepath.Join(dir, "shop.db")+"?_pragma=journal_mode(wal)&_pragma=busy_timeout(5000)"))
	defer db.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	c := node.Client()
	checked(c.DeclareTopic(ctx, "orders", api.TopicSettings{}))
	checked(db.Exec(`CREATE TABLE orders (id TEXT PRIMARY KEY, cents BIGINT NOT NULL)`))

	box := checked(outbox.SQLite(ctx, db, outbox.Config{Topics: []string{"orders"}}))
	go box.Relay(ctx, c)

	tx := checked(db.BeginTx(ctx, nil))
	checked(tx.ExecContext(ctx, `INSERT INTO orders VALUES ('order-7', 500)`))
	check(box.Add(ctx, tx, "orders", client.NewEvent("order-7", Placed{500})))
	check(tx.Commit())

	for record, err := range c.Follow(ctx, client.Query{Topic: "orders", Limit: 1}) {
		check(err)
		fmt.Println(record.Key, record.Type, string(record.Value))
	}
	// Output: order-7 placed {"Cents":500}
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
