//go:build !race

package contract

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

const rootSecret = "the-root-secret"

func authFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "roots")
	if err := os.WriteFile(path, []byte(wire.HashSecret(rootSecret)+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// field returns the JSON at a path of names and indexes, such as "leases.0.lease".
func field(reply *plain.Reply, path string) string {
	value := json.RawMessage(reply.Body)
	for step := range strings.SplitSeq(path, ".") {
		var members map[string]json.RawMessage
		if json.Unmarshal(value, &members) != nil {
			var list []json.RawMessage
			_ = json.Unmarshal(value, &list) // A scalar has no members.
			members = map[string]json.RawMessage{}
			for i, item := range list {
				members[fmt.Sprint(i)] = item
			}
		}
		if value = members[step]; value == nil {
			panic(fmt.Sprintf("there is no %s in %v", path, reply))
		}
	}
	return string(value)
}

// text is field, for a string.
func text(reply *plain.Reply, path string) string { return strings.Trim(field(reply, path), `"`) }

// traffic sends requests to a node as its root, and validates them and their replies.
type traffic struct {
	*validator
	t    *testing.T
	node *plain.API
	// succeeded has a request that worked, for each operation.
	succeeded map[string]string
}

// send validates only the reply.
func (x *traffic) send(request, body string, headers ...string) *plain.Reply {
	x.t.Helper()
	reply := x.node.Insist(request, body, headers...)
	x.check(request, reply)
	return reply
}

func (x *traffic) check(request string, reply *plain.Reply) {
	x.t.Helper()
	if err := x.reply(testkit.Must(x.find(request, "")), reply.Status, reply.Header, reply.Body); err != nil {
		x.t.Errorf("%v\n%v", reply, err)
	}
}

func (x *traffic) try(request, body string, headers ...string) *plain.Reply {
	x.t.Helper()
	in := testkit.Must(x.find(request, body, headers...))
	if err := x.request(in, body); err != nil {
		x.t.Errorf("%s %.300s\n%v", request, body, err)
	}
	reply := x.send(request, body, append(headers, "Authorization: Bearer "+rootSecret)...)
	if reply.Status/100 == 2 {
		x.succeeded[in.Route.Operation.OperationID] = request
	}
	return reply
}

func (x *traffic) ok(request, body string, headers ...string) *plain.Reply {
	x.t.Helper()
	return x.try(request, body, headers...).OK()
}

func (x *traffic) refused(code, request, body string, headers ...string) {
	x.t.Helper()
	if reply := x.try(request, body, headers...); reply.Status/100 == 2 || text(reply, "code") != code {
		x.t.Errorf("want %s, got %v", code, reply)
	}
}

// until repeats a request that is refused while a cluster settles.
func (x *traffic) until(request, body string) {
	x.t.Helper()
	if !testkit.Poll(func() bool { return x.try(request, body).Status/100 == 2 }) {
		x.t.Fatal(x.try(request, body))
	}
}

func (x *traffic) schedules() {
	x.ok("PUT /v1/topics/timed", "")
	x.ok("PUT /v1/topics/timed/schedules/s", `{"delay":"1h","record":{"key":"k","value":1}}`)
	x.ok("GET /v1/topics/timed/schedules/s", "")
	x.ok("GET /v1/topics/timed/schedules", "")
	x.ok("DELETE /v1/topics/timed/schedules/s", "")
}

func (x *traffic) keySnapshots() {
	x.ok("PUT /v1/topics/folded", "")
	position := field(x.ok("POST /v1/topics/folded/records", `{"key":"k","value":1}`), "first")
	x.ok("PUT /v1/topics/folded/snapshots/sum", `{"version":"1","position":`+position+`,"state":"1"}`)
	x.ok("GET /v1/topics/folded/snapshots/sum?version=1&key=k", "")
}

func TestRealTrafficMatchesTheDocument(t *testing.T) {
	x := &traffic{validator: newValidator(t), t: t, succeeded: map[string]string{}}
	x.membership()
	_, x.node = serve(t, logd.Config{Dir: t.TempDir(), AuthFile: authFile(t), Archive: "file://" + t.TempDir()})
	x.records()
	x.ok("POST /v1/archive/sync", "")
	x.ok("GET /v1/archive", "")
	x.streams()
	x.schedules()
	x.keySnapshots()
	x.consumers()
	x.queues()
	x.administration()

	stranger := "Authorization: Bearer " + text(x.ok("PUT /v1/tokens/stranger", `{"read":["other"]}`), "secret")
	for _, item := range x.doc.Paths.Map() {
		for _, op := range item.Operations() {
			request, ok := x.succeeded[op.OperationID]
			if !ok {
				t.Errorf("no request of this test succeeds at %s", op.OperationID)
				continue
			}
			unknown, _, _ := strings.Cut(request, "?")
			unknown += "?unknown=1"
			if op.OperationID != "health" { // It refuses nothing.
				x.send(unknown, "", "Authorization: Bearer "+rootSecret).Refused(400, "invalid")
			}
			if len(*op.Security) == 0 {
				x.send(request, "").OK()
				continue
			}
			x.send(request, "").Refused(401, "unauthenticated")
			if rights := (*op.Security)[0]["token"]; len(rights) == 0 {
				if reply := x.send(request, "", stranger); reply.Status == 403 {
					t.Errorf("%s is said to take any token: %v", op.OperationID, reply)
				}
			} else if !slices.Contains(rights, "read") && op.OperationID != "append" { // An append's body is read first.
				x.send(request, "", stranger).Refused(403, "forbidden")
			}
		}
	}
}

func (x *traffic) records() {
	const settings = `{"partitions":1,"kind":"events","retention":{"max_age":"7d","max_bytes":1000000000,"until_consumed":false}}`
	x.ok("PUT /v1/topics/t", settings)
	x.ok("PUT /v1/topics/t", "")
	x.ok("PUT /v1/topics/m", `{"kind":"read-model","tombstone_retention":"1h"}`)
	x.ok("POST /v1/topics/t/records", `{"key":"a","type":"x","tags":["g"],"headers":{"h":"1"},"event_time":1767607200,"value":{"n":1}}`, "Idempotency-Key: k")
	x.ok("POST /v1/topics/t/records", `[{"partition":0,"value_base64":"AP8="},{"event_time":"2026-01-05T10:00:00Z","value":null}]`)
	x.ok("POST /v1/topics/m/records", "{\"key\":\"a\",\"value\":1}\n{\"key\":\"b\",\"tombstone\":true}\n", "Content-Type: application/x-ndjson")
	const event = `{"specversion":"1.0","id":"1","source":"s","type":"x","data":1}`
	x.ok("POST /v1/topics/t/records", event, "Content-Type: application/cloudevents+json")
	x.ok("POST /v1/topics/t/records", "["+event+","+strings.Replace(event, `"id":"`, `"id":"other-`, 1)+"]", "Content-Type: application/cloudevents-batch+json")
	x.ok("POST /v1/commit", `{"records":[{"topic":"t","value":2}],"conditions":[{"topic":"t","tags":["g"],"types":["x"],"after":1}]}`)
	x.refused("conflict", "POST /v1/commit", `{"records":[{"topic":"t","value":2}],"conditions":[{"topic":"t","key":"a","after":0}]}`)
	x.refused("idempotency_mismatch", "POST /v1/topics/t/records", `{"value":3}`, "Idempotency-Key: k")
	x.refused("too_large", "POST /v1/topics/t/records", `{"value":1,"key":"`+strings.Repeat("k", 2000)+`"}`)
	x.refused("topic_not_found", "POST /v1/topics/none/records", `{"value":1}`)
	x.ok("GET /v1/receipt?key=k", "")
	x.refused("key_not_found", "GET /v1/receipt?key=none", "")

	page := x.ok("GET /v1/topics/t/records?limit=3&max_bytes=100000&min_bytes=1&wait=1s&consistency=local&min_position=1", "")
	x.ok("GET /v1/topics/t/records?until=8&cursor="+text(page, "cursor"), "")
	x.ok("GET /v1/topics/t/records?reverse=true&key=a&type=x&type=y&tag=g&partition=0", "")
	x.ok("GET /v1/records?topic=t&topic=m&since=0&until_time=2200-01-01T00:00:00Z", "")
	x.ok("GET /v1/records?start=latest&live=true", "")
	x.refused("position_ahead", "GET /v1/topics/t/records?after=1000", "")
	x.ok("GET /v1/topics/t/records/1", "")
	x.ok("GET /v1/topics/t/records/2", "", "Accept: application/octet-stream")
	x.ok("GET /v1/topics/m/records/5", "", "Accept: application/octet-stream")
	x.refused("record_not_found", "GET /v1/topics/t/records/4", "")
	x.ok("GET /v1/topics/m/seek?time=0&by=event_time", "")
	x.ok("GET /v1/topics/m/latest?key=a&until=5", "")
	x.refused("key_not_found", "GET /v1/topics/m/latest?key=b", "")
	x.ok("POST /v1/topics/m/lookup", `{"keys":["a","b"],"consistency":"connected"}`)
	x.ok("GET /v1/topics/m/state?prefix=a&limit=1", "")

	const step = `{"rows":2,"digest":"d","records":[{"value":1}],"idempotency_key":"step"}`
	x.ok("PUT /v1/topics/imported", "")
	x.ok("POST /v1/topics/imported/imports/i", step)
	x.refused("conflict", "POST /v1/topics/imported/imports/i", step)
	x.ok("POST /v1/topics/imported/imports/i", `{"from":2,"rows":3,"records":[{"value":2}]}`)
	x.ok("GET /v1/topics/imported/imports/i", "")
	x.ok("DELETE /v1/topics/imported/imports/i", "")

	x.ok("PUT /v1/topics/people", "")
	x.ok("POST /v1/topics/people/records", `[{"key":"ada","value":1},{"key_base64":"/w==","value":2}]`)
	x.ok("POST /v1/topics/people/erase", `{"key":"ada","dry_run":true}`)
	x.ok("POST /v1/topics/people/erase", `{"key_base64":"/w==","wait":"5m"}`)

	x.ok("PUT /v1/topics/short", `{"partitions":1}`)
	x.ok("PUT /v1/consumers/group/late", `{"topics":["short"]}`)
	x.ok("POST /v1/topics/short/records", `[{"value":1},{"value":2}]`)
	x.ok("PUT /v1/topics/short", `{"retention":{"max_bytes":1}}`)
	x.ok("POST /v1/topics/short/compact", "")
	x.refused("history_missing", "GET /v1/topics/short/records?after=1", "")

	x.ok("PUT /v1/topics/again", "")
	cursor := text(x.ok("GET /v1/topics/again/records", ""), "cursor")
	confirm := text(x.ok("GET /v1/topics/again/deletion", ""), "confirm")
	x.refused("conflict", "DELETE /v1/topics/again?confirm=other", "")
	x.ok("DELETE /v1/topics/again?confirm="+confirm, "")
	x.ok("PUT /v1/topics/again", "")
	x.refused("history_diverged", "GET /v1/topics/again/records?cursor="+cursor, "")
}

func (x *traffic) streams() {
	x.ok("GET /v1/topics/t/follow?from=1&until=8", "", plain.NDJSON)
	x.ok("GET /v1/follow?topic=m&limit=2", "", plain.NDJSON)
	x.ok("GET /v1/follow?limit=1", "", plain.SSE)

	// A subscription that catches up, gets a record, and fails as its topic goes.
	x.ok("PUT /v1/topics/brief", "")
	const request = "GET /v1/topics/brief/subscribe"
	resp, err := x.node.Send(x.t.Context(), request, nil, plain.NDJSON, "Authorization: Bearer "+rootSecret)
	if err != nil {
		x.t.Fatal(err)
	}
	defer resp.Body.Close()
	var body strings.Builder
	stream := plain.NewStream(x.t, resp, io.TeeReader(resp.Body, &body))
	stream.Want("caught-up")
	x.ok("POST /v1/topics/brief/records", `{"value":1}`)
	stream.Want("record")
	x.ok("DELETE /v1/topics/brief", "")
	stream.Want("error")
	x.check(request, &plain.Reply{Status: resp.StatusCode, Header: resp.Header, Body: []byte(body.String())})
	x.succeeded["subscribe"] = request
}

func (x *traffic) consumers() {
	const p, me = "/v1/consumers/projection/p", `{"instance":"i"}`
	x.ok("PUT "+p, `{"topics":["t"],"types":["x"],"tables":["table"],"distribution":"single-owner","start":{"since":0,"by":"time"},"version":2,"reset_hook":true,
		"lease_ttl":"5m","handover_timeout":"5m","max_poll_interval":"5m","max_attempts":1,"backoff":{"initial":"1ms","max":"1s"},"on_poison":"halt","on_gap":"skip"}`)
	x.refused("superseded", "PUT "+p, `{"version":1}`)
	x.refused("consumer_not_found", "GET /v1/consumers/route/none", "")
	x.refused("wrong_state", "DELETE /v1/topics/table", "")
	x.ok("POST "+p+"/rebuild", `{"force":true}`)
	generation := field(x.ok("POST "+p+"/poll", me), "generation")
	x.ok("POST "+p+"/cleared", `{"instance":"i","generation":`+generation+`}`)
	page := x.ok("POST "+p+"/poll", `{"instance":"i","host":"h","version":2,"lease_ttl":"5m","sequence":1,"limit":1,"wait":"1m"}`)
	lease := field(page, "leases.0.lease")
	x.ok("POST "+p+"/heartbeat", `{"instance":"i","leases":[`+lease+`]}`)
	x.ok("POST /v1/keep-alive", `{"instances":[{"type":"projection","name":"p","instance":"i"}],"wait":"1ms"}`)
	x.ok("POST "+p+"/pass-over", `{"records":[{"lease":`+lease+`,"type":"x","positions":[`+field(page, "records.0.position")+`]}]}`)
	x.ok("POST "+p+"/consult", `{"lease":`+lease+`,"topic":"t","past":true}`)
	x.ok("POST /v1/commit", `{"checkpoints":`+field(page, "leases")+`}`)
	x.refused("checkpoint_moved", "POST /v1/commit", `{"checkpoints":`+field(page, "leases")+`}`)
	x.ok("POST "+p+"/poll", `{"instance":"i","held":[{"lease":`+lease+`,"after":1,"busy":true}]}`)
	x.ok("POST "+p+"/fail", `{"lease":`+lease+`,"position":6,"attempt":1,"error":"no"}`)
	x.ok("GET /v1/consumers", "")
	x.ok("GET /v1/instances", "")
	x.ok("GET /v1/topics", "")
	x.ok("GET /v1/topics/t", "")
	x.refused("wrong_state", "GET "+p+"/wait", "")
	x.ok("POST "+p+"/resume-past-poison", `{"position":6}`)
	x.ok("GET "+p+"/skipped?after=0&limit=5", "")
	x.ok("POST "+p+"/release", me)
	x.refused("fenced", "POST /v1/commit", `{"checkpoints":`+field(page, "leases")+`}`)
	x.ok("POST "+p+"/leave", me)
	x.ok("POST "+p+"/pause", `{"wait":"1m"}`)
	x.ok("POST "+p+"/resume", "")
	preview := field(x.ok("POST "+p+"/reset", `{"to":{"after":1},"topic":"t","partition":0,"dry_run":true,"force":true}`), "reset.preview")
	x.ok("POST "+p+"/reset", `{"to":{"after":1},"topic":"t","partition":0,"force":true,"preview":`+preview+`}`)
	x.ok("DELETE "+p, "")

	const own = "/v1/consumers/projection/own"
	x.ok("PUT "+own, `{"topics":["t"],"start":{"from":2}}`)
	x.ok("POST "+own+"/align", `{"lease":`+field(x.ok("POST "+own+"/poll", me), "leases.0.lease")+`}`)
	x.ok("GET "+own+"/wait?position=1", "")
	x.ok("GET /v1/topics/t/latest?key=a&wait_for=projection/own&min_position=1", "")
	timedOut := x.node.Do("GET "+own+"/wait?wait=1ms", "", "Authorization: Bearer "+rootSecret)
	timedOut.Refused(503, "wait_timeout")
	x.check("GET "+own+"/wait", timedOut)

	x.ok("GET /v1/consumers/group/late", "")
	x.ok("POST /v1/consumers/group/late/resume-past-gap", "")
}

func (x *traffic) queues() {
	const q = "/v1/consumers/queue/q"
	x.ok("PUT "+q, `{"topics":["t"],"start":"earliest","max_attempts":1,"ack_timeout":"5m","max_in_flight":10,"max_dead_letters":10,"ordered_by_key":false}`)
	got := x.ok("POST "+q+"/receive", `{"instance":"w","limit":4}`)
	receipt := func(i int) string { return field(got, fmt.Sprintf("deliveries.%d.receipt", i)) }
	x.ok("POST "+q+"/extend", `{"receipts":[`+receipt(0)+`],"timeout":"10m"}`)
	x.ok("POST "+q+"/ack", `{"receipts":[`+receipt(0)+`]}`)
	x.ok("POST /v1/commit", `{"acks":[`+receipt(1)+`]}`)
	x.ok("POST "+q+"/nack", `{"receipts":[`+receipt(2)+`,`+receipt(3)+`],"error":"no","delay":"0s"}`)
	x.refused("fenced", "POST "+q+"/extend", `{"receipts":[`+receipt(2)+`]}`)
	asOf := field(x.ok("GET "+q+"/dead-letters", ""), "as_of")
	x.ok("GET /v1/topics/t/deletion", "")
	x.ok("POST "+q+"/redrive", `{"positions":[3],"as_of":`+asOf+`}`)
	x.ok("DELETE "+q+"/dead-letters?positions=6&as_of="+asOf, "")
}

func (x *traffic) administration() {
	for _, path := range []string{"/healthz", "/readyz", "/openapi.json", "/metrics", "/debug/pprof/heap?debug=1", "/debug/pprof/goroutine", "/v1/backup", "/v1/cluster/hash"} {
		x.ok("GET "+path, "")
	}
	const rights = `{"read":["t"],"append":["t*"],"consume":["t"],"admin":["m"],"monitor":true}`
	x.ok("PUT /v1/tokens/app", rights)
	x.refused("conflict", "PUT /v1/tokens/app", rights)
	x.ok("PUT /v1/tokens/brief", `{"monitor":true,"expires":"2200-01-01T00:00:00Z"}`)
	x.ok("POST /v1/tokens/brief/confirm", "")
	x.ok("GET /v1/tokens", "")
	x.ok("GET /v1/whoami", "")
	x.ok("DELETE /v1/tokens/app", "")
	x.refused("wrong_state", "POST /v1/cluster/transfer", "")
}

func (x *traffic) membership() {
	var listeners []net.Listener
	var peers []string
	for range 4 {
		l := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
		listeners, peers = append(listeners, l), append(peers, l.Addr().String())
	}
	start := func(i int, name string) (*logd.Node, *plain.API) {
		return serve(x.t, logd.Config{Dir: x.t.TempDir(), Name: name, PeerListener: listeners[i], Peers: peers[:3]})
	}
	_, x.node = start(0, "a")
	start(1, "b")
	lost, _ := start(2, "c")
	x.ok("POST /v1/cluster/init", "")
	x.until("POST /v1/cluster/transfer", `{"to":"a"}`)
	x.ok("GET /v1/cluster", "")
	if err := lost.Close(); err != nil {
		x.t.Fatal(err)
	}
	x.ok("GET /v1/cluster/status", "")
	x.ok("POST /v1/cluster/verify", "")
	start(3, "c")
	x.until("POST /v1/cluster/members/c/replace", "")
	x.until("DELETE /v1/cluster/members/c", "")
}
