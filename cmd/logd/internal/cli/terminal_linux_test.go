package cli_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"unsafe"

	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/internal/testkit"
)

// onTerminal starts a command on a new pseudo-terminal, and returns its keyboard and
// everything written to its screen.
func onTerminal(s *clitest.Session, args []string) (b clitest.Background, keyboard io.Writer, screen *clitest.Buffer) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		testkit.Missing(s.T, "a pseudo-terminal")
	}
	var locked, number uint32
	for request, arg := range map[uintptr]*uint32{syscall.TIOCSPTLCK: &locked, syscall.TIOCGPTN: &number} {
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, master.Fd(), request, uintptr(unsafe.Pointer(arg))); errno != 0 {
			s.T.Fatal(errno)
		}
	}
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	testkit.Check(s.T, err)
	s.T.Cleanup(func() {
		_, _ = io.WriteString(master, "\n") // A prompt may still be reading.
		_, _ = tty.Close(), master.Close()
	})
	screen = new(clitest.Buffer)
	go func() { _, _ = io.Copy(screen, master) }()
	return s.Start(tty, tty, tty, args), master, screen
}

func TestAConfirmationPromptsOnATerminal(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	for _, try := range []struct {
		keys          string
		status, after int
	}{{"\n", exit.StatusFailed, 0}, {"yesterday\n", exit.StatusFailed, 0}, {"\x04", exit.StatusFailed, 0}, {"", exit.StatusInterrupted, 0}, {" Y\n", 0, exit.StatusNotFound}} {
		b, keyboard, screen := onTerminal(s, s.Args("topic delete orders"))
		screen.Await(t, "Delete it? [y/N]")
		if _, _ = io.WriteString(keyboard, try.keys); try.keys == "" {
			b.Interrupt()
		}
		if err := b.Wait(); exit.Status(err) != try.status {
			t.Errorf("%q: got %v", try.keys, err)
		}
		s.Expect(try.after, "topic show orders")
	}
}

func TestControlCharactersNeverReachATerminal(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	text, _ := json.Marshal(clitest.ControlCharacters)
	s.Node.Append("orders", fmt.Sprintf(`[{"key":%s,"type":%[1]s,"value":"bad"},{"value":%[1]s}]`, text))
	s.RunConsumer(client.Route(s.Client, "mail", clitest.OneAttemptConfig, clitest.FailOnBad()))
	s.RunConsumer(client.Work(s.Client, "resize", clitest.OneAttemptConfig, clitest.FailOnBad()))
	s.Node.Do("PUT /v1/consumers/group/audit", `{"topics":["orders"]}`).OK()
	s.Node.Do("POST /v1/consumers/group/audit/poll", fmt.Sprintf(`{"instance":"i","host":%s}`, text)).OK()
	s.WaitFor("mail", clitest.Halted)
	s.WaitFor("resize", clitest.CaughtUp)
	for _, line := range []string{
		"read orders", "get orders --position 2 --value", "consume c --topic orders", "consumer list", "consumer list --json",
		"consumer show mail", "consumer show audit", "instance list", "queue dead-letters resize", "queue dead-letters resize --json",
		"queue purge resize --yes", "consumer resume-past-poison mail --yes", "consumer skipped mail",
	} {
		b, _, screen := onTerminal(s, s.Args(line))
		screen.Await(t, `[2J\u009b2J\u202e`)
		if strings.HasPrefix(line, "consume ") {
			b.Interrupt()
		}
		if err := b.Wait(); err != nil || strings.ContainsAny(screen.String(), "\x1b\u009b\u202e") {
			t.Errorf("logd %s: got %q, %v", line, screen, err)
		}
	}
}

func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	t.Setenv("TERM", "xterm")
	s := clitest.NewSession(t)
	s.Node.Append("orders", clitest.ThreeOrders)
	file := filepath.Join(t.TempDir(), "backup")
	var log clitest.Buffer
	if err := s.Start(nil, io.Discard, &log, s.Args("backup", file)).Wait(); err != nil || log.String() != "" {
		t.Errorf("got %q, %v", &log, err)
	}
	for bar, args := range map[string][]string{"Saving   0%": s.Args("backup", file), "Restoring   0%": {"restore", file, "--data", t.TempDir()}} {
		b, _, screen := onTerminal(s, args)
		if screen.Await(t, bar); b.Wait() != nil {
			t.Error(b.Wait())
		}
	}

	stop := s.RunConsumer(s.Projection())
	s.WaitFor("totals", clitest.CaughtUp)
	stop()
	b, _, screen := onTerminal(s, s.Args("consumer rebuild totals --yes"))
	screen.Await(t, "Waiting for an instance")
	s.Stop(b)
	screen.Await(t, "is REBUILDING")
	b, _, screen = onTerminal(s, s.Args("consumer rebuild totals --yes"))
	screen.Await(t, "(0/3")
	s.RunConsumer(s.Projection())
	if screen.Await(t, "is RUNNING"); b.Wait() != nil {
		t.Error(b.Wait())
	}
}

func TestWatchRedrawsAndSurvivesAnOutage(t *testing.T) {
	t.Setenv("TERM", "xterm")
	s := clitest.NewSession(t)
	s.Node.Do("PUT /v1/consumers/group/audit", `{"topics":["orders"]}`).OK()
	target, _ := url.Parse(s.Addr)
	var down atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	defer proxy.Close()
	b, _, screen := onTerminal(s, []string{"consumer", "list", "-w", "--interval", "50ms", "--addr", proxy.URL})
	screen.Await(t, "\x1b[Kgroup/audit  "+string(api.Running))
	down.Store(true)
	screen.Await(t, "DOES NOT ANSWER")
	s.OK("consumer pause audit")
	down.Store(false)
	screen.Await(t, string(api.Paused))
	s.Stop(b)
}
