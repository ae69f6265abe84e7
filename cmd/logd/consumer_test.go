package main

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
)

// steering would clear a screen, by a C0 and by a C1 control, and reverse a line.
const steering = "\x1b[2J\u009b2J\u202e"

var onceFromTheStart = client.ConsumerConfig{Topics: []string{"orders"}, Start: api.Earliest(), MaxAttempts: 1}

func refuseBad() client.Handler[*client.Tx] {
	return client.OnRecord(func(_ context.Context, _ *client.Tx, m client.Message) error {
		if string(m.Value) == `"bad"` {
			return errors.New("no good" + steering)
		}
		return nil
	})
}

// host runs a consumer until the test ends, or stop is called.
func (s *session) host(consumer *client.Consumer) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := client.Run(ctx, consumer); err != nil {
			s.t.Error(err)
		}
	})
	s.t.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

func TestAnOperatorFindsAndSkipsAPoisonRecord(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	s.node.Append("orders", threeOrders)
	s.host(client.Route(s.client, "mail", onceFromTheStart, refuseBad()))
	s.until("mail", halted)
	s.ok("consumer list", "route/mail HALTED (poison) orders 2", "no good")
	s.ok("consumer show mail", "position 2", `"value":"bad"`, "logd consumer resume-past-poison route/mail --position 2")
	s.ok("instance list", "route/mail orders:0,1")
	s.ok("instance list --json", `{"instances":[{"instance":`)

	s.expect(exitFailed, "consumer resume-past-gap mail --yes", "HALTED (poison)")
	s.expect(exitFailed, "consumer resume-past-poison mail --position 3 --yes", "position 2, and not 3")
	s.unconfirmed("consumer resume-past-poison mail", `"value":"bad"`)
	s.ok("consumer resume-past-poison mail --position 2 --yes", "route/mail is RUNNING")
	s.until("mail", caughtUp)
	s.ok("consumer skipped mail", "2 orders", "no good")
	s.ok("consumer pause mail --wait 1m --json", `"state":"PAUSED"`, `"poison":1`)
	s.ok("consumer resume route/mail", "is RUNNING")

	s.node.Do("PUT /v1/consumers/group/mail", `{"topics":["orders"]}`).OK()
	s.expect(exitUsage, "consumer delete mail --yes", "group/mail or route/mail")
	s.unconfirmed("consumer delete group/mail", "Pending 3")
	s.ok("consumer delete group/mail --yes")
	s.expect(exitNotFound, "consumer show group/mail")
	s.expect(exitNotFound, "consumer pause male")
}

func TestResetAndGap(t *testing.T) {
	s := newSession(t)
	t.Setenv("LOGD_TOPIC", "another")
	s.node.Append("orders", threeOrders)
	s.node.Do("PUT /v1/consumers/group/audit", `{"topics":["orders"]}`).OK()
	s.unconfirmed("consumer reset audit --to latest", "goes back over 0 records, and skips 3")
	s.ok("consumer reset audit --to latest --yes", "skips 3", "0 records pending")
	s.ok("consumer show audit", "3 by resets")
	s.ok("consumer reset audit --to since:1h --by-event-time --dry-run", "goes back over 3 records")
	s.ok("consumer reset audit --to from:3 --yes", "1 record pending")
	s.expect(exitFailed, "consumer reset audit --to earliest --topic orders --partition 2 --yes", "no partition 2")

	s.ok("topic delete orders --yes")
	s.ok("consumer list", "group/audit HALTED (gap)")
	s.ok("consumer show audit", "logd consumer resume-past-gap group/audit")
	s.unconfirmed("consumer resume-past-gap audit", "never apply")
	s.ok("consumer resume-past-gap audit --yes --json", `"state":"RUNNING"`, `"gap":1`)
}

func (s *session) projection() *client.Consumer {
	return client.Project(s.client, "totals", client.Tables(client.NewTable[int](s.client, "sums")), onceFromTheStart,
		client.OnRecord(func(context.Context, *client.Tx, client.Message) error { return nil }))
}

func TestRebuild(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	s.node.Append("orders", threeOrders)
	stop := s.host(s.projection())
	s.until("totals", caughtUp)
	before := s.report("totals").Generation
	s.expect(exitFailed, "consumer reset totals --to earliest --yes", "force")
	s.unconfirmed("consumer rebuild totals", "Readers keep the old sums")
	s.ok("consumer rebuild totals --yes --wait 1m", "is RUNNING, with 0 records pending")
	if after := s.report("totals").Generation; after <= before {
		t.Errorf("the generation went from %d to %d", before, after)
	}
	stop()
	s.ok("consumer rebuild totals --yes", "No instance", "is REBUILDING, with 3 records pending")
	s.expect(exitFailed, "consumer rebuild totals --yes --wait 1ms", "goes on, with 3 records pending")
	s.ok("consumer pause totals")
	s.ok("consumer show totals", "under way, with 0 of 3 records replayed")
	s.expect(exitFailed, "consumer reset totals --to latest --yes", "unfinished tables")
}

