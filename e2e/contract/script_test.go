//go:build !race

package contract

import (
	"fmt"
	"strings"

	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/log"
)

// This is the script from which samples are recorded. Whatever could time out while
// a test has a sample open is given a day.

const patient = `"lease_ttl":"1d","handover_timeout":"1d","max_poll_interval":"1d"`

// rounds are the prefixes of the two copies of everything: one in the store, and one
// that is only in the Raft log.
var rounds = []string{"flushed", "logged"}

// origin is the history before a restore. It has enough postings to be indexed on disk.
func (r *recorder) origin() {
	r.do("PUT /v1/topics/accounts", `{"partitions":2}`)
	r.do("POST /v1/topics/accounts/records", `{"key":"ada","type":"opened","tags":["branch:9"],"headers":{"trace":"a1"},
		"event_time":"2001-02-03T04:05:06.789Z","value":{"name": "Ädä", "n": 1.0}}`)
	r.kept["cursor"] = text(r.do("GET /v1/topics/accounts/records", ""), "cursor")

	const tags, batches = 30, 4
	var common string
	for i := range tags - 1 {
		common += fmt.Sprintf(`"t%d",`, i)
	}
	r.do("PUT /v1/topics/bulk", `{"partitions":3}`)
	for batch := range batches {
		var records strings.Builder
		for i := range log.DefaultTailWeight / tags / batches {
			fmt.Fprintf(&records, `{"key":"k%d","tags":[%s"batch:%d"],"event_time":%d,"value":0}`, i%4, common, batch, 1000*(batches-batch))
		}
		r.do("POST /v1/topics/bulk/records", records.String())
	}
}

// everything leaves every kind of state under names that begin with round, and uses
// every command that a request can lead to.
func (r *recorder) everything(round string) {
	r.topics(round)
	r.projection(round)
	r.handlers(round)
	r.versions(round)
	r.failures(round)
	r.overdue(round)
	r.queue(round)
	r.wide(round)
	r.schedules(round)
	r.erasure(round)
	r.saga(round)
	r.manyTopics(round)
	r.kafka(round)
	r.toCool(round)
	r.do("PUT /v1/tokens/"+round, `{"read":["`+round+`-*"],"monitor":true,"hash":"`+wire.HashSecret(round)+`"}`)
	r.do("PUT /v1/tokens/revoked", `{"admin":["*"],"hash":"`+wire.HashSecret("revoked")+`"}`)
	r.do("DELETE /v1/tokens/revoked", "")
	r.do("PUT /v1/tokens/"+round+"-expiring", `{"monitor":true,"expires":"2300-01-01T00:00:00Z","hash":"`+wire.HashSecret(round+"-expiring")+`"}`)
	r.do("POST /v1/tokens/"+round+"-expiring/confirm", "")
	r.do("POST /v1/cluster/verify", "")
}

// tail is what the store of a sample has not applied.
func (r *recorder) tail() {
	r.everything("logged")
	r.do("POST /v1/topics/accounts/records", `[{"key":"ada","type":"deposited","value":800},{"key":"ada","type":"withdrawn","value":300}]`)
	r.node.Do("POST /v1/commit", `{"records":[{"topic":"accounts","key":"ada","value":0}],"conditions":[{"topic":"accounts","key":"ada","after":1}]}`).Refused(409, "conflict")
	r.do("PUT /v1/topics/balances", `{"kind":"read-model"}`)
	r.do("POST /v1/topics/balances/records", `[{"key":"ada","value":800},{"key":"ada","value":500}]`)
	r.do("POST /v1/topics/bulk/records", `{"key":"k1","tags":["batch:1"],"value":"`+strings.Repeat("long enough to be compressed ", 400)+`"}`)
}

const fiveRecords = `[{"key":"a","type":"x","value":1},{"key":"b","type":"x","tags":["g"],"value_base64":"AP8="},
	{"key":"a","type":"y","value":null},{"partition":0,"value":4},{"key":"c","type":"x","value":5}]`

