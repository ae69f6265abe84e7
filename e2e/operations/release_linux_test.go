package operations

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/fsm"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

const lastRelease = "334e823"

// buildLastRelease builds logd from the repository's history.
func buildLastRelease(t *testing.T) string {
	dir := t.TempDir()
	if out, err := exec.Command("git", "-C", repository, "archive", "--output", filepath.Join(dir, "source.tar"), lastRelease).CombinedOutput(); err != nil {
		t.Skipf("this needs git, and a history that holds %s: %v %s", lastRelease, err, out)
	}
	for _, args := range [][]string{{"tar", "xf", "source.tar"}, {"go", "build", "-buildvcs=false", "-o", "logd", "./cmd/logd"}} {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
	}
	return filepath.Join(dir, "logd")
}

// shop is a workload over two topics whose partition counts differ.
type shop struct {
	t      *testing.T
	nodes  *proctest.Cluster
	web    *plain.API
	old    string
	rounds int
	last   api.Position
	// audited lists the positions that the group was given.
	audited []uint64
}

const shopKeys = 12

// sell appends an order and a payment for each key, the payments with the old command line.
func (s *shop) sell() {
	s.t.Helper()
	var records strings.Builder
	for key := range shopKeys {
		fmt.Fprintf(&records, "{\"key\":\"k%d\",\"value\":%d}\n", key, s.rounds)
	}
	s.web.Do("POST /v1/topics/orders/records", records.String(), fmt.Sprint("Idempotency-Key: round-", s.rounds)).OK()
	cmd := child.Command(s.old, "append", "payments", "--key", "key", "--addr", s.nodes.Nodes[0].Addr)
	cmd.Stdin = strings.NewReader(records.String())
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("the old append: %v\n%s", err, out)
	}
	s.rounds++
	s.last = plain.As[api.Cluster](s.web.Do("GET /v1/cluster", "")).Head
}

// audit has the group commit one page, and returns its size.
func (s *shop) audit(limit int) int {
	s.t.Helper()
	page := plain.As[struct {
		Records []plain.Record
		Leases  []map[string]any
	}](s.web.Do("POST /v1/consumers/group/audit/poll", fmt.Sprintf(`{"instance":"a","limit":%d}`, limit)))
	var moves []string
	for _, l := range page.Leases {
		moves = append(moves, fmt.Sprintf(`{"lease":%q,"from":%v,"to":%v}`, l["lease"], l["from"], l["to"]))
	}
	if len(moves) > 0 {
		s.web.Do("POST /v1/commit", `{"checkpoints":[`+strings.Join(moves, ",")+`]}`).OK()
	}
	s.audited = append(s.audited, plain.Positions(page.Records)...)
	return len(page.Records)
}

// agree has each node lead in turn while the shop sells, and compares their states.
func (s *shop) agree(format int, consumers ...*client.Consumer) {
	s.t.Helper()
	for _, n := range s.nodes.Nodes {
		run(s.t, 0, "leader", "cluster", "status", "--wait", "2m", "--addr", s.nodes.Nodes[0].Addr)
		s.web.Insist("POST /v1/cluster/transfer", `{"to":"`+n.Name+`"}`).OK()
		s.sell()
		s.audit(7)
		for _, c := range consumers {
			testkit.Check(s.t, c.Wait(s.t.Context(), s.last))
		}
	}
	run(s.t, 0, "HASH", "cluster", "verify", "--addr", s.nodes.Nodes[0].Addr)
	if got := plain.As[api.ClusterStatus](s.web.Do("GET /v1/cluster/status", "")).FeatureVersion; got != format {
		s.t.Fatalf("the cluster uses format %d, want %d", got, format)
	}
}

// wideRecords has one record of each kind that format 1 lacks.
const wideRecords = `{"key_base64":"/w==","value":1}
{"key_base64":"","value":2}
{"tombstone":true}
{"key":"k","partition":1,"value":4}
{"header_list":[{"name":"b","value":"text"},{"name":"a","value":null}],"value":5}`

// checkWideRecordsAndOffsets has the old command line read wide records, and checks the offsets
// of a topic that began under format 1.
func (s *shop) checkWideRecordsAndOffsets(c *client.Client) {
	s.web.Append("wide", wideRecords)
	out, err := child.Command(s.old, "read", "wide", "--addr", s.nodes.Nodes[0].Addr).CombinedOutput()
	if err != nil || strings.Count(string(out), "\n") != 5 || !strings.Contains(string(out), `"headers":{"b":"text"},"value":5}`) {
		s.t.Fatalf("the old read: %v\n%s", err, out)
	}
	next := map[int]int64{}
	for r, err := range c.Read(s.t.Context(), client.Query{Topic: "orders", Offsets: true}) {
		if err != nil || *r.Offset != next[r.Partition] {
			s.t.Fatalf("%+v should have offset %d: %v", r, next[r.Partition], err)
		}
		next[r.Partition]++
	}
}

