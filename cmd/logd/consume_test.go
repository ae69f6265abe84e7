package main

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
func eachForm(t *testing.T, test func(t *testing.T, s *session, args func(flags string) []string)) {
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
			s := newSession(t)
			s.node.Append("orders", threeOrders)
			test(t, s, func(flags string) []string { return s.args(line+flags, command...) })
			if r := s.report("c"); !strings.HasPrefix(form, string(r.Type)) || r.State != api.Running || owners(r.Topics...) > 0 || orZero(r.Queue).DeadLetters > 0 {
				t.Errorf("it is left as %+v", r)
			}
		})
	}
}

// drain runs a consumer until it has caught up, and returns what it printed.
func (s *session) drain(args []string) string {
	s.t.Helper()
	var out transcript
	consumer := s.start(nil, &out, s.t.Output(), args)
	s.until("c", caughtUp)
	s.stop(consumer)
	return out.String()
}

func TestConsumeGoesOnWhereItStopped(t *testing.T) {
	eachForm(t, func(t *testing.T, s *session, args func(string) []string) {
		wantRecords(t, s.drain(args("")), 1, 2, 3)
		s.node.Append("orders", `{"value":4}`)
		wantRecords(t, s.drain(args("")), 4)
	})
}

func TestAClosedPipeSettlesNothingAndBlamesNoRecord(t *testing.T) {
	eachForm(t, func(t *testing.T, s *session, args func(string) []string) {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer w.Close()
		_ = r.Close()
		if err := s.start(nil, w, t.Output(), args("")).wait(); exitStatus(err) != exitFailed || !strings.Contains(err.Error(), "delivered again") {
			t.Fatalf("got %v", err)
		}
		wantRecords(t, s.drain(args("")), 1, 2, 3)
	})
}

func TestAnInterruptEndsAConsumerWhoseOutputNobodyReads(t *testing.T) {
	eachForm(t, func(t *testing.T, s *session, args func(string) []string) {
		r, w := io.Pipe()
		defer r.Close()
		consumer := s.start(nil, w, t.Output(), args("--drain-timeout 1ms"))
		if _, err := r.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		s.stop(consumer)
		wantRecords(t, s.drain(args("")), 1, 2, 3)
	})
}

func TestTheExitStatusSettlesTheRecord(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	s.node.Append("orders", threeOrders)
	s.expect(exitNotFound, "consume c --topic odrers")
	s.expect(exitUsage, "consume c --topic orders --queue", "--start")
	// The first record asks to come again more often than it could fail.
	command := script(t, `case $LOGD_RECORD_POSITION in
		1) echo >>"$1"; [ $(wc -l <"$1") -gt 3 ] || exit 75;;
		2) echo first >&2; echo "attempt $LOGD_RECORD_ATTEMPT at $LOGD_RECORD_KEY of $LOGD_RECORD_TOPIC" >&2; exit 3;;
		esac; cat`, filepath.Join(t.TempDir(), "tries"))
	const line = "consume c --topic orders --start earliest --max-attempts 2 --backoff 1ms"

	var out, log transcript
	route := s.start(nil, &out, &log, s.args(line, command...))
	s.until("route/c", halted)
	log.await(t, "logd consumer show route/c")
	s.stop(route)
	wantRecords(t, out.String(), 1)
	s.ok("consumer delete c --yes --json", `"position":2,"error":"exit status 3: attempt 2 at k of orders"`)

	wantRecords(t, s.drain(s.args(line+" --queue --ordered-by-key", command...)), 1, 3)
	s.ok("queue dead-letters c", "2 orders k 2", "exit status 3: attempt 2")
}

