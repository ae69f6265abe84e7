package security_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
)

func TestTokensAndTLSOnTheCommandLine(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "secrets")
	file := func(name string) string { return filepath.Join(dir, name) }
	want := func(says string, fails bool, args ...string) string {
		t.Helper()
		out, err := clitest.Execute(t, args...)
		if err != nil {
			out += err.Error()
		}
		if (err != nil) != fails || !strings.Contains(out, says) {
			t.Fatalf("logd %q: %s", args, out)
		}
		return strings.TrimSpace(out)
	}
	want(file("n1.key"), false, "cert", "create", "--dir", dir, "n1")
	want(file("root.sha256"), false, "token", "root", "--dir", dir)
	want("move it away", true, "token", "root", "--dir", dir)
	want("tls-key", true, "serve", "--tls-cert", file("n1.crt"))
	if info, err := os.Stat(file("root.token")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the secret's file: %v, %v", info, err)
	}
	url := clitest.Serve(t, "--auth-file", file("root.sha256"), "--tls-cert", file("n1.crt"), "--tls-key", file("n1.key"))

	t.Setenv("LOGD_ADDR", url)
	want("--ca", true, "token", "list")
	t.Setenv("LOGD_ADDR", strings.TrimPrefix(url, "https://"))
	want("--ca", true, "token", "list")
	t.Setenv("LOGD_CA", file("ca.crt"))
	want("LOGD_TOKEN", true, "token", "list")
	t.Setenv("LOGD_TOKEN_FILE", file("root.token"))
	secret := want("logd_", false, "token", "create", "watcher", "--monitor", "--read", "a.*,b")
	want("a.*,b", false, "token", "list")
	want("has passed", true, "token", "create", "audit", "--monitor", "--expires", "2001-01-01T00:00:00Z")
	want("has passed", true, "token", "create", "audit", "--monitor", "--expires", "0s")
	want("like 12h", true, "token", "create", "audit", "--monitor", "--expires", "")
	want("logd_", false, "token", "create", "audit", "--monitor", "--expires", "30d")
	want("logd_", false, "token", "create", "dated", "--monitor", "--expires", "2199-01-01T00:00:00Z")
	want("2199-01-01T00:00:00Z  active", false, "token", "list")
	want("argument 2", true, "token", "confirm", "audit", "nobody")
	want("dated", false, "token", "confirm", "audit", "dated")
	// A flag wins over the other one's variable too.
	want("leader", false, "cluster", "status", "--token", secret)
	want("admin", true, "backup", file("backup"), "--token", secret)
	want("admin", true, "topic", "create", "other", "--token", secret)
	want("", false, "token", "revoke", "watcher", "--yes")
	want("revoked", true, "cluster", "status", "--token", secret)
	t.Setenv("LOGD_TOKEN", secret)
	want("both", true, "cluster", "status")
	want("leader", false, "cluster", "status", "--token-file", file("root.token"))
}
