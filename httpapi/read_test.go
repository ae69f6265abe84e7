package httpapi_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

func TestAReadStartsStopsAndFiltersAsAsked(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.Append("t", `{"key":"ci","type":"a","tags":["x"],"value":1} {"key":"nc","type":"b","tags":["x","y"],"value":2}`)
	n.Append("m", `{"key":"k","value":3}`)
	early := n.All("m")[0].Time
	testkit.Eventually(t, "the clock moves on", func() bool { return time.Since(early) > 2*time.Millisecond })
	n.Append("t", `{"key":"ci","type":"c","value":4} {"key":"foobar","type":"a","tags":["y"],"value":5}`)
	late := n.All("t")[2].Time
	for query, want := range map[string][]uint64{
		"":                                       {1, 2, 4, 5},
		"start=earliest":                         {1, 2, 4, 5},
		"start=latest":                           {},
		"after=2":                                {4, 5},
		"from=2":                                 {2, 4, 5},
		"from=3":                                 {4, 5},
		"after=5":                                {},
		"until=4":                                {1, 2, 4},
		"limit=2":                                {1, 2},
		"max_bytes=1":                            {1},
		"reverse=true":                           {5, 4, 2, 1},
		"reverse&limit=1":                        {5},
		"reverse&from=4":                         {4, 2, 1},
		"key=ci":                                 {1, 4},
		"key=ci&reverse=true":                    {4, 1},
		"type=a&type=c":                          {1, 4, 5},
		"tag=x&tag=y":                            {2},
		"partition=0&partition=6":                {2, 5},
		"consistency=local&min_position=5":       {1, 2, 4, 5},
		"since=" + late.Format(time.RFC3339Nano): {4, 5},
		fmt.Sprintf("since=%dms", late.UnixMilli()): {4, 5},
		"since=0": {1, 2, 4, 5},
		"until_time=" + early.Format(time.RFC3339Nano): {1, 2},
	} {
		wantPositions(t, query, n.Page("t", query).Records, want...)
	}
	if p := n.Do(readT+"after=6", "").Refused(400, "position_ahead"); p.Head == nil || *p.Head != 5 {
		t.Errorf("got %+v", p)
	}
	n.Do("GET /v1/topics/t/records/3", "").Refused(404, "record_not_found")
	n.Do(readT+"min_position=6&wait=10ms&consistency=local", "").Refused(503, "wait_timeout")
}

func TestAPageSaysHowFarItScanned(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.Append("t", lines(501, `{"type":"a","value":%d}`))
	first := n.Page("t", "")
	if len(first.Records) != 500 || first.Next != 500 || first.CaughtUp || first.Head != 501 {
		t.Errorf("got %d records, next %d, caught up %v, head %d", len(first.Records), first.Next, first.CaughtUp, first.Head)
	}
	wantPositions(t, "by cursor", n.Page("t", "cursor="+first.Cursor).Records, 501)
	reply := n.Do(readT+"type=b", "")
	if empty := plain.As[plain.Page](reply); empty.Next != 501 || !empty.CaughtUp || !strings.Contains(string(reply.Body), `"records":[]`) {
		t.Error(reply)
	}
}

func TestWaitHoldsTheReplyUntilEnoughIsReady(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	if page := n.Page("t", "wait=20ms"); len(page.Records) != 0 || !page.CaughtUp {
		t.Errorf("got %+v", page)
	}
	n.Append("t", `{"value":1}`)
	wantPositions(t, "too little, at the end of the wait", n.Page("t", "min_bytes=1000&wait=20ms").Records, 1)

	var wg sync.WaitGroup
	var reply *plain.Reply
	var err error
	wg.Go(func() { reply, err = n.Try(readT+"min_bytes=1000&wait=60s", nil) })
	n.Append("t", `{"value":2}`)
	n.Append("t", `{"value":"`+strings.Repeat("x", 1000)+`"}`)
	if wg.Wait(); err != nil {
		t.Fatal(err)
	}
	wantPositions(t, "enough", plain.As[plain.Page](reply).Records, 1, 2, 3)
}

func TestSeekFindsTheEarliestRecordAtOrAfterATime(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.CreateTopic("two", `{"partitions":2}`)
	for _, at := range []int{200, 210, 205, 215} {
		n.Append("two", fmt.Sprintf(`{"partition":0,"event_time":%d,"value":1}`, at))
	}
	const want = `{"partitions":[{"partition":0,"position":2},{"partition":1,"position":null}]}` + "\n"
	if reply := n.Do("GET /v1/topics/two/seek?time=205&by=event_time", ""); string(reply.Body) != want {
		t.Error(reply)
	}
}

func TestLostHistoryIsNeverSilent(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.Append("t", lines(3, `{"value":%d}`))
	behind, level := n.Page("t", "limit=1").Cursor, n.Page("t", "").Cursor
	trim(t, n)
	n.Append("t", `{"value":4}`)

	for _, request := range []string{readT + "after=1", readT + "cursor=" + behind, "GET /v1/topics/t/follow?cursor=" + behind} {
		if p := n.Do(request, "").Refused(410, "history_missing"); p.Oldest != 4 {
			t.Errorf("%s: got %+v", request, p)
		}
	}
	n.Do("GET /v1/topics/t/follow", "", "Last-Event-ID: "+behind).Refused(410, "history_missing")
	for _, query := range []string{"", "after=3", "cursor=" + level} {
		wantPositions(t, query, n.Page("t", query).Records, 4)
	}
}

func TestACursorKnowsItsTopicAndItsCluster(t *testing.T) {
	t.Parallel()
	n, other := startNode(t), startNode(t)
	n.Append("t", `{"value":1}`)
	other.Append("t", `{"value":1}`)
	cursor := n.Page("t", "").Cursor
	other.Do(readT+"cursor="+cursor, "").Refused(410, "history_diverged")
	n.Do("GET /v1/topics/m/records?cursor="+cursor, "").Refused(400, "invalid")
	n.Do("DELETE /v1/topics/t", "").OK()
	n.CreateTopic("t", "")
	if reply := n.Do(readT+"cursor="+cursor, ""); reply.Status != 410 {
		t.Error(reply)
	}
}
