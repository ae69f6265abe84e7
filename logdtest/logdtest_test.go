package logdtest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/logdtest"
)

// countOrders stands for the code under test.
func countOrders(c *client.Client) (*client.Consumer, *client.Table[int]) {
	table := client.NewTable[int](c, "order-counts")
	return client.Project(c, "count", client.Tables(table), client.ConsumerConfig{Topics: []string{"orders"}},
		client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
			return table.In(tx).Update(ctx, m.Key, func(n int) int { return n + 1 })
		})), table
}

// docs/guides/testing.md quotes this test, so it uses only public packages.
func TestOrdersAreCounted(t *testing.T) {
	c := logdtest.New(t, "orders")
	projection, counts := countOrders(c)

	if _, err := c.Append(t.Context(), "orders", api.Draft{Key: "ada"}, api.Draft{Key: "ada"}); err != nil {
		t.Fatal(err)
	}
	logdtest.Drain(t, c, projection)

	if n, _, err := counts.Get(t.Context(), "ada"); n != 2 {
		t.Fatalf("ada has %d orders (%v), want 2", n, err)
	}
}

func order(t *testing.T, c *client.Client, topic string, n int) {
	t.Helper()
	for range n {
		testkit.Must(c.Append(t.Context(), topic, api.Draft{Key: "ada"}))
	}
}

func wantOrders(t *testing.T, counts *client.Table[int], want int) {
	t.Helper()
	if n, _, err := counts.Get(t.Context(), "ada"); n != want {
		t.Fatalf("ada has %d orders (%v), want %d", n, err, want)
	}
}

func TestFlakyRunsHandlersAgainAndDrainFollowsWhatTheyEmit(t *testing.T) {
	c := logdtest.Flaky(t, logdtest.New(t, "carts", "paid", "orders"))
	projection, counts := countOrders(c)
	var calls [2]atomic.Int64
	forward := func(calls *atomic.Int64, to string) client.Handler[*client.Tx] {
		return client.OnRecord(func(_ context.Context, tx *client.Tx, m client.Message) error {
			calls.Add(1)
			return tx.Append(to, api.Draft{Key: m.Key})
		})
	}
	pay := client.Work(c, "pay", client.ConsumerConfig{Topics: []string{"carts"}, Start: api.Earliest()}, forward(&calls[0], "paid"))
	ship := client.Route(c, "ship", client.ConsumerConfig{Topics: []string{"paid"}}, forward(&calls[1], "orders"))
	order(t, c, "carts", 20)
	logdtest.Drain(t, c, projection, ship, pay)
	wantOrders(t, counts, 20)
	if calls[0].Load() < 40 || calls[1].Load() <= 20 {
		t.Fatalf("20 records took %d and %d calls", calls[0].Load(), calls[1].Load())
	}
}

func TestFlakyRunsEachJobTwiceAndChargesItNoAttempt(t *testing.T) {
	c := logdtest.Flaky(t, logdtest.New(t, "carts", "paid"))
	var calls atomic.Int64
	pay := client.Work(c, "pay", client.ConsumerConfig{Topics: []string{"carts"}, Start: api.Earliest(), MaxAttempts: 1},
		client.OnRecord(func(_ context.Context, tx *client.Tx, m client.Message) error {
			calls.Add(1)
			return tx.Append("paid", api.Draft{Key: m.Key})
		}))
	order(t, c, "carts", 3)
	logdtest.Drain(t, c, pay)
	if paid, err := c.Topic(t.Context(), "paid"); paid.Records != 3 || calls.Load() != 6 {
		t.Fatalf("3 jobs took %d calls and left %d records (%v)", calls.Load(), paid.Records, err)
	}
}

// fatal is a test that keeps its fatal error.
type fatal struct {
	testing.TB
	message chan string
}

func (f fatal) Fatalf(format string, args ...any) {
	f.message <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestDrainFailsWithTheErrorOfAHaltedConsumer(t *testing.T) {
	c := logdtest.New(t, "orders")
	order(t, c, "orders", 1)
	broken := client.Project(c, "broken", client.Tables(), client.ConsumerConfig{Topics: []string{"orders"}, MaxAttempts: 1},
		client.OnRecord(func(context.Context, *client.Tx, client.Message) error { return errors.New("out of stock") }))
	f := fatal{t, make(chan string, 1)}
	go func() {
		defer close(f.message)
		logdtest.Drain(f, c, broken)
	}()
	if message := <-f.message; !strings.Contains(message, "projection/broken") || !strings.Contains(message, "out of stock") {
		t.Fatalf("Drain said %q", message)
	}
}

func TestAClusterOutlivesItsLeader(t *testing.T) {
	cluster := logdtest.NewCluster(t, "orders")
	c := cluster.Client()
	leader := cluster.Leader()
	cluster.Stop(leader)
	order(t, c, "orders", 3)
	cluster.Start(leader)

	returned := cluster.Connect(leader)
	projection, counts := countOrders(returned)
	logdtest.Drain(t, returned, projection)
	wantOrders(t, counts, 3)
}
