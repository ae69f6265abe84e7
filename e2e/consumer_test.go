package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

type lease struct {
	Lease string `json:"lease"`
	Epoch uint64 `json:"epoch"`
	From  uint64 `json:"from"`
	To    uint64 `json:"to"`
}

// poll polls until it gets a page.
func poll(a *plain.API, fields string) (l lease, asJSON string) {
	for {
		page := plain.As[struct {
			Leases  []lease
			Records []plain.Record
		}](a.Insist("POST "+group+"/poll", `{"wait":"10s",`+fields+`}`))
		if len(page.Records) > 0 {
			text, _ := json.Marshal(page.Leases)
			return page.Leases[0], string(text)
		}
	}
}

type progress struct {
	Checkpoint, Epoch uint64
	Instance          string
}

func firstPartition(a *plain.API) progress {
	type report struct {
		Topics []struct{ Partitions []progress }
	}
	return plain.As[report](a.Insist("GET "+group, "")).Topics[0].Partitions[0]
}

func TestAnOwnerWhoseLeaseLapsedIsFenced(t *testing.T) {
	c := start(t, proctest.Config{}, `{"partitions":1}`)
	c.api(0).Append("t", `{"value":1} {"value":2}`)
	c.api(0).Insist("PUT "+group, `{"topics":["t"]}`).OK()
	old, oldLeases := poll(c.api(0), `"instance":"a","lease_ttl":"1s"`)
	current, currentLeases := poll(c.api(1), `"instance":"b","lease_ttl":"5m"`)
	if current.Epoch <= old.Epoch || current.From != 0 {
		t.Fatalf("a had %+v, and b has %+v", old, current)
	}

	late := c.api(2).Insist(commit, `{"records":[{"topic":"t","value":"from a"}],"checkpoints":`+oldLeases+`}`)
	if p := late.Refused(409, "fenced"); !slices.Equal(p.Leases, []string{old.Lease}) {
		t.Error(late)
	}
	for _, verb := range []string{"heartbeat", "release"} {
		c.api(2).Insist("POST "+group+"/"+verb, `{"instance":"a","leases":`+oldLeases+`}`).Refused(409, "fenced")
		c.api(2).Insist("POST "+group+"/"+verb, `{"instance":"a"}`).Refused(409, "fenced")
	}

	if got := firstPartition(c.api(0)); got != (progress{0, current.Epoch, "b"}) || c.api(0).Head() != 2 {
		t.Errorf("b was touched: %+v", got)
	}
	c.api(0).Insist(commit, `{"checkpoints":`+currentLeases+`}`, "Idempotency-Key: b").OK()
}

func TestAnAcknowledgedCheckpointOutlivesItsLeader(t *testing.T) {
	c := start(t, proctest.Config{}, `{"partitions":1}`)
	c.api(0).Append("t", strings.Repeat(`{"value":1}`, 10))
	c.api(0).Insist("PUT "+group, `{"topics":["t"],"lease_ttl":"5m"}`).OK()
	for range 2 {
		leader := c.leader()
		page, leases := poll(c.api(leader), `"instance":"a","limit":2`)
		c.api(leader).Insist(commit, `{"checkpoints":`+leases+`}`, "Idempotency-Key: "+plain.NewKey()).OK()
		c.Nodes[leader].Kill()
		for i := 1; i <= 3; i++ {
			if i == 3 {
				testkit.Check(c.t, c.Nodes[leader].Start())
			}
			if got := firstPartition(c.api(leader + i)); got.Checkpoint != page.To {
				t.Errorf("committed %d, and read %+v", page.To, got)
			}
		}
	}
}

func TestTheShellConsumerInTheGuideCopiesEachRecordOnce(t *testing.T) {
	for _, tool := range []string{"curl", "jq"} {
		if _, err := exec.LookPath(tool); err != nil {
			testkit.Missing(t, tool)
		}
	}
	c := start(t, proctest.Config{}, "")
	page, err := os.ReadFile("../docs/guides/any-language.md")
	testkit.Check(c.t, err)
	basics, _, _ := strings.Cut(string(page), "## Tokens and failover") // The tests of `logd dev` run the rest.
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(basics, -1)
	if len(blocks) != 3 {
		t.Fatalf("the guide has %d shell blocks", len(blocks))
	}
	leader := c.leader()
	a := c.api(leader + 1)
	shell := func(block int) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", blocks[block][1])
		cmd.Env = append(os.Environ(), "LOGD="+a.URL, "no_proxy=127.0.0.1")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		cmd.Stderr = t.Output()
		return cmd
	}
	testkit.Check(c.t, shell(0).Run())
	for range 2 {
		consumer := shell(1)
		testkit.Check(c.t, consumer.Start())
		t.Cleanup(func() { _ = consumer.Wait() })
	}
	wait := func() { a.Insist("GET /v1/consumers/group/large-orders/wait?wait=60s", "").OK() }
	wait()
	shown, err := shell(2).Output()
	if testkit.Check(c.t, err); !strings.Contains(string(page), "```text\n"+string(shown)+"```") {
		t.Errorf("the guide does not show its output:\n%s", shown)
	}

	want := []string{"ada"}
	for i := range 30 {
		if i == 15 {
			c.Nodes[leader].Kill()
		}
		a.Append("orders", fmt.Sprintf(`{"key":"c%d","value":{"cents":20000,"note":"it's $HOME \\n"}} {"key":"c%[1]d","value":{"cents":5}}`, i))
		want = append(want, fmt.Sprint("c", i))
	}
	wait()
	var got []string
	for _, r := range a.All("large-orders") {
		got = append(got, r.Key)
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
