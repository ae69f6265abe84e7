package auth_test

import (
	"errors"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/client"
	"github.com/logd/logd/internal/protocol/httpwire"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
	"github.com/logd/logd/internal/testkit/plain"
)

// node is a real node that asks for tokens. Its topics a.* and b.* stand for two
// applications, each with a group and a queue named after its topic.
type node struct {
	t *testing.T
	// embedded is the embedded client, which needs no token.
	embedded                       *client.Client
	url, dir, authFile, rootSecret string
	root                           wire.Backend
}

func startNode(t *testing.T) *node {
	t.Parallel()
	n := &node{t: t, dir: t.TempDir(), authFile: filepath.Join(t.TempDir(), "roots"), rootSecret: wire.NewSecret()}
	testkit.Check(t, os.WriteFile(n.authFile, []byte(wire.HashSecret(n.rootSecret)), 0o600))
	opened, err := logd.Open(t.Context(), logd.Config{Dir: n.dir, AuthFile: n.authFile, Logger: slog.New(slog.DiscardHandler)})
	testkit.Check(t, err)
	server := httptest.NewServer(opened.Handler())
	t.Cleanup(func() {
		testkit.Check(t, opened.Close())
		server.Close()
	})
	n.embedded, n.url = opened.Client(), server.URL
	n.root = n.with(n.rootSecret)
	n.createFixtures()
	return n
}

func key(kind api.ConsumerType, name string) api.ConsumerKey {
	return api.ConsumerKey{Type: kind, Name: name}
}

func (n *node) createFixtures() {
	for _, topic := range []string{"a.events", "b.events"} {
		_, err := n.embedded.DeclareTopic(n.t.Context(), topic, api.TopicSettings{Partitions: 1})
		testkit.Check(n.t, err)
		n.declare(n.root, key(api.Group, topic), api.ConsumerSettings{Topics: []string{topic}}, nil)
		n.declare(n.root, key(api.Queue, topic), api.ConsumerSettings{Topics: []string{topic}, Start: api.Earliest()}, nil)
		n.append(topic)
	}
}

func (n *node) append(topic string) {
	n.t.Helper()
	_, err := n.embedded.Append(n.t.Context(), topic, api.Draft{Key: "k", Value: []byte("1")})
	testkit.Check(n.t, err)
}

func (n *node) declare(b wire.Backend, key api.ConsumerKey, s api.ConsumerSettings, want error) {
	n.t.Helper()
	_, err := wire.Declare.Call(n.t.Context(), b, &wire.DeclareRequest{ConsumerKey: key, ConsumerSettings: s})
	n.want("declare "+key.String(), err, want)
}

func (n *node) secret(rights api.Rights) string {
	n.t.Helper()
	secret, err := n.embedded.CreateToken(n.t.Context(), plain.NewKey(), rights)
	testkit.Check(n.t, err)
	return secret
}

func (n *node) with(secret string) wire.Backend { return httpwire.NewRemote(n.url, nil, secret) }

func (n *node) as(rights api.Rights) wire.Backend { return n.with(n.secret(rights)) }

func (n *node) want(what string, got, want error) {
	n.t.Helper()
	if !errors.Is(got, want) {
		n.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func only(patterns ...string) []string { return patterns }