func TestResetShowsAQueuesDroppedJobs(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	s.node.Append("orders", threeOrders)
	s.node.Do("PUT /v1/consumers/queue/q", `{"topics":["orders"],"start":"earliest"}`).OK()
	s.node.Do("POST /v1/consumers/queue/q/receive", `{"limit":2}`).OK()
	s.ok("consumer reset q --to latest --dry-run", "and skips 3", "drops 2 jobs")
	s.ok("consumer reset q --to latest --dry-run --json", `"passed_over":3,"dropped_jobs":2`)
}

func TestTheCommandInAReportRollsBack(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	s.node.Append("orders", threeOrders)
	s.node.Do("PUT /v1/consumers/group/g", `{"topics":["orders"],"version":2}`).OK()
	const poll, old = "POST /v1/consumers/group/g/poll", `{"instance":"i","version":1}`
	s.node.Do(poll, old).Refused(409, "superseded")
	s.ok("consumer list", "only superseded instances")
	s.ok("consumer show g", "logd consumer rebuild group/g --to-version 1")
	s.ok("consumer rebuild group/g --to-version 1 --yes", "Nothing is replayed")
	s.node.Do(poll, old).OK()
}

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	s.node.Append("orders", `[{"value":"bad"},{"value":"bad"},{"value":"bad"},{"value":"bad"}]`)
	stop := s.host(client.Work(s.client, "resize", onceFromTheStart, refuseBad()))
	s.until("resize", func(r api.Report) bool { return r.Queue.DeadLetters == 4 })
	stop()
	s.ok("consumer list", "4 dead letters")
	s.ok("queue dead-letters resize --after 1 --limit 2", "2 orders - 1", "no good", "--after 3")
	s.ok("queue dead-letters queue/resize --json", `{"dead_letters":[{"attempts":1`, `"value":"bad"`, `"more":false`)
	s.expect(exitNotFound, "queue purge resize 1 9 --yes", "position 9")
	s.expect(exitNotFound, "queue redrive resize 1 9", "position 9")
	s.unconfirmed("queue purge resize", "deletes 4 dead letters")
	s.ok("queue purge resize 2 2 --yes --json", `{"count":1}`)
	s.ok("queue redrive resize 3", "1 dead letter")
	s.ok("queue purge resize --yes", "Purged 2 dead letters")
	s.ok("queue purge resize", "no dead letters")
	s.ok("queue redrive resize --json", `{"count":0}`)
	s.ok("consumer show resize", "Waiting 1 Dead letters 0")
	s.until("resize", func(r api.Report) bool { return r.Queue.Stalled != "" })
	s.ok("consumer list", "RUNNING (no_worker)")
}

func TestPreviewsOfDeadLetters(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	cfg := onceFromTheStart
	cfg.MaxDeadLetters = 3
	s.node.Append("orders", `[{"value":"bad"},{"value":"bad"}]`)
	stop := s.host(client.Work(s.client, "resize", cfg, refuseBad()))
	s.until("resize", func(r api.Report) bool { return r.Queue.DeadLetters == 2 })
	_, asOf, _ := strings.Cut(s.ok("queue redrive resize --dry-run", "puts 2 dead letters back"), "add ")
	s.node.Append("orders", `{"value":"bad"}`)
	s.until("resize", halted)
	stop()
	s.ok("consumer pause resize")
	s.ok("consumer show resize", "PAUSED, and HALTED (dead_letters)", "To end the pause")
	s.ok("queue redrive resize "+strings.TrimSuffix(asOf, ".\n"), "Put 2 dead letters")

	s.unconfirmed("topic delete orders", "queue/resize loses 3 dead letters")
	s.ok("topic delete orders --yes --json", `"name":"orders"`, `"dead_letters":3`)
	s.ok("consumer show resize", "Waiting 0 Dead letters 0")
}

func TestWatchPrintsEachLook(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	var out transcript
	watcher := s.start(nil, &out, io.Discard, s.args("consumer list --watch --interval 50ms --json"))
	out.await(t, "{\"consumers\":[]}\n")
	s.node.Do("PUT /v1/consumers/group/audit", `{"topics":["orders"]}`).OK()
	out.await(t, `"name":"audit"`)
	s.stop(watcher)
}
