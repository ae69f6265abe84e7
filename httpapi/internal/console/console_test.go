package console_test

import (
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit/plain"
)

// startWithTokens serves a node that asks for tokens, both at the root and under /ops/logd.
func startWithTokens(t *testing.T) *plain.API {
	hashes := filepath.Join(t.TempDir(), "root.sha256")
	if err := os.WriteFile(hashes, []byte(wire.HashSecret("secret")), 0o600); err != nil {
		t.Fatal(err)
	}
	node, err := logd.Open(t.Context(), logd.Config{Dir: t.TempDir(), AuthFile: hashes, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Close() })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/ops/logd") {
			http.StripPrefix("/ops/logd", node.Handler()).ServeHTTP(w, r)
		} else {
			node.Handler().ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return plain.New(t, server.URL)
}

func TestTheRootLeadsToTheConsoleUnderAnyPrefix(t *testing.T) {
	a := startWithTokens(t)
	for from, want := range map[string]string{
		"/": "/ui/", "/ui": "/ui/",
		"/ops/logd": "/ops/logd/ui/", "/ops/logd?a=/b": "/ops/logd/ui/", "/ops/logd/": "/ops/logd/ui/", "/ops/logd/ui": "/ops/logd/ui/",
	} {
		reply := a.Do("GET "+from, "")
		base, _ := url.Parse(from)
		if to, err := base.Parse(reply.Header.Get("Location")); err != nil || reply.Status != http.StatusFound || to.Path != want {
			t.Errorf("%v: it leads to %v, and not to %s", reply, to, want)
		}
		if page := a.Do("GET "+want, "").OK(); !strings.Contains(string(page.Body), "<title>logd") {
			t.Error(page)
		}
	}
}

func TestEveryFileIsServedWithoutATokenAndUnderThePolicy(t *testing.T) {
	a, files := startWithTokens(t), 0
	err := fs.WalkDir(os.DirFS("assets"), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		files++
		header := a.Do("GET /ui/"+name, "").OK().Header
		policy := header.Get("Content-Security-Policy")
		if header.Get("Content-Type") == "" || header.Get("X-Content-Type-Options") != "nosniff" ||
			!strings.HasPrefix(policy, "default-src 'none';") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the headers %v", name, header)
		}
		return nil
	})
	if err != nil || files == 0 {
		t.Fatalf("found %d files: %v", files, err)
	}
}

func TestNothingElseIsPublic(t *testing.T) {
	a := startWithTokens(t)
	for _, request := range []string{
		"POST /", "PUT /ui/", "GET /ui/lib", "GET /ui/absent.js", "GET /ui/../console.go", "GET /ui/../v1/topics", "GET /ui/%2e%2e/v1/topics", "GET /v1/topics",
	} {
		a.Do(request, "").Refused(http.StatusUnauthorized, "unauthenticated")
	}
	a.Do("GET /ui/absent.js", "", "Authorization: Bearer secret").Refused(http.StatusNotFound, "invalid")
}
