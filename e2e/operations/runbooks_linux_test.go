package operations

import (
	"context"
	"crypto/tls"
	"errors"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/testkit"
)

// consume runs consumers until the test ends.
func consume(t *testing.T, consumers ...*client.Consumer) {
	for _, c := range consumers {
		testkit.Check(t, c.Declare(t.Context()))
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		if err := client.Run(t.Context(), consumers...); err != nil {
			t.Errorf("an error reached a consumer: %v", err)
		}
	})
}

var fromOrders = client.ConsumerConfig{Topics: []string{orders}, Start: api.Earliest(), DrainTimeout: time.Second}

// count runs a projection that counts the orders, and returns a check of its count.
func (s *deployment) count() (want func(int)) {
	table := client.NewTable[int](s.shop, "shop.count")
	projection := client.Project(s.shop, "count", client.Tables(table), fromOrders, client.OnRecord(func(ctx context.Context, tx *client.Tx, _ client.Message) error {
		return table.In(tx).Update(ctx, "all", func(n int) int { return n + 1 })
	}))
	consume(s.t, projection)
	return func(want int) {
		s.t.Helper()
		testkit.Check(s.t, projection.Wait(s.t.Context(), testkit.Must(s.shop.Head(s.t.Context()))))
		if got, _, err := table.Get(s.t.Context(), "all"); got != want || err != nil {
			s.t.Errorf("the projection counted %d of %d: %v", got, want, err)
		}
	}
}

func TestRunbookRollingUpgradeLetsNoErrorReachAGoClient(t *testing.T) {
	s := deploy(t)
	wantCount := s.count()
	followed := make(chan api.Position, 1<<20)
	go func() {
		defer close(followed)
		for r, err := range s.shop.Follow(t.Context(), client.Query{Topic: orders}) {
			if err != nil {
				return
			}
			followed <- r.Position
		}
	}()
	l := startLoad(t, s.shop, orders, 10)
	s.follow("upgrade.md")

	records := l.finish(s.shop, orders)
	wantCount(len(records))
	for _, r := range records {
		if got := <-followed; got != r.Position {
			t.Fatalf("the follower got position %d, not %d", got, r.Position)
		}
	}
	for _, host := range []string{"n1", "n2", "n3"} {
		if starts := strings.Count(readFile(s.path(host+".log")), "msg=serving"); starts != 2 {
			t.Errorf("%s started %d times", host, starts)
		}
	}
}

func TestRunbookDeadDisk(t *testing.T) {
	s := deploy(t)
	before := testkit.Must(s.root.TransferLeadership(t.Context(), "n2")).Members[1]
	l := startLoad(t, s.shop, orders, 10)
	s.destroy("n2")
	s.follow("dead-disk.md")
	l.finish(s.shop, orders)
	if after := testkit.Must(s.root.TransferLeadership(t.Context(), "n2")).Members[1]; after.ID == before.ID || !after.Voter {
		t.Errorf("n2 was %+v, and is %+v", before, after)
	}
}

func (s *deployment) wantPaused() {
	s.t.Helper()
	if report, err := s.root.Consumer(api.Projection, "count").Report(s.t.Context()); report.State != api.Paused {
		s.t.Errorf("the projection is %s: %v", report.State, err)
	}
}

func TestRunbookLostMajority(t *testing.T) {
	s := deploy(t)
	wantCount := s.count()
	appendNoise(t, s.shop, orders, 10, 10)
	wantCount(10)
	want := readAll(t, s.shop, orders)
	s.do("api /readyz") // So that the survivor holds it all.
	s.destroy("n2")
	s.destroy("n3")

	// Tokens work without a quorum, for local reads and for diagnosis.
	if page, err := s.shop.Page(t.Context(), client.Query{Topic: orders, Consistency: api.Local}); err != nil || len(page.Records) != 10 {
		t.Errorf("a local read got %d records: %v", len(page.Records), err)
	}
	if _, err := s.shop.Page(t.Context(), client.Query{Topic: "other", Consistency: api.Local}); !errors.Is(err, api.ErrForbidden) {
		t.Errorf("a local read of another's topic: got %v", err)
	}
	if metrics := s.do("LOGD_TOKEN_FILE=secrets/prometheus.token api /metrics"); !strings.Contains(metrics, `logd_member_up{member="n2"} 0`) {
		t.Errorf("the metrics are:\n%s", metrics)
	}

	if output := s.follow("lost-majority.md#Choose a survivor"); !strings.Contains(output, "are lost") {
		t.Errorf("the dry run printed:\n%s", output)
	}
	if output := s.do("ssh n1 /usr/local/bin/logd cluster recover --data /var/lib/logd/data || :"); !strings.Contains(output, "nothing was changed") {
		t.Errorf("without --yes it printed:\n%s", output)
	}
	s.follow("lost-majority.md#Recover it")
	s.follow("lost-majority.md#Grow back")
	s.follow("backup.md#Confirm the tokens")
	s.wantPaused()
	if got := readAll(t, s.shop, orders); !reflect.DeepEqual(got, want) {
		t.Errorf("got %d records, which differ", len(got))
	}
	s.follow("backup.md#Resume the consumers")
	appendNoise(t, s.shop, orders, 5, 10)
	wantCount(15)
}

