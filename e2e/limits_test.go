package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

// putMany creates what path names with each number from 1 to n.
func putMany(c *cluster, n int, path, body string) {
	const writers = 64
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := w + 1; i <= n && !c.t.Failed(); i += writers {
				if reply := c.tryEachNode(c.t.Context(), 0, fmt.Sprint("PUT ", path, i), body); reply.Status/100 != 2 {
					c.t.Error(reply)
				}
			}
		})
	}
	wg.Wait()
}

func TestTheNumbersOfTopicsAndConsumersAreLimited(t *testing.T) {
	c := start(t, proctest.Config{Nodes: 1}, `{"partitions":1}`)
	for _, kind := range []struct {
		path, body string
		room       int
	}{
		{"/v1/topics/t", `{"partitions":1}`, 9_999},
		{"/v1/consumers/group/g", `{"topics":["t"]}`, 10_000},
	} {
		putMany(c, kind.room, kind.path, kind.body)
		extra := kind.path + "-extra"
		if p := c.api(0).Insist("PUT "+extra, kind.body).Refused(413, "too_large"); p.Limit != 10_000 {
			t.Errorf("got %+v", p)
		}
		if reply := c.api(0).Insist("GET "+extra, ""); reply.Status != http.StatusNotFound {
			t.Error(reply)
		}
		c.api(0).Insist("PUT "+kind.path+"1", kind.body).OK()
	}
}

// The budget for replies ends a page before the largest max_bytes does.
func TestALargePageEndsAtAbout10MiB(t *testing.T) {
	c := start(t, proctest.Config{Nodes: 1}, "")
	for range 3 {
		c.api(0).Append("t", strings.Repeat(`{"value":"`+strings.Repeat("x", 1<<20-2)+`"}`, 6))
	}
	if page := c.api(0).Page("t", "max_bytes=16777216"); len(page.Records) < 10 || len(page.Records) > 11 || page.CaughtUp {
		t.Errorf("got %d records of 1 MiB, caught up: %v", len(page.Records), page.CaughtUp)
	}
}

func TestAThousandFollowersOfWhichOneNeverReadsFitIn512MiB(t *testing.T) {
	c := start(t, proctest.Config{Nodes: 1}, "")
	status := fmt.Sprintf("/proc/%d/status", c.Nodes[0].PID())
	if _, err := os.Stat(status); err != nil {
		testkit.Missing(t, "Linux's /proc")
	}
	a := c.api(0)
	records := func(n int) string { return strings.Repeat(`{"value":"`+strings.Repeat("x", 1000)+`"}`, n) }
	a.Open("/v1/topics/t/follow")
	for range 20 {
		a.Append("t", records(1000))
	}
	var streams []*plain.Stream
	for range 999 {
		streams = append(streams, a.Open("/v1/topics/t/follow?start=latest"))
	}
	live := a.Append("t", records(40))
	for _, s := range streams {
		s.Want("caught-up")
		for position := live.First; position <= live.Last; position++ {
			if e := s.Want("record"); e.Position != position {
				t.Fatalf("got position %d, want %d", e.Position, position)
			}
		}
	}
	text, err := os.ReadFile(status)
	testkit.Check(c.t, err)
	peak, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(text)[1]))
	if t.Logf("peak memory: %d MiB", peak>>10); err != nil || peak > 512<<10 {
		t.Errorf("over 512 MiB, or unknown: %v", err)
	}
}
