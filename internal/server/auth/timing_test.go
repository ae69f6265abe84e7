package auth_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/encoded"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/auth"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/testkit"
)

// guardedEngine is an engine behind its guard, on a clock that a test can put forward.
type guardedEngine struct {
	*testCluster
	engine *engine.Engine
	guard  *auth.Guard
	ahead  atomic.Int64
	// admitted, if set, is called between the guard and the engine.
	admitted func()
}

func (s *testCluster) startEngine(i int) *guardedEngine {
	g := &guardedEngine{testCluster: s}
	cfg := replica.Config{Dir: s.dirs[i], Now: func() time.Time { return time.Now().Add(time.Duration(g.ahead.Load())) }}
	if len(s.peers) > 1 {
		cfg.PeerListener, cfg.Peers = s.listen(i), s.peers
	}
	roots, err := auth.LoadRoots(slog.New(slog.DiscardHandler), s.authFile)
	testkit.Check(s.t, err)
	g.engine, err = engine.Open(s.t.Context(), cfg)
	testkit.Check(s.t, err)
	s.t.Cleanup(func() { _ = g.engine.Close() })
	g.engine.KeepAccess(s.t.Context(), true)
	g.guard = auth.New(hookedBackend{g.engine, g}, g.engine, roots)
	return g
}

type hookedBackend struct {
	wire.Backend
	by *guardedEngine
}

func (w hookedBackend) Call(ctx context.Context, req wire.Request) (any, error) {
	if w.by.admitted != nil {
		w.by.admitted()
	}
	return w.Backend.Call(ctx, req)
}

func do[In, Out any](g *guardedEngine, op wire.Typed[In, Out], in In) *Out {
	g.t.Helper()
	out, err := op.Call(g.t.Context(), g.engine, &in)
	testkit.Check(g.t, err)
	return out
}

func as[In, Out any](g *guardedEngine, secret string, op wire.Typed[In, Out], in In) error {
	ctx, err := g.guard.Authenticate(g.t.Context(), secret)
	if err == nil {
		_, err = op.Call(ctx, g.guard, &in)
	}
	return err
}

var localRead = wire.ReadRequest{Topic: "t", Selection: wire.Selection{Freshness: wire.Freshness{Consistency: api.Local}}}

// startLongRead starts a read that waits for a record, and returns once the guard has let it in.
func (g *guardedEngine) startLongRead(secret string) <-chan error {
	admitted, ended := make(chan struct{}), make(chan error, 1)
	g.admitted = func() { close(admitted) }
	req := localRead
	req.Wait = api.MaxWait
	go func() { ended <- as(g, secret, wire.Read, req) }()
	select {
	case <-admitted:
	case err := <-ended:
		g.t.Fatalf("the read was not let in: %v", err)
	}
	g.admitted = nil
	return ended
}

