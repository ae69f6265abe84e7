package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

const recordsPerCommit = 5

// load is writers that append without pause, and note what became of each commit.
// Even writers repeat a commit under its idempotency key until it is answered.
// Odd ones send each once, and so learn that it happened, did not, or nothing.
type load struct {
	c        *cluster
	stopping context.CancelFunc
	writers  sync.WaitGroup
	answered chan struct{}

	mu sync.Mutex
	// first has each commit's first position: 0 if it did not happen, -1 if unknown.
	first map[string]int64
}

func startLoad(c *cluster) *load {
	l := &load{c: c, answered: make(chan struct{}), first: map[string]int64{}}
	var ctx context.Context
	ctx, l.stopping = context.WithCancel(c.t.Context())
	c.t.Cleanup(l.writers.Wait)
	for writer := range 8 {
		l.writers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				l.write(writer, fmt.Sprintf("w%d-%d", writer, i), writer+i)
			}
		})
	}
	return l
}

func (l *load) write(writer int, name string, node int) {
	var body strings.Builder
	for i := range recordsPerCommit {
		fmt.Fprintf(&body, `{"key":%q,"value":%d}`+"\n", name, i)
	}
	var reply *plain.Reply
	var err error
	if writer%2 == 0 {
		reply = l.c.tryEachNode(l.c.t.Context(), node, appendT, body.String(), "Idempotency-Key: "+name)
	} else {
		reply, err = l.c.api(node).Try(appendT, strings.NewReader(body.String()))
	}
	var done plain.Committed
	first := int64(-1)
	switch {
	case err != nil || reply == nil || reply.Status == http.StatusGatewayTimeout:
		// The outcome is unknown. Go on once some node answers again.
		l.c.tryEachNode(l.c.t.Context(), node, "GET /readyz", "")
	case reply.Status == http.StatusServiceUnavailable:
		first = 0
	case reply.Status != http.StatusOK || json.Unmarshal(reply.Body, &done) != nil || done.Last != done.First+recordsPerCommit-1:
		l.c.t.Error(reply)
	default:
		first = int64(done.First)
		select {
		case l.answered <- struct{}{}:
		default:
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.first[name] = first
}

// progress returns after 100 more commits have succeeded.
func (l *load) progress() {
	l.c.t.Helper()
	for range 100 {
		testkit.Receive(l.c.t, l.answered)
	}
}

// check stops the writers, and checks every node against the answers that they got.
func (l *load) check() {
	t := l.c.t
	t.Helper()
	l.progress()
	l.stopping()
	l.writers.Wait()
	l.c.api(0).Append("t", `{"key":"last","value":0}`) // Nothing that is unknown can come after it.
	records := l.c.api(0).All("t")
	for i := 1; i < len(l.c.apis); i++ {
		if !reflect.DeepEqual(l.c.api(i).All("t"), records) {
			t.Errorf("%s has other records than %s", l.c.Nodes[i].Name, l.c.Nodes[0].Name)
		}
	}
	held := map[string][]plain.Record{}
	for i, r := range records {
		if r.Position != uint64(i+1) || i > 0 && r.Time.Before(records[i-1].Time) {
			t.Fatalf("record %d is %+v", i+1, r)
		}
		held[r.Key] = append(held[r.Key], r)
	}
	for name, first := range l.first {
		got := held[name]
		whole := len(got) == recordsPerCommit && got[recordsPerCommit-1].Position == got[0].Position+recordsPerCommit-1
		switch {
		case first > 0 && whole && got[0].Position == uint64(first):
		case first <= 0 && len(got) == 0, first < 0 && whole:
		default:
			t.Errorf("commit %s was answered with %d, and is at %v", name, first, plain.Positions(got))
		}
	}
}

func TestKillingOneNodeUnderLoadLosesAndDoublesNothing(t *testing.T) {
	c := start(t, proctest.Config{}, "")
	l := startLoad(c)
	for _, pastLeader := range []int{0, 1, 0} {
		l.progress()
		victim := c.Nodes[(c.leader()+pastLeader)%3]
		victim.Kill()
		l.progress()
		testkit.Check(c.t, victim.Start())
		testkit.Check(c.t, victim.WaitReady())
	}
	l.check()
}

func TestKillingEveryNodeUnderLoadLosesAndDoublesNothing(t *testing.T) {
	c := start(t, proctest.Config{}, "")
	l := startLoad(c)
	for range 2 {
		l.progress()
		c.KillAll()
		testkit.Check(c.t, c.StartAll())
	}
	l.check()
}

func TestStoppingEachNodeInTurnUnderLoadLosesAndDoublesNothing(t *testing.T) {
	c := start(t, proctest.Config{}, "")
	l := startLoad(c)
	for _, n := range c.Nodes {
		l.progress()
		testkit.Check(c.t, n.Stop())
		testkit.Check(c.t, n.Start())
		testkit.Check(c.t, n.WaitReady())
	}
	l.check()
}

func TestALeaderThatIsCutOffUnderLoadLosesAndDoublesNothing(t *testing.T) {
	c := start(t, proctest.Config{Proxied: true}, "")
	l := startLoad(c)
	l.progress()
	old := c.leader()
	c.Isolate(c.Nodes[old])
	c.api(old+1).Append("t", `{"key":"elected","value":0}`)
	c.Heal()
	l.check()
}

func TestSIGTERMEndsOpenRequestsWithAnAnswer(t *testing.T) {
	c := start(t, proctest.Config{Nodes: 1}, "")
	a := c.api(0)
	a.Append("t", `{"value":1}`)
	s := a.Open("/v1/topics/t/follow?after=1&wait=60s")
	s.Want("caught-up")
	testkit.Check(c.t, c.Nodes[0].Stop())
	if e := s.Want("error"); e.Code != "unavailable" {
		t.Errorf("got %+v", e)
	}
	s.WantEOF()
	if output := c.Nodes[0].Log(); strings.Contains(output, "level=ERROR") {
		t.Error("a clean stop logged an error")
	}
	testkit.Check(c.t, c.Nodes[0].Start())
	if records := a.All("t"); len(records) != 1 {
		t.Errorf("got %+v", records)
	}
}

func TestOneIdempotencyKeyMakesOneRecord(t *testing.T) {
	c := start(t, proctest.Config{}, "")
	const key = "Idempotency-Key: once"
	taken := c.api(0).Append("t", `{"key":"k","value":0}`).Last
	guarded := func(after uint64) string {
		return fmt.Sprintf(`{"records":[{"topic":"t","key":"k","value":1}],"conditions":[{"topic":"t","key":"k","after":%d}]}`, after)
	}
	c.api(1).Insist(commit, guarded(0), key).Refused(409, "conflict")

	leader := c.Nodes[c.leader()]
	replies := make([]*plain.Reply, 20)
	var clients sync.WaitGroup
	for i := range replies {
		clients.Go(func() { replies[i] = c.tryEachNode(t.Context(), i, commit, guarded(taken), key) })
		if i == len(replies)/2 {
			clients.Go(leader.Kill)
		}
	}
	clients.Wait()
	c.KillAll()
	testkit.Check(c.t, c.StartAll())
	replies = append(replies, c.api(0).Insist(commit, guarded(taken), key))

	firsts := 0
	for _, reply := range replies {
		got := plain.As[plain.Committed](reply)
		if got.First != taken+1 || got.Last != taken+1 {
			t.Error(reply)
		}
		if !got.Replayed {
			firsts++
		}
	}
	if records := c.api(0).All("t"); len(records) != 2 || firsts > 1 {
		t.Errorf("%d records, and %d replies that were not replayed", len(records), firsts)
	}
}
