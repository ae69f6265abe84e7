package consume_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/cmd/logd/internal/cli/consumer"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/cmd/logd/internal/cli/output"
	"github.com/logd/logd/internal/testkit"
)

// script returns the arguments that run a shell script for each record.
func script(t *testing.T, text string, args ...string) []string {
	if _, err := exec.LookPath("sh"); err != nil {
		testkit.Missing(t, "sh")
	}
	return append([]string{"--", "sh", "-c", text, "sh"}, args...)
}

// eachForm runs a test on a session with three orders, for each way to consume them.
// Every form prints the records.
func eachForm(t *testing.T, test func(t *testing.T, s *clitest.Session, args func(flags string) []string)) {
	t.Parallel()
	for _, form := range []string{"group", "route command", "queue", "queue command"} {
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			line := "consume c --topic orders --start earliest --max-attempts 1 "
			if strings.Contains(form, "queue") {
				line += "--queue --ordered-by-key "
			}
			var command []string
			if strings.Contains(form, "command") {
				command = script(t, "cat")
			}
			s := clitest.NewSession(t)
			s.Node.Append("orders", clitest.ThreeOrders)
			test(t, s, func(flags string) []string { return s.Args(line+flags, command...) })
			if r := s.Report("c"); !strings.HasPrefix(form, string(r.Type)) || r.State != api.Running || consumer.Owners(r.Topics...) > 0 || output.OrZero(r.Queue).DeadLetters > 0 {
				t.Errorf("it is left as %+v", r)
			}
		})
	}
}

// drain runs a consumer until it has caught up, and returns what it printed.
func drain(s *clitest.Session, args []string) string {
	s.T.Helper()
	var out clitest.Buffer
	consumer := s.Start(nil, &out, s.T.Output(), args)
	s.WaitFor("c", clitest.CaughtUp)
	s.Stop(consumer)
	return out.String()
}

func TestConsumeResumesWhereItStopped(t *testing.T) {
	eachForm(t, func(t *testing.T, s *clitest.Session, args func(string) []string) {
		clitest.WantRecords(t, drain(s, args("")), 1, 2, 3)
		s.Node.Append("orders", `{"value":4}`)
		clitest.WantRecords(t, drain(s, args("")), 4)
	})
}

func TestAClosedPipeCommitsNothingAndCountsNoAttempt(t *testing.T) {
	eachForm(t, func(t *testing.T, s *clitest.Session, args func(string) []string) {
		r, w, err := os.Pipe()
		testkit.Check(t, err)
		defer w.Close()
		_ = r.Close()
		if err := s.Start(nil, w, t.Output(), args("")).Wait(); exit.Status(err) != exit.StatusFailed || !strings.Contains(err.Error(), "delivered again") {
			t.Fatalf("got %v", err)
		}
		clitest.WantRecords(t, drain(s, args("")), 1, 2, 3)
	})
}

func TestAnInterruptEndsAConsumerWhoseOutputNobodyReads(t *testing.T) {
	eachForm(t, func(t *testing.T, s *clitest.Session, args func(string) []string) {
		r, w := io.Pipe()
		defer r.Close()
		consumer := s.Start(nil, w, t.Output(), args("--drain-timeout 1ms"))
		if _, err := r.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		s.Stop(consumer)
		clitest.WantRecords(t, drain(s, args("")), 1, 2, 3)
	})
}

func TestTheExitStatusDecidesTheRecordsOutcome(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.Node.Append("orders", clitest.ThreeOrders)
	s.Expect(exit.StatusNotFound, "consume c --topic odrers")
	s.Expect(exit.StatusUsage, "consume c --topic orders --queue", "--start")
	// The first record asks for more retries than --max-attempts allows for failures.
	command := script(t, `case $LOGD_RECORD_POSITION in
		1) echo >>"$1"; [ $(wc -l <"$1") -gt 3 ] || exit 75;;
		2) echo first >&2; echo "attempt $LOGD_RECORD_ATTEMPT at $LOGD_RECORD_KEY of $LOGD_RECORD_TOPIC" >&2; exit 3;;
		esac; cat`, filepath.Join(t.TempDir(), "tries"))
	const line = "consume c --topic orders --start earliest --max-attempts 2 --backoff 1ms"

	var out, log clitest.Buffer
	route := s.Start(nil, &out, &log, s.Args(line, command...))
	s.WaitFor("route/c", clitest.Halted)
	log.Await(t, "logd consumer show route/c")
	s.Stop(route)
	clitest.WantRecords(t, out.String(), 1)
	s.OK("consumer delete c --yes --json", `"position":2,"error":"exit status 3: attempt 2 at k of orders"`)

	clitest.WantRecords(t, drain(s, s.Args(line+" --queue --ordered-by-key", command...)), 1, 3)
	s.OK("queue dead-letters c", "2 orders k 2", "exit status 3: attempt 2")
}