func TestANodeThatIsCutOffServesOnlyRootTokensAfterAMinute(t *testing.T) {
	s := newTestCluster(t, 2)
	g, other := s.startEngine(0), s.startEngine(1)
	do(g, wire.InitCluster, wire.Empty{})
	do(g, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	secret := do(g, wire.CreateToken, wire.CreateTokenRequest{Name: "app", Rights: api.Rights{Read: only("t")}}).Secret
	testkit.Eventually(t, "both vote", func() bool {
		members := do(g, wire.GetCluster, wire.Empty{}).Members
		return len(members) == 2 && members[0].Voter && members[1].Voter
	})
	testkit.Check(t, g.engine.Sync(t.Context()))
	testkit.Check(t, other.engine.Close())
	if g.engine.Sync(t.Context()) == nil {
		t.Fatal("one of two has a quorum")
	}

	open := g.startLongRead(secret)
	g.ahead.Store(int64(time.Minute))
	s.want("the open read", <-open, api.ErrUnavailable)
	s.want("a new read", as(g, secret, wire.Read, localRead), api.ErrUnavailable)
	s.want("root's read", as(g, s.rootSecret, wire.Read, localRead), nil)

	testkit.Check(t, g.engine.Close())
	g = s.startEngine(0)
	s.want("after a restart", as(g, secret, wire.Read, localRead), api.ErrUnavailable)
	s.startEngine(1)
	testkit.Eventually(t, "it serves the token again", func() bool { return as(g, secret, wire.Read, localRead) == nil })
}

func TestATokenEndsWhenItExpires(t *testing.T) {
	g := newTestCluster(t, 1).startEngine(0)
	do(g, wire.PutTopic, wire.PutTopicRequest{Topic: "t"})
	expires := time.Now().Add(time.Hour).Truncate(time.Second)
	secret := do(g, wire.CreateToken, wire.CreateTokenRequest{Name: "app", Rights: api.Rights{Read: only("t")}, Expires: expires}).Secret
	open := g.startLongRead(secret)
	g.ahead.Store(int64(time.Hour))
	g.want("the open read", <-open, api.ErrUnauthenticated)
	g.want("a new read", as(g, secret, wire.Read, localRead), api.ErrUnauthenticated)
	if listed := do(g, wire.ListTokens, wire.Empty{}).Tokens; !listed[0].Expires.Equal(expires) {
		t.Errorf("got %+v", listed)
	}
}

func TestAnExpiryBeyondTheYear9999IsRefused(t *testing.T) {
	g := newTestCluster(t, 1).startEngine(0)
	never := time.Date(9999, 12, 31, 23, 59, 59, 0, time.FixedZone("west", -3600))
	_, err := wire.CreateToken.Call(t.Context(), g.engine, &wire.CreateTokenRequest{Name: "app", Rights: api.Rights{Monitor: true}, Expires: never})
	g.want("create", err, api.ErrInvalid)
	testkit.Check(t, g.engine.Err())
}

func TestATokenCannotActOnAConsumerThatBecameAnothersAfterItsCheck(t *testing.T) {
	g := newTestCluster(t, 1).startEngine(0)
	for _, topic := range []string{"a.events", "b.events"} {
		do(g, wire.PutTopic, wire.PutTopicRequest{Topic: topic})
	}
	var batch encoded.Batch
	batch.Add(&api.Commit{Records: []api.Draft{{Topic: "b.events"}}})
	do(g, wire.Commit, batch)
	secret := do(g, wire.CreateToken, wire.CreateTokenRequest{Name: "a", Rights: api.Rights{Admin: only("a.*")}}).Secret
	reading := func(k api.ConsumerKey, topic string, version int) wire.DeclareRequest {
		return wire.DeclareRequest{ConsumerKey: k, ConsumerSettings: api.ConsumerSettings{Topics: only(topic), Version: version, Start: api.Earliest()}}
	}
	for name, act := range map[string]func(api.ConsumerKey) error{
		"declare": func(k api.ConsumerKey) error { return as(g, secret, wire.Declare, reading(k, "a.events", 2)) },
		"poll": func(k api.ConsumerKey) error {
			return as(g, secret, wire.Poll, wire.PollRequest{ConsumerKey: k, Instance: "i"})
		},
		"receive": func(k api.ConsumerKey) error { return as(g, secret, wire.Receive, wire.ReceiveRequest{ConsumerKey: k}) },
		"pause":   func(k api.ConsumerKey) error { return as(g, secret, wire.Pause, wire.PauseRequest{ConsumerKey: k}) },
		"delete":  func(k api.ConsumerKey) error { return as(g, secret, wire.DeleteConsumer, k) },
		"reset": func(k api.ConsumerKey) error {
			return as(g, secret, wire.Reset, wire.ResetRequest{ConsumerKey: k, Reset: api.Reset{To: api.Latest()}})
		},
		"preview": func(k api.ConsumerKey) error {
			return as(g, secret, wire.Reset, wire.ResetRequest{ConsumerKey: k, Reset: api.Reset{To: api.Latest(), DryRun: true}})
		},
	} {
		k := key(api.Group, name)
		if name == "receive" {
			k.Type = api.Queue
		}
		var before *api.Report
		g.admitted = func() { before = &do(g, wire.Declare, reading(k, "b.events", 1)).Report }
		g.want(name, act(k), api.ErrForbidden)
		after := do(g, wire.GetConsumer, k)
		if after.State != before.State || after.Topics[0].Topic != "b.events" || *after.Topics[0].Pending != 1 {
			t.Errorf("%s: %+v became %+v", name, before, after)
		}
	}
	if instances := do(g, wire.ListInstances, wire.Empty{}).Instances; len(instances) != 0 {
		t.Errorf("it has joined: %+v", instances)
	}
	if got := do(g, wire.Receive, wire.ReceiveRequest{ConsumerKey: key(api.Queue, "receive")}).Deliveries; len(got) != 1 {
		t.Error("it has taken the job")
	}
}
