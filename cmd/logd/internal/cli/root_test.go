package cli_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/logd/logd/cmd/logd/internal/cli"
	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
)

func TestAFlagReadsItsVariableAndWinsOverIt(t *testing.T) {
	t.Setenv("LOGD_NAME", "from-variable")
	t.Setenv("LOGD_LISTEN", "not an address")
	t.Setenv("LOGD_ADDR", clitest.Serve(t))
	if out, err := clitest.Execute(t, "cluster", "status"); err != nil || !regexp.MustCompile(`from-variable +leader`).MatchString(out) {
		t.Errorf("got %q, %v", out, err)
	}
	t.Setenv("LOGD_START", "latest")
	if _, err := clitest.Execute(t, "read", "missing", "--after", "0"); exit.Status(err) != exit.StatusNotFound {
		t.Errorf("--after did not win over LOGD_START: %v", err)
	}
	t.Setenv("LOGD_JSON", "true")
	if out, err := clitest.Execute(t, "cluster", "init"); err != nil || !strings.Contains(out, `"leader":"from-variable"`) {
		t.Errorf("got %q, %v", out, err)
	}
	t.Setenv("LOGD_JSON", "perhaps")
	if _, err := clitest.Execute(t, "version"); exit.Status(err) != 2 || !strings.Contains(err.Error(), "LOGD_JSON") {
		t.Errorf("got %v", err)
	}
}

func TestAWrongCommandLineSaysWhatIsWrong(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	t.Setenv("LOGD_DATA", dir)
	t.Setenv("LOGD_ADDR", clitest.UnusedAddr(t))
	for line, says := range map[string]string{
		"serf":                                  "serve",
		"cluster stats":                         `"stats"`,
		"topic lst --json":                      "did you mean list?",
		"topic lst --help":                      `"lst"`,
		"topic --json lst":                      "lst",
		"help topc":                             `"topc"`,
		"help topic lst":                        `"lst"`,
		"completion bsh":                        `"bsh"`,
		"topic show":                            "Usage: logd topic show TOPIC",
		"topic update t":                        "max-age",
		"topic create t --partitions 0":         "the least is 1",
		"topic create t --max-age 7":            "not a duration",
		"topic create t --max-bytes 1,5GB":      "1.5GiB",
		"read t --key=":                         "empty",
		"read t --limit 0":                      "the least is 1",
		"read t --after 1 --since 1h":           "after",
		"read t --since noon":                   "how long ago",
		"read t --reverse --follow":             "follow",
		"get t":                                 "KEY",
		"get t k --position 1":                  "either",
		"consume c":                             `"topic"`,
		"consume c --topic t cat":               "put -- before",
		"consume c --topic t --":                "no COMMAND",
		"consume c --topic t -- ./missing":      "./missing",
		"consumer reset c":                      `"to"`,
		"consumer reset c --to=":                "earliest",
		"consumer reset c --to latest --topic=": "empty",
		"queue purge q seven":                   "POSITION",
		"serve extra":                           `"extra"`,
		"serve --port 1":                        "--port",
		"serve --listen 7400":                   "a host and a port",
		"serve --log-level loud":                "log-level",
		"cluster status --addr ftp://":          "ftp://",
	} {
		if _, err := clitest.Execute(t, strings.Fields(line)...); exit.Status(err) != 2 || !strings.Contains(err.Error(), says) {
			t.Errorf("logd %s: got %v", line, err)
		}
	}
	if _, err := os.Stat(dir); err == nil {
		t.Error("a data directory was made")
	}
}

func TestVersion(t *testing.T) {
	if out, err := clitest.Execute(t, "version"); err != nil || !regexp.MustCompile(`^logd \S+ go1\S+.* \w+/\w+\n$`).MatchString(out) {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestAServerWithoutTLSIsNotSaidToNeedAnAuthority(t *testing.T) {
	t.Parallel()
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	s := &clitest.Session{T: t, Addr: "https://" + plain.Listener.Addr().String()}
	s.Expect(exit.StatusUnavailable, "topic list", "For one without TLS")
}

func TestAMissingServerAndAnInterruptHaveTheirOwnStatuses(t *testing.T) {
	t.Parallel()
	s := &clitest.Session{T: t, Addr: clitest.UnusedAddr(t)}
	s.Expect(exit.StatusUnavailable, "consumer list --watch", "Start one with `logd serve`")
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	if err := cli.Run(ctx, s.Args("topic list"), nil, io.Discard, io.Discard); exit.Status(err) != exit.StatusInterrupted {
		t.Errorf("got %v", err)
	}
}
