package httpapi_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

// node is a real node behind a real server, with an events topic "t" and a
// read-model topic "m".
type node struct {
	*plain.API
	handler http.Handler
}

func startNode(t testing.TB) node {
	t.Helper()
	n, err := logd.Open(t.Context(), logd.Config{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	testkit.Check(t, err)
	handler := n.Handler()
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		if err := n.Close(); err != nil {
			t.Error(err)
		}
		server.CloseClientConnections()
		server.Close()
	})
	a := plain.New(t, server.URL)
	a.CreateTopic("t", "")
	a.CreateTopic("m", `{"kind":"read-model"}`)
	return node{a, handler}
}

// lines returns n lines, each format applied to its number from 1.
func lines(n int, format string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format+"\n", i+1)
	}
	return b.String()
}

// list returns a JSON list of n items, each format applied to its number from 1.
func list(n int, format string) string {
	return "[" + strings.ReplaceAll(strings.TrimSpace(lines(n, format)), "\n", ",") + "]"
}

func wantPositions(t *testing.T, what string, records []plain.Record, want ...uint64) {
	t.Helper()
	if got := plain.Positions(records); !slices.Equal(got, want) {
		t.Errorf("%s: got positions %v, want %v", what, got, want)
	}
}
