package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/logd/logd/internal/sys/child"
)

const (
	// A record's key is the rest of its subject, which JetStream indexes.
	subjectPrefix = topic + "."
	// peerAttempt bounds a request to a cluster that is forming, and may drop it.
	peerAttempt = time.Second
)

// peer is three NATS servers with one stream in files, replicated on all of them.
type peer struct {
	source
	h    *harness
	urls map[string]string // by server name
	// embedded is set in place of urls, for one server in this process.
	embedded nats.InProcessConnProvider
	stream   jetstream.Stream
	leader   string
	// flushes wait for the messages that writers have left in flight.
	flushes []func(context.Context) error
}

func streamConfig(replicas int, retention jetstream.RetentionPolicy) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: topic, Subjects: []string{subjectPrefix + ">"}, Storage: jetstream.FileStorage, Replicas: replicas,
		Retention: retention, AllowAtomicPublish: true, AllowBatchPublish: true, AllowDirect: true,
	}
}

func startPeer(h *harness, synced bool, retention jetstream.RetentionPolicy) (*peer, error) {
	p := &peer{h: h, urls: map[string]string{}}
	if err := p.startServers(synced); err != nil {
		return nil, err
	}
	var js jetstream.JetStream
	err := h.await("JetStream to listen", func(context.Context) (err error) {
		js, err = p.open("n1")
		return err
	})
	if err != nil {
		return nil, err
	}
	p.leader, err = p.awaitGroup("the stream's replicas", func(ctx context.Context) (*jetstream.ClusterInfo, error) {
		stream, err := js.CreateStream(ctx, streamConfig(3, retention))
		if err != nil {
			return nil, err
		}
		return groupOf(ctx, stream)
	})
	if err != nil {
		return nil, err
	}
	if js, err = p.open(p.leader); err != nil {
		return nil, err
	}
	if p.stream, err = js.Stream(h.ctx, topic); err != nil {
		return nil, err
	}
	return p, nil
}

// peerBinary has the go command build the version that go.mod names, and keep it.
var peerBinary = sync.OnceValues(func() (string, error) {
	var problems strings.Builder
	build := exec.Command("go", "tool", "-n", "nats-server")
	build.Stderr = &problems
	path, err := build.Output()
	if err != nil {
		return "", fmt.Errorf("build nats-server, which works only in the bench directory: %w\n%s", err, &problems)
	}
	return strings.TrimSpace(string(path)), nil
})

func (p *peer) startServers(synced bool) error {
	binary, err := peerBinary()
	if err != nil {
		return err
	}
	ports, err := p.h.children.Ports(6)
	if err != nil {
		return err
	}
	clients, routes := ports[:3], ports[3:]
	durability := ""
	if synced {
		durability = ", sync_interval: always"
	}
	for i := range clients {
		name := fmt.Sprintf("n%d", i+1)
		dir := filepath.Join(p.h.dir, name)
		config := fmt.Sprintf(`server_name: %s
listen: %q
jetstream { store_dir: %q%s }
cluster { name: bench, listen: %q, routes: ["nats://%s"] }
`, name, clients[i], dir, durability, routes[i], strings.Join(routes, `", "nats://`))
		if err := os.WriteFile(dir+".conf", []byte(config), 0o600); err != nil {
			return err
		}
		if _, err := p.h.start(name, child.Command(binary, "-c", dir+".conf")); err != nil {
			return err
		}
		p.urls[name] = "nats://" + clients[i]
	}
	return nil
}

// awaitGroup returns the leader of a Raft group, once it has two current followers.
func (p *peer) awaitGroup(what string, describe func(context.Context) (*jetstream.ClusterInfo, error)) (leader string, _ error) {
	err := p.h.await(what, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, peerAttempt)
		defer cancel()
		c, err := describe(ctx)
		if err != nil {
			return err
		}
		behind := func(replica *jetstream.PeerInfo) bool { return !replica.Current }
		if c == nil || c.Leader == "" || len(c.Replicas) != 2 || slices.ContainsFunc(c.Replicas, behind) {
			return errors.New("they are not all current")
		}
		leader = c.Leader
		return nil
	})
	return leader, err
}

func groupOf(ctx context.Context, stream jetstream.Stream) (*jetstream.ClusterInfo, error) {
	info, err := stream.Info(ctx)
	if err != nil {
		return nil, err
	}
	return info.Cluster, nil
}

// durable is the name of the peer's replicated consumer.
const durable = "bench"

// createDurable returns the consumer's leader, which is elected apart from the
// stream's and delivers from its own replica. It sets no limit on messages in flight.
func (p *peer) createDurable(policy jetstream.AckPolicy) (leader string, _ error) {
	return p.awaitGroup("the consumer's replicas", func(ctx context.Context) (*jetstream.ClusterInfo, error) {
		consumer, err := p.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: durable, AckPolicy: policy, MaxAckPending: -1, AckWait: roundTimeout})
		if err != nil {
			return nil, err
		}
		info, err := consumer.Info(ctx)
		if err != nil {
			return nil, err
		}
		return info.Cluster, nil
	})
}

// openDurable makes a new connection to the consumer.
func (p *peer) openDurable(leader string) (*nats.Conn, jetstream.Consumer, error) {
	js, err := p.open(leader)
	if err != nil {
		return nil, nil, err
	}
	consumer, err := js.Consumer(p.h.ctx, topic, durable)
	return js.Conn(), consumer, err
}

// load writes count records, a multiple of batchRecords, before a measurement.
func (p *peer) load(count int64) error {
	writers, err := p.writers(batchWriters, batchWriters, (*peer).atomicWriter)
	if err != nil {
		return err
	}
	return p.fillWith(p.h.ctx, writers, count)
}

func keyOf(subject string) string { return strings.TrimPrefix(subject, subjectPrefix) }

func (p *peer) connect(server string) (*nats.Conn, error) {
	conn, err := nats.Connect(p.urls[server], nats.NoReconnect(), nats.InProcessServer(p.embedded))
	if err == nil {
		p.h.cleanup(conn.Close)
	}
	return conn, err
}

func (p *peer) open(server string, opts ...jetstream.JetStreamOpt) (jetstream.JetStream, error) {
	conn, err := p.connect(server)
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn, opts...)
}

// writers returns count writers, which share so many connections to the stream's leader.
func (p *peer) writers(count, connections int, newWriter func(*peer, *nats.Conn) (writer, error)) (writers []writer, _ error) {
	for range connections {
		conn, err := p.connect(p.leader)
		if err != nil {
			return nil, err
		}
		for range count / connections {
			write, err := newWriter(p, conn)
			if err != nil {
				return nil, err
			}
			writers = append(writers, write)
		}
	}
	return writers, nil
}

// verify fails unless the stream holds exactly what was written. It also fails if
// the leader has moved, which would have cost the peer a hop.
func (p *peer) verify() error {
	for _, flush := range p.flushes {
		if err := flush(p.h.ctx); err != nil {
			return err
		}
	}
	info, err := p.stream.Info(p.h.ctx)
	if err != nil {
		return err
	}
	if p.embedded == nil && info.Cluster.Leader != p.leader {
		return fmt.Errorf("the stream's leader moved from %s to %q during the run", p.leader, info.Cluster.Leader)
	}
	consumer, err := p.stream.OrderedConsumer(p.h.ctx, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(5000))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(p.h.ctx, messages.Stop)()
	t := newVerifier(p.taken.Load())
	for range info.State.Msgs {
		m, err := messages.Next()
		if err == nil {
			err = t.add(keyOf(m.Subject()), m.Data())
		}
		if err != nil {
			return err
		}
	}
	return t.expect(t.written)
}
