package consumer_test

import (
	"io"
	"strings"
	"testing"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
)

func TestAnOperatorFindsAndSkipsAPoisonRecord(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.Node.Append("orders", clitest.ThreeOrders)
	s.RunConsumer(client.Route(s.Client, "mail", clitest.OneAttemptConfig, clitest.FailOnBad()))
	s.WaitFor("mail", clitest.Halted)
	s.OK("consumer list", "route/mail HALTED (poison) orders 2", "no good")
	s.OK("consumer show mail", "position 2", `"value":"bad"`, "logd consumer resume-past-poison route/mail --position 2")
	s.OK("instance list", "route/mail orders:0,1")
	s.OK("instance list --json", `{"instances":[{"instance":`)

	s.Expect(exit.StatusFailed, "consumer resume-past-gap mail --yes", "HALTED (poison)")
	s.Expect(exit.StatusFailed, "consumer resume-past-poison mail --position 3 --yes", "position 2, and not 3")
	s.WantPreviewOnly("consumer resume-past-poison mail", `"value":"bad"`)
	s.OK("consumer resume-past-poison mail --position 2 --yes", "route/mail is RUNNING")
	s.WaitFor("mail", clitest.CaughtUp)
	s.OK("consumer skipped mail", "2 orders", "no good")
	s.OK("consumer pause mail --wait 1m --json", `"state":"PAUSED"`, `"poison":1`)
	s.OK("consumer resume route/mail", "is RUNNING")

	s.Node.Do("PUT /v1/consumers/group/mail", `{"topics":["orders"]}`).OK()
	s.Expect(exit.StatusUsage, "consumer delete mail --yes", "group/mail or route/mail")
	s.WantPreviewOnly("consumer delete group/mail", "Pending 3")
	s.OK("consumer delete group/mail --yes")
	s.Expect(exit.StatusNotFound, "consumer show group/mail")
	s.Expect(exit.StatusNotFound, "consumer pause male")
}

func TestNoVariableTurnsResumeIntoResumeRestored(t *testing.T) {
	s := clitest.NewSession(t)
	t.Setenv("LOGD_RESTORED", "true")
	s.Node.Append("orders", clitest.ThreeOrders)
	s.Node.Do("PUT /v1/consumers/group/audit", `{"topics":["orders"]}`).OK()
	s.OK("consumer pause audit", "is PAUSED")
	s.OK("consumer resume audit", "group/audit is RUNNING")
}

func TestResetAndGap(t *testing.T) {
	s := clitest.NewSession(t)
	t.Setenv("LOGD_TOPIC", "another")
	s.Node.Append("orders", clitest.ThreeOrders)
	s.Node.Do("PUT /v1/consumers/group/audit", `{"topics":["orders"]}`).OK()
	s.WantPreviewOnly("consumer reset audit --to latest", "goes back over 0 records, and skips 3")
	s.OK("consumer reset audit --to latest --yes", "skips 3", "0 records pending")
	s.OK("consumer show audit", "3 by resets")
	s.OK("consumer reset audit --to since:1h --by-event-time --dry-run", "goes back over 3 records")
	s.OK("consumer reset audit --to from:3 --yes", "1 record pending")
	s.Expect(exit.StatusFailed, "consumer reset audit --to earliest --topic orders --partition 2 --yes", "no partition 2")

	s.OK("topic delete orders --yes")
	s.OK("consumer list", "group/audit HALTED (gap)")
	s.OK("consumer show audit", "logd consumer resume-past-gap group/audit")
	s.WantPreviewOnly("consumer resume-past-gap audit", "never apply")
	s.OK("consumer resume-past-gap audit --yes --json", `"state":"RUNNING"`, `"gap":1`)
}

func TestRebuild(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.Node.Append("orders", clitest.ThreeOrders)
	stop := s.RunConsumer(s.Projection())
	s.WaitFor("totals", clitest.CaughtUp)
	before := s.Report("totals").Generation
	s.Expect(exit.StatusFailed, "consumer reset totals --to earliest --yes", "force")
	s.WantPreviewOnly("consumer rebuild totals", "Readers keep the old sums")
	s.OK("consumer rebuild totals --yes --wait 1m", "is RUNNING, with 0 records pending")
	if after := s.Report("totals").Generation; after <= before {
		t.Errorf("the generation went from %d to %d", before, after)
	}
	stop()
	s.OK("consumer rebuild totals --yes", "No instance", "is REBUILDING, with 3 records pending")
	s.Expect(exit.StatusFailed, "consumer rebuild totals --yes --wait 1ms", "goes on, with 3 records pending")
	s.OK("consumer pause totals")
	s.OK("consumer show totals", "under way, with 0 of 3 records replayed")
	s.Expect(exit.StatusFailed, "consumer reset totals --to latest --yes", "unfinished tables")
}

