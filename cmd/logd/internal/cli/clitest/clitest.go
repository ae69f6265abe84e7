// Package clitest runs logd commands inside a test's process, against real nodes. Most
// tests start with [NewSession], and check each command with [Session.OK] or [Session.Expect].
package clitest

import (
	"bufio"
	"context"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/logd/logd/cmd/logd/internal/cli"
)

// Execute runs a command, and returns its standard output.
func Execute(t *testing.T, args ...string) (string, error) {
	var stdout strings.Builder
	err := cli.Run(t.Context(), args, strings.NewReader(""), &stdout, t.Output())
	return stdout.String(), err
}

// Serve runs a node until the test ends, and returns its URL.
func Serve(t *testing.T, args ...string) string {
	t.Helper()
	args = append([]string{"serve", "--data", t.TempDir(), "--listen", "127.0.0.1:0"}, args...)
	ctx, stop := context.WithCancel(context.Background())
	logs, stderr := io.Pipe()
	done := make(chan error, 1)
	go func() {
		done <- cli.Run(ctx, args, nil, io.Discard, stderr)
		_ = stderr.Close()
	}()
	t.Cleanup(func() {
		stop()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	for lines := bufio.NewScanner(logs); lines.Scan(); {
		if found := regexp.MustCompile(`msg=serving url=(\S+)`).FindStringSubmatch(lines.Text()); found != nil {
			go func() { _, _ = io.Copy(io.Discard, logs) }()
			return found[1]
		}
	}
	t.Fatal("the node did not start")
	return ""
}
