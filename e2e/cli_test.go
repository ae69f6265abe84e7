package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

// logd runs a command, and returns all that it printed and its exit status.
func logd(t *testing.T, args ...string) (string, int) {
	t.Helper()
	cmd, err := proctest.Command(args...)
	if err != nil {
		t.Fatal(err)
	}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return string(output), cmd.ProcessState.ExitCode()
}

func TestNodesWithPeersWaitForInitWhichMayBeRepeated(t *testing.T) {
	t.Parallel()
	c := proctest.Start(t, proctest.Config{Uninitialised: true})
	if p := plain.New(t, c.Nodes[0].URL).Do("PUT /v1/topics/t", "").Refused(503, "unavailable"); !strings.Contains(p.Detail, "logd cluster init") {
		t.Errorf("got %+v", p)
	}
	if output, status := logd(t, "cluster", "status", "--addr", c.Nodes[0].Addr); status != 0 || !strings.Contains(output, "logd cluster init") {
		t.Errorf("status %d: %s", status, output)
	}
	var id string
	for _, n := range c.Nodes {
		output, status := logd(t, "cluster", "init", "--json", "--addr", n.Addr)
		var got api.Cluster
		if err := json.Unmarshal([]byte(output), &got); err != nil || status != 0 || len(got.Members) != 3 || got.ClusterID == "" || id != "" && got.ClusterID != id {
			t.Fatalf("init on %s, status %d: %s", n.Name, status, output)
		}
		id = got.ClusterID
	}

	addrs := strings.Join(c.Addrs(), ",")
	c.Nodes[0].Kill()
	if output, status := logd(t, "cluster", "status", "--addr", addrs); status != 0 || !strings.Contains(output, id) || !strings.Contains(output, c.Nodes[0].PeerAddr) {
		t.Errorf("with the first address down, status %d: %s", status, output)
	}
	c.KillAll()
	if output, status := logd(t, "cluster", "status", "--addr", addrs); status != 3 || !strings.Contains(output, "`logd serve`") {
		t.Errorf("with all down, status %d: %s", status, output)
	}
}

func TestASecondProcessIsRefusedTheDirectoryAndThePort(t *testing.T) {
	c := start(t, proctest.Config{Nodes: 1}, "")
	n := c.Nodes[0]
	if output, status := logd(t, "serve", "--data", n.Dir, "--listen", "127.0.0.1:0"); status != 1 || !strings.Contains(output, n.Dir) {
		t.Errorf("status %d: %s", status, output)
	}
	if output, status := logd(t, "serve", "--data", t.TempDir(), "--listen", n.Addr); status != 1 || !strings.Contains(output, "--listen") {
		t.Errorf("status %d: %s", status, output)
	}
	c.api(0).Append("t", `{"value":1}`)
}
