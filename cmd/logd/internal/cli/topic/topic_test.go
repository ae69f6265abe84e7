package topic_test

import (
	"io"
	"strings"
	"testing"

	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
)

func TestATopicLosesRecordsOnlyWithConsent(t *testing.T) {
	s := clitest.NewSession(t)
	for _, name := range []string{"YES", "FORCE", "DRY_RUN", "UNTIL_CONSUMED"} {
		t.Setenv("LOGD_"+name, "true")
	}
	t.Setenv("LOGD_MAX_AGE", "1s")
	s.OK("topic create clicks --json", `"created":true`, `"partitions":8`)
	s.OK("topic create clicks --partitions 8", "exists already", "retention: forever")
	s.Expect(exit.StatusFailed, "topic create clicks --max-age 1s", "other settings")
	s.Expect(exit.StatusFailed, "topic create clicks --partitions 3", "other settings")
	s.Expect(exit.StatusNotFound, "topic update clocks --max-age 1d --yes", "clocks")
	s.Node.Append("clicks", clitest.ThreeOrders)
	s.Node.Do("PUT /v1/consumers/group/audit", `{"topics":["clicks"]}`).OK()

	for _, flag := range []string{"--max-age 7d", "--max-bytes 1GiB", "--until-consumed"} {
		s.WantPreviewOnly("topic update clicks "+flag, "3 records", "now forever")
	}
	s.OK("topic update clicks --max-age 7d --max-bytes 1.5GiB --yes --json", `"max_age":"7d"`, `"max_bytes":1610612736`)
	s.WantPreviewOnly("topic update clicks --max-age 6d", "Afterwards max-age 6d, max-bytes 1.5 GiB")
	s.OK("topic update clicks --max-age 30d --dry-run --json", `"max_age":"30d"`)
	s.OK("topic list", "clicks events 8 3", "max-age 7d", "orders events 2 0")
	s.OK("topic update clicks --max-age 30d --max-bytes 0 --until-consumed=false", "retention: max-age 30d)")
	s.OK("topic show clicks", "Records 3", "group/audit RUNNING 3")

	s.WantPreviewOnly("topic delete clicks", "3 records", "group/audit reads it")
	s.OK("topic delete clicks -y --json", `"records":3`)
	s.Expect(exit.StatusNotFound, "topic show clicks")
	if out := s.OK("topic list --json", `{"topics":[{"name":"orders"`); strings.Count(out, `"name"`) != 1 {
		t.Errorf("got %s", out)
	}

	s.OK("topic create balances --kind read-model")
	s.Node.Append("balances", clitest.ThreeOrders)
	s.OK("topic compact balances", "now holds 1 record")
	s.WantPreviewOnly("topic update balances --tombstone-retention 1h", "tombstones 1h")
}

func TestReadAndGet(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.Node.Append("orders", `[{"key":"a","type":"placed","value":{"n":1.50,"s":"<é>"}}, {"key":"b","tags":["x"],"value_base64":"AP8K"},
		{"key":"a","type":"paid","value":3}, {"partition":1,"value":4}]`)
	clitest.WantRecords(t, s.OK("read orders", `"value":{"n":1.50,"s":"<é>"}`), 1, 2, 3, 4)
	clitest.WantRecords(t, s.OK("read orders --key a"), 1, 3)
	clitest.WantRecords(t, s.OK("read orders --type paid --type placed --after 1"), 3)
	clitest.WantRecords(t, s.OK("read orders --tag x --local"), 2)
	clitest.WantRecords(t, s.OK("read orders --from 2 --until 3"), 2, 3)
	clitest.WantRecords(t, s.OK("read orders --partition 1 --from 3"), 4)
	clitest.WantRecords(t, s.OK("read orders --since 1h --limit 1"), 1)
	clitest.WantRecords(t, s.OK("read orders --until-time 1h"))
	clitest.WantRecords(t, s.OK("read orders --reverse --limit 2"), 4, 3)
	clitest.WantRecords(t, s.OK("read orders --follow --limit 2"), 1, 2)
	s.Expect(exit.StatusNotFound, "read odrers", "odrers")
	s.Expect(exit.StatusFailed, "read orders --after 9", "position_ahead")

	clitest.WantRecords(t, s.OK("get orders a"), 3)
	clitest.WantRecords(t, s.OK("get orders --position 1"), 1)
	if value := s.OK("get orders b --value"); value != "\x00\xff\n" {
		t.Errorf("got %q", value)
	}
	s.Expect(exit.StatusNotFound, "get orders c", "key_not_found")

	var out clitest.Buffer
	follower := s.Start(nil, &out, io.Discard, s.Args("read orders -f --after 3"))
	out.Await(t, `"position":4`)
	s.Node.Append("orders", `{"value":5}`)
	out.Await(t, `"position":5`)
	s.Stop(follower)
	clitest.WantRecords(t, out.String(), 4, 5)
}
