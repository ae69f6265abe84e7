package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
)

func TestAChangeOfMembersSucceedsAlthoughItsReplyIsLost(t *testing.T) {
	t.Parallel()
	var listeners []net.Listener
	var peers []string
	for range 4 {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		listeners, peers = append(listeners, l), append(peers, l.Addr().String())
	}
	open := func(name string, l net.Listener) *logd.Node {
		node, err := logd.Open(t.Context(), logd.Config{Dir: t.TempDir(), Name: name, PeerListener: l, Peers: peers[:3], Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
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
	s := &session{t: t, addr: server.URL}
	var log transcript
	waiting := s.start(nil, io.Discard, &log, s.args("topic list"))
	log.await(t, "n1 knows no leader")
	waiting.interrupt()
	s.ok("cluster init")
	s.ok("cluster status --wait 1m --voters 3")
	s.expect(exitFailed, "cluster remove n9 --yes", `no member named "n9"`)
	s.expect(exitFailed, "cluster replace n9", `no member named "n9"`)
	s.unconfirmed("cluster remove n3", "leaves 2 members")

	_ = third.Close()
	open("n3", listeners[3])
	lose.Store(true)
	s.ok("cluster replace n3", peers[3])
	s.ok("cluster status --wait 1m --voters 3")
	lose.Store(true)
	if out := s.ok("cluster remove n3 --yes --json", `"name":"n2"`); strings.Contains(out, `"name":"n3"`) || lose.Load() {
		t.Errorf("got %s", out)
	}
	s.ok("cluster remove n3 --yes", "n2")
	s.expect(exitFailed, "cluster remove n3 --yes --dry-run", `no member named "n3"`)
}

func TestExitStatuses(t *testing.T) {
	t.Parallel()
	s := &session{t: t, addr: deadAddr(t)}
	s.expect(exitUnavailable, "consumer list --watch", "Start one with `logd serve`")
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	if err := run(ctx, s.args("topic list"), nil, io.Discard, io.Discard); exitStatus(err) != 130 {
		t.Errorf("got %v", err)
	}
	for code, want := range map[api.Code]int{
		api.ErrWrongState: 1, api.ErrUnavailable: 3, api.ErrKeyNotFound: 4, api.ErrForbidden: 5, api.ErrUnauthenticated: 5, api.ErrOutcomeUnknown: 6,
	} {
		var said strings.Builder
		if got := complain(&said, fmt.Errorf("wrapped: %w", code.Errorf("é\xff%s", steering))); got != want || !strings.HasSuffix(said.String(), `é\xff\x1b[2J\u009b2J\u202e`+"\n") {
			t.Errorf("%s: got %d, %q", code, got, &said)
		}
	}
	if got := exitStatus(interruptedError{api.ErrOutcomeUnknown}); got != 6 {
		t.Errorf("an interrupt hid an unknown outcome: got %d", got)
	}
}
