package auth_test

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/server/auth"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

func TestRevokingEndsOpenStreamsAndPolls(t *testing.T) {
	n := startNode(t)
	secret, err := n.embedded.CreateToken(t.Context(), "leaked", api.Rights{Consume: only("a.*")})
	testkit.Check(t, err)
	a := plain.New(t, n.url)
	busy := a.Open("/v1/topics/a.events/follow?start=latest&wait=60s", "Authorization: Bearer "+secret)
	idle := a.Open("/v1/topics/a.events/subscribe?key=never&wait=60s", "Authorization: Bearer "+secret)
	busy.Want("caught-up")
	idle.Want("caught-up")

	quiet := key(api.Group, "quiet")
	n.declare(n.root, quiet, api.ConsumerSettings{Topics: only("a.events"), Start: api.Latest()}, nil)
	polled := make(chan error, 1)
	go func() {
		_, err := wire.Poll.Call(t.Context(), n.with(secret), &wire.PollRequest{ConsumerKey: quiet, Instance: "i", Wait: api.MaxWait})
		polled <- err
	}()
	testkit.Eventually(t, "the poll is open", func() bool {
		instances, _ := n.embedded.Instances(t.Context())
		return len(instances) > 0
	})

	began := time.Now()
	testkit.Check(t, n.embedded.RevokeToken(t.Context(), "leaked"))
	n.append("a.events")
	n.want("the open poll", <-polled, api.ErrUnauthenticated)
	for _, s := range []*plain.Stream{busy, idle} {
		if e := s.Want("error"); e.Code != "unauthenticated" {
			t.Errorf("got %+v", e)
		}
		s.WantEOF()
	}
	if time.Since(began) > api.MaxWait-10*time.Second {
		t.Error("they ended only with their own wait")
	}
	n.want("revoking it again", n.embedded.RevokeToken(t.Context(), "leaked"), api.ErrInvalid)
}

func TestASecretIsShownOnceAndStoredNowhere(t *testing.T) {
	n := startNode(t)
	a, root := plain.New(t, n.url), "Authorization: bearer "+n.rootSecret
	secret := plain.As[struct{ Secret string }](a.Do("PUT /v1/tokens/findable", `{"read":["a.*"]}`, root)).Secret
	a.Do("GET /v1/topics/a.events", "", "Authorization: Bearer "+secret).OK()
	a.Do("GET /v1/topics/a.events?token="+secret, "", "Cookie: token="+secret).Refused(401, "unauthenticated")
	a.Do("PUT /v1/tokens/findable", `{"admin":["*"]}`, root).Refused(409, "conflict")
	for _, body := range []string{`{}`, `{"read":[""]}`, `{"read":["*.a"]}`, `{"admin":["a**"]}`, `{"read":["a"],"hash":"` + wire.HashSecret("") + `"}`} {
		a.Do("PUT /v1/tokens/bad", body, root).Refused(400, "invalid")
	}
	if list := a.Do("GET /v1/tokens", "", root).OK().Body; !bytes.Contains(list, []byte(`"name":"findable","read":["a.*"]`)) ||
		bytes.Contains(list, []byte(secret)) || bytes.Contains(list, []byte(wire.HashSecret(secret))) {
		t.Errorf("the list is %s", list)
	}
	// The Raft log holds the command, and an entry this small is not compressed away.
	var stored []byte
	files, _ := filepath.Glob(filepath.Join(n.dir, "raft*", "*"))
	for _, path := range files {
		data, _ := os.ReadFile(path)
		stored = append(stored, data...)
	}
	if !bytes.Contains(stored, []byte("findable")) || bytes.Contains(stored, []byte(secret[5:])) {
		t.Errorf("%q should hold the token's name, and not its secret", files)
	}
}

func TestARootTokenIsReplacedWithoutARestart(t *testing.T) {
	n := startNode(t)
	next := wire.NewSecret()
	works := func(b wire.Backend) bool {
		_, err := wire.ListTokens.Call(t.Context(), b, &wire.Empty{})
		return !errors.Is(err, api.ErrUnauthenticated)
	}
	testkit.Check(t, os.WriteFile(n.authFile, []byte("\ufeff# Monday\r\n\r\n"+strings.ToUpper(wire.HashSecret(next))+"  -\r\n"), 0o600))
	testkit.Eventually(t, "the new root token works", func() bool { return works(n.with(next)) })
	if works(n.root) {
		t.Error("so does the old one")
	}
}

func TestAnAuthFileThatHoldsNoHashIsRefusedWithoutBeingShown(t *testing.T) {
	secret, path := wire.NewSecret(), filepath.Join(t.TempDir(), "roots")
	for _, content := range []string{"", "# nobody\n", secret, wire.HashSecret("")} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := auth.LoadRoots(slog.New(slog.DiscardHandler), path)
		if err == nil || !strings.Contains(err.Error(), "logd token root") || strings.Contains(err.Error(), secret) {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func TestACallerLearnsItsOwnNameAndRights(t *testing.T) {
	n := startNode(t)
	secret, err := n.embedded.CreateToken(t.Context(), "prometheus", api.Rights{Monitor: true})
	testkit.Check(t, err)
	everything := api.Rights{Admin: only("*")}
	for secret, want := range map[string]api.Caller{
		secret:       {Name: "prometheus", Rights: api.Rights{Monitor: true}},
		n.rootSecret: {Name: "root", Rights: everything},
	} {
		if got, err := wire.WhoAmI.Call(t.Context(), n.with(secret), &wire.Empty{}); err != nil || !reflect.DeepEqual(*got, want) {
			t.Errorf("got %+v and %v, want %+v", got, err, want)
		}
	}
	if got, err := n.embedded.WhoAmI(t.Context()); err != nil || !reflect.DeepEqual(got, api.Caller{Rights: everything}) {
		t.Errorf("the embedded client got %+v and %v", got, err)
	}
}

func TestARevokedTokenKeepsNoInstanceAlive(t *testing.T) {
	n := startNode(t)
	secret, err := n.embedded.CreateToken(t.Context(), "leaked", api.Rights{Consume: only("a.*")})
	testkit.Check(t, err)
	quiet, leaked := key(api.Group, "quiet"), n.with(secret)
	n.declare(n.root, quiet, api.ConsumerSettings{Topics: only("a.events"), Start: api.Latest(), LeaseTTL: time.Hour}, nil)
	_, err = wire.Poll.Call(t.Context(), leaked, &wire.PollRequest{ConsumerKey: quiet, Instance: "i"})
	testkit.Check(t, err)
	keepAlive := func() error {
		_, err := wire.KeepAlive.Call(t.Context(), leaked, &wire.KeepAliveRequest{Instances: []wire.KeptInstance{{ConsumerKey: quiet, Instance: "i"}}})
		return err
	}
	held := make(chan error, 1)
	go func() { held <- keepAlive() }()
	_, err = wire.Poll.Call(t.Context(), leaked, &wire.PollRequest{ConsumerKey: quiet, Instance: "i", Wait: 100 * time.Millisecond}) // It is held open meanwhile.
	testkit.Check(t, err)

	began := time.Now()
	testkit.Check(t, n.embedded.RevokeToken(t.Context(), "leaked"))
	n.want("the open keep-alive", <-held, api.ErrUnauthenticated)
	if time.Since(began) > api.MaxWait-10*time.Second {
		t.Error("it ended only with its own wait")
	}
	n.want("the next", keepAlive(), api.ErrUnauthenticated)
}