func (r *recorder) topics(round string) {
	events, model, trimmed, gone := "/v1/topics/"+round+"-events", "/v1/topics/"+round+"-model", "/v1/topics/"+round+"-trimmed", "/v1/topics/"+round+"-gone"
	r.do("PUT "+events, `{"partitions":1,"retention":{"max_age":"30d"}}`)
	r.kept[round+" first"] = field(r.do("POST "+events+"/records", fiveRecords, "Idempotency-Key: "+round), "first")
	r.do("PUT "+events+"/snapshots/sum", `{"version":"1","position":`+r.kept[round+" first"]+`,"state":"1"}`)

	r.do("PUT "+model, `{"kind":"read-model","partitions":2,"tombstone_retention":"2d"}`)
	r.do("POST "+model+"/records", `[{"key":"a","value":1},{"key":"a","value":2},{"key":"b","value":1}]`)
	r.do("POST "+model+"/compact", "")
	r.kept[round+" once"] = fmt.Sprintf("Logd-Once: %x/%d", fmt.Sprintf("%-16s", round), r.now().UnixMilli()+30_000)
	r.do("POST "+model+"/records", modelChanges, r.kept[round+" once"])

	for _, name := range []string{"ended", "unfinished"} {
		r.do("POST "+model+"/imports/"+name, `{"rows":1,"digest":"d","records":[{"key":"imported","value":1}]}`)
	}
	r.do("DELETE "+model+"/imports/ended", "")

	r.do("PUT "+trimmed, `{"partitions":1}`)
	r.do("PUT /v1/consumers/group/"+round+"-gap", `{"topics":["`+round+`-trimmed"],`+patient+`}`)
	r.do("PUT /v1/consumers/group/"+round+"-past-gap", `{"topics":["`+round+`-trimmed"],`+patient+`}`)
	r.do("POST "+trimmed+"/records", fiveRecords)
	r.do("PUT "+trimmed, `{"retention":{"max_bytes":1}}`)
	r.do("POST "+trimmed+"/compact", "")
	r.do("PUT "+trimmed, `{"retention":{"max_bytes":0,"until_consumed":true}}`)
	r.do("POST "+trimmed+"/records", `{"value":6}`)
	r.do("POST /v1/consumers/group/"+round+"-past-gap/resume-past-gap", "")

	r.do("PUT "+gone, "")
	r.do("POST "+gone+"/records", `{"value":1}`)
	r.do("PUT /v1/consumers/group/gone", `{"topics":["`+round+`-gone"]}`)
	r.do("DELETE /v1/consumers/group/gone", "")
	r.do("DELETE "+gone, "")
}

const modelChanges = `[{"key":"a","value":3},{"key":"b","tombstone":true},{"key":"c","value":1}]`

// wide leaves the records that format 1 lacks, and a dead letter of one.
func (r *recorder) wide(round string) {
	const records = `{"key_base64":"/v8=","header_list":[{"name":"b","value":"1"},{"name":"a","value":null},{"name":"a","value_base64":"/w=="}],"value":1}
		{"key_base64":"","value":2}`
	events, model, q := "/v1/topics/"+round+"-wide", "/v1/topics/"+round+"-wide-model", "/v1/consumers/queue/"+round+"-wide"
	r.do("PUT "+events, `{"partitions":2}`)
	r.do("POST "+events+"/records?offsets", records+`{"tombstone":true} {"key":"k","partition":0,"value":3} {"key":"k","partition":1,"value":4}`, "Idempotency-Key: wide-"+round)
	r.do("PUT "+model, `{"kind":"read-model","partitions":1}`)
	r.do("POST "+model+"/records", records)
	r.do("PUT "+q, `{"topics":["`+round+`-wide"],"start":"earliest","ordered_by_key":true,"max_attempts":1,"ack_timeout":"1d"}`)
	r.do("POST "+q+"/nack", `{"receipts":[`+field(r.do("POST "+q+"/receive", `{"limit":1}`), "deliveries.0.receipt")+`]}`)
}

// erasure leaves what is remembered of an erased key, which took several steps, and a job of it that
// a worker still has.
func (r *recorder) erasure(round string) {
	topic, q := "/v1/topics/"+round+"-erased", "/v1/consumers/queue/"+round+"-erased"
	r.do("PUT "+topic, `{"partitions":1}`)
	r.do("POST "+topic+"/records", fiveRecords)
	r.do("POST "+topic+"/records", strings.Repeat(`{"key":"a","type":"x","tags":["g","h"],"value":0}`, 300))
	r.do("PUT "+q, `{"topics":["`+round+`-erased"],"start":"earliest","ack_timeout":"1d"}`)
	r.do("POST "+q+"/receive", `{"limit":1}`)
	r.do("POST "+topic+"/erase", `{"key":"a"}`)
}

