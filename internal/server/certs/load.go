// Package certs creates a cluster's certificates, and loads their files into TLS
// configurations that pick up changes to the files without a restart.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/logd/logd/internal/server/reload"
)

// Identity is a certificate with its key and, for a peer, the authorities it trusts.
type Identity struct{ files *reload.Value[keyMaterial] }

type keyMaterial struct {
	certificate tls.Certificate
	authorities *x509.CertPool
}

// Load reads PEM files. Without a caFile the identity is only for [Identity.Server].
func Load(logger *slog.Logger, certFile, keyFile, caFile string) (*Identity, error) {
	paths := []string{certFile, keyFile}
	if caFile != "" {
		paths = append(paths, caFile)
	}
	files, err := reload.New(logger, parse, paths...)
	if err != nil {
		return nil, fmt.Errorf("load a certificate: %w", err)
	}
	return &Identity{files}, nil
}

func parse(contents ...[]byte) (l *keyMaterial, err error) {
	l = new(keyMaterial)
	if l.certificate, err = tls.X509KeyPair(contents[0], contents[1]); err != nil {
		return nil, err
	}
	chain := make([]*x509.Certificate, len(l.certificate.Certificate))
	for i, der := range l.certificate.Certificate {
		if chain[i], err = x509.ParseCertificate(der); err != nil {
			return nil, err
		}
	}
	if l.certificate.Leaf = chain[0]; time.Now().After(chain[0].NotAfter) {
		return nil, fmt.Errorf("the certificate expired on %s; renew it, as with `logd cert create`", chain[0].NotAfter.Format(time.DateOnly))
	}
	if len(contents) == 2 {
		return l, nil
	}
	if l.authorities, err = parseAuthorities(contents[2]); err != nil {
		return nil, err
	}
	// Check the node's own certificate now. Its peers would refuse it far less clearly.
	return l, l.verify(chain)
}

func parseAuthorities(pem []byte) (*x509.CertPool, error) {
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(pem) {
		return nil, errors.New("the authority's file holds no PEM certificate")
	}
	return authorities, nil
}

// verify accepts a certificate that the cluster's authority signed for both server and
// client use. One made for only a client or a web server does not pass.
func (l *keyMaterial) verify(chain []*x509.Certificate) error {
	if len(chain) == 0 {
		return errors.New("the peer showed no certificate")
	}
	opts := x509.VerifyOptions{Roots: l.authorities, Intermediates: x509.NewCertPool()}
	for _, c := range chain[1:] {
		opts.Intermediates.AddCert(c)
	}
	for _, usage := range peerKeyUsages {
		opts.KeyUsages = []x509.ExtKeyUsage{usage}
		if _, err := chain[0].Verify(opts); err != nil {
			return fmt.Errorf("the certificate of %q is not one of this cluster's authority, for both server and client use: %w", chain[0].Subject.CommonName, err)
		}
	}
	return nil
}

var peerKeyUsages = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}

// Expiry returns when the certificate in use expires.
func (id *Identity) Expiry() time.Time { return id.files.Get().certificate.Leaf.NotAfter }

// Server returns the configuration for serving clients.
func (id *Identity) Server() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &id.files.Get().certificate, nil },
	}
}

// Peer returns the configuration for both ends of a connection between nodes.
//
// It checks the authority but not the host name. Whoever holds a peer certificate may join
// the cluster under any address anyway, and the peer protocol's hello checks which node
// has answered.
func (id *Identity) Peer() *tls.Config {
	config := id.Server()
	config.MinVersion = tls.VersionTLS13
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &id.files.Get().certificate, nil }
	config.ClientAuth, config.SessionTicketsDisabled = tls.RequireAnyClientCert, true
	// The built-in verification would not see reloaded authorities, so VerifyConnection
	// replaces it.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(s tls.ConnectionState) error { return id.files.Get().verify(s.PeerCertificates) }
	return config
}

// Trusting returns a client's configuration that trusts the authorities in a PEM file.
func Trusting(caFile string) (*tls.Config, error) {
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, err
	}
	authorities, err := parseAuthorities(pem)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", caFile, err)
	}
	return &tls.Config{RootCAs: authorities}, nil
}
