// Package logd runs a node of logd, a replicated event log and consumer engine,
// inside a program.
//
// [Open] a directory, and use the node through its [Node.Client]. A node without
// peers opens no socket, and is ready at once. Given peers, the same directory is
// a member of a cluster.
package logd

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/logd/logd/client"
	"github.com/logd/logd/httpapi"
	"github.com/logd/logd/internal/cluster/replica"
	"github.com/logd/logd/internal/protocol/wire"
	"github.com/logd/logd/internal/rpc"
	"github.com/logd/logd/internal/server/auth"
	"github.com/logd/logd/internal/server/engine"
	"github.com/logd/logd/internal/server/metrics"
	"github.com/logd/logd/kafkaapi"
)

// Config configures a node. Only Dir is needed.
type Config struct {
	// Dir is the data directory. It is created if it is missing, and only one
	// process can have it open.
	Dir string
	// Name is the node's name in its cluster. It defaults to the name that the
	// node last had, or else to a generated one.
	Name string
	// RaftLog is the store for the Raft log: "segments", which syncs once for each append,
	// or "bolt", which syncs twice. An existing directory is converted to it. The default is
	// "bolt" for a directory that has it, and otherwise "segments". "pebble" means "segments".
	RaftLog string

	// PeerListen is the address on which to listen for other nodes. By default
	// the node opens no socket.
	PeerListen string
	// PeerListener is used instead of PeerListen, and closed with the node.
	PeerListener net.Listener
	// PeerAdvertise is where other nodes reach this one. It defaults to the
	// listener's address.
	PeerAdvertise string
	// Peers are the peer addresses of the cluster's nodes, with or without this
	// one's. A new node that listens for peers never founds a cluster by itself: it
	// joins theirs, or waits for "logd cluster init".
	Peers []string
	// PeerCertFile, PeerKeyFile and PeerCAFile are PEM files that turn on mutual TLS
	// between nodes. They are read again when they change. Anyone with a certificate
	// from that authority can join the cluster, so it must sign nothing else.
	PeerCertFile, PeerKeyFile, PeerCAFile string
	// Insecure allows a peer address beyond loopback without mutual TLS, and a Kafka
	// address beyond loopback without AuthFile.
	Insecure bool

	// KafkaListen is the address on which to serve Kafka clients. By default there is none.
	KafkaListen string
	// KafkaListener is used instead of KafkaListen, and closed with the node.
	KafkaListener net.Listener
	// KafkaAdvertise is the host and port at which Kafka clients reach this node. It defaults
	// to the listener's address.
	KafkaAdvertise string
	// KafkaTLS, if set, makes Kafka clients use TLS.
	KafkaTLS *tls.Config

	// AuthFile makes [Node.Handler] ask for bearer tokens. It holds the hashes of
	// the root tokens, as "logd token root" writes it, and is read again when it
	// changes. Once one member has it, every member asks for tokens. [Node.Client]
	// never needs one.
	AuthFile string
	// AllowedHosts are the host names, besides localhost and IP addresses, that
	// [Node.Handler] accepts while it asks for no tokens. This stops DNS rebinding.
	// "*" accepts any, for a program that has its own protection.
	AllowedHosts []string

	// Archive is s3://BUCKET/PREFIX or file:///DIRECTORY. The cluster ships what it commits
	// there, so that "logd restore" can go back to any moment. Give every node the same one.
	// S3 takes its credentials and endpoint from the AWS_* variables.
	Archive string
	// ArchiveKeep is how far back a restore can go. It defaults to 30 days, and is at least a minute.
	ArchiveKeep time.Duration
	// ArchiveKeyFile holds an age key, which encrypts every object.
	ArchiveKeyFile string

	// Logger receives faults and changes of leader. It defaults to slog.Default(),
	// with only warnings and errors.
	Logger *slog.Logger
	// TracerProvider turns tracing on for [Node.Client], as in client.Config.
	TracerProvider trace.TracerProvider
}

// Node is a running node. It is safe for concurrent use.
type Node struct {
	engine  *engine.Engine
	client  *client.Client
	handler http.Handler
	// kafka is nil without a Kafka address.
	kafka     *kafkaapi.Server
	kafkaAddr string
}