// saga leaves a process, whose record names its trace and its cause.
func (r *recorder) saga(round string) {
	name := round + "-saga"
	r.do("PUT /v1/consumers/saga/"+name, `{"topics":["`+round+`-events","`+name+`.timers"],"tables":["`+name+`.state"],"start":"earliest",`+patient+`}`)
	page := r.do("POST /v1/consumers/saga/"+name+"/poll", `{"instance":"i"}`)
	r.do("POST /v1/commit", `{"checkpoints":`+field(page, "leases")+`,"records":[{"topic":"`+name+`.state","key":"a","tags":["logd-cause:accounts/1"],"value":1}]}`,
		"Idempotency-Key: "+name, "Traceparent: 00-"+strings.Repeat("1", 32)+"-"+strings.Repeat("2", 16)+"-01")
}

// manyTopics appends to enough topics at once that their counters go to the journal.
func (r *recorder) manyTopics(round string) {
	var records []string
	for i := range 32 {
		topic := fmt.Sprintf("%s-many-%d", round, i)
		r.do("PUT /v1/topics/"+topic, `{"partitions":1}`)
		records = append(records, `{"topic":"`+topic+`","value":1}`)
	}
	r.do("POST /v1/commit", `{"records":[`+strings.Join(records, ",")+`]}`)
}

// schedules leaves one that is pending, after others were replaced, cancelled and fired.
func (r *recorder) schedules(round string) {
	topic := "/v1/topics/" + round + "-scheduled"
	r.do("PUT "+topic, `{"partitions":2}`)
	for _, name := range []string{"kept", "kept", "cancelled"} {
		r.do("PUT "+topic+"/schedules/"+name, `{"at":"2300-01-01T00:00:00Z","record":{"key":"k","partition":1,"value":1}}`)
	}
	r.do("POST /v1/commit", `{"cancel_schedules":[{"topic":"`+round+`-scheduled","name":"cancelled"}],
		"schedules":[{"topic":"`+round+`-scheduled","name":"fired","delay":"0s","record":{"value":2}}]}`, "Idempotency-Key: schedules-"+round)
	r.do("GET "+topic+"/records?wait=30s", "")
}

// handlers leaves what is remembered of a deleted projection, which had no handler for a record.
func (r *recorder) handlers(round string) {
	p := "/v1/consumers/projection/" + round + "-deleted"
	r.do("PUT "+p, `{"topics":["`+round+`-events"],"read_again":true,"handlers":{"types":["y"]},`+patient+`}`)
	page := r.do("POST "+p+"/poll", `{"instance":"i","limit":1}`)
	lease := field(page, "leases.0.lease")
	r.do("POST "+p+"/pass-over", `{"records":[{"lease":`+lease+`,"type":"x","positions":[`+field(page, "records.0.position")+`]}]}`)
	r.do("POST "+p+"/consult", `{"lease":`+lease+`,"topic":"accounts","past":true}`)
	r.do("POST /v1/commit", `{"checkpoints":`+field(page, "leases")+`}`)
	r.do("DELETE "+p, "")
}

// projection leaves one that is half-way through its second rebuild, with a page in flight.
func (r *recorder) projection(round string) {
	p, me := "/v1/consumers/projection/"+round, `{"instance":"`+round+`"}`
	poll := func(limit int) string {
		return field(r.do("POST "+p+"/poll", fmt.Sprintf(`{"instance":%q,"host":"h","limit":%d}`, round, limit)), "leases")
	}
	apply := func(leases, value string) {
		r.do("POST /v1/commit", `{"checkpoints":`+leases+`,"records":[{"topic":"`+round+`-table","key":"row","value":"`+value+`"}]}`)
	}
	rebuild := func() {
		generation := field(r.do("POST "+p+"/rebuild", ""), "generation")
		poll(1)
		r.do("POST "+p+"/cleared", `{"instance":"`+round+`","generation":`+generation+`}`)
	}
	r.do("PUT "+p, `{"topics":["`+round+`-events"],"tables":["`+round+`-table"],"distribution":"single-owner","reset_hook":true,`+patient+`}`)
	rebuild()
	apply(poll(5), "built")
	r.do("POST "+p+"/heartbeat", me)
	r.do("POST "+p+"/release", me)
	rebuild()
	apply(poll(2), "half rebuilt")
	r.kept[round+" leases"] = poll(3)

	own := "/v1/consumers/projection/" + round + "-sql"
	r.do("PUT "+own, `{"topics":["`+round+`-events"],"types":["x"],`+patient+`}`)
	page := r.do("POST "+own+"/poll", me)
	r.do("POST "+own+"/align", fmt.Sprintf(`{"lease":%s,"history":%s,"position":%s}`, field(page, "leases.0.lease"), field(page, "history"), field(page, "records.1.position")))
	r.do("POST "+own+"/leave", `{"instance":"`+round+`","sequence":7}`)
	r.do("POST "+own+"/pause", "")
	r.do("POST "+own+"/resume", "")
	r.do("POST "+own+"/reset", `{"to":{"from":`+r.kept[round+" first"]+`},"force":true}`)
	r.do("POST "+own+"/pause", "")
}

