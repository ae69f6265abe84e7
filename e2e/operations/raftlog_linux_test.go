package operations

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

func TestAPebbleLogCanGoBackToTheLastReleaseUntilTheFormatRises(t *testing.T) {
	t.Parallel()
	old := buildLastRelease(t)
	nodes := proctest.Start(t, proctest.Config{Program: old, Args: []string{"--raft-log", "pebble"}})
	first := nodes.Nodes[0]
	web := plain.New(t, first.URL)
	web.CreateTopic("orders", "")
	written := 0
	restart := func(n *proctest.Node, program string) {
		testkit.Check(t, n.Stop())
		n.Program = program
		testkit.Check(t, errors.Join(n.Start(), n.WaitReady()))
		web.Insist("POST /v1/topics/orders/records", `{"value":1}`, fmt.Sprint("Idempotency-Key: order-", written)).OK()
		written++
	}

	restart(first, "")
	restart(nodes.Nodes[1], "")
	restart(first, old)
	restart(first, "")
	restart(nodes.Nodes[2], "")
	for _, n := range nodes.Nodes {
		testkit.Eventually(t, n.Name+" has converted its log", func() bool {
			return strings.Contains(readFile(filepath.Join(n.Dir, "node.json")), `"segments"`)
		})
		restart(n, "")
	}
	if got := len(web.All("orders")); got != written {
		t.Errorf("%d of %d records are there", got, written)
	}
	run(t, 0, "HASH", "cluster", "verify", "--addr", first.Addr)
}
