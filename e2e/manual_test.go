package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/proctest"
)

// reader follows a page of the manual in an empty directory, beside a new node.
type reader struct {
	*cluster
	t   *testing.T
	dir string
	// busy says that something runs in the background, so that output may take a while
	// to become what the page shows.
	busy bool
}

func newReader(t *testing.T, tools ...string) *reader {
	for _, tool := range append(tools, "sh") {
		if _, err := exec.LookPath(tool); err != nil {
			testkit.Missing(t, tool)
		}
	}
	r := &reader{cluster: start(t, proctest.Config{Nodes: 1}, ""), t: t, dir: t.TempDir()}
	binary, err := proctest.Binary()
	testkit.Check(r.t, err)
	testkit.Check(r.t, os.Symlink(binary, filepath.Join(r.dir, "logd")))
	return r
}

// A step is a block of commands, and perhaps a block with their output.
var step = regexp.MustCompile("(?s)```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?")

func (r *reader) steps(page string) [][]string {
	text, err := os.ReadFile(page)
	testkit.Check(r.t, err)
	return step.FindAllStringSubmatch(string(text), -1)
}

func (r *reader) shell(script string) *exec.Cmd {
	addr := strings.TrimPrefix(r.api(0).URL, "http://")
	cmd := exec.CommandContext(r.t.Context(), "sh", "-ec", strings.ReplaceAll(script, "localhost:7400", addr))
	cmd.Dir, cmd.Env = r.dir, []string{"PATH=" + r.dir + ":" + os.Getenv("PATH"), "LOGD_ADDR=" + addr}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

func (r *reader) background(script string) {
	cmd := r.shell(script)
	cmd.Stderr, r.busy = r.t.Output(), true
	testkit.Check(r.t, cmd.Start())
	r.t.Cleanup(func() { _ = cmd.Wait() })
}

// do runs commands, whose output must hold what is shown. "…" stands for anything.
func (r *reader) do(script, shown string) {
	r.t.Helper()
	if script, ok := strings.CutSuffix(script, "&\n"); ok {
		r.background(script)
		return
	}
	want := regexp.MustCompile("(?s)" + strings.ReplaceAll(regexp.QuoteMeta(shown), "…", ".*"))
	testkit.Eventually(r.t, script+"prints\n"+shown, func() bool {
		output, err := r.shell(script).CombinedOutput()
		done := err == nil && want.Match(output)
		if !done && (!r.busy || shown == "") {
			r.t.Fatalf("%sended with %v, and printed\n%s\nThe page shows\n%s", script, err, output, shown)
		}
		return done
	})
}

func TestTheReadmesCommandsPrintWhatItShows(t *testing.T) {
	r, shown := newReader(t, "curl"), 0
	for _, s := range r.steps("../README.md") {
		if !strings.HasPrefix(s[1], "make ") { // The demo has a test of its own, and this is the other.
			r.do(s[1], s[2])
			shown += len(s[2])
		}
	}
	if shown == 0 {
		t.Error("the README shows no output")
	}
}

func TestTheTourPrintsWhatItShows(t *testing.T) {
	r := newReader(t, "jq")
	for _, s := range r.steps("../docs/guides/tour.md") {
		r.do(s[1], s[2])
	}
	r.do("logd consumer skipped billing\n", "jq: error")
}

func TestTheGuidesWebhookIsSigned(t *testing.T) {
	r := newReader(t, "openssl")
	var signed atomic.Bool
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		signed.Store(strings.HasPrefix(req.Header.Get("Webhook-Signature"), "v1,"))
	}))
	t.Cleanup(hook.Close)
	r.do("echo '{}' | logd append orders --create\n", "Appended 1 record")
	script := r.steps("../docs/guides/webhooks.md")[0][1]
	r.background(regexp.MustCompile(`https://\S+`).ReplaceAllString(script, hook.URL))
	testkit.Eventually(t, "a signed request arrives", signed.Load)
}
