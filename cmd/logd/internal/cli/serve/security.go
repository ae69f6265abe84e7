package serve

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/logd/logd/internal/server/auth"
	"github.com/logd/logd/internal/server/certs"
)

func (f *serveFlags) addSecurityFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.node.AuthFile, "auth-file", "", "have the whole cluster ask clients for tokens; the `file` holds the root tokens' hashes, as from \"logd token root\"")
	flags.StringVar(&f.certFile, "tls-cert", "", "serve clients over TLS with the certificate in this PEM `file`")
	flags.StringVar(&f.keyFile, "tls-key", "", "the `file` with the key of --tls-cert")
	flags.StringVar(&f.node.PeerCertFile, "peer-cert", "", "use mutual TLS between nodes, with the certificate in this PEM `file`")
	flags.StringVar(&f.node.PeerKeyFile, "peer-key", "", "the `file` with the key of --peer-cert")
	flags.StringVar(&f.node.PeerCAFile, "peer-ca", "", "the `file` with the authority that signs the nodes' certificates, and nothing else")
	flags.StringSliceVar(&f.node.AllowedHosts, "allow-host", nil, "without tokens, the `names` beside localhost by which clients may call this node")
	flags.BoolVar(&f.node.Insecure, "insecure", false, "listen beyond loopback without tokens or peer certificates, where anyone who can connect can read, write and delete everything")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.MarkFlagsRequiredTogether("peer-cert", "peer-key", "peer-ca")
}

// checkSecurity refuses an address that other machines could reach without
// authenticating, unless --insecure is set.
func (f *serveFlags) checkSecurity() error {
	check := func(flag, address string, authenticated bool, remedy string) error {
		exposed, err := auth.Exposed(address)
		if err != nil {
			return fmt.Errorf("--%s: %w", flag, err)
		}
		if exposed && !authenticated && !f.node.Insecure {
			return fmt.Errorf("--%s %s would let anyone who can reach it read, write and delete everything; add %s, or --insecure on a network that you trust", flag, address, remedy)
		}
		return nil
	}
	const tokens = "--auth-file (see `logd token root`)"
	err := check("listen", f.listen, f.node.AuthFile != "", tokens)
	if f.node.KafkaListen != "" {
		err = errors.Join(err, check("kafka-listen", f.node.KafkaListen, f.node.AuthFile != "", tokens))
	}
	if f.node.PeerListen != "" {
		err = errors.Join(err, check("peer-listen", f.node.PeerListen, f.node.PeerCertFile != "", "--peer-cert, --peer-key and --peer-ca (see `logd cert create`)"))
	}
	return err
}

// clientTLS returns the TLS configuration for clients, or nil without --tls-cert.
func (f *serveFlags) clientTLS(logger *slog.Logger) (*tls.Config, error) {
	if f.certFile == "" {
		exposed, _ := auth.Exposed(f.listen)
		kafkaExposed, _ := auth.Exposed(f.node.KafkaListen)
		if (exposed || kafkaExposed) && !f.node.Insecure {
			logger.Warn("tokens and records cross the network unencrypted; add --tls-cert and --tls-key, or --insecure if something else encrypts them")
		}
		return nil, nil
	}
	identity, err := certs.Load(logger, f.certFile, f.keyFile, "")
	if err != nil {
		return nil, err
	}
	return identity.Server(), nil
}

// limitConnections returns an http.Server.ConnState that closes connections beyond limit.
func limitConnections(limit int64) func(net.Conn, http.ConnState) {
	var open atomic.Int64
	return func(c net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			if open.Add(1) > limit {
				_ = c.Close()
			}
		case http.StateClosed, http.StateHijacked:
			open.Add(-1)
		}
	}
}

// serverLogWriter passes the HTTP server's errors to a logger.
type serverLogWriter struct{ logger *slog.Logger }

// Write logs failed TLS handshakes only at debug level, because any port scan causes them.
func (w serverLogWriter) Write(line []byte) (int, error) {
	if text := string(bytes.TrimSpace(line)); strings.Contains(text, "TLS handshake error") {
		w.logger.Debug(text)
	} else {
		w.logger.Warn(text)
	}
	return len(line), nil
}