// versions leaves one that follows its outgoing version, and has seen an instance of a third.
func (r *recorder) versions(round string) {
	p := "/v1/consumers/projection/" + round + "-versions"
	r.do("PUT "+p, `{"topics":["`+round+`-events"],"tables":["`+round+`-versioned"],"version":2,`+patient+`}`)
	leases := field(r.do("POST "+p+"/poll", `{"instance":"old","version":2}`), "leases")
	r.do("POST /v1/commit", `{"checkpoints":`+leases+`,"records":[{"topic":"`+round+`-versioned","key":"row","value":2}]}`)
	r.do("PUT "+p, `{"version":3}`)
	r.node.Do("POST "+p+"/poll", `{"instance":"older","version":1}`).Refused(409, "superseded")
	r.do("POST "+p+"/leave", `{"instance":"older"}`) // The answers must not change as its sighting lapses.
}

// failures leaves a route that has skipped one record, and is halted on the next.
func (r *recorder) failures(round string) {
	route := "/v1/consumers/route/" + round
	r.do("PUT "+route, `{"topics":["`+round+`-events"],"start":"earliest","max_attempts":1,`+patient+`}`)
	fail := func() string {
		page := r.do("POST "+route+"/poll", `{"instance":"`+round+`"}`)
		position := field(page, "records.0.position")
		r.do("POST "+route+"/fail", `{"lease":`+field(page, "leases.0.lease")+`,"position":`+position+`,"error":"it broke"}`)
		return position
	}
	r.do("POST "+route+"/resume-past-poison", `{"position":`+fail()+`}`)
	fail()
}

// overdue has an instance renew after the leader has set its deadline.
func (r *recorder) overdue(round string) {
	group := "/v1/consumers/group/" + round + "-overdue"
	r.do("PUT "+group, `{"topics":["`+round+`-events"],"lease_ttl":"6s"}`)
	stamp := field(r.do("POST "+group+"/poll", `{"instance":"late"}`), "stamp")
	r.do("POST "+group+"/heartbeat", `{"instance":"late","stamp":`+stamp+`,"wait":"4800ms"}`)
	r.do("POST "+group+"/heartbeat", `{"instance":"late"}`)
	r.do("POST "+group+"/leave", `{"instance":"late"}`)
}

// queue leaves jobs that are acknowledged, purged, dead, redriven and in flight.
func (r *recorder) queue(round string) {
	q := "/v1/consumers/queue/" + round
	r.do("PUT "+q, `{"topics":["`+round+`-events"],"start":"earliest","max_attempts":1,"ack_timeout":"1d"}`)
	got := r.do("POST "+q+"/receive", `{"instance":"`+round+`","limit":5}`)
	of := func(i int, path string) string { return field(got, fmt.Sprintf("deliveries.%d.%s", i, path)) }
	r.do("POST "+q+"/ack", `{"receipts":[`+of(0, "receipt")+`]}`)
	r.do("POST "+q+"/nack", `{"receipts":[`+of(1, "receipt")+`,`+of(2, "receipt")+`,`+of(3, "receipt")+`],"error":"it broke"}`)
	r.do("DELETE "+q+"/dead-letters?positions="+of(2, "record.position"), "")
	r.do("POST "+q+"/redrive", `{"positions":[`+of(3, "record.position")+`]}`)
	r.do("POST "+q+"/extend", `{"receipts":[`+of(4, "receipt")+`],"timeout":"2d"}`)
	r.kept[round+" receipt"] = of(4, "receipt")

	r.do("PUT "+q+"-ordered", `{"topics":["`+round+`-events"],"start":"earliest","ordered_by_key":true,"ack_timeout":"1d"}`)
	got = r.do("POST "+q+"-ordered/receive", `{"limit":5}`)
	r.do("POST /v1/commit", `{"acks":[`+of(0, "receipt")+`]}`)
	r.do("POST "+q+"-ordered/nack", `{"receipts":[`+of(1, "receipt")+`],"delay":"1d"}`)
}

