package cluster_test

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/cmd/logd/internal/cli/clitest"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
	"github.com/logd/logd/internal/testkit"
)

func TestAChangeOfMembersSucceedsAlthoughItsReplyIsLost(t *testing.T) {
	t.Parallel()
	var listeners []net.Listener
	var peers []string
	for range 4 {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		testkit.Check(t, err)
		listeners, peers = append(listeners, l), append(peers, l.Addr().String())
	}
	open := func(name string, l net.Listener) *logd.Node {
		node, err := logd.Open(t.Context(), logd.Config{Dir: t.TempDir(), Name: name, PeerListener: l, Peers: peers[:3], Logger: slog.New(slog.DiscardHandler)})
		testkit.Check(t, err)
		t.Cleanup(func() { _ = node.Close() })
		return node
	}
	first, _, third := open("n1", listeners[0]), open("n2", listeners[1]), open("n3", listeners[2])
	var lose atomic.Bool
	handler := first.Handler()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.URL.Path, "/members/") || !lose.Load() {
			handler.ServeHTTP(w, r)
			return
		}
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, r)
		lose.Store(reply.Code != http.StatusOK)
		panic(http.ErrAbortHandler)
	}))
	defer server.Close()
	s := &clitest.Session{T: t, Addr: server.URL}
	var log clitest.Buffer
	waiting := s.Start(nil, io.Discard, &log, s.Args("topic list"))
	log.Await(t, "n1 knows no leader")
	waiting.Interrupt()
	s.OK("cluster init")
	s.OK("cluster status --wait 1m --voters 3")
	s.Expect(exit.StatusFailed, "cluster remove n9 --yes", `no member named "n9"`)
	s.Expect(exit.StatusFailed, "cluster replace n9", `no member named "n9"`)
	s.WantPreviewOnly("cluster remove n3", "leaves 2 members")

	_ = third.Close()
	open("n3", listeners[3])
	lose.Store(true)
	s.OK("cluster replace n3", peers[3])
	s.OK("cluster status --wait 1m --voters 3")
	lose.Store(true)
	if out := s.OK("cluster remove n3 --yes --json", `"name":"n2"`); strings.Contains(out, `"name":"n3"`) || lose.Load() {
		t.Errorf("got %s", out)
	}
	s.OK("cluster remove n3 --yes", "n2")
	s.Expect(exit.StatusFailed, "cluster remove n3 --yes --dry-run", `no member named "n3"`)
}

func TestABackupRestoresWithItsConsumersPaused(t *testing.T) {
	t.Parallel()
	s := clitest.NewSession(t)
	s.Node.Append("orders", clitest.ThreeOrders)
	s.Node.Do("PUT /v1/consumers/group/audit", `{"topics":["orders"]}`).OK()
	s.OK("cluster verify", "HASH AT ENTRY")
	file, dir := filepath.Join(t.TempDir(), "backup"), t.TempDir()
	s.OK("backup --json "+file, `"bytes":`)

	piped := s.OK("backup -")
	truncated := s.Start(strings.NewReader(piped[:len(piped)-1]), io.Discard, io.Discard, []string{"restore", "-", "--data", dir})
	testkit.WantText(t, truncated.Wait(), "nothing was restored")
	testkit.WantText(t, testkit.Must(clitest.Execute(t, "restore", file, "--data", dir, "--json")), `{"cluster_id":"`)

	restored := &clitest.Session{T: t, Addr: clitest.Serve(t, "--data", dir)}
	clitest.WantRecords(t, restored.OK("read orders"), 1, 2, 3)
	restored.OK("consumer list", "PAUSED (restored)")
	restored.OK("consumer resume --restored", "group/audit RUNNING")
}