func TestResetShowsAQueuesDroppedJobs(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.Node.Append("orders", clitest.ThreeOrders)
	s.Node.Do("PUT /v1/consumers/queue/q", `{"topics":["orders"],"start":"earliest"}`).OK()
	s.Node.Do("POST /v1/consumers/queue/q/receive", `{"limit":2}`).OK()
	s.OK("consumer reset q --to latest --dry-run", "and skips 3", "drops 2 jobs")
	s.OK("consumer reset q --to latest --dry-run --json", `"passed_over":3,"dropped_jobs":2`)
}

func TestTheCommandInAReportRollsBack(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.Node.Append("orders", clitest.ThreeOrders)
	s.Node.Do("PUT /v1/consumers/group/g", `{"topics":["orders"],"version":2}`).OK()
	const poll, old = "POST /v1/consumers/group/g/poll", `{"instance":"i","version":1}`
	s.Node.Do(poll, old).Refused(409, "superseded")
	s.OK("consumer list", "only superseded instances")
	s.OK("consumer show g", "logd consumer rebuild group/g --to-version 1")
	s.OK("consumer rebuild group/g --to-version 1 --yes", "Nothing is replayed")
	s.Node.Do(poll, old).OK()
}

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.Node.Append("orders", `[{"value":"bad"},{"value":"bad"},{"value":"bad"},{"value":"bad"}]`)
	stop := s.RunConsumer(client.Work(s.Client, "resize", clitest.OneAttemptConfig, clitest.FailOnBad()))
	s.WaitFor("resize", func(r api.Report) bool { return r.Queue.DeadLetters == 4 })
	stop()
	s.OK("consumer list", "4 dead letters")
	s.OK("queue dead-letters resize --after 1 --limit 2", "2 orders - 1", "no good", "--after 3")
	s.OK("queue dead-letters queue/resize --json", `{"dead_letters":[{"attempts":1`, `"value":"bad"`, `"more":false`)
	s.Expect(exit.StatusNotFound, "queue purge resize 1 9 --yes", "position 9")
	s.Expect(exit.StatusNotFound, "queue redrive resize 1 9", "position 9")
	s.Expect(exit.StatusUsage, "queue purge resize --as-of 0 --yes", "--as-of is 0")
	s.WantPreviewOnly("queue purge resize", "deletes 4 dead letters")
	s.OK("queue purge resize 2 2 --yes --json", `{"count":1}`)
	s.OK("queue redrive resize 3", "1 dead letter")
	s.OK("queue purge resize --yes", "Purged 2 dead letters")
	s.OK("queue purge resize", "no dead letters")
	s.OK("queue redrive resize --json", `{"count":0}`)
	s.OK("consumer show resize", "Waiting 1 Dead letters 0")
	s.WaitFor("resize", func(r api.Report) bool { return r.Queue.Stalled != "" })
	s.OK("consumer list", "RUNNING (no_worker)")
}

func TestPreviewsOfDeadLetters(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	cfg := clitest.OneAttemptConfig
	cfg.MaxDeadLetters = 3
	s.Node.Append("orders", `[{"value":"bad"},{"value":"bad"}]`)
	stop := s.RunConsumer(client.Work(s.Client, "resize", cfg, clitest.FailOnBad()))
	s.WaitFor("resize", func(r api.Report) bool { return r.Queue.DeadLetters == 2 })
	_, asOf, _ := strings.Cut(s.OK("queue redrive resize --dry-run", "puts 2 dead letters back"), "add ")
	s.Node.Append("orders", `{"value":"bad"}`)
	s.WaitFor("resize", clitest.Halted)
	stop()
	s.OK("consumer pause resize")
	s.OK("consumer show resize", "PAUSED, and HALTED (dead_letters)", "To end the pause")
	s.OK("queue redrive resize "+strings.TrimSuffix(asOf, ".\n"), "Put 2 dead letters")

	s.WantPreviewOnly("topic delete orders", "queue/resize loses 3 dead letters")
	s.OK("topic delete orders --yes --json", `"name":"orders"`, `"dead_letters":3`)
	s.OK("consumer show resize", "Waiting 0 Dead letters 0")
}

func TestWatchPrintsEachRefresh(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	var out clitest.Buffer
	watcher := s.Start(nil, &out, io.Discard, s.Args("consumer list --watch --interval 50ms --json"))
	out.Await(t, "{\"consumers\":[]}\n")
	s.Node.Do("PUT /v1/consumers/group/audit", `{"topics":["orders"]}`).OK()
	out.Await(t, `"name":"audit"`)
	s.Stop(watcher)
}