func TestAnInterruptLetsTheCommandFinish(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	s.node.Append("orders", `{"key":"a\u0000b","value":1}`)
	gate := filepath.Join(t.TempDir(), "gate")
	var out, log transcript
	consumer := s.start(nil, &out, &log, s.args("consume c --topic orders --start earliest --drain-timeout 1m",
		script(t, `echo "begun ${LOGD_RECORD_KEY-unset}" >&2; until [ -e "$1" ]; do sleep 0.02; done; cat`, gate)...))
	log.await(t, "begun unset")
	consumer.interrupt()
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	s.stop(consumer)
	wantRecords(t, out.String(), 1)
	s.ok("consumer show c", "Pending 0 Owners 0")
}

func TestACommandThatHangsFailsAndOneThatCannotStartDoesNot(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	s.node.Append("orders", `{"value":1}`)
	const line = "consume c --topic orders --queue --start earliest --max-attempts 1"
	broken := filepath.Join(t.TempDir(), "broken")
	if err := os.WriteFile(broken, []byte("#!/missing\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := s.start(nil, io.Discard, t.Output(), s.args(line, "--", broken)).wait(); exitStatus(err) != exitFailed || !strings.Contains(err.Error(), "cannot start") {
		t.Fatalf("got %v", err)
	}
	s.ok("consumer show c", "Waiting 1 Dead letters 0")
	s.drain(s.args(line+" --timeout 50ms", script(t, "trap 'exit 0' TERM; sleep 60 & wait")...))
	s.ok("queue dead-letters c", "longer than --timeout 50ms")
}

func TestAReaderThatExitsEarlyLeavesItsPageToComeAgain(t *testing.T) {
	head, err := exec.LookPath("head")
	if err != nil {
		testkit.Missing(t, "head")
	}
	t.Parallel()
	// A queue's page is one record.
	for flags, again := range map[string][]api.Position{"": {1, 2, 3}, "--queue --ordered-by-key": {2, 3}} {
		s := newSession(t)
		s.node.Append("orders", threeOrders)
		args := s.args("consume c --topic orders --start earliest " + flags)
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		consumer := s.start(nil, w, t.Output(), args)
		reader := exec.Command(head, "-1")
		reader.Stdin = r
		first, err := reader.Output()
		if err != nil {
			t.Fatal(err)
		}
		wantRecords(t, string(first), 1)
		_ = r.Close()
		defer time.AfterFunc(10*time.Second, consumer.interrupt).Stop()
		if err := consumer.wait(); exitStatus(err) != exitFailed || !strings.Contains(fmt.Sprint(err), "delivered again") {
			t.Fatalf("%q: got %v", flags, err)
		}

		// A reader that takes every line leaves nothing, though it exits at once.
		_ = w.Close()
		if r, w, err = os.Pipe(); err != nil {
			t.Fatal(err)
		}
		consumer = s.start(nil, w, t.Output(), args)
		reader = exec.Command(head, fmt.Sprint(-len(again)))
		reader.Stdin = r
		rest, err := reader.Output()
		if _ = r.Close(); err != nil {
			t.Fatal(err)
		}
		wantRecords(t, string(rest), again...)
		s.until("c", caughtUp)
		s.stop(consumer)
		_ = w.Close()
		if r := s.report("c"); r.Type == api.Group && r.Settings.MaxPollInterval < 24*time.Hour {
			t.Errorf("a slow reader would lose its page after %v", r.Settings.MaxPollInterval)
		}
	}
}

// Another instance, or standard error, may write to the pipe while this one waits.
func TestAPipeIsNeverLeftInTheMiddleOfALine(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = r.Close(), w.Close() }()
	for _, page := range []string{"1\n", "1\n2\n3\n"} {
		done := make(chan error, 1)
		go func() { done <- newOutlet(w, nil).handOver(t.Context(), []byte(page)) }()
		buffer := make([]byte, 100)
		for got := ""; got != page; {
			n, err := r.Read(buffer)
			if got += string(buffer[:n]); err != nil || !strings.HasSuffix(got, "\n") {
				t.Fatalf("read %q, %v", got, err)
			}
		}
		if err := <-done; err != nil {
			t.Fatal(err)
		}
	}
}
