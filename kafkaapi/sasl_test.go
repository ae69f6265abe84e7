package kafkaapi_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/logd/logd"
	"github.com/logd/logd/api"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/testkit"
)

// startGuardedNode starts a node that asks for tokens, with the topics "mine" and "theirs".
func startGuardedNode(t *testing.T) (n node, rootSecret string) {
	file, rootSecret := filepath.Join(t.TempDir(), "roots"), wire.NewSecret()
	testkit.Check(t, os.WriteFile(file, []byte(wire.HashSecret(rootSecret)), 0o600))
	n = startNode(t, func(cfg *logd.Config) { cfg.AuthFile = file })
	n.declare("mine", api.TopicSettings{Partitions: 1})
	n.declare("theirs", api.TopicSettings{Partitions: 1})
	return n, rootSecret
}

func (n node) token(name string, rights api.Rights) (secret string) {
	return testkit.Must(n.Client().CreateToken(n.t.Context(), name, rights))
}

func (c *rawConn) authenticate(message string) *kmsg.SASLAuthenticateResponse {
	wantGroupCode(c.t, ask[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}).ErrorCode, nil)
	return ask[*kmsg.SASLAuthenticateResponse](c, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte(message)})
}

func (n node) dialAs(secret string) *rawConn {
	c := dial(n.t, n.KafkaAddr())
	wantGroupCode(n.t, c.authenticate("\x00user\x00"+secret).ErrorCode, nil)
	return c
}

func TestOnlyATokenAsThePasswordOpensAConnection(t *testing.T) {
	t.Parallel()
	n, root := startGuardedNode(t)
	for _, message := range []string{"", root, "\x00" + root + "\x00", "\x00" + root + "\x00wrong", "\x00user\x00" + wire.HashSecret(root), "\x00user\x00" + root + "\x00"} {
		c := dial(t, n.KafkaAddr())
		got := c.authenticate(message)
		if wantGroupCode(t, got.ErrorCode, kerr.SaslAuthenticationFailed); strings.Contains(*got.ErrorMessage, root) {
			t.Errorf("the error repeats the secret: %s", *got.ErrorMessage)
		}
		c.wantClosed()
	}

	c := dial(t, n.KafkaAddr())
	wantGroupCode(t, ask[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "SCRAM-SHA-256"}).ErrorCode, kerr.UnsupportedSaslMechanism)
	c.wantClosed()
	c = n.dialAs(root)
	wantGroupCode(t, ask[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}).ErrorCode, kerr.IllegalSaslState)
	c.wantClosed()

	c = dial(t, n.KafkaAddr()) // After version 0, the message and its reply have no headers.
	ask[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
	message := "\x00user\x00" + root
	testkit.Must(c.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...)))
	testkit.Must(io.ReadFull(c, make([]byte, 4)))
	if topics := c.metadataOf(8, false); len(topics) != 2 {
		t.Errorf("got %+v", topics)
	}
}

func TestAConnectionWithoutATokenCanOnlyAuthenticate(t *testing.T) {
	t.Parallel()
	n, _ := startGuardedNode(t)
	for _, served := range ask[*kmsg.ApiVersionsResponse](dial(t, n.KafkaAddr()), &kmsg.ApiVersionsRequest{}).ApiKeys {
		if key := kmsg.Key(served.ApiKey); key != kmsg.ApiVersions && key != kmsg.SASLHandshake && key != kmsg.SASLAuthenticate {
			c, req := dial(t, n.KafkaAddr()), key.Request()
			req.SetVersion(served.MaxVersion)
			c.send(req)
			c.wantClosed()
		}
	}
	c := dial(t, n.KafkaAddr())
	c.send(&kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: strings.Repeat("x", 3000)})
	c.wantClosed()
}

