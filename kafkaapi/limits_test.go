package kafkaapi_test

import (
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit"
)

func TestRepliesThatNobodyReadsHoldBoundedMemory(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	m := newMember(dial(t, n.KafkaAddr()), "g", "t")
	m.instance = new("static")
	join := m.joinRequest()
	join.Protocols[0].Metadata = make([]byte, 1<<20)
	m.send(join)
	m.sync(m.finishJoin().Members...)

	answered := func() (*rawConn, bool) {
		c := dial(t, n.KafkaAddr())
		c.send(&kmsg.DescribeGroupsRequest{Groups: slices.Repeat([]string{"g"}, 30)})
		_, err := io.ReadFull(c, make([]byte, 4))
		if os.IsTimeout(err) {
			t.Fatal(err)
		}
		return c, err == nil
	}
	var stalled []*rawConn
	for c, ok := answered(); ok; c, ok = answered() {
		if stalled = append(stalled, c); len(stalled) > 10 {
			t.Fatal("the node holds over 300 MiB of replies")
		}
	}
	wantGroupCode(t, m.heartbeat(), nil)
	testkit.Check(t, stalled[0].Close())
	testkit.Eventually(t, "there is room again", func() bool {
		_, ok := answered()
		return ok
	})
}

func TestClosingANodeDoesNotWaitForARequestFullOfBombs(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("t", api.TopicSettings{})
	// The second of the good batches has the first committed, which shows that the request has begun.
	large := strings.Repeat("x", 600<<10)
	req := produceTo("t", 0, recordBatch(nil, large, large))
	bomb := produceTo("t", 0, recordBatch(codecs["zstd"], strings.Repeat("x", 15<<20)))
	req.Topics = slices.Concat(req.Topics, req.Topics, slices.Repeat(bomb.Topics, 20_000))
	dial(t, n.KafkaAddr()).send(req)
	testkit.Eventually(t, "the request has begun", func() bool { return n.count("t") > 0 })
	closed := make(chan error, 1)
	go func() { closed <- n.Close() }()
	select {
	case err := <-closed:
		testkit.Check(t, err)
	case <-time.After(testkit.Patience):
		t.Fatal("the node is still decompressing")
	}
}
