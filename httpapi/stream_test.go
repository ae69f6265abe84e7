package httpapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/logd/logd/httpapi"
	"github.com/logd/logd/internal/protocol/reads"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

func inBothFramings(t *testing.T, test func(t *testing.T, n node, framing string)) {
	t.Parallel()
	for name, framing := range map[string]string{"SSE": plain.SSE, "NDJSON": plain.NDJSON} {
		t.Run(name, func(t *testing.T) { test(t, startNode(t), framing) })
	}
}

func wantRecords(t *testing.T, s *plain.Stream, positions ...uint64) (last plain.Event) {
	t.Helper()
	for _, position := range positions {
		if last = s.Want("record"); last.Position != position {
			t.Fatalf("got position %d, want %d", last.Position, position)
		}
	}
	return last
}

func TestFollowGivesHistoryThenMarksCatchingUpThenGoesLive(t *testing.T) {
	inBothFramings(t, func(t *testing.T, n node, framing string) {
		n.Append("t", lines(2, `{"type":"a","value":%d}`))
		s := n.Open("/v1/topics/t/follow?type=a&wait=50ms", framing)
		wantRecords(t, s, 1, 2)
		if e := s.Want("caught-up"); e.Next != 2 {
			t.Errorf("got %+v", e)
		}
		n.Append("t", `{"type":"a","value":3} {"type":"b","value":4}`)
		wantRecords(t, s, 3)
		n.Append("t", `{"type":"b","value":5}`)
		for e := (plain.Event{}); e.Next != 5; {
			e = s.Want("progress")
		}
		n.Do("DELETE /v1/topics/t", "").OK()
		if e := s.Want("error"); e.Code != "topic_not_found" || e.Cursor != "" {
			t.Errorf("got %+v", e)
		}
		s.WantEOF()
	})
}

func TestFollowEndsAtItsLimitOrItsEnd(t *testing.T) {
	inBothFramings(t, func(t *testing.T, n node, framing string) {
		n.Append("t", lines(2, `{"value":%d}`))
		n.Append("m", lines(2, `{"key":"k%d","value":1}`))
		for path, want := range map[string][]uint64{
			"/v1/topics/t/follow?until=1": {1},
			"/v1/follow?after=1&limit=2":  {2, 3},
			"/v1/follow?topic=m&until=4":  {3, 4},
		} {
			s := n.Open(path, framing)
			last := wantRecords(t, s, want...)
			if e := s.Want("end"); e.Next != last.Position {
				t.Errorf("%s: got %+v", path, e)
			}
			s.WantEOF()
		}
	})
}

func TestLastEventIDWinsOverTheURL(t *testing.T) {
	inBothFramings(t, func(t *testing.T, n node, framing string) {
		n.Append("t", lines(4, `{"value":%d}`))
		cursor := wantRecords(t, n.Open("/v1/topics/t/follow?after=0", framing), 1, 2).Cursor
		wantRecords(t, n.Open("/v1/topics/t/follow?after=0", framing, "Last-Event-ID: "+cursor), 3, 4)
		wantPositions(t, "as a read's cursor", n.Page("t", "cursor="+cursor).Records, 3, 4)
	})
}

func TestABadEventIDIsRefusedBeforeTheFirstByte(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	cursor := n.Page("t", "").Cursor
	for _, id := range []string{"42", cursor[:len(cursor)-1], cursor + "A", "A" + cursor} {
		n.Do("GET /v1/topics/t/follow", "", "Last-Event-ID: "+id).Refused(400, "invalid")
	}
	future, _ := reads.ParseCursor(cursor)
	future.Position = 1000
	if reply := n.Do("GET /v1/topics/t/follow", "", "Last-Event-ID: "+future.String()); reply.Status != 400 && reply.Status != 410 {
		t.Error(reply)
	}
	n.Do("GET /v1/topics/missing/follow", "").Refused(404, "topic_not_found")
	n.Do("GET /v1/topics/missing/subscribe", "").Refused(404, "topic_not_found")
}

func TestEverySubscriberGetsWhatIsAppendedWhileItIsConnected(t *testing.T) {
	inBothFramings(t, func(t *testing.T, n node, framing string) {
		before := n.Page("t", "").Cursor
		n.Append("t", `{"value":1}`)
		var streams []*plain.Stream
		for range 3 {
			s := n.Open("/v1/topics/t/subscribe", framing, "Last-Event-ID: "+before)
			s.Want("caught-up")
			streams = append(streams, s)
		}
		n.Append("t", lines(2, `{"value":%d}`))
		for _, s := range streams {
			wantRecords(t, s, 2, 3)
		}
	})
}

// flood appends far more than the buffers of a socket hold, and returns the head.
func flood(n node) uint64 {
	body := lines(500, `{"key":"%d","value":"`+strings.Repeat("x", 8000)+`"}`)
	for range 8 {
		n.Append("t", body)
	}
	return n.Head()
}

// trim removes every record of the topic.
func trim(t *testing.T, n node) {
	n.CreateTopic("t", `{"retention":{"max_age":"1ms"}}`)
	testkit.Eventually(t, "retention has run", func() bool {
		return plain.As[struct{ Records int }](n.Do("POST /v1/topics/t/compact", "")).Records == 0
	})
	n.CreateTopic("t", `{"retention":{"max_age":"0s"}}`)
}

// readPrefix reads records from position 1 on, and returns what follows them.
func readPrefix(t *testing.T, s *plain.Stream) (last uint64, next plain.Event) {
	t.Helper()
	for {
		e, err := s.Read()
		switch {
		case err != nil:
			t.Fatal(err)
		case e.Name == "record" && e.Position == last+1:
			last++
		case e.Name != "progress" && e.Name != "caught-up":
			return last, e
		}
	}
}

func TestAReaderThatStallsBlocksNoWriterAndIsToldWhatItLost(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	follower, subscriber := n.Open("/v1/topics/t/follow"), n.Open("/v1/topics/t/subscribe")
	head := flood(n)
	trim(t, n)

	if last, e := readPrefix(t, follower); last >= head || e.Code != "history_missing" {
		t.Errorf("after %d of %d records the follower got %+v", last, head, e)
	}
	follower.WantEOF()
	if last, e := readPrefix(t, subscriber); e.Name != "skipped" || e.From != last+1 || e.To != head {
		t.Errorf("after %d of %d records the subscriber got %+v", last, head, e)
	}
	wantRecords(t, subscriber, n.Append("t", `{"value":1}`).Last)
}

func TestStreamsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	free := httpapi.Streams(n.handler)
	all := free.Load()
	var streams []*plain.Stream
	for i := range 200 {
		streams = append(streams, n.Open(fmt.Sprintf("/v1/topics/t/follow?wait=60s&partition=%d", i%8)))
	}
	n.Append("t", lines(8, `{"partition":0,"value":%d}`))
	for _, s := range streams {
		s.Close()
	}
	testkit.Eventually(t, "every handler has returned", func() bool { return free.Load() == all })
}
