//go:build unix

package dev_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
	"github.com/logd/logd/internal/testkit/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m) }

// session is a run of `logd dev`.
type session struct {
	t     *testing.T
	cmd   *exec.Cmd
	lines *bufio.Scanner
	text  string
	// tmp is its TMPDIR.
	tmp string
}

func start(t *testing.T, args ...string) *session {
	if testing.Short() {
		t.Skip("it runs other processes")
	}
	s := &session{t: t, cmd: testkit.Must(proctest.Command(append([]string{"dev"}, args...)...)), tmp: t.TempDir()}
	s.lines = bufio.NewScanner(testkit.Must(s.cmd.StdoutPipe()))
	s.cmd.Env, s.cmd.Stderr = append(s.cmd.Env, "TMPDIR="+s.tmp), s.cmd.Stdout
	testkit.Check(t, s.cmd.Start())
	t.Cleanup(func() { _ = s.cmd.Process.Kill() })
	return s
}

// await reads the output until it matches, and returns the pattern's group.
func (s *session) await(pattern string) string {
	s.t.Helper()
	for {
		if found := regexp.MustCompile(pattern).FindStringSubmatch(s.text); found != nil {
			return found[1]
		}
		if !s.lines.Scan() {
			s.t.Fatalf("no %s in:\n%s", pattern, s.text)
		}
		s.text += s.lines.Text() + "\n"
	}
}

// stop interrupts it, and checks that it leaves no process and no temporary file.
func (s *session) stop() {
	testkit.Check(s.t, s.cmd.Process.Signal(os.Interrupt))
	testkit.Check(s.t, s.cmd.Wait())
	for _, found := range regexp.MustCompile(`process (\d+)`).FindAllStringSubmatch(s.text, -1) {
		if syscall.Kill(testkit.Must(strconv.Atoi(found[1])), 0) == nil {
			s.t.Errorf("it left %s", found[0])
		}
	}
	if left := testkit.Must(os.ReadDir(s.tmp)); len(left) > 0 {
		s.t.Errorf("it left %v", left)
	}
}

func TestTheGuidesCommandsOutliveANodeAndTheDataOutlivesTheRun(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		testkit.Missing(t, "curl")
	}
	dir := t.TempDir()
	s := start(t, "--port", "0", "--data", dir, "--restart-after", "1s")
	exports := s.await(`(?s)(export LOGD_ADDR=.*APP_TOKEN=\S+\n)`)
	plain.New(t, "http://"+s.await(`n1 is at (\S+),`)).Insist("GET /v1/topics", "").Refused(401, "unauthenticated")

	_, section, _ := strings.Cut(testkit.Read("docs/guides/any-language.md"), "## Tokens and failover")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1)
	shell := exec.CommandContext(t.Context(), "sh", "-ec", fmt.Sprintf("%skill -9 %s\n%s%s", exports, s.await(`n1 .* process (\d+)`), blocks[0][1], blocks[1][1]))
	shell.Env, shell.Stderr = append(os.Environ(), "no_proxy=127.0.0.1"), t.Output()
	testkit.WantText(t, string(testkit.Must(shell.Output())), `{"first":1,"last":1,`)
	s.await(`(n1 has started again)`)
	s.stop()

	token := s.await(`APP_TOKEN=(\S+)`)
	s = start(t, "--port", "0", "--data", dir)
	if again := s.await(`APP_TOKEN=(\S+)`); again != token {
		t.Error("the token has changed")
	}
	page := plain.As[plain.Page](plain.New(t, "http://"+s.await(`n1 is at (\S+),`)).Insist("GET /v1/topics/orders/records", "", "Authorization: Bearer "+token))
	if len(page.Records) != 1 {
		t.Errorf("got %v", page.Records)
	}
	s.stop()
}

func TestATemporaryClusterLeavesNothing(t *testing.T) {
	t.Parallel()
	s := start(t, "--port", "0")
	s.await(`(APP_TOKEN)`)
	s.stop()
}

func TestATakenPortIsNamed(t *testing.T) {
	t.Parallel()
	taken := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	s := start(t, "--port", strconv.Itoa(taken.Addr().(*net.TCPAddr).Port))
	if s.await(`(--port)`); s.cmd.Wait() == nil {
		t.Error("it succeeded")
	}
}