func TestRunbookRestore(t *testing.T) {
	s := deploy(t)
	wantCount := s.count()
	appendNoise(t, s.shop, orders, 10, 10)
	want := readAll(t, s.shop, orders)
	s.do("api /v1/consumers/group/held -X PUT -d '{\"topics\": [\"" + orders + "\"]}'; logd consumer pause held")
	s.follow("backup.md#Back up")
	appendNoise(t, s.shop, orders, 7, 10)
	wantCount(17)

	s.do("ssh n2 mkdir -p /var/lib/logd/data.old/left-by-an-earlier-restore")
	s.follow("backup.md#Restore")
	if _, err := s.shop.Topics(t.Context()); !errors.Is(err, api.ErrUnauthenticated) {
		t.Errorf("a restored token: got %v", err)
	}
	s.follow("backup.md#Confirm the tokens")
	s.wantPaused()
	if got := readAll(t, s.shop, orders); !reflect.DeepEqual(got, want) {
		t.Errorf("got %d records, which differ", len(got))
	}
	s.follow("backup.md#Resume the consumers")
	appendNoise(t, s.shop, orders, 2, 10)
	wantCount(12)
	if report, err := s.root.Consumer(api.Group, "held").Report(t.Context()); report.State != api.Paused {
		t.Errorf("a group that was paused on purpose is %s: %v", report.State, err)
	}
}

func TestRunbookUndoADeletion(t *testing.T) {
	s := deploy(t)
	url := "file://" + s.path("bucket")
	index := s.do(`for node in n1 n2 n3; do
			{ ssh $node cat /etc/logd/logd.env; echo LOGD_ARCHIVE=` + url + `; } > logd.env
			put $node 444 /etc/logd/logd.env < logd.env
			ssh $node sudo systemctl restart logd
		done
		{
			logd cluster status --wait 2m
			logd archive sync
			echo '{"id":"a"}' | logd append orders --key id --create
			logd topic delete orders --yes
			logd archive sync
		} > setup.txt 2>&1
		logd archive deletions ` + url + ` | awk '$3 == "orders" { printf $4 }'`)
	page := strings.NewReplacer("s3://backups/logd", url, "5120", index, "127.0.0.1:", "10.0.0.9:", "logd serve", "timeout 2m logd serve")
	s.do(page.Replace(commands(t, "archive.md#Undo a deletion")))
	if got := readAll(t, s.root, "orders"); len(got) != 1 || got[0].Key != "a" {
		t.Errorf("got %+v", got)
	}
}

func TestRunbookPoisonRecord(t *testing.T) {
	s := deploy(t)
	cfg := fromOrders
	cfg.MaxAttempts = 1
	var fixed atomic.Bool
	var handled sync.Map
	mail := client.Route(s.shop, "mail", cfg, client.OnRecord(func(_ context.Context, _ *client.Tx, m client.Message) error {
		if m.Type == "garbage" || m.Type == "new" && !fixed.Load() {
			return errors.New("cannot mail " + m.Type)
		}
		handled.Store(m.Type, true)
		return nil
	}))
	consume(t, mail)
	halted := func(kind string) api.Position {
		last := testkit.Must(s.shop.Append(t.Context(), orders, api.Draft{Key: "k", Type: kind}, api.Draft{Key: "k", Type: "after " + kind}))
		if err := mail.Wait(t.Context(), last); !errors.Is(err, api.ErrWrongState) {
			t.Fatalf("want it halted, got %v", err)
		}
		if output := s.follow("poison.md#Look"); !strings.Contains(output, "cannot mail "+kind) || !strings.Contains(output, `"type":"`+kind+`"`) {
			t.Errorf("the page printed:\n%s", output)
		}
		return last
	}

	last := halted("new")
	if metrics := s.do("api /readyz; api /metrics"); !strings.Contains(metrics, `logd_consumer_halted{name="mail",reason="poison",type="route"} 1`) {
		t.Errorf("the metrics are:\n%s", metrics)
	}
	fixed.Store(true)
	s.follow("poison.md#Try it again")
	testkit.Check(t, mail.Wait(t.Context(), last))

	last = halted("garbage")
	if output := s.follow("poison.md#Skip it"); !strings.Contains(output, "cannot mail garbage") {
		t.Errorf("the page printed:\n%s", output)
	}
	testkit.Check(t, mail.Wait(t.Context(), last))
	for kind, want := range map[string]bool{"new": true, "after new": true, "garbage": false, "after garbage": true} {
		if _, got := handled.Load(kind); got != want {
			t.Errorf("%s: handled is %v", kind, got)
		}
	}
}

func TestRunbookNewSecretsNeedNoRestart(t *testing.T) {
	s := deploy(t)
	l := startLoad(t, s.shop, orders, 10)
	s.follow("security.md#Certificates")
	s.follow("security.md#Root tokens")
	for _, i := range []string{"1", "2", "3"} {
		renewed := testkit.Must(tls.LoadX509KeyPair(s.path("secrets/n"+i+".crt"), s.path("secrets/n"+i+".key"))).Leaf
		testkit.Eventually(t, "n"+i+" shows its new certificate", func() bool {
			conn := testkit.Must(tls.Dial("tcp", s.subnet+i+":7400", s.tls()))
			defer conn.Close()
			return conn.ConnectionState().PeerCertificates[0].Equal(renewed)
		})
		testkit.Eventually(t, "n"+i+" takes the new root token", func() bool {
			return strings.Contains(s.do("logd token list --addr 10.0.0."+i+":7400 || :"), "prometheus")
		})
	}
	if _, err := s.root.Tokens(t.Context()); !errors.Is(err, api.ErrUnauthenticated) {
		t.Errorf("the old root token: got %v", err)
	}
	s.do("ssh n3 systemctl restart; logd cluster status --wait 2m") // Its peers connect anew.
	l.finish(s.shop, orders)

	s.do("logd token revoke shop --yes")
	for _, i := range []string{"1", "2", "3"} {
		if output := s.do("LOGD_ADDR=10.0.0." + i + ":7400 LOGD_TOKEN_FILE=secrets/shop.token api /v1/cluster || :"); !strings.Contains(output, "unauthenticated") {
			t.Errorf("n%s answered a revoked token with %s", i, output)
		}
	}
}
