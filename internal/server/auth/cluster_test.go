package auth_test

import (
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/sys/child"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

// testCluster is the directories and peer addresses of a cluster, and a root token for it.
type testCluster struct {
	node
	dirs, peers []string
}

func newTestCluster(t *testing.T, size int) *testCluster {
	t.Parallel()
	s := &testCluster{node: node{t: t, authFile: filepath.Join(t.TempDir(), "roots"), rootSecret: wire.NewSecret()}}
	testkit.Check(t, os.WriteFile(s.authFile, []byte(wire.HashSecret(s.rootSecret)), 0o600))
	for range size {
		address, release, err := child.ReservePort()
		testkit.Check(t, err)
		t.Cleanup(release)
		s.dirs, s.peers = append(s.dirs, t.TempDir()), append(s.peers, address)
	}
	return s
}

func (s *testCluster) listen(i int) net.Listener {
	l, err := net.Listen("tcp", s.peers[i])
	testkit.Check(s.t, err)
	return l
}

type member struct {
	*logd.Node
	*plain.API
	stop func()
}

func (s *testCluster) start(i int, authFile string) member {
	cfg := logd.Config{Dir: s.dirs[i], AuthFile: authFile, Logger: slog.New(slog.DiscardHandler)}
	if len(s.peers) > 1 {
		cfg.PeerListener, cfg.Peers = s.listen(i), s.peers
	}
	n, err := logd.Open(s.t.Context(), cfg)
	testkit.Check(s.t, err)
	server := httptest.NewServer(n.Handler())
	stop := sync.OnceFunc(func() {
		testkit.Check(s.t, n.Close())
		server.Close()
	})
	s.t.Cleanup(stop)
	return member{n, plain.New(s.t, server.URL), stop}
}

func bearer(secret string) string { return "Authorization: Bearer " + secret }

func TestEveryMemberAsksForTokensOnceOneDoes(t *testing.T) {
	s := newTestCluster(t, 3)
	first, second, third := s.start(0, ""), s.start(1, ""), s.start(2, "")
	embedded := second.Client()
	_, err := embedded.InitCluster(t.Context())
	testkit.Check(t, err)
	// Tokens can be created before they are required.
	secret, err := embedded.CreateToken(t.Context(), "app", api.Rights{Read: only("t")})
	testkit.Check(t, err)
	second.CreateTopic("t", "")
	stream := second.Open("/v1/topics/t/subscribe?wait=60s")
	stream.Want("caught-up")

	first.stop()
	first = s.start(0, s.authFile)
	if e := stream.Want("error"); e.Code != "unavailable" {
		t.Errorf("the open stream got %+v", e)
	}
	wantGuarded := func(m member) {
		t.Helper()
		testkit.Eventually(t, "the member is ready", func() bool { return m.Do("GET /readyz", "").Status == 200 })
		m.Do("GET /v1/topics/t/records?consistency=local", "").Refused(401, "unauthenticated")
		m.Do("DELETE /v1/topics/t", "").Refused(401, "unauthenticated")
		m.Do("DELETE /v1/topics/t", "", bearer(secret)).Refused(403, "forbidden")
		m.Do("GET /v1/topics/t/records", "", bearer(secret)).OK()
	}
	wantGuarded(second)
	wantGuarded(third)

	// Tokens stay required even if every node restarts without the flag.
	first.stop()
	wantGuarded(s.start(0, ""))
}

func TestAMemberThatIsBehindForwardsNoWriteWithoutAToken(t *testing.T) {
	s := newTestCluster(t, 3)
	first, second, third := s.start(0, ""), s.start(1, ""), s.start(2, "")
	_, err := second.Client().InitCluster(t.Context())
	testkit.Check(t, err)
	third.CreateTopic("t", "")
	third.stop()
	first.stop()
	first = s.start(0, s.authFile)
	_, err = first.Client().CreateToken(t.Context(), "app", api.Rights{Monitor: true})
	testkit.Check(t, err)

	if reply := s.start(2, "").Do("DELETE /v1/topics/t", ""); reply.Status != 401 && reply.Status != 503 {
		t.Errorf("got %v", reply)
	}
	_, err = first.Client().Topic(t.Context(), "t")
	testkit.Check(t, err)
}

func TestTokensAreTurnedOffByRevokingThemAll(t *testing.T) {
	s := newTestCluster(t, 1)
	m := s.start(0, s.authFile)
	m.Do("PUT /v1/tokens/app", `{"monitor":true}`, bearer(s.rootSecret)).OK()
	m.stop()
	m = s.start(0, "")
	m.Do("GET /v1/topics", "").Refused(401, "unauthenticated")
	testkit.Check(t, m.Client().RevokeToken(t.Context(), "app"))
	m.Do("GET /v1/topics", "").OK()
	m.Do("GET /v1/topics", "", "Origin: https://elsewhere.example").Refused(403, "forbidden")
}

func TestARestoredTokenIsRefusedUntilItIsConfirmed(t *testing.T) {
	s := newTestCluster(t, 1)
	m, root := s.start(0, s.authFile), bearer(s.rootSecret)
	token := func(name string) string {
		secret, err := m.Client().CreateToken(t.Context(), name, api.Rights{Admin: only("*")})
		testkit.Check(t, err)
		return bearer(secret)
	}
	good, leaked := token("good"), token("leaked")
	backup, err := os.Create(filepath.Join(t.TempDir(), "backup"))
	testkit.Check(t, err)
	defer backup.Close()
	testkit.Check(t, m.Client().Backup(t.Context(), backup))
	testkit.Check(t, m.Client().RevokeToken(t.Context(), "leaked"))
	m.stop()

	s.dirs[0] = t.TempDir()
	_, err = backup.Seek(0, 0)
	testkit.Check(t, err)
	_, err = engine.Restore(t.Context(), backup, replica.Config{Dir: s.dirs[0]})
	testkit.Check(t, err)
	m = s.start(0, s.authFile)
	m.Do("GET /v1/topics", "", good).Refused(401, "unauthenticated")
	m.Do("POST /v1/tokens/leaked/confirm", "", leaked).Refused(401, "unauthenticated")
	m.Do("POST /v1/tokens/nobody/confirm", "", root).Refused(400, "invalid")
	m.Do("POST /v1/tokens/good/confirm", "", root).OK()
	m.Do("GET /v1/topics", "", good).OK()
	m.Do("GET /v1/topics", "", leaked).Refused(401, "unauthenticated")
	if tokens, err := m.Client().Tokens(t.Context()); err != nil || tokens[0].Suspended || !tokens[1].Suspended {
		t.Errorf("got %+v, %v", tokens, err)
	}
}
