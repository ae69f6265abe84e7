package e2e

import (
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

func TestRecordsMoveOnlyToAnArchiveThatEveryMemberReads(t *testing.T) {
	shared := "file://" + t.TempDir()
	c := start(t, proctest.Config{Args: []string{"--archive", shared}}, `{"partitions":2}`)
	fill := func(a *plain.API) {
		for i := range 10 {
			a.Insist(appendT, fmt.Sprintf(`{"key":"k%d","value":"%s"}`, i, strings.Repeat("v", 200_000)), "Idempotency-Key: "+plain.NewKey()).OK()
		}
	}
	coldRecords := func(a *plain.API) int {
		return plain.As[struct{ Cold struct{ Records int } }](a.Insist("GET /v1/topics/t", "")).Cold.Records
	}
	leader := c.leader()
	odd := c.Nodes[(leader+1)%3]
	restartOdd := func(archive ...string) {
		testkit.Check(t, odd.Stop())
		if i := slices.Index(odd.Args, "--archive"); i >= 0 {
			odd.Args = slices.Delete(odd.Args, i, i+2)
		}
		odd.Args = append(odd.Args, archive...)
		testkit.Check(t, odd.Start())
		testkit.Check(t, odd.WaitReady())
	}
	fill(c.api(leader))
	want := c.api(leader).All("t")

	restartOdd("--archive", "file://"+t.TempDir())
	c.api(leader).Insist("PUT /v1/topics/t", `{"retention":{"local_max_bytes":1}}`).OK()
	testkit.Eventually(t, "the leader names a member with another directory", func() bool {
		return slices.ContainsFunc(c.Nodes, func(n *proctest.Node) bool { return strings.Contains(n.Log(), "cannot read what the leader writes") })
	})
	if n := coldRecords(c.api(leader)); n != 0 {
		t.Fatalf("%d records have moved", n)
	}

	restartOdd("--archive", shared)
	testkit.Eventually(t, "the records are cold", func() bool { return coldRecords(c.api(leader)) == 10 })
	c.Nodes[leader].Kill()
	fill(c.api(leader + 2))
	testkit.Eventually(t, "the next leader has moved more", func() bool { return coldRecords(c.api(leader+2)) == 20 })
	testkit.Check(t, c.Nodes[leader].Start())

	joined, err := c.Add()
	testkit.Check(t, err)
	testkit.Check(t, joined.Start())
	testkit.Check(t, c.WaitReady())
	for i, a := range append(c.apis, plain.New(t, joined.URL)) {
		if got := a.All("t"); len(got) != 20 || !reflect.DeepEqual(got[:10], want) {
			t.Errorf("node %d gives other records", i)
		}
	}
	if reply := c.api(leader).Insist("POST /v1/cluster/verify", ""); !plain.As[struct{ Agree bool }](reply).Agree {
		t.Errorf("the members differ: %v", reply)
	}

	shown, _ := logd(t, "topic", "show", "t", "--addr", joined.Addr)
	testkit.WantText(t, shown, "Only in the archive  20 records")

	backup := filepath.Join(t.TempDir(), "backup")
	for _, args := range [][]string{{"backup", backup, "--addr", joined.Addr}, {"restore", backup, "--data", t.TempDir()}} {
		if output, status := logd(t, args...); status != 0 || !strings.Contains(output, "archive "+shared) {
			t.Errorf("%s does not name the archive; status %d: %s", args[0], status, output)
		}
	}

	restartOdd()
	refused := c.api(leader+1).Do("GET /v1/topics/t/records?consistency=local", "")
	refused.Refused(503, "archive_unavailable")
	testkit.WantText(t, refused, "--archive "+shared)
	testkit.Eventually(t, "the node logs what it lacks", func() bool { return strings.Contains(odd.Log(), "a topic needs the archive") })
}
