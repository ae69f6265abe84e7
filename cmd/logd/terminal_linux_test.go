package main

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
	"github.com/logd/logd/internal/testkit"
)

// onTerminal starts a command on a new pseudo-terminal, and returns its keyboard and
// all that it is sent.
func (s *session) onTerminal(args []string) (b background, keyboard io.Writer, screen *transcript) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		testkit.Missing(s.t, "a pseudo-terminal")
	}
	var locked, number uint32
	for request, arg := range map[uintptr]*uint32{syscall.TIOCSPTLCK: &locked, syscall.TIOCGPTN: &number} {
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, master.Fd(), request, uintptr(unsafe.Pointer(arg))); errno != 0 {
			s.t.Fatal(errno)
		}
	}
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() {
		_, _ = io.WriteString(master, "\n") // A prompt may still be reading.
		_, _ = tty.Close(), master.Close()
	})
	screen = new(transcript)
	go func() { _, _ = io.Copy(screen, master) }()
	return s.start(tty, tty, tty, args), master, screen
}

func TestATerminalIsAsked(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	for _, try := range []struct {
		keys          string
		status, after int
	}{{"\n", exitFailed, 0}, {"yesterday\n", exitFailed, 0}, {"\x04", exitFailed, 0}, {"", exitInterrupted, 0}, {" Y\n", 0, exitNotFound}} {
		b, keyboard, screen := s.onTerminal(s.args("topic delete orders"))
		screen.await(t, "Delete it? [y/N]")
		if _, _ = io.WriteString(keyboard, try.keys); try.keys == "" {
			b.interrupt()
		}
		if err := b.wait(); exitStatus(err) != try.status {
			t.Errorf("%q: got %v", try.keys, err)
		}
		s.expect(try.after, "topic show orders")
	}
}

func TestUsersTextCannotSteerATerminal(t *testing.T) {
	t.Parallel()
	s := newSession(t)
	text, _ := json.Marshal(steering)
	s.node.Append("orders", fmt.Sprintf(`[{"key":%s,"type":%[1]s,"value":"bad"},{"value":%[1]s}]`, text))
	s.host(client.Route(s.client, "mail", onceFromTheStart, refuseBad()))
	s.host(client.Work(s.client, "resize", onceFromTheStart, refuseBad()))
	s.node.Do("PUT /v1/consumers/group/audit", `{"topics":["orders"]}`).OK()
	s.node.Do("POST /v1/consumers/group/audit/poll", fmt.Sprintf(`{"instance":"i","host":%s}`, text)).OK()
	s.until("mail", halted)
	s.until("resize", caughtUp)
	for _, line := range []string{
		"read orders", "get orders --position 2 --value", "consume c --topic orders", "consumer list", "consumer list --json",
		"consumer show mail", "consumer show audit", "instance list", "queue dead-letters resize", "queue dead-letters resize --json",
		"queue purge resize --yes", "consumer resume-past-poison mail --yes", "consumer skipped mail",
	} {
		b, _, screen := s.onTerminal(s.args(line))
		screen.await(t, `[2J\u009b2J\u202e`)
		if strings.HasPrefix(line, "consume ") {
			b.interrupt()
		}
		if err := b.wait(); err != nil || strings.ContainsAny(screen.String(), "\x1b\u009b\u202e") {
			t.Errorf("logd %s: got %q, %v", line, screen, err)
		}
	}
}

func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	t.Setenv("TERM", "xterm")
	s := newSession(t)
	s.node.Append("orders", threeOrders)
	file := filepath.Join(t.TempDir(), "backup")
	var log transcript
	if err := s.start(nil, io.Discard, &log, s.args("backup", file)).wait(); err != nil || log.String() != "" {
		t.Errorf("got %q, %v", &log, err)
	}
	for bar, args := range map[string][]string{"Saving   0%": s.args("backup", file), "Restoring   0%": {"restore", file, "--data", t.TempDir()}} {
		b, _, screen := s.onTerminal(args)
		if screen.await(t, bar); b.wait() != nil {
			t.Error(b.wait())
		}
	}

	stop := s.host(s.projection())
	s.until("totals", caughtUp)
	stop()
	b, _, screen := s.onTerminal(s.args("consumer rebuild totals --yes"))
	screen.await(t, "Waiting for an instance")
	s.stop(b)
	screen.await(t, "is REBUILDING")
	b, _, screen = s.onTerminal(s.args("consumer rebuild totals --yes"))
	screen.await(t, "(0/3")
	s.host(s.projection())
	if screen.await(t, "is RUNNING"); b.wait() != nil {
		t.Error(b.wait())
	}
}

func TestWatchRedrawsAndOutlastsAnOutage(t *testing.T) {
	t.Setenv("TERM", "xterm")
	s := newSession(t)
	s.node.Do("PUT /v1/consumers/group/audit", `{"topics":["orders"]}`).OK()
	target, _ := url.Parse(s.addr)
	var down atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	defer proxy.Close()
	b, _, screen := s.onTerminal([]string{"consumer", "list", "-w", "--interval", "50ms", "--addr", proxy.URL})
	screen.await(t, "\x1b[Kgroup/audit  "+string(api.Running))
	down.Store(true)
	screen.await(t, "DOES NOT ANSWER")
	s.ok("consumer pause audit")
	down.Store(false)
	screen.await(t, string(api.Paused))
	s.stop(b)
}