func TestAdminAndGroupsNeedTheRightsThatHTTPNeeds(t *testing.T) {
	t.Parallel()
	n, root := startGuardedNode(t)
	mine := []string{"mine*"}
	reader, writer := n.dialAs(n.token("reader", api.Rights{Read: mine})), n.dialAs(n.token("writer", api.Rights{Append: mine}))
	consumer, admin := n.dialAs(n.token("consumer", api.Rights{Consume: mine})), n.dialAs(n.token("admin", api.Rights{Admin: mine}))

	noTopic, noGroup := kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed
	for c, topic := range map[*rawConn]string{reader: "mine", writer: "mine", consumer: "mine", admin: "theirs"} {
		wantGroupCode(t, c.createTopic(newTopic(topic+"-new", 1, 1)).ErrorCode, noTopic)
		wantGroupCode(t, c.setConfig(topic, "retention.ms", new("1")), noTopic)
		wantGroupCode(t, c.deleteTopic(topic).ErrorCode, noTopic)
		c.metadataOf(8, true, topic+"-new")
	}
	if topics := n.dialAs(root).metadataOf(8, false); len(topics) != 2 {
		t.Fatalf("got %+v", topics)
	}
	_, code := admin.chosenConfigs("theirs")
	wantGroupCode(t, code, noTopic)
	wantGroupCode(t, admin.createTopic(newTopic("theirs", 1, 1)).ErrorCode, noTopic)
	wantGroupCode(t, writer.createTopic(newTopic("mine", 1, 1)).ErrorCode, kerr.TopicAlreadyExists) // Start-up code expects this.
	wantGroupCode(t, admin.metadataOf(8, true, "mine-new")[0].ErrorCode, nil)
	wantGroupCode(t, reader.initProducer().ErrorCode, kerr.ClusterAuthorizationFailed)
	wantGroupCode(t, writer.initProducer().ErrorCode, nil)

	theirs, ours := newMember(n.dialAs(root), "theirs", "theirs"), newMember(consumer, "ours", "mine")
	for _, m := range []*groupMember{theirs, ours} {
		m.enter()
		wantGroupCode(t, m.commit(0, ""), nil)
	}
	for c, member := range map[*rawConn]*groupMember{reader: ours, writer: ours, admin: theirs} {
		m := *member
		m.rawConn, m.topics = c, []string{"mine"}
		sync := &kmsg.SyncGroupRequest{Version: 3, Group: m.group, MemberID: m.id, Generation: m.generation}
		for _, code := range []int16{
			ask[*kmsg.JoinGroupResponse](c, m.joinRequest()).ErrorCode, ask[*kmsg.SyncGroupResponse](c, sync).ErrorCode,
			m.heartbeat(), m.commit(0, ""), m.committed().ErrorCode, m.describe().ErrorCode, m.leave(), m.deleteGroup(),
		} {
			wantGroupCode(t, code, noGroup)
		}
		if slices.Contains(listedGroups(c), m.group) {
			t.Errorf("group %s is listed", m.group)
		}
	}
	wantGroupCode(t, ask[*kmsg.JoinGroupResponse](consumer, newMember(consumer, "new", "theirs").joinRequest()).ErrorCode, noGroup)
	wantGroupCode(t, newMember(consumer, "new", "theirs").commit(0, ""), noTopic)
	wantGroupCode(t, ours.leave(), nil)
	wantGroupCode(t, ours.deleteGroup(), noGroup)
	wantGroupCode(t, newMember(admin, "ours").deleteGroup(), nil)
}

func TestAConnectionEndsWithItsToken(t *testing.T) {
	t.Parallel()
	n, _ := startGuardedNode(t)
	rights := api.Rights{Read: []string{"mine"}, Append: []string{"mine"}}
	var secret atomic.Pointer[string]
	secret.Store(new(n.token("old", rights)))
	rotating := n.kafka(kgo.SASL(plain.Plain(func(context.Context) (plain.Auth, error) { return plain.Auth{User: "user", Pass: *secret.Load()}, nil })))
	produce := func() error { return rotating.ProduceSync(patient(t), &kgo.Record{Topic: "mine"}).FirstErr() }
	testkit.Check(t, produce())

	old := *secret.Load()
	waiting, idle, poll := n.dialAs(old), n.dialAs(old), fetchFrom("mine", 1)
	poll.MaxWaitMillis = 600_000
	waiting.send(poll)
	secret.Store(new(n.token("new", rights)))
	testkit.Check(t, n.Client().RevokeToken(t.Context(), "old"))
	waiting.wantClosed()
	idle.send(produceTo("mine", 0, recordBatch(nil, "a")))
	idle.wantClosed()
	testkit.Check(t, produce()) // It connects again, and loses nothing.
	if got := n.count("mine"); got != 2 {
		t.Errorf("got %d records", got)
	}
	if err := n.kafka(kgo.SASL(plain.Auth{User: "user", Pass: old}.AsMechanism())).Ping(patient(t)); !errors.Is(err, kerr.SaslAuthenticationFailed) {
		t.Errorf("got %v", err)
	}

	brief := testkit.Must(n.Client().CreateTokenUntil(t.Context(), "brief", rights, time.Now().Add(time.Second)))
	c := dial(t, n.KafkaAddr())
	if c.authenticate("\x00user\x00"+brief).ErrorCode == 0 { // On a slow machine it has expired already.
		poll.Topics[0].Partitions[0].FetchOffset = 2
		c.send(poll)
		c.wantClosed()
	}
	testkit.WantText(t, *dial(t, n.KafkaAddr()).authenticate("\x00user\x00" + brief).ErrorMessage, "expired")
}

func TestAGroupThatNamesNoTopicsIsListedOnlyWithARightOnAll(t *testing.T) {
	t.Parallel()
	n, root := startGuardedNode(t)
	m := newMember(n.dialAs(root), "workers")
	join := m.joinRequest()
	join.Version, join.ProtocolType = 3, "connect"
	wantGroupCode(t, ask[*kmsg.JoinGroupResponse](m.rawConn, join).ErrorCode, nil)
	for name, pattern := range map[string]string{"some": "mine*", "all": "*"} {
		secret := n.token(name, api.Rights{Consume: []string{pattern}})
		request, list := httptest.NewRequest(http.MethodGet, "http://localhost/v1/consumers", nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+secret)
		n.Handler().ServeHTTP(list, request)
		overHTTP, overKafka := strings.Contains(list.Body.String(), m.group), slices.Contains(listedGroups(n.dialAs(secret)), m.group)
		if want := name == "all"; list.Code != 200 || overHTTP != want || overKafka != want {
			t.Errorf("a right on %s: listed over Kafka: %v; over HTTP: %s", pattern, overKafka, list.Body)
		}
	}
}