// questions reads all that a sample holds, and then goes on from each kind of state.
// After a restore some of them are refused, which is recorded too.
func (r *recorder) questions() {
	overview := func() {
		for _, path := range []string{"topics", "consumers", "instances", "tokens", "records?topic=accounts&topic=balances"} {
			r.saveAnswer("GET /v1/"+path, "")
		}
	}
	overview()
	r.saveAnswer("GET /v1/topics/accounts/records?cursor="+r.kept["cursor"], "")
	for _, query := range []string{
		"records?limit=2", "records?limit=2&key=k3&after=2000", "records?limit=2&tag=batch:1&reverse=true", "records?limit=2&partition=1&after=3000",
		"latest?key=k2", "seek?time=2500&by=event_time", "seek?time=2200-01-01T00:00:00.07Z",
	} {
		r.saveAnswer("GET /v1/topics/bulk/"+query, "")
	}
	r.saveAnswer("POST /v1/commit", `{"records":[{"topic":"bulk","value":0}],"conditions":[{"topic":"bulk","tags":["batch:0"],"after":100}]}`)
	r.saveAnswer("GET /v1/topics", "", "Authorization: Bearer revoked")

	for _, round := range rounds {
		topic, consumer := "/v1/topics/"+round, func(kind string) string { return "/v1/consumers/" + kind + "/" + round }
		for _, path := range []string{
			topic + "-events/records", topic + "-model/records", topic + "-model/state", topic + "-model/latest?key=b", topic + "-table/state",
			topic + "-trimmed/records", topic + "-trimmed/records?after=1", topic + "-gone", topic + "-model/imports/unfinished", "/v1/receipt?key=" + round,
			topic + "-scheduled/schedules", topic + "-scheduled/schedules?key=k", consumer("route") + "/skipped", consumer("queue") + "/dead-letters",
		} {
			r.saveAnswer("GET "+path, "")
		}
		r.saveAnswer("GET /v1/topics", "", "Authorization: Bearer "+round)

		r.saveAnswer("POST "+topic+"-events/records", fiveRecords, "Idempotency-Key: "+round)
		r.saveAnswer("POST "+topic+"-model/records", modelChanges, r.kept[round+" once"])
		r.saveAnswer("POST /v1/commit", `{"checkpoints":`+r.kept[round+" leases"]+`,"records":[{"topic":"`+round+`-table","key":"other","value":"rebuilt"}]}`)
		r.saveAnswer("GET "+topic+"-table/state", "")
		r.saveAnswer("POST /v1/commit", `{"acks":[`+r.kept[round+" receipt"]+`]}`)
		for _, path := range []string{consumer("queue"), consumer("queue") + "-ordered"} {
			r.saveAnswer("POST "+path+"/resume", "")
			r.saveAnswer("POST "+path+"/redrive", "")
			r.saveAnswer("POST "+path+"/receive", `{"limit":5}`)
		}
		for _, path := range []string{consumer("route"), consumer("projection") + "-sql"} {
			r.saveAnswer("POST "+path+"/resume", "")
			r.saveAnswer("POST "+path+"/poll", `{"instance":"`+round+`"}`)
		}
		r.saveRequest("PUT "+topic+"-model", `{"tombstone_retention":"0s"}`)
		r.saveAnswer("POST "+topic+"-model/compact", "")
		r.saveAnswer("GET "+topic+"-model/records", "")
		r.saveAnswer("PUT "+topic+"-gone", "")
	}
	r.saveRequest("PUT /v1/topics/bulk", `{"retention":{"max_bytes":100000}}`)
	r.saveAnswer("POST /v1/topics/bulk/compact", "")
	overview()
}
