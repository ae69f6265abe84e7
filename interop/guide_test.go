package interop

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/proctest"
)

func TestTheGuidesCommandsWork(t *testing.T) {
	t.Parallel()
	d := findKcat(t).(kcat)
	node := proctest.Start(t, proctest.Config{Nodes: 1, Kafka: true}).Nodes[0]
	commands := regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(testkit.Read("docs/guides/kafka.md"))[1]
	ours := strings.Join(d.args(settings{Brokers: []string{node.KafkaAddr}}), " ")
	commands = strings.NewReplacer("kcat -b 127.0.0.1:9092", ours, "localhost:7400", node.Addr).Replace(commands)
	if strings.Contains(commands, ":9092 ") || strings.Contains(commands, ":7400/") {
		t.Fatalf("these commands would reach a node that the test did not start:\n%s", commands)
	}
	sh := exec.CommandContext(patient(t), "sh", "-ec", commands)
	sh.WaitDelay = time.Second
	out, err := sh.CombinedOutput()
	if err != nil || !regexp.MustCompile(`(?s)"key":"ada","type":"placed".*"value":{"cents":500}.*\n{"cents":500}\n`).Match(out) {
		t.Fatalf("%v:\n%s", err, out)
	}
}
