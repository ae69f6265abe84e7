package main

import (
	"io"
	"strings"
	"testing"
)

func TestATopicLosesRecordsOnlyWithConsent(t *testing.T) {
	s := newSession(t)
	for _, name := range []string{"YES", "FORCE", "DRY_RUN", "UNTIL_CONSUMED"} {
		t.Setenv("LOGD_"+name, "true")
	}
	t.Setenv("LOGD_MAX_AGE", "1s")
	s.ok("topic create clicks --json", `"created":true`, `"partitions":8`)
	s.ok("topic create clicks --partitions 8", "exists already", "retention: forever")
	s.expect(exitFailed, "topic create clicks --max-age 1s", "other settings")
	s.expect(exitFailed, "topic create clicks --partitions 3", "other settings")
	s.expect(exitNotFound, "topic update clocks --max-age 1d --yes", "clocks")
	s.node.Append("clicks", threeOrders)
	s.node.Do("PUT /v1/consumers/group/audit", `{"topics":["clicks"]}`).OK()

	for _, flag := range []string{"--max-age 7d", "--max-bytes 1GiB", "--until-consumed"} {
		s.unconfirmed("topic update clicks "+flag, "3 records", "now forever")
	}
	s.ok("topic update clicks --max-age 7d --max-bytes 1.5GiB --yes --json", `"max_age":"7d"`, `"max_bytes":1610612736`)
	s.unconfirmed("topic update clicks --max-age 6d", "Afterwards max-age 6d, max-bytes 1.5 GiB")
	s.ok("topic update clicks --max-age 30d --dry-run --json", `"max_age":"30d"`)
	s.ok("topic list", "clicks events 8 3", "max-age 7d", "orders events 2 0")
	s.ok("topic update clicks --max-age 30d --max-bytes 0 --until-consumed=false", "retention: max-age 30d)")
	s.ok("topic show clicks", "Records 3", "group/audit RUNNING 3")

	s.unconfirmed("topic delete clicks", "3 records", "group/audit reads it")
	s.ok("topic delete clicks -y --json", `"records":3`)
	s.expect(exitNotFound, "topic show clicks")
	if out := s.ok("topic list --json", `{"topics":[{"name":"orders"`); strings.Count(out, `"name"`) != 1 {
		t.Errorf("got %s", out)
	}

	s.ok("topic create balances --kind read-model")
	s.node.Append("balances", threeOrders)
	s.ok("topic compact balances", "now holds 1 record")
	s.unconfirmed("topic update balances --tombstone-retention 1h", "tombstones 1h")
}

func TestReadAndGet(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	s.node.Append("orders", `[{"key":"a","type":"placed","value":{"n":1.50,"s":"<é>"}}, {"key":"b","tags":["x"],"value_base64":"AP8K"},
		{"key":"a","type":"paid","value":3}, {"partition":1,"value":4}]`)
	wantRecords(t, s.ok("read orders", `"value":{"n":1.50,"s":"<é>"}`), 1, 2, 3, 4)
	wantRecords(t, s.ok("read orders --key a"), 1, 3)
	wantRecords(t, s.ok("read orders --type paid --type placed --after 1"), 3)
	wantRecords(t, s.ok("read orders --tag x --local"), 2)
	wantRecords(t, s.ok("read orders --from 2 --until 3"), 2, 3)
	wantRecords(t, s.ok("read orders --partition 1 --from 3"), 4)
	wantRecords(t, s.ok("read orders --since 1h --limit 1"), 1)
	wantRecords(t, s.ok("read orders --until-time 1h"))
	wantRecords(t, s.ok("read orders --reverse --limit 2"), 4, 3)
	wantRecords(t, s.ok("read orders --follow --limit 2"), 1, 2)
	s.expect(exitNotFound, "read odrers", "odrers")
	s.expect(exitFailed, "read orders --after 9", "position_ahead")

	wantRecords(t, s.ok("get orders a"), 3)
	wantRecords(t, s.ok("get orders --position 1"), 1)
	if value := s.ok("get orders b --value"); value != "\x00\xff\n" {
		t.Errorf("got %q", value)
	}
	s.expect(exitNotFound, "get orders c", "key_not_found")

	var out transcript
	follower := s.start(nil, &out, io.Discard, s.args("read orders -f --after 3"))
	out.await(t, `"position":4`)
	s.node.Append("orders", `{"value":5}`)
	out.await(t, `"position":5`)
	s.stop(follower)
	wantRecords(t, out.String(), 4, 5)
}
