// Package serve has the command "logd serve", which runs a node behind an HTTP server.
package serve

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/logd/logd"
	"github.com/logd/logd/cmd/logd/internal/cli/command"
	"github.com/logd/logd/cmd/logd/internal/cli/exit"
)

const (
	defaultPeerAddr = "127.0.0.1:7500"

	headerTimeout = 10 * time.Second
	// idleTimeout is above the 90 s for which Go's clients keep a connection, so
	// that the server never closes one just as a write is sent on it.
	idleTimeout = 2 * time.Minute
	// maxHeaderBytes has room for a URL with every filter at its limit.
	maxHeaderBytes = 256 << 10
	// maxConnections is well above the number of requests that a node serves at once.
	maxConnections = 20_000

	// On a stop, requests in flight get finishGrace to finish. Then the node closes,
	// which ends long polls and streams, and those get replyGrace to send their replies.
	finishGrace = 500 * time.Millisecond
	replyGrace  = 2 * time.Second
)

type serveFlags struct {
	node     logd.Config
	listen   string
	certFile string
	keyFile  string
	logLevel slog.Level
}

// Command returns "logd serve".
func Command() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a node",
		Long: `Run a node until SIGTERM or an interrupt.

A node without a peer address is a cluster by itself, and is ready at once. One
with --peers or --peer-listen joins its peers, or waits for "logd cluster init".`,
		Example: `  logd serve
  logd serve --name n1 --data d1 --listen 127.0.0.1:7400 \
    --peer-listen 127.0.0.1:7500 --peers 127.0.0.1:7500,127.0.0.1:7501,127.0.0.1:7502`,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.serve(cmd.Context(), cmd.ErrOrStderr()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.node.Dir, "data", "logd-data", "the data `directory`, created if it is missing")
	flags.StringVar(&f.node.Name, "name", "", "the node's `name` in its cluster (default: the one it had, or one made from its ID)")
	flags.StringVar(&f.node.RaftLog, "raft-log", "", "the `store` for the Raft log: segments or bolt (default: segments, unless the directory has bolt)")
	flags.StringVar(&f.listen, "listen", command.DefaultAddr, "the `address` for clients")
	flags.StringVar(&f.node.PeerListen, "peer-listen", "", "the `address` for other nodes (default: "+defaultPeerAddr+" with --peers, otherwise none)")
	flags.StringVar(&f.node.PeerAdvertise, "peer-advertise", "", "the `address` at which other nodes reach this one (default: --peer-listen)")
	flags.StringSliceVar(&f.node.Peers, "peers", nil, "the peer `addresses` of the cluster's nodes")
	flags.StringVar(&f.node.KafkaListen, "kafka-listen", "", "the `address` for Kafka clients, such as 127.0.0.1:9092 (default: none)")
	flags.StringVar(&f.node.KafkaAdvertise, "kafka-advertise", "", "the `address` at which Kafka clients reach this node (default: --kafka-listen)")
	flags.StringVar(&f.node.Archive, "archive", "", "ship every commit to this `URL`: s3://BUCKET/PREFIX or file:///DIRECTORY")
	command.DurationVar(cmd, &f.node.ArchiveKeep, "archive-keep", 0, "the `duration` by which a restore from the archive can go back (default: 30d)")
	flags.StringVar(&f.node.ArchiveKeyFile, "archive-key-file", "", "encrypt the archive with the age key in this `file`")
	f.addSecurityFlags(cmd)
	flags.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "the lowest `level` that is logged: debug, info, warn or error")
	return cmd
}

func (f *serveFlags) serve(ctx context.Context, stderr io.Writer) error {
	if f.node.PeerListen == "" && len(f.node.Peers) > 0 {
		f.node.PeerListen = defaultPeerAddr
	}
	if err := f.checkSecurity(); err != nil {
		return exit.Usage(err)
	}
	// Clients may call the node by the names in its own addresses.
	for _, address := range []string{f.listen, f.node.PeerAdvertise} {
		if host, _, _ := net.SplitHostPort(address); host != "" {
			f.node.AllowedHosts = append(f.node.AllowedHosts, host)
		}
	}
	logger := slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: f.logLevel}))
	f.node.Logger = logger
	tlsConfig, err := f.clientTLS(logger)
	if err != nil {
		return err
	}
	f.node.KafkaTLS = tlsConfig

	// Listen first, so that a node whose port is taken creates no data directory.
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return fmt.Errorf("%w; stop what is using that address, or pick another with --listen", err)
	}
	defer listener.Close()
	node, err := logd.Open(ctx, f.node)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	server := &http.Server{
		Handler: node.Handler(), ErrorLog: log.New(serverLogWriter{logger}, "", 0), ConnState: limitConnections(maxConnections),
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
	}
	scheme := "http://"
	if tlsConfig != nil {
		scheme, listener = "https://", tls.NewListener(listener, tlsConfig)
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	url := scheme + listener.Addr().String()
	logger.Info("serving", "url", url, "console", url+"/ui/", "data", f.node.Dir)
	if address := node.KafkaAddr(); address != "" {
		logger.Info("listening for Kafka clients", "address", address)
	}

	select {
	case <-ctx.Done():
		logger.Info("stopping")
	case <-node.Done():
		err = node.Err()
	case err = <-served:
	}
	if closeErr := stop(server, node); err == nil {
		err = closeErr
	}
	return err
}

func stop(server *http.Server, node *logd.Node) error {
	drain := func(grace time.Duration) {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		_ = server.Shutdown(ctx) // server.Close cuts off whatever remains.
	}
	drain(finishGrace)
	err := node.Close()
	drain(replyGrace)
	_ = server.Close()
	return err
}
