package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

// slowReader is an upload that comes in four parts.
type slowReader struct {
	io.Reader
	part int
}

func (r slowReader) Read(p []byte) (int, error) {
	time.Sleep(2 * time.Millisecond) // It simulates a slow network, and waits for nothing.
	return r.Reader.Read(p[:min(len(p), r.part)])
}

func TestATailingReaderSeesWhatALaterFullReadDoes(t *testing.T) {
	c := start(t, proctest.Config{}, "")
	const writers, each = 16, 12
	var wg sync.WaitGroup
	defer wg.Wait()
	for w := range writers {
		wg.Go(func() {
			rng := rand.New(rand.NewPCG(1, uint64(w)))
			for i := range each {
				size := []int{1, 1, 100, 200_000}[rng.IntN(4)]
				body := fmt.Sprintf(`{"key":"%d-%d","value":"%s"}`, w, i, strings.Repeat("x", size))
				key := fmt.Sprintf("Idempotency-Key: %d-%d", w, i)
				if w%4 == 0 {
					if reply, err := c.api(w).Try(appendT, slowReader{strings.NewReader(body), len(body)/4 + 1}, key); err == nil && reply.Status == 200 {
						continue
					}
				}
				if reply := c.tryEachNode(t.Context(), w, appendT, body, key); reply == nil || reply.Status != 200 {
					t.Error(reply)
				}
			}
		})
	}
	var seen []plain.Record
	for i, next := 0, uint64(0); len(seen) < writers*each && !t.Failed(); i++ {
		page := c.api(i).Page("t", fmt.Sprintf("after=%d&wait=1s", next))
		seen, next = append(seen, page.Records...), page.Next
	}
	if all := c.api(0).All("t"); !reflect.DeepEqual(seen, all) {
		t.Errorf("the tail saw %v, and the full read %v", plain.Positions(seen), plain.Positions(all))
	}
}

func TestEveryNodeReadsWhatAnyHasAcknowledged(t *testing.T) {
	c := start(t, proctest.Config{}, "")
	for i := range 60 {
		at := c.api(i).Append("t", `{"key":"k","value":1}`).Last
		if got := plain.As[plain.Record](c.api(i+1+i/3%2).Insist("GET /v1/topics/t/latest?key=k", "")); got.Position != at {
			t.Fatalf("appended at %d, and read %d", at, got.Position)
		}
	}
}

func TestWithoutAQuorumOnlyLocalReadsWork(t *testing.T) {
	c := start(t, proctest.Config{}, "")
	a := c.api(0)
	at := a.Append("t", `{"value":1}`).Last
	local := fmt.Sprintf("consistency=local&min_position=%d", at)
	a.Page("t", local)
	c.Nodes[1].Kill()
	c.Nodes[2].Kill()
	a.Do("GET /v1/topics/t/records", "").Refused(503, "unavailable")
	if reply := a.Do(appendT, `{"value":2}`); !reply.IsRetryable() {
		t.Error(reply)
	}
	a.Do("GET /healthz", "").OK()
	if page := a.Page("t", local); len(page.Records) != 1 {
		t.Errorf("got %+v", page)
	}
}

func TestASlowFollowerGetsEachPositionOnceInOrder(t *testing.T) {
	c := start(t, proctest.Config{}, "")
	const history, live = 50_000, 2_000
	batch := func(n int) string { return strings.Repeat(`{"value":"`+strings.Repeat("x", 100)+`"}`+"\n", n) }
	for range history / 10_000 {
		c.api(0).Append("t", batch(10_000))
	}
	s := c.api(c.leader() + 1).Open("/v1/topics/t/follow")
	appended, caughtUp := 0, 0
	for next := uint64(1); next <= history+live || caughtUp == 0; {
		e, err := s.Read()
		switch {
		case err != nil || e.Name == "error" || e.Name == "record" && e.Position != next:
			t.Fatalf("at %d: %+v, %v", next, e, err)
		case e.Name == "caught-up":
			caughtUp++
		case e.Name == "record":
			// The reader stops for each append: half come during history, half at the head.
			if (next%5000 == 0 || next == uint64(history+appended)) && appended < live {
				c.api(appended/100).Append("t", batch(100))
				appended += 100
			}
			next++
		}
	}
	if caughtUp != 1 {
		t.Errorf("caught up %d times", caughtUp)
	}
}

func TestAStreamCutAtAnyByteResumesElsewhereWithoutGapOrRepeat(t *testing.T) {
	c := start(t, proctest.Config{}, "")
	var want, got []uint64
	const total = 400
	for range total / 20 {
		first := c.api(0).Append("t", strings.Repeat(`{"type":"a","value":{"line":"one\ntwo"}} {"type":"b","value":0}`, 10)).First
		for i := range uint64(10) {
			want = append(want, first+2*i)
		}
	}
	rng := rand.New(rand.NewPCG(2, 3))
	for i, lastID, ended := 0, "", false; !ended; i++ {
		resp, err := c.api(i).Send(t.Context(), fmt.Sprintf("GET /v1/topics/t/follow?type=a&from=1&until=%d", total), nil,
			[]string{plain.SSE, plain.NDJSON}[i%2], "Last-Event-ID: "+lastID)
		testkit.Check(c.t, err)
		if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusServiceUnavailable {
			t.Fatalf("resuming at %q: status %d", lastID, resp.StatusCode)
		}
		s := plain.NewStream(t, resp, io.LimitReader(resp.Body, rng.Int64N(1500)))
		for e, err := s.Read(); err == nil && e.Cursor != ""; e, err = s.Read() {
			if lastID, ended = e.Cursor, e.Name == "end"; e.Name == "record" {
				got = append(got, e.Position)
			}
		}
		_ = resp.Body.Close()
		if len(got) > len(want) {
			break
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestAStreamEndsWhenItsNodeIsCutOff(t *testing.T) {
	for name, pastLeader := range map[string]int{"leader": 0, "follower": 1} {
		t.Run(name, func(t *testing.T) {
			c := start(t, proctest.Config{Proxied: true}, "")
			cut := (c.leader() + pastLeader) % 3
			s := c.api(cut).Open("/v1/topics/t/follow")
			cursor := s.Want("caught-up").Cursor
			c.Isolate(c.Nodes[cut])
			at := c.api(cut+1).Append("t", `{"value":1}`).Last
			if e := s.Want("error"); e.Code != "unavailable" {
				t.Errorf("got %+v", e)
			}
			s.WantEOF()
			if e := c.api(cut+1).Open("/v1/topics/t/follow", "Last-Event-ID: "+cursor).Want("record"); e.Position != at {
				t.Errorf("got %+v", e)
			}
		})
	}
}