func (s *shop) upgrade(n *proctest.Node) {
	testkit.Check(s.t, n.Stop())
	n.Program, n.Args = "", append(n.Args, "--kafka-listen", "127.0.0.1:0")
	testkit.Check(s.t, errors.Join(n.Start(), n.WaitReady()))
}

// The Go client here is as new as the node that it talks to, as in a program that embeds one.
func TestARollingUpgradeFromTheLastReleaseLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	old := buildLastRelease(t)
	nodes := proctest.Start(t, proctest.Config{Program: old})
	s := &shop{t: t, nodes: nodes, web: plain.New(t, nodes.Nodes[0].URL), old: old}
	s.web.CreateTopic("orders", `{"partitions":4}`)
	s.web.CreateTopic("payments", `{"partitions":6}`)
	s.web.CreateTopic("receipts", "")
	s.web.CreateTopic("shipped", "")
	s.web.Do("PUT /v1/consumers/group/audit", `{"topics":["orders","payments"],"lease_ttl":"1h"}`).OK()
	finishOldPrograms := s.startOldPrograms()
	s.agree(1)

	s.upgrade(nodes.Nodes[0])
	s.checkHeartbeatFallback()
	c := connect(t, client.Config{Addrs: nodes.Addrs()[:1]})
	counts := client.NewTable[int](c, "counts")
	project := func(version int) *client.Consumer {
		return client.Project(c, "counts", client.Tables(counts), client.ConsumerConfig{Topics: []string{"orders", "payments"}, Version: version},
			client.OnRecord(func(ctx context.Context, tx *client.Tx, m client.Message) error {
				return errors.Join(
					counts.In(tx).Update(ctx, m.Key, func(n int) int { return n + 1 }),
					tx.Append("receipts", api.Draft{Key: fmt.Sprint(m.Position)}))
			}))
	}
	ship := client.Work(c, "ship", client.ConsumerConfig{Topics: []string{"orders"}, Start: api.Earliest()},
		client.OnRecord(func(_ context.Context, tx *client.Tx, m client.Message) error {
			if m.Attempt == 1 && m.Key == "k0" {
				return errors.New("not yet")
			}
			return tx.Append("shipped", api.Draft{Key: fmt.Sprint(m.Position)})
		}))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	launch := func(consumer *client.Consumer) *client.Consumer {
		testkit.Check(t, consumer.Declare(ctx))
		running.Go(func() {
			if err := client.Run(ctx, consumer); err != nil && ctx.Err() == nil && !errors.Is(err, api.ErrSuperseded) {
				t.Errorf("%s: %v", consumer.Key(), err)
			}
		})
		return consumer
	}
	first := launch(project(1))
	s.agree(1, first, launch(ship))
	finishKafkaClients := s.startKafkaClients()
	s.upgrade(nodes.Nodes[1])
	s.agree(1, first, ship)
	s.web.CreateTopic("wide", "")
	for record := range strings.Lines(wideRecords) {
		s.web.Do("POST /v1/topics/wide/records", record).Refused(409, "wrong_state")
	}
	s.upgrade(nodes.Nodes[2])
	s.agree(fsm.Features, first, ship)
	s.checkWideRecordsAndOffsets(c)
	finishKafkaClients()
	second := launch(project(2))
	testkit.Eventually(t, "it is rebuilt", func() bool { return testkit.Must(second.Report(ctx)).State == api.Running })
	s.agree(fsm.Features, second, ship)
	finishOldPrograms()

	for key := range shopKeys {
		if n, _, err := counts.Get(ctx, fmt.Sprint("k", key)); err != nil || n != 2*s.rounds {
			t.Errorf("key %d was counted %d times, want %d: %v", key, n, 2*s.rounds, err)
		}
	}
	for topic, want := range map[string]int{"receipts": 2 * s.rounds * shopKeys, "shipped": s.rounds * shopKeys} {
		records, keys := readAll(t, c, topic), map[string]bool{}
		for _, r := range records {
			keys[r.Key] = true
		}
		if len(records) != want || len(keys) != want {
			t.Errorf("%s has %d records, for %d events; want %d", topic, len(records), len(keys), want)
		}
	}
	testkit.Eventually(t, "the group has everything", func() bool { return s.audit(500) == 0 && len(s.audited) >= 2*s.rounds*shopKeys })
	want := append(plain.Positions(s.web.All("orders")), plain.Positions(s.web.All("payments"))...)
	if slices.Sort(want); !slices.Equal(slices.Sorted(slices.Values(s.audited)), want) {
		t.Errorf("the group was given %v, want %v", s.audited, want)
	}
	s.web.Do("GET /v1/receipt?key=round-0", "").OK()

	stop()
	running.Wait()
	n := nodes.Nodes[2]
	testkit.Check(t, n.Stop())
	n.Program, n.Args = old, n.Args[:slices.Index(n.Args, "--kafka-listen")]
	testkit.WantText(t, n.Start(), "has format 2", "run a newer one")
}
