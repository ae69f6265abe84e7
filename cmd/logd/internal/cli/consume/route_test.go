package consume_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/logd/logd/cmd/logd/internal/cli"
	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

func TestRoutePostsSignedRecordsAndResumesWhereItStopped(t *testing.T) {
	const secret = "whsec_c2VjcmV0IHNlY3JldCBzZWNyZXQgc2Vj"
	verifier, err := standardwebhooks.NewWebhook(secret)
	testkit.Check(t, err)
	got := make(chan string, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if err := verifier.Verify(body, r.Header); err != nil || r.Header.Get("X-Team") != "a, b" {
			t.Errorf("got %v, %v", r.Header, err)
		}
		got <- string(body)
	}))
	defer receiver.Close()
	addr := clitest.Serve(t)
	node := plain.New(t, addr)
	node.CreateTopic("orders", "{}")
	node.Append("orders", `[{"key":"k","type":"paid","value":1},{"key":"k","type":"seen","value":2},{"key":"k","type":"paid","value":3}]`)

	args := []string{"route", "hook", "--addr", addr, "--topic", "orders", "--type", "paid", "--url", receiver.URL, "--header", "X-Team: a, b"}
	if _, err := clitest.Execute(t, args...); err == nil || !strings.Contains(err.Error(), "earliest") {
		t.Fatalf("without --start: got %v", err)
	}
	expect := func(want string, more ...string) {
		t.Helper()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		ended := make(chan error, 1)
		go func() { ended <- cli.Run(ctx, append(args, more...), nil, io.Discard, t.Output()) }()
		select {
		case body := <-got:
			stop()
			if err := <-ended; err != nil || body != want || len(got) > 0 {
				t.Fatalf("got %s and %d more, %v; want %s", body, len(got), err, want)
			}
		case err := <-ended:
			t.Fatalf("it ended with %v", err)
		}
	}
	file := filepath.Join(t.TempDir(), "secret")
	testkit.Check(t, os.WriteFile(file, []byte(secret+"\r\n"), 0o600))
	expect("3", "--start", "after:1", "--secret-file", file)
	node.Append("orders", `{"key":"k","type":"paid","value":4}`)
	t.Setenv("LOGD_SECRET", secret)
	expect("4", "--start", "after:1")
}

func TestRouteRefusesBadFlagsWithoutRepeatingASecret(t *testing.T) {
	addr := clitest.Serve(t)
	for flag, says := range map[string]string{
		"--secret=hunter2\"":          "base64",
		"--secret=":                   "empty",
		"--secret-file=" + os.DevNull: "empty",
		"--secret-file=hunter2":       "--secret-file",
		"--header=hunter2":            "colon",
		"--url=hunter2":               "URL",
		"--start=yesterday":           "since:TIME",
		"--start=after:-1":            "--start",
		"--start=since:noon":          "--start",
	} {
		_, err := clitest.Execute(t, "route", "hook", "--addr", addr, "--topic", "orders", "--url", addr, flag)
		if exit.Status(err) != 2 || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}