// Open starts a node. Ctx limits only the start; the node runs until [Node.Close].
func Open(ctx context.Context, cfg Config) (_ *Node, err error) {
	defer func() {
		if err != nil && cfg.KafkaListener != nil {
			_ = cfg.KafkaListener.Close()
		}
	}()
	if cfg.Dir == "" {
		return nil, errors.New("logd: Config.Dir is empty; name the directory for the node's data")
	}
	logger := cfg.Logger
	if logger == nil {
		logger = slog.New(warningsOnly{slog.Default().Handler()})
	}
	archive, archiveErr := cfg.openArchive()
	peer, roots, err := cfg.loadCredentials(logger)
	if err = errors.Join(err, archiveErr); err == nil {
		err = cfg.listenForKafka()
	}
	if err != nil {
		if cfg.PeerListener != nil {
			_ = cfg.PeerListener.Close()
		}
		return nil, err
	}
	replicaConfig := replica.Config{
		Dir: cfg.Dir, Name: cfg.Name, RaftLog: cfg.RaftLog, Logger: logger,
		PeerListen: cfg.PeerListen, PeerListener: cfg.PeerListener, PeerAdvertise: cfg.PeerAdvertise, Peers: cfg.Peers,
		KafkaAddress: cfg.KafkaAdvertise,
	}
	if peer != nil {
		replicaConfig.PeerTLS = peer.Peer()
	}
	e, err := engine.OpenArchiving(ctx, replicaConfig, archive)
	if err != nil {
		return nil, err
	}
	instrumented := metrics.New(e)
	if peer != nil {
		instrumented.WatchCertificate(peer.Expiry)
	}
	e.KeepAccess(ctx, roots != nil)
	guard := auth.New(instrumented, e, roots)
	httpConfig := httpapi.Config{Logger: logger, Authenticate: guard.Authenticate, Open: guard.Open, AllowedHosts: cfg.AllowedHosts, OnRefusal: instrumented.Refused}
	n := &Node{
		engine:  e,
		client:  (*client.Client)(rpc.New(rpc.Config{Nodes: []wire.Backend{instrumented}, Logger: logger, TracerProvider: cfg.TracerProvider})),
		handler: httpapi.New(guard, httpConfig),
	}
	if cfg.KafkaListener != nil {
		n.kafka = kafkaapi.Serve(cfg.KafkaListener, guard, kafkaapi.Config{Logger: logger, Authenticate: guard.Authenticate, Open: guard.Open})
		instrumented.WatchKafka(n.kafka.Connections)
		n.kafkaAddr = cfg.KafkaListener.Addr().String()
	}
	return n, nil
}

// Client returns the client that calls this node directly. It closes with the node.
func (n *Node) Client() *client.Client { return n.client }

// Handler returns the HTTP API, with the web console at /ui/. Both work under
// [http.StripPrefix]. Its server must set no ReadTimeout and no WriteTimeout,
// which would cut off long polls and streams. Until a member has
// [Config.AuthFile], whoever can reach that server can do everything.
func (n *Node) Handler() http.Handler { return n.handler }

// Done is closed when the node has stopped, by a failure or by Close.
func (n *Node) Done() <-chan struct{} { return n.engine.Done() }

// Err returns the failure that stopped the node, or nil.
func (n *Node) Err() error { return n.engine.Err() }

// Close transfers leadership if it can, and stops the node. Every commit that
// has returned is already on disk.
func (n *Node) Close() error {
	if n.kafka != nil {
		defer n.kafka.Close() // Last, so that the requests in progress get their answers.
	}
	return errors.Join(n.client.Close(), n.engine.Close())
}

// warningsOnly drops records below the warning level, so that a healthy node
// without a Config.Logger adds nothing to the program's log.
type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

func (h warningsOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warningsOnly{h.Handler.WithAttrs(attrs)}
}

func (h warningsOnly) WithGroup(name string) slog.Handler {
	return warningsOnly{h.Handler.WithGroup(name)}
}