func TestAnInterruptLetsTheCommandFinish(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.Node.Append("orders", `{"key":"a\u0000b","value":1}`)
	gate := filepath.Join(t.TempDir(), "gate")
	var out, log clitest.Buffer
	consumer := s.Start(nil, &out, &log, s.Args("consume c --topic orders --start earliest --drain-timeout 1m",
		script(t, `echo "begun ${LOGD_RECORD_KEY-unset}" >&2; until [ -e "$1" ]; do sleep 0.02; done; cat`, gate)...))
	log.Await(t, "begun unset")
	consumer.Interrupt()
	testkit.Check(t, os.WriteFile(gate, nil, 0o600))
	s.Stop(consumer)
	clitest.WantRecords(t, out.String(), 1)
	s.OK("consumer show c", "Pending 0 Owners 0")
}

func TestACommandThatHangsFailsAndOneThatCannotStartDoesNot(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.Node.Append("orders", `{"value":1}`)
	const line = "consume c --topic orders --queue --start earliest --max-attempts 1"
	broken := filepath.Join(t.TempDir(), "broken")
	testkit.Check(t, os.WriteFile(broken, []byte("#!/missing\n"), 0o700))
	if err := s.Start(nil, io.Discard, t.Output(), s.Args(line, "--", broken)).Wait(); exit.Status(err) != exit.StatusFailed || !strings.Contains(err.Error(), "cannot start") {
		t.Fatalf("got %v", err)
	}
	s.OK("consumer show c", "Waiting 1 Dead letters 0")
	drain(s, s.Args(line+" --timeout 50ms", script(t, "trap 'exit 0' TERM; sleep 60 & wait")...))
	s.OK("queue dead-letters c", "longer than --timeout 50ms")
}

func TestAReaderThatExitsEarlyLeavesItsPageToBeRedelivered(t *testing.T) {
	head, err := exec.LookPath("head")
	if err != nil {
		testkit.Missing(t, "head")
	}
	t.Parallel()
	// A queue's page is one record.
	for flags, again := range map[string][]api.Position{"": {1, 2, 3}, "--queue --ordered-by-key": {2, 3}} {
		s := clitest.NewSession(t)
		s.Node.Append("orders", clitest.ThreeOrders)
		args := s.Args("consume c --topic orders --start earliest " + flags)
		r, w, err := os.Pipe()
		testkit.Check(t, err)
		consumer := s.Start(nil, w, t.Output(), args)
		reader := exec.Command(head, "-1")
		reader.Stdin = r
		first, err := reader.Output()
		testkit.Check(t, err)
		clitest.WantRecords(t, string(first), 1)
		_ = r.Close()
		defer time.AfterFunc(10*time.Second, consumer.Interrupt).Stop()
		if err := consumer.Wait(); exit.Status(err) != exit.StatusFailed || !strings.Contains(fmt.Sprint(err), "delivered again") {
			t.Fatalf("%q: got %v", flags, err)
		}

		// A reader that takes every line leaves nothing, though it exits at once.
		_ = w.Close()
		if r, w, err = os.Pipe(); err != nil {
			t.Fatal(err)
		}
		consumer = s.Start(nil, w, t.Output(), args)
		reader = exec.Command(head, fmt.Sprint(-len(again)))
		reader.Stdin = r
		rest, err := reader.Output()
		if _ = r.Close(); err != nil {
			t.Fatal(err)
		}
		clitest.WantRecords(t, string(rest), again...)
		s.WaitFor("c", clitest.CaughtUp)
		s.Stop(consumer)
		_ = w.Close()
		if r := s.Report("c"); r.Type == api.Group && r.Settings.MaxPollInterval < 24*time.Hour {
			t.Errorf("a slow reader would lose its page after %v", r.Settings.MaxPollInterval)
		}
	}
}

func TestACommandGetsABinaryKeyInBase64(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.Node.Append("orders", `{"key_base64":"/w==","value":1}`)
	command := script(t, `[ "${LOGD_RECORD_KEY-unset} $LOGD_RECORD_KEY_BASE64" = "unset /w==" ] && cat`)
	clitest.WantRecords(t, drain(s, s.Args("consume c --topic orders --start earliest", command...)), 1)
}
